"""The published reports on one page, and each on a page of its own."""

from collections.abc import Sequence
from pathlib import Path

from agentmodels._files import write_text
from agentmodels.analysis._html import block, escape
from agentmodels.analysis._wording import anchor
from agentmodels.book._chapter.notices import notice
from agentmodels.book._chapters import select
from agentmodels.book._report.report_page import reason, report_page, what_was_run
from agentmodels.book._report.scales import (
    KEY,
    Reports,
    scale,
    shift_between,
    shift_cell,
    side_by_side,
    what_moved,
)
from agentmodels.book._report.shifts import Shift
from agentmodels.book._report.shipped import published_reports, published_shifts, short_names
from agentmodels.book._report.syllabus import Question, syllabus
from agentmodels.book._site.outdated import WARNING
from agentmodels.book._sweep.record import folder_name


def published_models() -> str:
    """Markdown for a page in book/."""
    if not (reports := published_reports()):
        return notice("No report has been published.")
    plan, shifts, names = syllabus(), published_shifts(), short_names(reports)
    parts = [notice(WARNING, warning=True)] * any(each._outdated() for each in reports.values())
    for contrast in plan.contrast:
        if set(contrast.models) <= set(reports):
            chosen = {model: reports[model] for model in contrast.models}
            parts += [f"## {contrast.question}", *_contrast(plan.question, chosen, shifts, contrast.note)]
    links = ", ".join(f'<a href="../{_page_of(model)}">{escape(names[model])}</a>' for model in reports)
    parts += ["## Every model", block(f"<p>{KEY} Each model's own report has its examples: {links}.</p>")]
    for question in plan.question:
        method = f'<p>{escape(question.method)} <a href="{_card_of(question)}">See its chapter.</a></p>'
        parts += [f"### {question.question}", block(method), scale(question.id, reports)]
        measured = {
            model: each
            for model, each in reports.items()
            if (a := each._by_id().get(question.id)) and a.measured
        }
        parts.append(block("".join(reason(names[model], each, question) for model, each in measured.items())))
    parts.append(f"<details><summary>What ran</summary>{what_was_run(reports)}</details>")
    return "\n\n".join(parts)


def _contrast(
    questions: Sequence[Question], reports: Reports, shifts: Sequence[Shift], note: str
) -> list[str]:
    first, *_, last = reports

    def change(question: Question) -> str:
        return shift_cell(shift_between(shifts, first, last, question.id))

    return [
        what_moved(questions, reports, shifts, (first, last)),
        note,
        side_by_side(questions, reports, _card_of, {"Change": change}),
    ]


def _card_of(question: Question) -> str:
    return f"../notebooks/{select([question.chapter])[0].source.stem}.html#{anchor(question.id)}"


def _page_of(model: str) -> str:
    return f"reports/{folder_name(model)}.html"


def write_reports(site: Path) -> None:
    reports, shifts = published_reports(), published_shifts()
    for model, report in reports.items():
        others = {name: each for name, each in reports.items() if name != model}
        write_text(site / _page_of(model), report_page({model: report}, others, shifts))
