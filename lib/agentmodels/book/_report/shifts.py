"""How far each answer moves from one model to another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentmodels.analysis._findings import Finding
from agentmodels.book._chapter.report import items_beside
from agentmodels.book._report.model_report import Answer, ModelReport, strongest_rival

if TYPE_CHECKING:
    import pandas as pd

Pair = tuple[str, str]


@dataclass(frozen=True)
class Shift:
    first: str
    second: str
    question: str
    value: float
    """The second model's, less the first's."""
    low: float | None
    high: float | None
    unit: str
    paired: bool
    moved: bool
    """By more than rounding, and than chance, given how many shifts were looked at together."""
    lead_moved: bool
    """Whether the lead over each model's strongest rival clearly went the same way, item by item."""


def shifts(reports: Mapping[str, ModelReport], pairs: Sequence[Pair]) -> list[Shift]:
    """For the questions that both models could be asked, with the same code and data."""
    from agentmodels.book._compare import ChapterChanges, change_in, with_moves

    items = {label: _items(reports[label]) for label in {label for pair in pairs for label in pair}}
    compared = []
    for first, second in pairs:
        later = reports[second]._by_id()
        changes = [
            change_in(old.id, old.measured, new.measured, items[first].get(old.id), items[second].get(old.id))
            for old in reports[first].questions
            if (new := later.get(old.id)) and terms(reports[first], old) == terms(reports[second], new)
        ]
        compared.append(ChapterChanges(repr((first, second)), [], changes))
    return [
        Shift(
            *pair,
            change.id,
            change.shift.value,
            *_ends(change.shift.low, change.shift.high),
            change.new.unit,
            change.note.startswith("paired"),
            change.moved and abs(change.shift.value) > max(change.old.floor, change.new.floor),
            change.note.startswith("paired")
            and _lead_follows(change.old, change.new, *(items[label][change.id] for label in pair)),
        )
        for pair, each in zip(pairs, with_moves(compared), strict=True)
        for change in each.changes
        if change.shift and change.old and change.new
    ]


def _lead_follows(old: Finding, new: Finding, old_items: "pd.DataFrame", new_items: "pd.DataFrame") -> bool:
    from agentmodels.analysis._intervals import paired_difference

    def lead(found: Finding, rows: "pd.DataFrame") -> "pd.Series":
        rival = strongest_rival(found)
        return rows.outcome - rows.get(f"control: {rival}", found.controls[rival])

    before = lead(old, old_items)[new_items.index]
    change = paired_difference(lead(new, new_items), before, new_items.group, unit="lead")
    return change.low > 0 if new.value > old.value else change.high < 0


def _ends(low: float, high: float) -> tuple[float | None, float | None]:
    return (None, None) if math.isnan(low) else (low, high)


def _items(report: ModelReport) -> "dict[str, pd.DataFrame]":
    """A colleague may have sent only the JSON."""
    tables = report.items() if items_beside(report._file).exists() else {}
    return {id: rows.set_index("key") for id, rows in tables.items()}


def terms(report: ModelReport, answer: Answer) -> list[object]:
    """What two answers must share for their numbers to be comparable."""
    return [answer.code, *(report.run.datasets.get(name) for name in answer.data)]
