"""Adding reports to those that come with the package."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentmodels._errors import AgentModelsError
from agentmodels._files import together, write_text
from agentmodels.book._chapter.report import items_beside
from agentmodels.book._report.model_report import ModelReport, edit_beside
from agentmodels.book._report.shifts import shifts
from agentmodels.book._report.shipped import SHIFTS, SHIFTS_FILE, published_reports, reports_folder
from agentmodels.book._site.publish import require_checkout
from agentmodels.book._sweep.record import folder_name


def publish_reports(files: Sequence[Path]) -> list[str]:
    """If any is refused, none is copied. Returns their models."""
    require_checkout()
    new = {report.model: report for report in map(ModelReport.load, files)}
    for report in new.values():
        if reasons := _objections(report):
            raise AgentModelsError(f"Cannot publish {report._file}: {' and '.join(reasons)}.")
    every = dict(sorted((published_reports() | new).items()))
    between = [each for a in every for b in every if a != b for each in shifts(every, [(a, b)])]
    with together(reports_folder(), "publish") as staged:
        for report in new.values():
            file = staged / f"{folder_name(report.model)}.json"
            write_text(file, _without_others_text(report)._json())
            copies = {items_beside(file): items_beside(report._file)} | {
                edit_beside(file, answer.id): edit_beside(report._file, answer.id)
                for answer in report.questions
                if report.edit(answer.id)
            }
            for copy, source in copies.items():
                copy.write_bytes(source.read_bytes())
        lines = ",\n".join(SHIFTS.dump_json([each]).decode()[1:-1] for each in between)
        write_text(staged / SHIFTS_FILE, f"[\n{lines}\n]\n")
    return list(new)


def _objections(report: ModelReport) -> list[str]:
    on_the_hub = report.model == report.run.model and not (report.run.revision or "").startswith("weights:")
    objections = {
        "its model does not go by an id on the Hub": not on_the_hub,
        "it used stand-in data": report.run.stand_in_data,
        "the code of its questions has changed since": bool(report._outdated()),
        "a question ended in an error": any(answer.failed for answer in report.questions),
        "its items file is missing": not items_beside(report._file).exists(),
    }
    return [reason for reason, holds in objections.items() if holds]


def _without_others_text(report: ModelReport) -> ModelReport:
    """Examples from a public data set are not ours to pass on."""
    return replace(report, questions=[replace(a, examples=[]) if a.data else a for a in report.questions])
