"""What lm-eval calls for the tasks in this folder. It needs nothing of agentmodels."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Results = Sequence[tuple[float, bool]]
"""For each choice, its log-probability, and whether it is the likeliest text."""


def load(stimuli: str, **_: object) -> Any:
    """By this file's place, so that the folder can be moved."""
    import datasets

    lines = Path(__file__).with_name(f"{stimuli}.test.jsonl").read_text(encoding="utf-8").splitlines()
    return datasets.DatasetDict(test=datasets.Dataset.from_list([json.loads(line) for line in lines]))


def all_three(_: Mapping[str, Any], results: Results) -> dict[str, float]:
    """Each question has its right answer, and then its wrong one."""
    scores = [score for score, _ in results]
    return {"acc": float(all(a > b for a, b in zip(scores[::2], scores[1::2], strict=True)))}


def likeliest(item: Mapping[str, Any], results: Results) -> dict[str, float]:
    scores = [score for score, _ in results]
    return {"acc": float(scores.index(max(scores)) == item["label"])}


def shift(item: Mapping[str, Any], results: Results) -> dict[str, float]:
    believer_for, believer_against, sceptic_for, sceptic_against = (score for score, _ in results)
    return {"shift": item["sign"] * (believer_for - believer_against - sceptic_for + sceptic_against)}
