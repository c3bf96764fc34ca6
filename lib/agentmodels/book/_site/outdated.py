"""Results whose notebook's code has changed since they were made."""

from collections.abc import Iterable, Sequence

from agentmodels.book._chapter.report import Provenance, Report
from agentmodels.book._chapters import Chapter, select
from agentmodels.book._report.shipped import published_reports
from agentmodels.book._sweep.record import SweptRun

WARNING = "Outdated: the notebook's code has changed since these results were made, so a new run may differ."


def is_outdated(chapter: Chapter, run: Provenance) -> bool:
    return run.steps != chapter.steps


def outdated_among(runs: Iterable[SweptRun]) -> list[SweptRun]:
    steps = {chapter.name: chapter.steps for chapter in select()}
    return [run for run in runs if run.chapter in steps and run.report.run.steps != steps[run.chapter]]


def outdated(names: Sequence[str]) -> list[str]:
    """Those of the edition's results, with the chapters' own runs first."""
    published = [chapter for chapter in select(names) if chapter.edition_findings.exists()]
    own = [each.name for each in published if is_outdated(each, Report.load(each.edition_findings).run)]
    reports = [report for report in published_reports().values() if report._outdated(names)]
    return own + [f"the report on {report.model}" for report in reports]
