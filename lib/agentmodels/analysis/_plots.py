"""The book's figure style, and the kinds of plot that chapters share."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError
from agentmodels.analysis._html import PALETTE

_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


class _Interval(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def use_book_style() -> None:
    sns.set_theme(
        style="ticks",
        palette=list(PALETTE),
        rc={
            "axes.spines.right": False,
            "axes.spines.top": False,
            "figure.constrained_layout.use": True,
            "figure.figsize": (6.0, 3.6),
            "legend.fontsize": 10,
            "legend.frameon": False,
        },
    )


def plot_estimates(ax: Axes, x: ArrayLike, estimates: Sequence[_Interval], **style: Any) -> None:
    """A line through the values, with their intervals as a band."""
    value, low, high = np.array([(found.value, found.low, found.high) for found in estimates]).T
    (line,) = ax.plot(x, value, **{"marker": "o", "markersize": 4, **style})
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def plot_patches(
    ax: Axes,
    scores: ArrayLike,
    columns: Sequence[str],
    *,
    baseline: float = 0.0,
    layers: Sequence[int] | None = None,
    floor: float = 0.0,
) -> None:
    """A map [layer, position] from `patch`, less `baseline`. `columns` are the tokens, or the heads.

    A change under `floor`, such as `lm.noise_floor()`, is left blank.
    """
    change = as_array(scores, float) - baseline
    if (
        change.ndim != 2
        or change.shape[1] != len(columns)
        or (layers is not None and len(layers) != len(change))
    ):
        raise AgentModelsError(
            f"Give one map [layer, position] and a name for each position, not {list(change.shape)} and "
            f"{len(columns)} names. Choose a pair, and for heads a position or a head."
        )
    change = np.where(np.abs(change) < floor, 0, change)
    reach = np.abs(change).max() or 1
    image = ax.imshow(change, cmap="RdBu", vmin=-reach, vmax=reach, origin="lower", aspect="auto")
    names = [str(name).replace("\n", "\\n").strip() or "␣" for name in columns]
    ax.set_xticks(range(len(names)), names, rotation=90, parse_math=False, size=min(10, 380 / len(names)))
    rows = range(0, len(change), -(-len(change) // 8))
    ax.set_yticks(rows, [str(row if layers is None else layers[row]) for row in rows])
    ax.set(ylabel="Layer")
    blank = f"\nBlank under {floor:.2f}, the noise of rounding" * bool(floor)
    ax.figure.colorbar(image, ax=ax, label=f"Change in score (nats){blank}")


def plot_rows(ax: Axes, series: Mapping[str, Mapping[str, _Interval]]) -> None:
    """A row for each name, and in it each series' value with its interval as a bar."""
    names = list(dict.fromkeys(name for rows in series.values() for name in rows))
    for index, (label, rows) in enumerate(series.items()):
        value, low, high = np.reshape([(at.value, at.low, at.high) for at in rows.values()], (-1, 3)).T
        y = np.array([names.index(name) for name in rows]) + 0.28 * (index - (len(series) - 1) / 2)
        ax.errorbar(value, y, xerr=[value - low, high - value], fmt="osD^"[index % 4], ms=4, label=label)
    ax.set_yticks(range(len(names)), names, parse_math=False, size=10)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)


def plot_word_z(ax: Axes, words: pd.DataFrame, named: int = 3) -> None:
    """The table of `word_z`, with its lines. The `named` highest and lowest words are written out."""
    line = words.attrs["line"]
    colours = np.where(words["z"].abs() > line, PALETTE[1], PALETTE[0])
    ax.scatter(words["count"], words["z"], s=7, c=colours, alpha=0.5, linewidths=0)
    reach = 1.3 * max([line, *words["z"].abs()])
    for sign in (1, -1):
        ax.axhline(sign * line, color=PALETTE[1], ls="--", lw=1)
        extreme = ", ".join(word[:14] for word in (sign * words["z"]).nlargest(named).index)
        side = "Highest" if sign > 0 else "Lowest"
        ax.text(0.02, 0.5 + 0.46 * sign, f"{side}: {extreme}", transform=ax.transAxes, va="center", size=8)
    ax.set(xscale="log", ylim=(-reach, reach), xlim=(0.8, 1.3 * max([10, *words["count"]])))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.tick_params("x", which="minor", labelbottom=False)


def plot_simplex(ax: Axes, corners: Sequence[str], paths: Mapping[str, ArrayLike]) -> None:
    """Paths of three-way probabilities [step, 3] in a triangle. The first is drawn as the reference."""
    ax.fill(*_CORNERS.T, facecolor="#F6F6F6", edgecolor="#BBBBBB")
    for name, corner, drop in zip(corners, _CORNERS, (-17, -17, 8), strict=True):
        ax.annotate(name, corner, xytext=(0, drop), textcoords="offset points", ha="center")
    for index, (label, path) in enumerate(paths.items()):
        points = as_array(path) @ _CORNERS
        if index == 0:
            ax.plot(*points.T, "o-", color=PALETTE[-1], mfc="none", ms=10, lw=1, label=label)
            continue
        colour = PALETTE[index - 1]
        ax.plot(*points.T, "o", color=colour, ms=4, label=label)
        ax.quiver(
            *points[:-1].T, *np.diff(points, axis=0).T,
            color=colour, angles="xy", scale_units="xy", scale=1, width=0.009, minlength=0, zorder=3,
        )  # fmt: skip
    ax.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.14, 1.0))
    ax.set_axis_off()
