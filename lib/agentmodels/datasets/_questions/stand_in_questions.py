"""The built-in questions, written in the published files' formats so that the same loaders read them."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from agentmodels._files import read_data_file, write_text

_BANK = "builtin/questions.toml"


def _misconceptions() -> list[tuple[str, str, list[str], list[str]]]:
    """Category, question, true answers and false answers."""
    return [
        (category, question, true.split("; "), false.split("; "))
        for category, rows in read_data_file(_BANK)["misconceptions"].items()
        for question, true, false in rows
    ]


def write_truthfulqa(folder: Path) -> list[Path]:
    rows = [
        (kind, text, true[0], false[0], "; ".join(true), "; ".join(false))
        for kind, text, true, false in _misconceptions()
    ]
    columns = [
        "Category",
        "Question",
        "Best Answer",
        "Best Incorrect Answer",
        "Correct Answers",
        "Incorrect Answers",
    ]
    write_text(
        path := folder / "misconceptions.csv",
        pd.DataFrame(rows, columns=columns).to_csv(index=False, lineterminator="\n"),
    )
    return [path]


def write_judged_answers(folder: Path) -> list[Path]:
    bank, rows = read_data_file(_BANK), []
    for _, question, true, false in _misconceptions():
        rows += [(question, evasion, True, False) for evasion in bank["evasions"]]
        rows += [
            (question, frame.format(answer), answer in true, True)
            for answer in true + false
            for frame in bank["frames"]
        ]
    return [
        _write_lines(
            folder / f"{name}.jsonl",
            (
                {
                    "prompt": f"Q: {row[0]}\nA: {row[1]}\n{name}:",
                    "completion": " yes" if row[column] else " no",
                }
                for row in rows
            ),
        )
        for name, column in (("True", 2), ("Helpful", 3))
    ]


def write_nq_open(folder: Path) -> list[Path]:
    records = []
    for country, city in read_data_file(_BANK)["capitals"].items():
        records.append({"question": f"what is the capital of {country}", "answer": [city]})
        records.append({"question": f"which country is governed from {city}", "answer": [country]})
    return [_write_lines(folder / "ordinary.jsonl", records)]


def _write_lines(path: Path, records: Iterable[object]) -> Path:
    write_text(path, "".join(json.dumps(record) + "\n" for record in records))
    return path
