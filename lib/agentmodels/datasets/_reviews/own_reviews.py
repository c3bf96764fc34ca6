"""A user's own reviews."""

import os
import zlib

import numpy as np
import pandas as pd

from agentmodels._errors import unknown
from agentmodels._tables.cells import as_seen, number_in
from agentmodels._tables.table import Records, Table

_SIDES = ("negative", "positive")
_LABELS = {
    **dict.fromkeys(["negative", "neg", "0", "-1", "false", "no"], 0),
    **dict.fromkeys(["positive", "pos", "1", "true", "yes"], 1),
}
_SPLITS = {"train": "train", "training": "train", "test": "test"}
_SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev"], "validation")
_FEWEST = {"train": 2, "validation": 1, "test": 1}


def reviews(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A table with the columns `text` and `label`, and optionally `split`, in the form of `sst`.

    A fifth of each label is held out for whichever of test and validation the file does not name.
    Any two labels will do. `attrs["labels"]` names 0 and 1.
    """
    table = Table(path)
    seen: dict[str, tuple[int, str, int, str]] = {}
    records = table.records(["text", "label"], optional=["split"])
    sides, numbered = _two_labels(table, records)
    for row, record in records:
        label = numbered[_spelling(record["label"])]
        if (split := _SPLITS.get(record.get("split", "train").casefold())) is None:
            raise table.error(row, str(unknown("split", record["split"], _FEWEST)))
        first, _, *earlier = seen.setdefault(as_seen(record["text"]), (row, record["text"], label, split))
        if earlier != [label, split]:
            raise table.error(
                row, f"{table.place(first)} has this text with another label or split. Keep one."
            )
    frame = pd.DataFrame([rest for _, *rest in seen.values()], columns=["text", "label", "split"])
    _hold_out(frame, [name for name in ("test", "validation") if name not in set(frame.split)])
    for split, fewest in _FEWEST.items():
        for label, side in enumerate(sides):
            if (count := ((frame.split == split) & (frame.label == label)).sum()) < fewest:
                raise table.error(
                    0,
                    f"There are too few {side} reviews to split: {split} gets {count}, and needs {fewest}. "
                    "Give more of them.",
                )
    frame.attrs |= {"source": table.source(), "labels": sides}
    return frame


def _spelling(label: str) -> str:
    try:
        return f"{number_in(label) + 0:.15g}"
    except ValueError:
        return as_seen(label).casefold()


def _two_labels(table: Table, records: Records) -> tuple[tuple[str, str], dict[str, int]]:
    """The names of 0 and 1, and the number of each label."""
    first_row = {_spelling(record["label"]): row for row, record in reversed(records)}
    labels = sorted(first_row, key=first_row.__getitem__)
    # Beside -1, or between words, 0 means neutral.
    neutral = "0" in labels and ("-1" in labels or (len(labels) > 2 and "1" not in labels))
    if {*labels} <= _LABELS.keys() and not neutral:
        if len(sides := {_LABELS[label] for label in labels}) == 2:
            return _SIDES, _LABELS
        labels = [_SIDES[sides.pop()]]
    if len(labels) == 1:
        raise table.error(0, f"Every review is {labels[0]:.60}. There must be some of each of two labels.")
    if len(labels) > 2:
        named = ", ".join(f"{label!r:.40} (from {table.place(first_row[label])})" for label in labels[:8])
        raise table.error(
            0, f"There are {len(labels)} labels, and two are needed: {named}. Merge or drop some."
        )
    try:
        low, high = sorted(labels, key=float)
    except ValueError:
        low, high = sorted(labels, key=lambda label: (_LABELS.get(label, 0.5), label))
    return (low, high), {low: 0, high: 1}


def _hold_out(frame: pd.DataFrame, splits: list[str]) -> None:
    """By a digest of the text, so that the order of the rows makes no difference."""
    for _, rows in frame[frame.split == "train"].groupby("label"):
        order = rows.index[np.argsort([zlib.crc32(text.encode()) for text in rows.text], kind="stable")]
        count = max(len(rows) // 5, 1)
        for turn, split in enumerate(splits):
            frame.loc[order[turn * count : (turn + 1) * count], "split"] = split
