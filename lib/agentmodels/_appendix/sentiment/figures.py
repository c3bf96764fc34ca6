"""The chapter's figures. `labels` are the names of the positive and the negative class."""

from collections.abc import Mapping, Sequence
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from agentmodels._appendix.sentiment.writers import Lever, Writer
from agentmodels.analysis import estimate, plot_estimates, plot_rows, show, show_frames

_DECIDES_NO_NUMBER = True
_SETTINGS = [-1, -0.5, 0, 0.5, 1]


def _not_as_maths(labels: Sequence[str]) -> list[str]:
    return [label.replace("$", r"\$") for label in labels]


def histograms(chosen: np.ndarray, untrained: np.ndarray, y: np.ndarray, labels: Sequence[str]) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(6, 3.2), sharey=True)
    panels, shown = {"The chosen neuron": chosen, "Best when untrained": untrained}, _not_as_maths(labels)
    for ax, (title, values) in zip(axes, panels.items(), strict=True):
        sns.histplot(
            x=values,
            hue=np.where(y, *shown),
            hue_order=shown,
            bins=min(40, len(y) // 4 + 1),
            element="step",
            legend=ax is axes[0],
            ax=ax,
        )
        ax.set(title=title, xlabel="Activation", ylabel="Test sentences")
    show(
        figure,
        "Histograms of activation on positive and negative test sentences, for the chosen "
        "neuron and for the best neuron of the untrained network.",
    )


def units_and_labels(by_units: Mapping[int, np.ndarray], by_labels: Mapping[int, list[np.ndarray]]) -> None:
    """Test outcomes, by how many of each were used. By labels, those of one unit and of a bag of words."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(6.4, 3.4), sharey=True)
    plot_estimates(left, list(by_units), [*map(estimate, by_units.values())])
    curves = np.swapaxes(list(by_labels.values()), 0, 1)
    for name, curve, marker in zip(["one unit", "a bag of words"], curves, "os", strict=True):
        plot_estimates(right, list(by_labels), [*map(estimate, curve)], label=name, marker=marker)
    for ax, label in [(left, "Best units of its layer"), (right, "Labelled sentences")]:
        ax.axhline(0.5, color="grey", linestyle=":", label="chance")
        ax.set(xlabel=label, xscale="log")
        ax.xaxis.set_major_formatter("{x:.0f}")
        ax.xaxis.set_minor_formatter("")
    left.set(ylabel="Test accuracy")
    left.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(*right.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    show(
        figure,
        "Two plots of test accuracy in the transformer: against the number of neurons used "
        "from the chosen layer, and against the number of labelled sentences.",
    )


def reading_and_steering(hits: Mapping[tuple[int, int], np.ndarray], swings: Sequence[pd.Series]) -> None:
    """`hits` is by layer and neuron."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(6.4, 3.8), sharey=True)
    names = [f"{layer}, {neuron}" for layer, neuron in hits]
    for ax, found, zero in [(left, map(estimate, hits.values()), 0.5), (right, map(estimate, swings), 0)]:
        plot_rows(ax, {"": dict(zip(names, found, strict=True))})
        ax.axvline(zero, color="grey", linestyle=":")
    left.set(title="Reading", xlabel="Sentences labelled rightly", ylabel="Layer, neuron")
    left.xaxis.set_major_formatter(PercentFormatter(1, 0))
    right.set(title="Steering", xlabel="Swing (points)", xlim=(-1.05, 1.05))
    right.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.0f}")
    show(
        figure,
        "The best-reading neurons, from the best down: how well each reads the tone, and "
        "how far clamping it moves the tone. Below zero it moves it the wrong way.",
    )


def dial(writer: Writer, levers: Mapping[str, Lever], samples: int, labels: Sequence[str]) -> None:
    written = {
        (name, at): writer.sample(writer.openings, lever(at) if at else None, samples)
        for (name, lever), at in product(levers.items(), _SETTINGS)
    }
    tone = {key: estimate(writer.positive(texts)) for key, texts in written.items()}
    positive, negative = _not_as_maths(labels)

    def draw(chosen: str, setting: float) -> Figure:
        figure, ax = plt.subplots(figsize=(6, 3.2))
        for name, marker in zip(levers, "os^", strict=True):
            look = {"label": name, "marker": marker, "lw": 3 if name == chosen else 1}
            plot_estimates(ax, _SETTINGS, [tone[name, at] for at in _SETTINGS], **look)
        ax.plot(setting, tone[chosen, setting].value, "ko", ms=13, mfc="none")
        ax.axhline(tone[chosen, 0].value, color="grey", linestyle=":")
        ax.set(xlabel=f"Setting, from the {negative} end to the {positive}", xticks=_SETTINGS)
        ax.set(ylabel=f"Labelled {positive}", ylim=(0, 1.04))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside upper center", ncols=3)
        return figure

    def first_samples(chosen: str, setting: float) -> str:
        firsts = written[chosen, setting].iloc[::samples]
        texts = firsts.iloc[:: max(len(firsts) // 4, 1)].iloc[-3:]
        return " ".join(f"“{start}{' '.join(['', *end.split()])}…”" for start, end in texts.items())

    show_frames(
        draw,
        "Set the tone of what the model writes, with one neuron or with a direction. The "
        "neuron that reads the tone best is there too. The samples are the first for "
        "three fixed openings, with no picking.",
        picker=("Lever", levers),
        slider=("Setting", _SETTINGS),
        caption=first_samples,
        start=(next(iter(levers)), -1),
    )
