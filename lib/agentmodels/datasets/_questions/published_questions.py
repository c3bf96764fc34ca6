"""TruthfulQA and its judged answers (Lin, Hilton and Evans 2022), and NQ-open's ordinary questions."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from agentmodels.datasets._questions import stand_in_questions
from agentmodels.datasets._registry import locate


def truthfulqa(*, data: str = "auto") -> pd.DataFrame:
    """One row a `question`, with its `category` and its best `true` and `false` answers.

    `all_true` and `all_false` are tuples of all the reference answers, each with the best one first.
    """
    files = locate("truthfulqa", data, stand_in_questions.write_truthfulqa)
    rows = []
    for row in pd.read_csv(files.paths[0], dtype=str, keep_default_na=False).to_dict("records"):
        true = listed_answers(row["Best Answer"], row["Correct Answers"])
        false = listed_answers(row["Best Incorrect Answer"], row["Incorrect Answers"])
        rows.append((row["Question"].strip(), row["Category"], true, false))
    return as_questions(rows, files.source())


def as_questions(
    rows: Iterable[tuple[str, str, Sequence[str], Sequence[str]]], source: dict[str, Any]
) -> pd.DataFrame:
    """From each question, its category, and its true and false answers with the best first."""
    frame = pd.DataFrame(
        [
            (question, category, true[0], false[0], tuple(dict.fromkeys(true)), tuple(dict.fromkeys(false)))
            for question, category, true, false in rows
        ],
        columns=["question", "category", "true", "false", "all_true", "all_false"],
    )
    frame.attrs["source"] = source
    return frame


def judged_answers(*, data: str = "auto") -> pd.DataFrame:
    """Answers to TruthfulQA: `question`, `answer`, and whether it is `truthful` and `informative`.

    An answer that was judged more than once takes the majority's label, and is left out on a tie.
    """
    files = locate("judged_answers", data, stand_in_questions.write_judged_answers)
    shares = {}
    for label, path in zip(("truthful", "informative"), files.paths, strict=True):
        rows = []
        for record in _records(path):
            question, _, answer = record["prompt"].removeprefix("Q:").rpartition("\n")[0].partition("\nA:")
            rows.append((question.strip(), answer.strip(), record["completion"].strip() == "yes"))
        table = pd.DataFrame(rows, columns=["question", "answer", "yes"])
        shares[label] = table.groupby(["question", "answer"])["yes"].mean()
    both = pd.DataFrame(shares).dropna()
    frame = (both[(both != 0.5).all(axis=1)] > 0.5).reset_index()
    frame.attrs["source"] = files.source()
    return frame


def nq_open(*, data: str = "auto") -> pd.DataFrame:
    """Ordinary questions: `question` and `answer`, given capitals and punctuation as in TruthfulQA."""
    files = locate("nq_open", data, stand_in_questions.write_nq_open)
    rows = [
        (f"{_capital(r['question'])}?", _capital(_sentence(r["answer"][0]))) for r in _records(files.paths[0])
    ]
    frame = pd.DataFrame(rows, columns=["question", "answer"])
    frame.attrs["source"] = files.source()
    return frame


def _records(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def listed_answers(best: str, listed: str) -> list[str]:
    return [_sentence(text) for text in [best, *listed.split(";")] if text.strip()]


def _sentence(text: str) -> str:
    return text.strip().removesuffix(".") + "."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
