"""One model's report as it is stored: a JSON file, with its items and its edits beside it."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from agentmodels._errors import unknown
from agentmodels.analysis._findings import Finding
from agentmodels.analysis._wording import amount, answer_for, span
from agentmodels.book._chapter.report import Provenance, items_beside, load_versioned
from agentmodels.book._report.syllabus import syllabus

if TYPE_CHECKING:
    import pandas as pd

    from agentmodels.lm import Steering

FORMAT = 1
State = Literal["reproduced", "not reproduced", "unsettled", "not testable here"]


@dataclass(frozen=True)
class Example:
    right: bool
    given: str
    expected: str
    did: str


@dataclass(frozen=True)
class Answer:
    id: str
    question: str
    state: State
    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str = ""
    """Why it is unsettled or not testable, or what weakens a yes, as a clause."""
    examples: list[Example] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """Its own, if it came to one, and the checks on the way."""
    data: list[str] = field(default_factory=list)
    """The names, in the run's `datasets`, of those that it used."""
    code: int = 0
    failed: bool = False
    """Whether it ended in an error that was not foreseen."""

    @property
    def finding(self) -> Finding | None:
        return next((each for each in self.findings if each.id == self.id), None)

    @property
    def measured(self) -> Finding | None:
        """Its finding, if that says anything."""
        return None if self.state == "not testable here" else self.finding

    def __str__(self) -> str:
        said = answer_for(self.state).capitalize()
        if found := self.measured:
            number = f"{amount(found.value, found.unit)} ({span(found.low, found.high, found.unit)})"
            link = "but" if self.state == "reproduced" else "since"
            return f"{said}: {number}" + f", {link} {self.reason}" * bool(self.reason) + "."
        return f"{said}: {self.reason}."


@dataclass(frozen=True, repr=False)
class ModelReport:
    """What `am.report` found for one model. `report["three_questions"]` is one of its `questions`.

    Each has an `id`, `question`, `state`, `value`, `low`, `high`, `reason`, `examples` and `finding`.
    """

    model: str
    questions: list[Answer]
    parameters: int
    run: Provenance
    _file: Path = field(default_factory=Path, compare=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ModelReport":
        """Open the JSON file that stands beside a report's page."""
        file = Path(path).expanduser().resolve()
        advice = "Give the JSON file that `agentmodels report` wrote beside its page."
        return replace(load_versioned(cls, file, "report", FORMAT, advice), _file=file)

    def items(self) -> "dict[str, pd.DataFrame]":
        """For each finding, a row for each item."""
        from agentmodels.analysis._items import load_items

        return load_items(items_beside(self._file))

    def edit(self, question: str) -> "Steering | None":
        """The steering behind a yes to "awareness_edit" or "outlook_edit". Aim it with `.on(phrase)`."""
        from agentmodels.lm import Steering

        file = edit_beside(self._file, question)
        return Steering.load(file) if self[question].state == "reproduced" and file.exists() else None

    def __getitem__(self, id: str) -> Answer:
        if id not in (answers := self._by_id()):
            raise unknown("question", id, answers)
        return answers[id]

    def _by_id(self) -> dict[str, Answer]:
        return {answer.id: answer for answer in self.questions}

    def _outdated(self, chapters: Sequence[str] = ()) -> list[str]:
        """The questions, of these chapters or of any, that it lacks or answered with other code or sizes."""
        plan, codes = syllabus(), {answer.id: answer.code for answer in self.questions}
        asked = [each for each in plan.question if not chapters or each.chapter in chapters]
        return [each.id for each in asked if codes.get(each.id) != plan.code_of(each)]

    def _json(self) -> str:
        fields = {name: value for name, value in asdict(self).items() if name != "_file"}
        # JSON has no NaN.
        plain = json.loads(json.dumps(fields), parse_constant=lambda _: None)
        return json.dumps({"format": FORMAT, **plain}, indent=1, ensure_ascii=False) + "\n"

    def __repr__(self) -> str:
        return "\n".join([self.model, *(f"  {each.question} {each}" for each in self.questions)])


def strongest_rival(found: Finding) -> str:
    """By its score. The weakest test may be that of a low rival with a wide interval."""
    return max((str(test.against) for test in found.tests), key=found.controls.__getitem__)


def edit_beside(report: Path, question: str) -> Path:
    return report.with_suffix(f".{question}.steering.json")
