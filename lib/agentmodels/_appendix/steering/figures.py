"""The chapter's figures and tables."""

from collections.abc import Iterable, Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from agentmodels._appendix.steering.results import Result
from agentmodels.analysis import (
    PALETTE,
    Estimate,
    estimate,
    plot_estimates,
    plot_patches,
    plot_rows,
    show,
    show_frames,
    show_table,
)

_DECIDES_NO_NUMBER = True
_VERSIONS = ["she saw", "she did not see"]


def _shares(result: Result) -> dict[str, Estimate]:
    return dict(zip(["TB", "FB", "Both"], map(estimate, [*result.right.T, result.both]), strict=True))


def _probability(odds: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(odds / 2)) / 2)


def scorings(results: Mapping[str, Result]) -> None:
    rows = [
        {"Scoring": name, "Stories": len(result.odds), **_shares(result)}
        | {"Moved rightly": estimate(result.odds[:, 0] > result.odds[:, 1])}
        for name, result in results.items()
    ]
    show_table(rows, dict.fromkeys(["TB", "FB", "Both", "Moved rightly"], ".0%"))


def dial(
    prompts: Sequence[str], said: Mapping[int, list[str]], on_mara: list[Result], on_test: list[Result]
) -> None:
    """`said` has what the model writes after Mara's versions, by strength. The results are in its order."""
    strengths = list(said)

    def draw(version: str, strength: int) -> Figure:
        figure, (bars, curve) = plt.subplots(1, 2, figsize=(6.4, 3.2), width_ratios=[1, 2])
        new = _probability(on_mara[strengths.index(strength)].odds[0, _VERSIONS.index(version)])
        bars.bar_label(
            bars.bar(["fine\n(old)", "flat\n(new)"], [1 - new, new], color=PALETTE[2:4]), fmt="{:.0%}"
        )
        bars.set(title="Mara's story", ylabel="Probability, of the two")
        for column, (name, marker) in enumerate(zip(_VERSIONS, "os", strict=True)):
            means = [estimate(_probability(result.odds[:, column])) for result in on_test]
            plot_estimates(curve, strengths, means, label=name, marker=marker)
        curve.axvline(strength, color=PALETTE[-1], lw=1)
        curve.axhline(0.5, color="grey", linestyle=":")
        curve.set(title=f"{len(on_test[0].odds)} test stories", xlabel="Strength", xticks=strengths)
        curve.set(ylabel="New answer")
        curve.legend(loc="upper left")
        for ax in (bars, curve):
            ax.set(ylim=(0, 1.12), yticks=[0, 0.5, 1])
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        return figure

    def caption(version: str, strength: int) -> str:
        row = _VERSIONS.index(version)
        return f"{prompts[row]} …{said[strength][row]}"

    show_frames(
        draw,
        "Turn the awareness direction up or down, and watch which belief the model "
        "reports. The bars are for one story, and the curves are means over the test "
        "stories. After the dots comes what the model writes.",
        picker=("Version", _VERSIONS),
        slider=("Strength", strengths),
        caption=caption,
        start=(_VERSIONS[1], max(strengths)),
    )


def shifts(belief: Sequence[np.ndarray], reality: np.ndarray, balanced: Sequence[np.ndarray]) -> None:
    """`belief` and `balanced` have the shifts by the awareness direction, then by the best random one."""
    figure, ax = plt.subplots(figsize=(6, 2.9))
    rows = {"Belief": belief, "Reality": [reality], "Belief, in\nbalanced stories": balanced}
    series = {
        label: {name: estimate(each[n], unit="nats") for name, each in rows.items() if n < len(each)}
        for n, label in enumerate(["awareness", "best random direction"])
    }
    plot_rows(ax, series)
    ax.axvline(0, color="grey", linestyle=":")
    ax.set(xlabel="Rise in the log-odds of the new state (nats)", ylabel="Question about")
    figure.legend(loc="outside upper right", ncols=2)
    show(
        figure,
        "How far the awareness direction moves answers about a belief, about reality and "
        "about a belief in balanced stories, beside the best random direction.",
    )


def patches(rises: np.ndarray, tokens: Sequence[str], steered_layer: int, floor: float) -> None:
    figure, ax = plt.subplots(figsize=(6.4, 4))
    plot_patches(ax, rises, tokens, floor=floor)
    ax.axhline(steered_layer, color=PALETTE[-1], linestyle=":", label="the layer that we steer")
    ax.set(xlabel="Token of the false-belief version (named as in the first story)")
    figure.legend(loc="outside upper left")
    show(
        figure,
        "A map by layer and token of how far one activation from the true-belief version "
        "raises the log-odds of the new state. Blue is a rise.",
    )


def trade_off(
    plain: Result, repaired: Mapping[str, Result], dialled: list[Result], at_random: list[Result]
) -> None:
    def tb_and_fb(results: Iterable[Result]) -> np.ndarray:
        return np.array([result.right.mean(0) for result in results]).T

    figure, ax = plt.subplots(figsize=(6.4, 3.8))
    leaning = [Result(plain.odds + constant) for constant in np.linspace(-30, 30, 601)]
    ax.plot(*tb_and_fb(leaning), color=PALETTE[-1], lw=1, label="adding a constant")
    ax.plot([0, 1], [1, 0], color="grey", linestyle=":", label="ignoring the ending")
    ax.plot(*tb_and_fb(dialled), "x", color=PALETTE[-1], label="awareness, −4 to 4")
    ax.plot(*tb_and_fb(at_random), ".", color="#AAAAAA", label="random directions")
    for name, marker in zip([*repaired, "no steering"], "s^Dvo", strict=True):
        tb, fb, _ = _shares(repaired.get(name, plain)).values()
        up, across = ([[at.value - at.low], [at.high - at.value]] for at in (fb, tb))
        ax.errorbar(tb.value, fb.value, up, across, marker, elinewidth=0.6, label=name)
    ax.set(xlabel="TB", ylabel="FB", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center")
    show(
        figure,
        "FB against TB on the test stories, for each steering. A bias slides along the "
        "solid curve. Better reasoning would leave it, towards the top right.",
    )


def beside_the_paper(
    published: Sequence[Mapping[str, object]], by_task: Mapping[str, Mapping[str, Result]]
) -> None:
    def cell(result: Result) -> str:
        return " / ".join(f"{100 * share.value:.0f}" for share in _shares(result).values())

    ours = [
        {"Model": "Ours", "Steering": name}
        | {task: cell(found[name]) for task, found in by_task.items() if name in found}
        for name in dict.fromkeys(name for found in by_task.values() for name in found)
    ]
    show_table([*published, *ours])


def repairs(by_seed: Mapping[str, np.ndarray], random: str) -> None:
    """Each steering's TB and FB, as [seed, version]. `random` is the long name of the random one."""
    figure, ax = plt.subplots(figsize=(6, 4))
    series = {
        version: {k.replace(random, "best random"): estimate(scores[:, n]) for k, scores in by_seed.items()}
        for n, version in enumerate(["TB", "FB"])
    }
    plot_rows(ax, series)
    ax.axvline(0.5, color="grey", linestyle=":", label="a coin")
    ax.set(xlabel="Right answers, over seeds", xlim=(-0.03, 1.03))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=3)
    show(figure, "TB and FB of the small transformers, with each kind of steering.")
