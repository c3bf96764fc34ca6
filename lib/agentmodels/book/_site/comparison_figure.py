"""How a sweep's models are laid along an axis, and the figure of their findings."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentmodels.analysis._estimates import Estimate, difference
from agentmodels.analysis._findings import Finding, decide
from agentmodels.analysis._html import PALETTE
from agentmodels.book._sweep.record import SweptRun

_MARKUP = re.compile(r"[^\w .,']|_")
Results = Sequence[tuple[SweptRun, Finding]]


@dataclass(frozen=True)
class Axis:
    kind: str
    """"size", "step" for checkpoints of one training run, or "name"."""
    places: dict[str | None, float]
    """By model, from left to right."""

    @classmethod
    def of(cls, runs: Sequence[SweptRun]) -> "Axis":
        sizes = {run.model: run.parameters for run in sorted(runs, key=lambda run: run.order)}
        steps = _steps([name or "" for name in sizes])
        if all(sizes.values()) and len(set(sizes.values())) > 1:
            kind, places = "size", [size or 1 for size in sizes.values()]
        elif all(sizes.values()) and steps:
            kind, places = "step", steps
        else:
            kind, places = "name", list(range(len(sizes)))
        return cls(kind, dict(sorted(zip(sizes, places, strict=True), key=lambda pair: pair[1])))

    @property
    def label(self) -> str:
        return {"size": "Parameters", "step": "Checkpoint", "name": "Model"}[self.kind]

    def trend(self, results: Results) -> str:
        """Whether the effect at one end differs from that at the other, in every pair of their runs."""
        places = {self.places[run.model] for run, _ in results}
        if len(places) < 2 or self.kind == "name":
            return ""
        first, last = (
            [f for run, f in results if self.places[run.model] == end(places)] for end in (min, max)
        )
        everywhere, at_the_end, along = {
            "size": ("at some sizes", "in the largest model", "with size"),
            "step": ("at both ends", "at the last checkpoint", "over training"),
        }[self.kind]
        if any(finding.blocked_by for finding in first + last):
            return f"not testable {everywhere}"
        gaps = [difference(_effect(after)[0], _effect(before)[0]) for before in first for after in last]
        verdicts = {decide("greater", gap) for gap in gaps}
        if verdicts in ({"supported"}, {"contradicted"}):
            return f"{'higher' if 'supported' in verdicts else 'lower'} {at_the_end}"
        return f"no clear change {along}"


def by_finding(runs: Sequence[SweptRun]) -> dict[str, list[tuple[SweptRun, Finding]]]:
    found: dict[str, list[tuple[SweptRun, Finding]]] = {}
    for run in runs:
        for finding in run.report.findings:
            found.setdefault(finding.id, []).append((run, finding))
    return found


def short_names(runs: Sequence[SweptRun]) -> dict[str | None, str]:
    """Each model's, without its publisher unless two would then be alike."""
    ends = {run.model: run.model.rpartition("/")[2] for run in runs if run.model}
    return {None: "Takes no model"} | {
        model: model if "(endpoint)" in model or list(ends.values()).count(end) > 1 else end
        for model, end in ends.items()
    }


def _steps(names: Sequence[str]) -> list[int]:
    """The one number in which the names differ, if that is all that they differ in."""
    parts = [re.split(r"(\d+)", name) for name in names]
    if len({len(each) for each in parts}) > 1:
        return []
    differing = [place for place, column in enumerate(zip(*parts, strict=True)) if len(set(column)) > 1]
    if len(differing) != 1 or differing[0] % 2 == 0:
        return []
    # The numbers of "seed1" and "v2" are not steps.
    counts_steps = re.search(
        r"(?i)(^|step|checkpoint|ckpt|epoch|iter|tokens)\W?_?$", parts[0][differing[0] - 1]
    )
    return [int(each[differing[0]]) for each in parts] if counts_steps else []


def _effect(finding: Finding) -> tuple[Estimate, str]:
    """The difference from the deciding control with its interval, or else the measurement, and a label."""
    test, shares = finding.test, finding.unit in ("%", "points")
    numbers = (
        [test.difference, test.low, test.high] if test.against else [finding.value, finding.low, finding.high]
    )
    value, low, high = ((number or 0) * (100 if shares else 1) for number in numbers)
    label = f"{'Points' if shares else 'Gap'} over control" if test.against else finding.unit
    return Estimate(value, low, high, finding.n), label


def panels(pictures: Mapping[str, str]) -> str:
    """Markdown for pictures, by file with their alt texts, that stand side by side where there is room."""
    images = "\n".join(f"![{_MARKUP.sub(' ', alt)}]({name})" for name, alt in pictures.items())
    return f'<div class="am-panels">\n\n{images}\n\n</div>'


def draw(name: str, results: Results, axis: Axis, names: Mapping[str | None, str], path: Path) -> None:
    """One finding's panel."""
    import matplotlib
    from matplotlib.figure import Figure

    seeds = sorted({run.report.run.seed for run, _ in results})
    models, places = list(axis.places), list(axis.places.values())
    legend_rows = len(models) * (axis.kind != "step")
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure((3.4, 2.7 + 0.2 * legend_rows), layout="constrained")
        ax, lines = figure.add_subplot(), {seed: list[Any]() for seed in seeds}
        handles: dict[str | None, Any] = {}
        for run, finding in results:
            (value, low, high, _), label = _effect(finding)
            x, nudge = axis.places[run.model], seeds.index(run.report.run.seed) / len(seeds)
            x = x * 1.1**nudge if axis.kind == "size" else x + 0.04 * nudge * (places[-1] - places[0])
            index = 0 if axis.kind == "step" else models.index(run.model)
            handles[run.model] = ax.errorbar(
                x, value, [[abs(value - low)], [abs(high - value)]], fmt="osD^v"[index % 5],
                color=PALETTE[index % len(PALETTE)], ms=5, mfc="white" if finding.blocked_by else None,
            )  # fmt: skip
            lines[run.report.run.seed].append((x, value))
        for line in filter(None, lines.values()) if axis.kind == "step" else ():
            ax.plot(*zip(*sorted(line), strict=True), color=PALETTE[0], lw=1, zorder=1)
        if finding.test.against:
            ax.axhline(0, color="grey", ls=":", lw=1)
        title = textwrap.fill(name.replace("_", " "), 34)
        ax.set_title(title + (f"\n({trend})" if (trend := axis.trend(results)) else ""), size=10)
        ax.set(xlabel=axis.label, ylabel=label)
        ax.spines[["top", "right"]].set_visible(False)
        _mark(ax, axis.kind, places)
        if legend_rows:
            shown = [model for model in models if model in handles]
            figure.legend(
                [handles[model] for model in shown], [f" {names[model]}" for model in shown],
                loc="outside lower center", frameon=False, fontsize=9,
            )  # fmt: skip
        figure.savefig(path, dpi=200, facecolor="white", metadata={"Software": None})


def _mark(ax: Any, kind: str, places: Sequence[float]) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    if kind == "name":
        ax.set(xticks=[], xlim=(-0.5, len(places) - 0.5))
    elif kind == "step":
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    else:
        ax.set(xscale="log", xlim=(places[0] / 1.6, places[-1] * 1.6))
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if places[-1] < 8 * places[0] else (1,)),
            major_formatter=FuncFormatter(lambda n, _: f"{n / 1e9:g}B" if n >= 1e9 else f"{n / 1e6:g}M"),
            minor_formatter=NullFormatter(),
        )
