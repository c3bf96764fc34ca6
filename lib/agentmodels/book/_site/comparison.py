"""A sweep's models compared, finding by finding."""

from collections.abc import Sequence
from pathlib import Path

from agentmodels.analysis._findings import Finding
from agentmodels.analysis._html import block, escape, table
from agentmodels.analysis._wording import result_cell
from agentmodels.book._chapter.notices import notice, provenance_text
from agentmodels.book._chapters import select
from agentmodels.book._site.comparison_figure import Axis, by_finding, draw, panels, short_names
from agentmodels.book._site.outdated import WARNING, outdated_among
from agentmodels.book._sweep.record import SweepRecord, SweptRun, record_in

_HOW_TO_READ = """\
## Your sweep

In a figure, a point is a finding's **effect**: its difference from its deciding control, with a 95% interval.
A description is drawn as it was measured, and a hollow point was not testable. Each finding says whether the
largest model's effect differs from the smallest's, or the last checkpoint's from the first's, by an unpaired
interval, in every pair of their runs."""


def comparison(out: Path, folder: Path) -> str:
    """Markdown, which is empty if there was no sweep. Its figures are written in `folder`."""
    runs = SweepRecord.load(record_in(out)).runs
    parts = [_HOW_TO_READ] * bool(runs)
    titles = {chapter.name: f"[{chapter.title}](../notebooks/{chapter.source.name})" for chapter in select()}
    # Runs on different data are not alike, and are never drawn together.
    sections: dict[tuple[str, str, bool], list[SweptRun]] = {}
    for name in dict.fromkeys([*titles, *(run.chapter for run in runs)]):
        for run in (run for run in runs if run.chapter == name):
            sections.setdefault((name, run.own_data, run.report.run.stand_in_data), []).append(run)
    for number, ((name, own_data, stand_in), own) in enumerate(sections.items()):
        axis = Axis.of(own)
        own.sort(key=lambda run: (list(axis.places).index(run.model), run.report.run.seed))
        parts.append(f"### {titles.get(name, 'Another chapter')}")
        if own_data:
            parts.append(notice(f"On your data: {own_data}."))
        if outdated_among(own):
            parts.append(notice(WARNING, warning=True))
        if stand_in:
            parts.append(notice("These runs used built-in stand-in data.", warning=True))
        if len({run.model for run in own}) > 1 and by_finding(own):
            names, pictures = short_names(own), {}
            for place, (id, results) in enumerate(by_finding(own).items()):
                draw(id, results, axis, names, folder / (file := f"comparison-{number}-{place}.png"))
                pictures[file] = f"The effect and interval of {id}, by {axis.label.lower()}."
            parts.append(panels(pictures))
        parts += [_results(own, axis), _what_ran(own)]
    return "\n\n".join(parts)


def _results(runs: Sequence[SweptRun], axis: Axis) -> str:
    models, seeds = list(dict.fromkeys(run.model for run in runs)), {run.report.run.seed for run in runs}

    def cell(run: SweptRun, finding: Finding) -> str:
        return (f"<small>Seed {run.report.run.seed}</small><br>" if len(seeds) > 1 else "") + result_cell(
            finding
        )

    rows = [
        [
            f"{escape(results[0][1].claim)}<br><code>{escape(name)}</code>"
            + (f"<br><small>Effect: {trend}</small>" if (trend := axis.trend(results)) else ""),
            *(
                "<hr>".join(cell(*pair) for pair in results if pair[0].model == model) or "–"
                for model in models
            ),
        ]
        for name, results in by_finding(runs).items()
    ]
    return block(table(["Claim", *(short_names(runs)[model] for model in models)], rows))


def _what_ran(runs: Sequence[SweptRun]) -> str:
    lines = [
        provenance_text(run.report.run)
        + (f" It has {run.parameters:,} parameters." if run.parameters else "")
        for run in runs
    ]
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return block(f"<details><summary>What ran</summary><ul>{items}</ul></details>")
