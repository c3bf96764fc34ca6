"""What every metric returns."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentmodels._errors import AgentModelsError
from agentmodels.analysis._intervals import estimate
from agentmodels.automata._world import Prefix

Outcome = float | str
"""A trial's score, or the reason why it was skipped."""
TOO_LONG = "the prefix is longer than the model's context"


class Failure(NamedTuple):
    """One thing that a model got wrong."""

    trial: int
    """Its index in the score's `outcomes`."""
    prefixes: tuple[tuple[str, ...], ...]
    """The one or two sequences that the model was given."""
    suffix: tuple[str, ...]
    """What followed them, up to the token that went wrong."""
    what: str


@dataclass(frozen=True, eq=False)
class Score:
    """A mean over trials with its 95% interval. All three are NaN if no trial could be used.

    The interval's ends are NaN too where the trials give none.
    """

    value: float
    low: float
    high: float
    used: int
    skipped: dict[str, int]
    """The other trials, counted by reason."""
    outcomes: NDArray[np.float64] = field(repr=False)
    """One for each trial, NaN where it was skipped. With one seed, every model gets the same trials."""
    groups: NDArray[np.int64] = field(repr=False)
    """Trials with the same number are not independent, and the interval counts them as one group."""
    notes: dict[str, int] = field(default_factory=dict)
    """Anything else that bears on the trials used, with a count."""
    _failures: tuple[Failure, ...] = field(default=(), repr=False, kw_only=True)
    _given: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    """What the model was given in each trial."""

    def failures(self) -> list[Failure]:
        """For each trial that scored below 1, the shortest thing that went wrong in it."""
        return list(self._failures)

    def __str__(self) -> str:
        interval = f"{self.low:.2f} to {self.high:.2f}" if self.low < self.high else "no interval"
        mean = f"{self.value:.2f} ({interval})"
        parts = [f"{mean} from {self.used} trials" if self.used else "no trials"]
        parts += [f"{count} skipped, as {reason}" for reason, count in self.skipped.items()]
        return "; ".join(parts + [f"{count} {note}" for note, count in self.notes.items()])


def summarise(
    trials: Sequence[Outcome],
    groups: Sequence[Hashable] | None = None,
    notes: dict[str, int] | None = None,
    failures: Iterable[Failure] = (),
    given: Sequence[Sequence[Prefix]] = (),
) -> Score:
    """`given` has each trial's one or two prefixes. The last trials have none if they could not be set."""
    texts = [" | ".join(map(" ".join, prefixes)) for prefixes in given]
    shortest = {
        each.trial: each for each in sorted(failures, key=lambda each: (each.trial, -len(each.suffix), each))
    }
    outcomes = np.array([math.nan if isinstance(trial, str) else trial for trial in trials], dtype=float)
    numbers: dict[Hashable, int] = {}
    keys = range(len(trials)) if groups is None else groups
    members = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)
    used = ~np.isnan(outcomes)
    value, low, high = estimate(outcomes[used], members[used])[:3] if used.any() else (math.nan,) * 3
    skipped = dict(Counter(trial for trial in trials if isinstance(trial, str)).most_common())
    counted = {note: count for note, count in (notes or {}).items() if count}
    return Score(
        value,
        low,
        high,
        int(used.sum()),
        skipped,
        outcomes,
        members,
        counted,
        _failures=tuple(shortest.values()),
        _given=(*texts, *[""] * (len(trials) - len(texts))),
    )


def mean_score(scores: Iterable[Score]) -> Score:
    """Of several models on the same trials, such as one design from several seeds.

    Each trial is a mean over the models that could use it, so the interval is over trials and not models.
    """
    given = list(scores)
    if not given or not all(np.array_equal(each.groups, given[0].groups) for each in given):
        raise AgentModelsError("Give at least one score, and all from the same trials and seed.")
    means = np.ma.masked_invalid([each.outcomes for each in given]).mean(0).tolist()
    trials = ["no model could use it" if at is None else at for at in means]
    return replace(summarise(trials, given[0].groups.tolist()), _given=given[0]._given)
