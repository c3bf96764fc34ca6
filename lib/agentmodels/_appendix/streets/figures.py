"""The chapter's maps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from agentmodels.analysis import PALETTE, show, show_frames
from agentmodels.automata import Score, state_after
from agentmodels.worlds import ImpliedMap, Streets

_DECIDES_NO_NUMBER = True
_COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
_Maps = Mapping[str, ImpliedMap]
"""The model's map first, and then those of its controls."""


def _draw_pair(figure: Figure, axes: Sequence[Axes], maps: _Maps, **style: Any) -> list[str]:
    """The model's map, and that of the control with more false streets."""
    model, *controls = maps
    pair = [model, max(controls, key=lambda name: len(maps[name].new_links))]
    for ax, name in zip(axes, pair, strict=True):
        maps[name].draw(ax, **style)
        ax.set_title(f"{name.capitalize()}: {len(maps[name].new_links):,} false streets", size=11, pad=2)
    key = figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    plt.setp(key.get_lines()[2], linewidth=2.5)
    return pair


def city(maps: _Maps, model: str) -> None:
    figure, axes = plt.subplot_mosaic("aa;bb;cd", figsize=(7.4, 8.6), height_ratios=[1, 1, 1.9])
    pair = _draw_pair(figure, [axes["a"], axes["b"]], maps, width=0.25, lengthwise=True)
    key = figure.legends[0].get_lines()
    plt.setp(key[:2] + key[3:], linewidth=1.2)
    for name, whole, near in zip(pair, "ab", "cd", strict=True):
        maps[name].draw(axes[near], width=0.7, lengthwise=True)
        true_streets: list[Any] = list(axes[whole].collections[:2])
        corners = np.vstack([line for each in true_streets for line in each.get_segments()])
        x, y = np.quantile(corners[:, 0], 0.25), np.median(corners[:, 1])
        half = max(np.ptp(corners[:, 0]) / 20, 400)
        axes[near].texts[0].remove()  # the compass
        axes[near].set(xlim=(x - half, x + half), ylim=(y - half, y + half))
        axes[near].set_title(f"{name.capitalize()}, inside the square", size=11, pad=2)
        axes[whole].add_patch(
            Rectangle((x - half, y - half), 2 * half, 2 * half, fill=False, ec="black", zorder=3)
        )
    show(
        figure,
        f"The city that the routes of the {model} model imply, beside that of a driver who "
        "knows the way and spoils as many routes. Below, one part of each, enlarged. A "
        "false street is a thick curve: it sets off on its bearing, and bends to its end.",
    )


def districts(maps: Mapping[str, Sequence[_Maps]]) -> None:
    """By kind of route, and then by seed."""

    def draw(kind: str, seed: int) -> Figure:
        figure, axes = plt.subplots(1, 2, figsize=(7, 4.6))
        _draw_pair(figure, axes, maps[kind][seed - 1], width=0.7)
        return figure

    show_frames(
        draw,
        "The district that one of our models' routes imply, beside the stronger control.",
        picker=("Model", maps),
        slider=("Seed", range(1, min(3, *map(len, maps.values())) + 1)),
    )


class Parting(NamedTuple):
    """Two routes to one state, after which a model disagrees with itself. The greatest shows it best."""

    merit: tuple[bool, float]
    routes: list[tuple[str, ...]]
    turn: str
    chances: list[float]
    state: Any


def partings(streets: Streets, subject: Any, compression: Score) -> Iterator[Parting]:
    for failure in compression.failures():
        *shared, turn = failure.suffix
        routes = [(*prefix, *shared) for prefix in failure.prefixes]
        if state := state_after(streets, routes[0]):
            chances = [row.get(turn, 0) for row in subject(routes)]
            under_way = state[0] != state[1] and min(map(len, routes)) > 3
            yield Parting((under_way, chances[0] - chances[1]), routes, turn, chances, state)


def parting(streets: Streets, kind: str, found: Parting) -> None:
    _, routes, turn, chances, state = found
    figure, axes = plt.subplots(1, 2, figsize=(7.4, 4.4))
    for ax, route, chance in zip(axes, routes, chances, strict=True):
        streets.implied_map([]).draw(ax)
        path = streets.path(route)
        ax.plot(*path.T, "o-", lw=2.5, markevery=[0], label="Route so far, from the dot")
        ax.plot(*streets.path([state[1]]).T, "k*", ms=13, label="Destination")
        ax.plot(*path[-1], "ko", ms=11, mfc="white", label="The corner")
        if turn in _COMPASS:
            way = np.radians(45 * _COMPASS.index(turn))
            line = {"arrowstyle": "<|-", "color": PALETTE[1], "lw": 2.5, "shrinkB": 6}
            tip = (42 * np.sin(way), 42 * np.cos(way))
            ax.annotate("", path[-1], tip, textcoords="offset points", arrowprops=line)
        ax.set_title(f"Probability of “{turn}”: {chance:.1%}", size=11, parse_math=False)
    figure.legend(handles=ax.lines, loc="outside upper center", ncols=3)
    so_far = " and ".join(f"“{' '.join(route[2:])}”" for route in routes)
    truth = "legal" if turn in streets.moves(state) else "not legal"
    show(
        figure,
        f"The routes {so_far} reach one corner. The {kind} model allows “{turn}” after "
        f"the first and not after the second. In truth it is {truth} after both.",
    )
