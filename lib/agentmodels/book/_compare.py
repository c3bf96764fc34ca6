"""Which findings moved between two runs, and by how much."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.analysis._estimates import Estimate, difference
from agentmodels.analysis._findings import FEWEST_GROUPS, Finding
from agentmodels.analysis._intervals import degrees_of_freedom, p_value, paired_difference
from agentmodels.analysis._items import load_items
from agentmodels.analysis._wording import amount, gap
from agentmodels.book._chapter.report import Provenance, Report, items_beside

# Sums in float32 differ by about this share from one processor to another.
_ROUNDING = 1e-6
_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Change:
    """Of one finding. One that cannot be compared has no `shift`, and a `note` that says why."""

    id: str
    old: Finding | None
    new: Finding | None
    shift: Estimate | None = None
    note: str = ""
    differs: bool = False
    """Whether any of its outcomes does, by more than rounding."""
    freedom: float = 1.0
    moved: bool = False
    """By more than chance, given how many findings were compared."""

    @property
    def obstacle(self) -> str:
        """Why no shift in it could be told from chance."""
        if not (self.old and self.new and self.shift):
            return self.note
        if self.shift.n < FEWEST_GROUPS:
            return "too few groups to tell"
        # One count for a whole run says nothing of how far it varies by chance.
        counts = all(not each.low < each.high and each.value % 1 == 0 for each in (self.old, self.new))
        return "no interval to tell by" * (counts and self.differs)

    def fails(self, gate: str) -> bool:
        """A finding that is lost fails any gate, or a run could pass by measuring nothing."""
        if not (self.old and self.new and self.shift):
            return self.old is not None
        return self.moved if gate == "shift" else self.old.state != self.new.state

    def __str__(self) -> str:
        old, new, shift = self.old, self.new, self.shift
        if not (old and new and shift):
            return f"{self.id}: {self.note}"
        values = f"{amount(old.value, old.unit)} -> {amount(new.value, new.unit)}"
        alone = self.differs and (shift.low > 0 or shift.high < 0)
        moved = "MOVED" if self.moved else self.obstacle or "no clear shift" + " among so many" * alone
        state = f"still {new.state}" if old.state == new.state else f"VERDICT {old.state} -> {new.state}"
        same = self.note.startswith("paired") and not self.differs
        by = "the same in every outcome" if same else gap(shift.value, shift.low, shift.high, new.unit)
        return f"{self.id}: {moved}, {state}\n  {values}, {by}, {self.note}"


@dataclass(frozen=True)
class ChapterChanges:
    name: str
    notes: list[str]
    changes: list[Change] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join([self.name, *(textwrap.indent(str(x), "  ") for x in [*self.notes, *self.changes])])


def compare(old: Path, new: Path, names: Sequence[str] = ()) -> list[ChapterChanges]:
    before, after = _findings_files(old), _findings_files(new)
    known = sorted({*before, *after})
    for name in names:
        if name not in known:
            raise unknown("chapter in these runs", name, known)
    chosen = [name for name in known if not names or name in names]
    if not any(name in before and name in after for name in chosen):
        raise AgentModelsError(f"{old} and {new} have no chapter in common among: {', '.join(chosen)}.")
    return with_moves([_chapter(name, before.get(name), after.get(name)) for name in chosen])


def with_moves(chapters: Sequence[ChapterChanges]) -> list[ChapterChanges]:
    """Holm's rule: where nothing has shifted, the chance that anything is said to have moved is 5%."""
    tested = sorted(
        (p_value(change.shift, change.freedom) if change.differs else 1.0, chapter.name, change.id)
        for chapter in chapters
        for change in chapter.changes
        if change.shift and not change.obstacle
    )
    moved = set()
    for rank, (chance, name, id) in enumerate(tested):
        if chance > _FALSE_ALARMS / (len(tested) - rank):
            break
        moved.add((name, id))
    return [
        replace(each, changes=[replace(one, moved=(each.name, one.id) in moved) for one in each.changes])
        for each in chapters
    ]


def untested(chapters: Sequence[ChapterChanges]) -> list[str]:
    """Where a gate would pass only because it could test nothing.

    Findings that are the same in both runs, as on a chapter's own networks, say nothing of the rest.
    """
    compared = {each.name: [change for change in each.changes if change.shift] for each in chapters}
    if all(change.obstacle for changes in compared.values() for change in changes):
        return [name for name, changes in compared.items() if changes] or list(compared)
    differing = {name: [change for change in changes if change.differs] for name, changes in compared.items()}
    return [name for name, changes in differing.items() if changes and all(each.obstacle for each in changes)]


def _findings_files(run: Path) -> dict[str, Path]:
    folder = run / "findings" if (run / "findings").is_dir() else run
    if not (files := {path.stem: path for path in folder.glob("[!.]*.json")}):
        raise AgentModelsError(f"{run} holds no findings. Give the folder that a run had as its --out.")
    return files


def _is_stale(path: Path) -> bool:
    """A run that fails leaves the findings of the one before it."""
    notebooks = (path.resolve().parents[1] / "notebooks").glob("*.partial.ipynb")
    return any(notebook.name.partition("_")[2] == f"{path.stem}.partial.ipynb" for notebook in notebooks)


def _chapter(name: str, old_path: Path | None, new_path: Path | None) -> ChapterChanges:
    if old_path is None:
        return ChapterChanges(name, ["Only in the new run."])
    old = Report.load(old_path)
    if new_path is None or _is_stale(new_path):
        why = "Its last new run did not finish." if new_path else "Only in the old run."
        return ChapterChanges(name, [why], [Change(f.id, f, None, note="MISSING") for f in old.findings])
    new = Report.load(new_path)
    unlike = list(_unlike(old.run, new.run))
    notes = [*_remarks(old.run, new.run), *(f"The {what} differ: {a} -> {b}." for what, a, b in unlike)]
    notes += ["The last old run did not finish, so these are from the one before."] * _is_stale(old_path)
    files = [items_beside(old_path), items_beside(new_path)]
    items: list[dict[str, pd.DataFrame]] = [{}, {}]
    if unlike:
        notes.append("So the items are not the same, and the intervals are unpaired.")
    elif all(path.exists() for path in files):
        items = [{id: rows.set_index("key") for id, rows in load_items(path).items()} for path in files]
    else:
        notes.append("A run has no items file, so the intervals are unpaired.")
    before, after = ({found.id: found for found in report.findings} for report in (old, new))
    if new.run.profile == "quick" and not any(found.supplement for found in new.findings):
        notes += ["The new run skipped the supplement."] * any(found.supplement for found in old.findings)
        before = {id: found for id, found in before.items() if not found.supplement}
    changes = [
        change_in(id, before.get(id), after.get(id), *(rows.get(id) for rows in items))
        for id in before | after
    ]
    return ChapterChanges(name, notes, changes)


def _unlike(old: Provenance, new: Provenance) -> Iterator[tuple[str, str, str]]:
    """The settings that decide which items are drawn."""

    def sizes(run: Provenance) -> str:
        return ", ".join([run.profile, *(f"{name} = {n}" for name, n in sorted(run.changed_sizes.items()))])

    def data(run: Provenance, other: Provenance) -> str:
        changed = [name for name, source in run.datasets.items() if source != other.datasets.get(name)]
        return ", ".join(name + " (stand-in)" * run.datasets[name]["stand_in"] for name in changed) or "none"

    if old.seed != new.seed:
        yield "seeds", str(old.seed), str(new.seed)
    if sizes(old) != sizes(new):
        yield "sizes", sizes(old), sizes(new)
    if old.datasets != new.datasets:
        yield (
            "data",
            data(old, new),
            data(new, old) + " with other contents" * (data(old, new) == data(new, old)),
        )


def _remarks(old: Provenance, new: Provenance) -> Iterator[str]:
    for setting in ("model", "revision", "precision", "device"):
        if (before := getattr(old, setting)) != (after := getattr(new, setting)):
            yield f"{setting.title()}: {before} -> {after}."
    if old.steps and new.steps and old.steps != new.steps:
        yield "The notebook's code has changed."


def change_in(
    id: str,
    old: Finding | None,
    new: Finding | None,
    old_items: pd.DataFrame | None,
    new_items: pd.DataFrame | None,
) -> Change:
    if old is None or new is None:
        return Change(id, old, new, note="only in the new run" if new else "MISSING")
    if old.unit != new.unit:
        return Change(id, old, new, note=f"NOT COMPARABLE, since its unit went from {old.unit} to {new.unit}")
    note = "unpaired"
    if old_items is not None and new_items is not None:
        if not (_belong(old_items, old) and _belong(new_items, new)):
            note = "unpaired, since an items file is from another run"
        elif not _same_items(old_items, new_items):
            note = "unpaired, since its items differ"
        else:
            aligned = old_items.outcome[new_items.index]
            shift = paired_difference(new_items.outcome, aligned, new_items.group, unit=new.unit)
            differs = (new_items.outcome - aligned).abs().max() > _ROUNDING * aligned.abs().max()
            return Change(
                id,
                old,
                new,
                shift,
                f"paired on {len(aligned):,} items",
                bool(differs),
                degrees_of_freedom(new_items.group),
            )
    differs = not math.isclose(old.value, new.value, rel_tol=_ROUNDING)
    shift = difference(_measured(new), _measured(old))
    # The groups' sizes are not known here, and unequal ones may be worth far fewer than their number.
    return Change(id, old, new, shift, note, differs, max((shift.n - 1) / 2, 1))


def _same_items(old: pd.DataFrame, new: pd.DataFrame) -> bool:
    if set(old.index) != set(new.index):
        return False
    return "stimulus" not in old or "stimulus" not in new or old.stimulus[new.index].equals(new.stimulus)


def _measured(found: Finding) -> Estimate:
    """Enough groups that all agree are taken to be exact."""
    exact = math.isnan(found.low) and found.n >= FEWEST_GROUPS
    return Estimate(found.value, *((found.value,) * 2 if exact else (found.low, found.high)), found.n)


def _belong(items: pd.DataFrame, finding: Finding) -> bool:
    return items.index.is_unique and math.isclose(items.outcome.mean(), finding.value, abs_tol=1e-9)
