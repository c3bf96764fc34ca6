"""The chapter's figures and tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import PercentFormatter

from agentmodels.analysis import (
    PALETTE,
    Estimate,
    estimate,
    plot_estimates,
    plot_rows,
    show,
    show_frames,
    show_table,
)
from agentmodels.automata import Score
from agentmodels.worlds import Othello

_DECIDES_NO_NUMBER = True
_NETWORKS = {"random": "random network", "strategic": "strategic network"}


def _draw_board(
    ax: Axes, world: Othello, board: np.ndarray, expected: np.ndarray, legal: np.ndarray, disc: int
) -> AxesImage:
    side = len(board)
    letters = list("ABCDEFGH"[:side])
    places = np.array([(letters.index(square[0]), int(square[1]) - 1) for square in world.tokens])
    heat = np.zeros(board.shape)
    heat[places[:, 1], places[:, 0]] = expected
    image = ax.imshow(heat, cmap="Blues", vmin=0, vmax=0.5)
    rows, columns = np.nonzero(board)
    colours = np.where(board[rows, columns] > 0, "black", "white")
    ax.scatter(columns, rows, s=620, zorder=3, c=colours, edgecolors="black")
    ax.plot(*places[legal].T, "X", color="black", mec="white", ms=11, label="Legal")
    ax.plot(disc % side, disc // side, "o", ms=30, mfc="none", mec=PALETTE[1], mew=3, zorder=4)
    ax.set_xticks(range(side), letters)
    ax.set_yticks(range(side), [str(row + 1) for row in range(side)])
    for lines in (ax.hlines, ax.vlines):
        lines(np.arange(side + 1) - 0.5, -0.5, side - 0.5, color="#BBBBBB", lw=0.6)
    return image


def edits(
    world: Othello, cases: pd.DataFrame, chances: Mapping[str, np.ndarray], follows: Mapping[str, np.ndarray]
) -> None:
    def draw(number: int) -> Figure:
        figure = plt.figure(figsize=(7, 5.2))
        top, bottom = np.ravel(figure.subfigures(2, height_ratios=[1.8, 1], squeeze=False))
        axes = top.subplot_mosaic("ab") | bottom.subplot_mosaic("c")
        case = cases.iloc[number - 1]
        turned = case.board.copy()
        turned.flat[case.disc] *= -1
        _draw_board(axes["a"], world, case.board, chances["no edit"][number - 1], case.before, case.disc)
        image = _draw_board(axes["b"], world, turned, chances["the edit"][number - 1], case.after, case.disc)
        axes["a"].set(title="The game as played")
        axes["b"].set(title="With one disc turned")
        top.colorbar(image, ax=axes["b"], label="Its probability", shrink=0.8, extend="max")
        plot_rows(axes["c"], {"": {name: estimate(each) for name, each in follows.items()}})
        axes["c"].set(xlim=(0, 1), xlabel="Changed moves that follow, in all positions")
        axes["c"].xaxis.set_major_formatter(PercentFormatter(1))
        return figure

    show_frames(
        draw,
        "The mover's discs are black, and a cross marks each legal move. On the right, the "
        "ringed disc has been turned over in the network's state alone. These are the "
        "first test positions, with no picking.",
        slider=("Position", range(1, min(len(cases), 8) + 1)),
    )


def compression(score: Callable[[str, str, str, float], Score], lengths: Sequence[int], horizon: int) -> None:
    names = _NETWORKS | {"random slips": "rules with the random network's slips"}
    figure, ax = plt.subplots(figsize=(6.4, 3.7))
    for (name, label), marker in zip(names.items(), "osD", strict=True):
        found = [score(name, "Compression", "random", length) for length in lengths]
        plot_estimates(ax, range(len(lengths)), found, label=label, marker=marker)
    ax.axvline(lengths.index(horizon), color="grey", linestyle=":")
    ax.set_xticks(range(len(lengths)), map(str, lengths))
    ax.set(xlabel="Moves in a continuation, at most", ylabel="Pairs treated alike", ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=2)
    show(
        figure,
        "Compression on pairs of random games, by the length of the samples. The dotted "
        "line marks where the claim is tested.",
    )


def strategic_games(
    score: Callable[[str, str, str], Score], lasted: Callable[[str, float], np.ndarray]
) -> None:
    names = _NETWORKS | {"strategic slips": "rules with the strategic network's slips"}
    chances, metrics = [0, 0.1, 0.25, 0.5], ["Next token", "Precision", "Recall"]
    figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.6))
    plot_rows(
        left, {label: {m: score(name, m, "strategic") for m in metrics} for name, label in names.items()}
    )
    left.set(xlim=(0, 1.03), xlabel="On strategic games")
    left.xaxis.set_major_formatter(PercentFormatter(1))
    for name, marker in zip(names, "osD", strict=True):
        found = [estimate(lasted(name, chance), unit="moves") for chance in chances]
        plot_estimates(right, range(len(chances)), found, marker=marker)
    right.set_xticks(range(len(chances)), [f"{chance:.0%}" for chance in chances])
    right.set(xlabel="Moves forced", ylabel="Moves to the first error", ylim=(0, 15.5))
    figure.legend(loc="outside upper center", ncols=2)
    show(
        figure,
        "The two networks on the same prefixes of strategic games, and how long they "
        "last when they play on with detours. A faultless game scores 15.",
    )


def full_board(scores: Mapping[str, Mapping[str, Score]], lasted: Mapping[str, np.ndarray]) -> None:
    rows = [
        {"Model": name, **row, "Moves to an error": estimate(lasted[name], unit="moves")}
        for name, row in scores.items()
    ]
    print("On synthetic games, unless marked. Detours is the share of games finished.")
    show_table(rows, dict.fromkeys(list(rows[0])[1:], ".2f"))


def training(learned: Mapping[int, pd.DataFrame], kept: int) -> None:
    """By steps of training, a row for each seed and a column for each test."""
    figure, ax = plt.subplots(figsize=(6.4, 3.7))
    for metric, marker in zip(learned[kept], "osD^", strict=True):
        each = np.array([scores[metric] for scores in learned.values()])
        (line,) = ax.plot(pd.DataFrame(each).mean(axis=1), marker=marker, markersize=5, label=metric)
        ax.plot(each, ".", ms=3, alpha=0.5, color=line.get_color())
    ax.axvline(list(learned).index(kept), color="grey", linestyle=":")
    ax.set_xticks(range(len(learned)), map(str, learned))
    ax.set(xlabel="Steps of training", ylabel="Score on new descriptions", ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=4)
    show(
        figure,
        "The four tests for small networks that are trained for longer and longer. Small "
        "dots are seeds, and the dotted line marks the networks that were kept.",
    )


def puzzle_scores(
    results: Mapping[str, Mapping[str, Sequence[float]]], answers: Iterable[str | None]
) -> None:
    def summed_up(values: Sequence[float]) -> Estimate:
        used = pd.Series(values, dtype=float).dropna()
        return estimate(used) if len(used) else estimate([0])._replace(value=np.nan)

    rows = [
        {"Answered by": name, **{k: summed_up(v) for k, v in each.items()}} for name, each in results.items()
    ]
    show_table(rows, dict.fromkeys(list(rows[0])[1:], ".2f"))
    print(
        "The chat model's answers:",
        *(f"{word} × {n}" for word, n in Counter(answers).most_common()),
        sep="  ",
    )
