"""The front page's questions, and the answers that their findings give."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from agentmodels._errors import AgentModelsError
from agentmodels._files import read_data_file
from agentmodels.analysis._findings import BLOCKED, Finding
from agentmodels.book._chapter.conclusion import filled
from agentmodels.book._chapter.report import Report
from agentmodels.book._site.pages import Page

UNASSESSED = "not yet assessed"
_LISTED = ("question", "topic", "level", "chapter", "subject", "findings")
_WORST_FIRST = {
    "contradicted": "not reproduced",
    BLOCKED: BLOCKED,
    "inconclusive": "unsettled",
    "supported": "reproduced",
}


@dataclass(frozen=True)
class Phenomenon:
    question: str
    topic: Literal["belief", "desire", "intention", "world"]
    level: Literal["behaviour", "C1", "C2"]
    chapter: str
    subject: Literal["pretrained", "trained here"]
    findings: list[str]
    model: int = 0
    yes: str = "It gets {value}."
    no: str = "It gets {value}."
    unsettled: str = "It gets {value}, against {control} for a rival, which is too close to call."

    def state(self, report: Report | None) -> str:
        """Only a chapter that draws a conclusion has claims that are fit to decide one."""
        if report is None or report.conclusion is None:
            return UNASSESSED
        found = self.decided_by(report)
        return _WORST_FIRST.get(found.state, "unsettled") if found else BLOCKED

    def decided_by(self, report: Report) -> Finding | None:
        """The worst of its findings, unless that is one which the run never came to."""
        found, order = {each.id: each for each in report.findings}, [*_WORST_FIRST]

        def rank(each: Finding | None) -> int:
            state = each.state if each else BLOCKED
            return order.index(state if state in order else "inconclusive")

        return min(map(found.get, self.findings), key=rank)

    def in_words(self, report: Report) -> str:
        if (found := self.decided_by(report)) is None:
            return "This run has no result for it."
        if found.blocked_by:
            return f"{found.reason[:1].upper()}{found.reason[1:]}."
        return filled(
            found, {"supported": self.yes, "contradicted": self.no}.get(found.state, self.unsettled)
        )


def phenomena() -> list[Phenomenon]:
    try:
        return TypeAdapter(list[Phenomenon]).validate_python(read_data_file("phenomena.toml")["phenomenon"])
    except (ValidationError, KeyError) as error:
        raise AgentModelsError(f"data/phenomena.toml is not a list of phenomena: {error}") from error


def with_pages(pages: Sequence[Page]) -> list[tuple[Phenomenon, Page]]:
    by_name = {page.chapter.name: page for page in pages}
    return [(each, by_name[each.chapter]) for each in phenomena() if each.chapter in by_name]


def as_json(pages: Sequence[Page]) -> str:
    states = [
        {key: getattr(each, key) for key in _LISTED} | {"state": each.state(page.report)}
        for each, page in with_pages(pages)
    ]
    return json.dumps(states, indent=1, ensure_ascii=False) + "\n"
