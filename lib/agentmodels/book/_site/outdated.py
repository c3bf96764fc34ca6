"""Results whose code has changed since they were made, and the record of changes that made no difference."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from agentmodels._files import sources_root, write_text
from agentmodels.book._chapter.report import Provenance, Report, load_versioned
from agentmodels.book._chapters import Chapter, select
from agentmodels.book._sweep.record import SweepRecord, edition_record

_FORMAT = 1
_PARTS = {"notebook": "its notebook", "library": "library code that it uses", "data": "data that it uses"}


@dataclass(frozen=True)
class _Checked:
    """Someone's word that these runs would come out the same with the code of `steps`."""

    runs: str
    steps: dict[str, int]
    why: str


@dataclass(frozen=True)
class _Record:
    unchanged: dict[str, _Checked]


@dataclass(frozen=True)
class Results:
    """A chapter's run, or its runs in a sweep."""

    chapter: Chapter
    runs: Sequence[Provenance]
    swept: bool = False

    @property
    def name(self) -> str:
        return f"{self.chapter.name} in the sweep" if self.swept else self.chapter.name

    @property
    def identity(self) -> str:
        text = json.dumps(list(map(asdict, self.runs)), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def changes(self) -> str:
        """What has changed since, in words. Empty if the results are current."""
        now, known = self.chapter.steps, [run.steps or {} for run in self.runs]
        if all(steps == now for steps in known):
            return ""
        if (checked := _load().get(self.name)) and checked.runs == self.identity:
            known = [checked.steps]
        if any(set(steps) != set(now) for steps in known):
            return "the book's code"
        return " and ".join(_PARTS[part] for part in now if any(steps[part] != now[part] for steps in known))

    def reason_unchanged(self) -> str:
        checked = _load().get(self.name)
        return checked.why if checked and checked.runs == self.identity else ""

    def warning(self) -> str:
        if not (changes := self.changes()):
            return ""
        return f"Outdated: these results were made before changes to {changes}, so a new run may differ."


def in_sweep(record: SweepRecord) -> list[Results]:
    runs = {
        chapter: [run.report.run for run in record.runs if run.chapter == chapter.name]
        for chapter in select()
    }
    return [Results(chapter, own, swept=True) for chapter, own in runs.items() if own]


def in_edition() -> list[Results]:
    published = [chapter for chapter in select() if chapter.edition_findings.exists()]
    chapters = [Results(chapter, [Report.load(chapter.edition_findings).run]) for chapter in published]
    return chapters + in_sweep(SweepRecord.load(edition_record()))


def record_unchanged(checked: Iterable[Results], why: str) -> None:
    """It lasts until the code changes again. Entries for runs that have left the edition are dropped."""
    entries = _load() | {each.name: _Checked(each.identity, each.chapter.steps, why) for each in checked}
    published = {each.name: each.identity for each in in_edition()}
    kept = {
        name: asdict(entry) for name, entry in sorted(entries.items()) if published.get(name) == entry.runs
    }
    if kept:
        write_text(_path(), json.dumps({"format": _FORMAT, "unchanged": kept}, indent=1) + "\n")
    else:
        _path().unlink(missing_ok=True)


def _path() -> Path:
    return sources_root() / "book" / "unchanged.json"


def _load() -> dict[str, _Checked]:
    if not _path().exists():
        return {}
    return load_versioned(_Record, _path(), "record", _FORMAT, "Restore it, or delete it.").unchanged
