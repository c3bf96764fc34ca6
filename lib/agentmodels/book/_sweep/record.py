"""The sweep file: the findings of every model, seed and chapter that a sweep has finished."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from agentmodels._files import write_text
from agentmodels.book._chapter.report import Report, load_versioned

FORMAT = 3


def short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class SweptRun:
    chapter: str
    model: str | None
    """None for a chapter that takes no model."""
    parameters: int | None
    key: str
    """A digest of all that was asked for, by which a later sweep knows that this run is done."""
    report: Report
    origin: str | None = None
    """A digest of where the model is, by which a later sweep knows another one of the same name."""
    order: int = 0
    """The model's place among those of all the sweeps so far."""

    @property
    def own_data(self) -> str:
        """The user's files that it ran on, each by its name and a little of its digest."""
        sources = {name: each for name, each in self.report.run.datasets.items() if each.get("own")}
        return " and ".join(f"{name} ({short_digest(each)})" for name, each in sorted(sources.items()))

    @property
    def place(self) -> tuple[str, str | None, int, str]:
        return self.chapter, self.model, self.report.run.seed, self.own_data


@dataclass(frozen=True)
class SweepRecord:
    runs: list[SweptRun]

    def including(self, run: SweptRun) -> "SweepRecord":
        return replace(self, runs=[*(old for old in self.runs if old.place != run.place), run])

    def save(self, path: Path) -> None:
        runs = [vars(run) | {"report": run.report.to_json()} for run in self.runs]
        write_text(path, json.dumps({"format": FORMAT, "runs": runs}, indent=1, ensure_ascii=False) + "\n")

    @classmethod
    def load(cls, path: Path) -> "SweepRecord":
        """Empty if there is no such file."""
        if not path.exists():
            return cls([])
        return load_versioned(cls, path, "sweep", FORMAT, "Move it away, and sweep again.")


def record_in(out: Path) -> Path:
    return out / "sweep" / "sweep.json"


def folder_name(model: str) -> str:
    return re.sub(r"[^\w.-]", "--", model)
