"""The figure on size: the headline findings, for one family of models on the same items."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agentmodels._errors import AgentModelsError
from agentmodels._files import read_data_file
from agentmodels.analysis._estimates import Estimate, difference
from agentmodels.analysis._findings import BLOCKED, Finding, decide
from agentmodels.analysis._html import PALETTE, block, escape, table
from agentmodels.analysis._wording import amount, gap, span
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapter.wording import notice
from agentmodels.book._chapters import Chapter, select
from agentmodels.book._site.comparison_figure import panels
from agentmodels.book._site.outdated import Results
from agentmodels.book._sweep.record import SweepRecord, edition_record

_TRENDS = {"supported": "Higher", "contradicted": "Lower", "inconclusive": "No clear change"}


@dataclass(frozen=True)
class _Panel:
    title: str
    chapter: str
    finding: str
    paper: str = ""
    control: str = "chance"
    lead_over: str = ""


@dataclass(frozen=True)
class _Ladder:
    models: dict[str, str]
    panel: list[_Panel]


def ladder(folder: Path) -> str:
    """Markdown, always from the published edition. Its pictures are written in `folder`, beside the page."""
    try:
        plan = TypeAdapter(_Ladder).validate_python(read_data_file("ladder.toml"))
    except ValidationError as error:
        raise AgentModelsError(f"data/ladder.toml is not a list of models and panels: {error}") from error
    chapters, labels = {chapter.name: chapter for chapter in select()}, list(plan.models.values())
    pictures, rows = {}, []
    for number, panel in enumerate(plan.panel):
        rungs = (
            _rungs(chapters[panel.chapter], panel.finding, plan.models) if panel.chapter in chapters else {}
        )
        if panel.lead_over:
            rungs = {label: _lead(finding, panel.lead_over) for label, finding in rungs.items()}
        if len(rungs) > 1:
            _draw(panel, rungs, labels, folder / (name := f"ladder-{number}.png"))
            pictures[name] = f"{panel.title}, by size of model. The table below has the numbers."
            page = f"../notebooks/{chapters[panel.chapter].source.stem}.html#finding-{panel.finding}"
            cells = (_cell(rungs[label]) if label in rungs else "not run" for label in labels)
            rows.append([f'<a href="{escape(page)}">{escape(panel.title)}</a>', *cells, _trend(rungs)])
    if not rows:
        return notice("No finding has been run at two sizes.")
    return panels(pictures) + "\n\n" + block(table(["Finding", *labels, "Largest less smallest"], rows))


def _rungs(chapter: Chapter, id: str, models: Mapping[str, str]) -> dict[str, Finding]:
    """By size. Only runs of the present code count, and only those on the items of the chapter's own run."""
    if not chapter.edition_findings.exists():
        return {}
    own = Report.load(chapter.edition_findings)
    swept = [run for run in SweepRecord.load(edition_record()).runs if run.chapter == chapter.name]
    reports = {}
    if not Results(chapter, [run.report.run for run in swept], swept=True).changes():
        reports = {run.model: run.report for run in swept if _items(run.report) == _items(own)}
    if own.run.model and not Results(chapter, [own.run]).changes():
        reports[own.run.model.partition(", ")[0]] = own
    return {
        label: finding
        for model, label in models.items()
        for finding in (reports[model].findings if model in reports else [])
        if finding.id == id
    }


def _items(report: Report) -> object:
    return report.run.profile, report.run.seed


def _lead(finding: Finding, control: str) -> Finding:
    """The finding, with its difference from one control in place of its measurement."""
    test = next((test for test in finding.tests if test.against == control), None)
    if test is None or test.difference is None or test.low is None or test.high is None:
        raise AgentModelsError(f"data/ladder.toml: {finding.id} is not tested against “{control}”.")
    unit = "points" if finding.unit == "%" else finding.unit
    return replace(
        finding,
        value=test.difference,
        low=test.low,
        high=test.high,
        unit=unit,
        controls={control: 0},
        test=test,
    )


def _cell(finding: Finding) -> str:
    interval = span(finding.low, finding.high, finding.unit)
    if finding.blocked_by:
        interval += f"<br>{BLOCKED}"
    return f"{escape(amount(finding.value, finding.unit))}<br><small>{interval}</small>"


def _trend(rungs: Mapping[str, Finding]) -> str:
    smallest, *_, largest = (Estimate(f.value, f.low, f.high, f.n) for f in rungs.values())
    change, unit = difference(largest, smallest), next(iter(rungs.values())).unit
    verdict = decide("greater", change.low, change.high, change.n)
    return f"{_TRENDS[verdict]}<br><small>{gap(change.value, change.low, change.high, unit)}</small>"


def _draw(panel: _Panel, rungs: Mapping[str, Finding], labels: Sequence[str], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure((3.4, 3.1), layout="constrained")
    ax, found = figure.add_subplot(), list(rungs.values())
    x = [labels.index(label) for label in rungs]
    reach = [[f.value - f.low for f in found], [f.high - f.value for f in found]]
    ax.errorbar(x, [f.value for f in found], reach, fmt="o-", color=PALETTE[0], label="Ours")
    if blocked := [(place, f.value) for place, f in zip(x, found, strict=True) if f.blocked_by]:
        ax.plot(
            *zip(*blocked, strict=True), "o", color=PALETTE[0], mfc="white", zorder=3, label="Not testable"
        )
    rivals = [f.test.against or panel.control for f in found]
    levels = [f.controls.get(rival, math.nan) for f, rival in zip(found, rivals, strict=True)]
    if not all(map(math.isnan, levels)):
        name = "Chance" if set(rivals) == {panel.control} else "Deciding control"
        ax.plot(x, levels, "_:", color=PALETTE[-1], ms=12, label="No lead" if panel.lead_over else name)
    if panel.paper and (published := found[-1].published):
        ax.axvline(len(labels) - 0.5, color="#BBBBBB", lw=1)
        ax.plot(len(labels), published.value, "D", color=PALETTE[1], mfc="white", label="The paper's model")
        labels = [*labels, panel.paper]
    ax.set_xticks(range(len(labels)), labels)
    ax.set(xlim=(-0.5, len(labels) - 0.5), xlabel="Parameters")
    ax.set_title(textwrap.fill(panel.title, 30), size=11, parse_math=False)
    if found[0].unit == "%":
        ax.set(ylim=(0, 1.03))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        if found[0].unit == "points":
            ax.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))
        ax.set(ylabel=found[0].unit, ylim=(min(0, ax.get_ylim()[0]), None))
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(
        loc="outside lower center", ncols=3, frameon=False, fontsize=9, handletextpad=0.3, columnspacing=0.6
    )
    figure.savefig(path, dpi=200, facecolor="white", metadata={"Software": None})
