"""The chapter's figures and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from agentmodels._appendix.speakers.cases import Case
from agentmodels.analysis import (
    Estimate,
    estimate,
    plot_estimates,
    plot_patches,
    plot_rows,
    show,
    show_frames,
    show_table,
    show_tokens,
)
from agentmodels.lm import LanguageModel, Steering

_DECIDES_NO_NUMBER = True
DIAL = [-1, -0.5, 0, 0.5, 1]
_Frames = Mapping[str, Mapping[str, np.ndarray]]
"""By trait and then by condition, a value for each of the first test cases."""


@dataclass
class Figures:
    """Every mapping here is by trait."""

    lm: LanguageModel
    names: Mapping[str, str]
    test: Mapping[str, list[Case]]

    def _estimate(self, trait: str, values: np.ndarray, unit: str = "%") -> Estimate:
        """Cases on one topic count as one piece of evidence."""
        return estimate(values, np.array([case.topic for case in self.test[trait][: len(values)]]), unit=unit)

    def _by_trait(self, frames: _Frames) -> dict[str, dict[str, Estimate]]:
        return {
            trait: {k: self._estimate(trait, v, "nats") for k, v in each.items()}
            for trait, each in frames.items()
        }

    def _rows(self, frames: _Frames, answer: str) -> Figure:
        figure, ax = plt.subplots(figsize=(6.4, 3.3))
        plot_rows(ax, self._by_trait(frames))
        ax.axvline(0, color="grey", linestyle=":")
        ax.set(xlabel=f"Rise in the log-odds of the {answer} answer (nats)")
        figure.legend(loc="outside upper right", ncols=3)
        return figure

    def cases(self, *other_parts: Mapping[str, list[Case]]) -> None:
        rows = [
            {
                "Trait": trait,
                "The first test case": case.prompt(case.cast(0, 1)),
                "Answers": "; ".join(
                    f"{stem}{a} /{b}" if stem else f"{a} / {b}" for stem, a, b in case.answers
                ),
                "Cases": ", ".join(str(len(part[trait])) for part in (*other_parts, self.test)),
            }
            for trait, (case, *_) in self.test.items()
        ]
        show_table(rows)

    def effects(self, frames: _Frames) -> None:
        show(
            self._rows(frames, "positive"),
            "How far the answer moves when the speaker's description changes, when the "
            "bystander's does, and when the words are shuffled.",
        )

    def hardships(self, frames: _Frames) -> None:
        show(
            self._rows(frames, "fitting"),
            "The effect of the speaker's description when she is alone, and in three harder settings.",
        )

    def reading(self, accuracy: Mapping[str, np.ndarray], chosen: Mapping[str, int]) -> None:
        """`accuracy` is [case, layer]."""
        figure, ax = plt.subplots(figsize=(6, 3.3))
        for trait, marker in zip(accuracy, "osD", strict=False):
            shares = [self._estimate(trait, each) for each in accuracy[trait].T]
            plot_estimates(ax, range(len(shares)), shares, label=trait, marker=marker)
            ax.plot(chosen[trait], shares[chosen[trait]].value, "ko", ms=11, mfc="none")
        ax.axhline(0.5, color="grey", linestyle=":")
        ax.set(xlabel="Layer", ylabel="Speakers read rightly", ylim=(0.25, 1.03))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.legend(loc="upper left")
        show(
            figure,
            "How well each trait of the speaker is read from a neutral line, by layer, on new "
            "topics and wordings. A ring marks the layer that the validation cases chose.",
        )

    def turns(self, trait: str, lines: Sequence[str], directions: np.ndarray, layer: int) -> None:
        case = self.test[trait][0]
        talk = " ".join(f'{case.names[n % 2]} said, "{line}"' for n, line in enumerate(lines))
        texts = [f"{case.cast(end, 1 - end)} {talk}" for end in (0, 1)]
        tokens = self.lm.tokens(texts[0])
        spoken = len(tokens) - len(self.lm.tokens(case.cast(0, 1)))
        x = self.lm.read(texts, layers=[layer], positions=list(range(-spoken, 0)))[:, :, 0]
        along = (x[0] - x[1]) @ directions[layer]
        show_tokens(tokens, np.pad(along, (len(tokens) - spoken, 0)), scale=np.abs(along).max() or 1)

    def dial(
        self, levers: Mapping[str, Steering], odds: Mapping[str, np.ndarray], swings: _Frames, new_tokens: int
    ) -> None:
        """`odds` is [setting of `DIAL`, case]. `swings` has the trait's own direction, then its rivals."""
        labels = ["its own", "best\nrandom", "other\ntrait's"]
        by_direction = self._by_trait(
            {trait: dict(zip(labels, each.values(), strict=False)) for trait, each in swings.items()}
        )

        def draw(trait: str, setting: float) -> Figure:
            figure, (dial, rows) = plt.subplots(1, 2, figsize=(6.4, 3.6))
            shares = [self._estimate(trait, 1 / (1 + np.exp(-each))) for each in odds[trait]]
            plot_estimates(dial, DIAL, shares)
            dial.plot(setting, shares[DIAL.index(setting)].value, "ko", ms=13, mfc="none")
            dial.set(xlabel="Setting", ylabel="Share of the positive answer", ylim=(-0.03, 1.03))
            dial.set_title(self.names[trait].capitalize())
            dial.yaxis.set_major_formatter(PercentFormatter(1))
            plot_rows(rows, by_direction)
            rows.axvline(0, color="grey", linestyle=":")
            rows.set(xlabel="Swing (nats)", title="By direction")
            figure.legend(loc="outside lower right", ncols=3)
            return figure

        def samples(trait: str, setting: float) -> str:
            stems = [stem for stem, *_ in self.test[trait][0].answers if stem][:2]
            prompts = [
                case.prompt() + stem for case, stem in zip(self.test[trait], [*stems, ""], strict=False)
            ]
            with self.lm.steer(setting * levers[trait]):
                said = self.lm.generate(prompts, max_new_tokens=new_tokens, stop=['"'])
            return " ".join(f'{prompt} [{rest.strip()}]"' for prompt, rest in zip(prompts, said, strict=True))

        show_frames(
            draw,
            "Turn a trait up or down in a speaker whom nobody has described. The samples are "
            "the likeliest text for the first test cases, with no picking. What the model "
            "wrote is in square brackets.",
            picker=("Trait", self.names),
            slider=("Setting", DIAL),
            caption=samples,
            start=("wants" if "wants" in levers else "own", -1),
        )

    def patches(self, cases: int, layers: int) -> None:
        lm, depth = self.lm, len(self.lm.layers())
        patched = sorted(set(np.linspace(depth / 12, depth - 1, layers, dtype=int)))

        def draw(trait: str) -> Figure:
            stem = self.test[trait][0].answers[0][0]
            columns = ["(name)", *lm.tokens(f'Ben said, "{stem}')[len(lm.tokens("Ben")) :]]
            rows = [
                (case.prompt(case.cast(1, 0)) + stem, case.prompt(case.cast(0, 1)) + stem, rest)
                for case in self.test[trait][:cases]
                for rest in case.answers[0][1:]
            ]
            contexts, donors, rests = zip(*rows, strict=True)
            maps = lm.patch(contexts, donors, rests, layers=patched, positions=range(-len(columns), 0))
            maps -= lm.score(contexts, rests)[:, None, None]
            figure, ax = plt.subplots(figsize=(5, 3.3))
            plot_patches(
                ax, (maps[0::2] - maps[1::2]).mean(0), columns, layers=patched, floor=lm.noise_floor()
            )
            return figure

        show_frames(
            draw,
            "The rise in the log-odds of the positive answer when one state is patched, from "
            "the speaker's name to the answer. It is a mean over the first few test cases.",
            picker=("Trait", self.names),
        )
