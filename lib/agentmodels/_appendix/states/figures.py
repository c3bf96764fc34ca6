"""The chapter's figures."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import PercentFormatter

from agentmodels.analysis import PALETTE, estimate, plot_rows, show, show_frames
from agentmodels.worlds import Alchemy

_DECIDES_NO_NUMBER = True
_LIQUIDS = {
    "red": PALETTE[1],
    "orange": PALETTE[4],
    "yellow": "#F0E442",
    "green": PALETTE[2],
    "purple": PALETTE[3],
    "brown": "#A08060",
}
_BY_LETTER = {name[0]: colour for name, colour in _LIQUIDS.items()}


def _draw_beakers(ax: Axes, state: Sequence[str], truth: Sequence[str]) -> None:
    for place, (held, true) in enumerate(zip(state, truth, strict=True)):
        for level, letter in enumerate(held):
            ax.add_patch(Rectangle((place - 0.33, level), 0.66, 1, fc=_BY_LETTER[letter], ec="white"))
            ax.text(place, level + 0.5, letter, ha="center", va="center", size=8, color="black")
        ax.plot(place + np.array([-1, -1, 1, 1]) * 0.35, [4.2, 0, 0, 4.2], color=PALETTE[-1], lw=1.2)
        ax.text(place, -0.9, str(place + 1) if held == true else "wrong", ha="center", va="center", size=8)
    ax.set(xlim=(-0.9, 6.9), ylim=(-1.5, 4.4))
    ax.set_axis_off()


def splices(
    start: Sequence[str],
    seen: Mapping[str, tuple[np.ndarray, np.ndarray]],
    legal: Mapping[str, Sequence[float]],
    stories: Mapping[str, str],
) -> None:
    """All by kind of splice. `seen` has each beaker's decoded amount, and its chance of being used next."""

    def draw(name: str) -> Figure:
        amounts, used = seen[name]
        figure, axes = plt.subplot_mosaic("ac;bc", figsize=(6.4, 3.8), width_ratios=[3, 2])
        state = [(held or "b")[0] * amount for held, amount in zip(start, amounts, strict=True)]
        _draw_beakers(axes["a"], state, state)
        axes["a"].set_title("What the probe reads")
        axes["b"].bar_label(axes["b"].bar(range(1, 8), used), fmt="{:.0%}", size=9)
        axes["b"].set(title="What the next instruction uses", xlabel="Beaker", yticks=[])
        axes["b"].set(xlim=(0.1, 7.9), xticks=range(1, 8), ylim=(0, 0.7))
        plot_rows(axes["c"], {"": {k.replace("m p", "m\np"): estimate(each) for k, each in legal.items()}})
        row = list(legal).index(name)
        axes["c"].axhspan(row - 0.3, row + 0.3, alpha=0.12)
        axes["c"].set(title="All trials and seeds", xlabel="Legal in both", xlim=(0, 1.06))
        axes["c"].xaxis.set_major_formatter(PercentFormatter(1))
        return figure

    show_frames(
        draw,
        "Swap one vector, and see whether the network acts as if a second beaker were "
        "empty. The beakers and bars are for the first seed, on an example that we chose. "
        "The colours are those of the opening.",
        picker=("Encoding", seen),
        caption=lambda name: f"The text drains beaker 3 and nothing else. {stories[name]}",
        start=["the splice"],
    )


def episode(start: Sequence[str], steps: Mapping[str, str], decoded: np.ndarray) -> None:
    """`steps` maps each instruction to the state that follows it."""
    figure = plt.figure(figsize=(6.4, 1.45 * (len(steps) + 1)))
    first, *panels = np.ravel(figure.subfigures(len(steps) + 1, squeeze=False))
    first.suptitle("At the start", size=11, weight="bold")
    left, right = first.subplots(1, 2)
    _draw_beakers(left, start, start)
    right.legend([Patch(fc=colour) for colour in _LIQUIDS.values()], list(_LIQUIDS), ncols=2, loc="center")
    right.set_axis_off()
    for panel, (instruction, line), guess in zip(panels, steps.items(), decoded, strict=True):
        panel.suptitle(f"“{instruction}”", size=11, weight="bold")
        truth = Alchemy.parse(line).start
        for ax, title, state in zip(panel.subplots(1, 2), ("True", "Decoded"), (truth, guess), strict=True):
            _draw_beakers(ax, state, truth)
            ax.set_title(title, size=10, pad=2)
    show(
        figure,
        "Seven beakers at the start and after each instruction. The true contents are on "
        "the left, and those that the probe decodes on the right.",
    )


def _bars(
    outcomes: Mapping[str, np.ndarray], kinds: np.ndarray, order: list[str], groups: np.ndarray, ylabel: str
) -> Figure:
    figure, ax = plt.subplots(figsize=(6.8, 3.8))
    order, width = [name for name in order if name in kinds], 0.8 / len(outcomes)
    for turn, (label, hit) in enumerate(outcomes.items()):
        value, low, high, _ = np.array([estimate(hit[kinds == k], groups[kinds == k]) for k in order]).T
        places = np.arange(len(order)) - 0.4 + width * (turn + 0.5)
        ax.bar(places, value, width, yerr=[value - low, high - value], label=label[0].upper() + label[1:])
    ax.set_xticks(range(len(order)), [f"{k}\n{np.mean(kinds == k):.0%} of cases" for k in order])
    ax.set(ylabel=ylabel, ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3 if len(outcomes) > 4 else 2)
    return figure


def beakers_by_kind(outcomes: Mapping[str, np.ndarray], kinds: np.ndarray, episodes: np.ndarray) -> None:
    show(
        _bars(outcomes, kinds, ["Unchanged", "Emptied", "Non-trivial"], episodes, "Beakers exactly right"),
        "The share of unchanged, emptied and non-trivial beakers that are decoded "
        "exactly, for the tuned model and four controls.",
    )


def facts_by_value(outcomes: Mapping[str, np.ndarray], truth: np.ndarray, games: np.ndarray) -> None:
    values = np.char.capitalize(truth.ravel())
    show(
        _bars(outcomes, values, ["True", "False", "Unknown"], games, "Facts decoded rightly"),
        "The share of true, false and unknown facts that are decoded rightly, for the "
        "tuned model and three controls.",
    )
