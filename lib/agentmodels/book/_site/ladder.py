"""The page on size: some of the comparison's panels, for one family of models on the same items."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agentmodels._errors import AgentModelsError
from agentmodels._files import read_data_file
from agentmodels.analysis._html import block, escape, table
from agentmodels.analysis._wording import anchor, result_cell
from agentmodels.book._chapter.notices import notice
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select
from agentmodels.book._site.comparison_figure import Axis, by_finding, draw, panels, short_names
from agentmodels.book._site.outdated import WARNING, is_outdated, outdated_among
from agentmodels.book._sweep.record import SweepRecord, SweptRun, edition_record


@dataclass(frozen=True)
class _Panel:
    title: str
    chapter: str
    finding: str


@dataclass(frozen=True)
class _Ladder:
    models: dict[str, int]
    panel: list[_Panel]


def _plan() -> _Ladder:
    try:
        return TypeAdapter(_Ladder).validate_python(read_data_file("ladder.toml"))
    except ValidationError as error:
        raise AgentModelsError(f"data/ladder.toml is not a list of models and panels: {error}") from error


def edition_runs() -> list[SweptRun]:
    """The published sweep, and beside it each chapter's own run, if that had the same items and is as new."""
    runs, sizes = SweepRecord.load(edition_record()).runs, _plan().models
    for chapter in (chapter for chapter in select() if chapter.edition_findings.exists()):
        own = Report.load(chapter.edition_findings)
        model = (own.run.model or "").partition(", ")[0]
        swept = [run for run in runs if run.chapter == chapter.name]
        kinds = {
            (run.profile, run.seed, is_outdated(chapter, run))
            for run in (own.run, *(each.report.run for each in swept))
        }
        if swept and len(kinds) == 1 and model in sizes.keys() - {run.model for run in swept}:
            shared = replace(own, findings=[each for each in own.findings if each.id in by_finding(swept)])
            runs.append(SweptRun(chapter.name, model, sizes[model], "", shared))
    return runs


def ladder(folder: Path) -> str:
    """Markdown, always from the published edition. Its pictures are written in `folder`, beside the page."""
    plan, pages = _plan(), {chapter.name: chapter.source.stem for chapter in select()}
    runs = [run for run in edition_runs() if run.model in plan.models and run.chapter in pages]
    axis, names, pictures, rows = Axis.of(runs), short_names(runs), {}, []
    for number, panel in enumerate(plan.panel):
        results = by_finding([run for run in runs if run.chapter == panel.chapter]).get(panel.finding, [])
        cells = {run.model: result_cell(finding) for run, finding in results}
        if len(cells) > 1:
            draw(panel.title, results, axis, names, folder / (name := f"ladder-{number}.png"))
            pictures[name] = f"{panel.title}, by size of model. The table below has the numbers."
            page = f"../notebooks/{pages[panel.chapter]}.html#{anchor(panel.finding)}"
            link = f'<a href="{escape(page)}">{escape(panel.title)}</a>'
            rows.append([link, *(cells.get(model, "not run") for model in axis.places), axis.trend(results)])
    if not rows:
        return notice("No finding has been run at two sizes.")
    header = ["Finding", *(names[model] for model in axis.places), "Effect"]
    warning = notice(WARNING, warning=True) * bool(outdated_among(runs))
    return "\n\n".join([warning, panels(pictures), block(table(header, rows))])
