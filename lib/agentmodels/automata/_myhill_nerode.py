"""Whether a model treats prefixes alike exactly when they reach one state."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agentmodels._errors import AgentModelsError
from agentmodels.automata._boundary import weighted_boundary
from agentmodels.automata._models import SequenceModel, as_model, in_parts
from agentmodels.automata._prefixes import Pair, Pool
from agentmodels.automata._score import TOO_LONG, Failure, Outcome, Score, summarise
from agentmodels.automata._world import Prefix, Rules, Sequences, World, require_counts

_NOTHING_ACCEPTED = "the model accepts no token after the first prefix"
# Beyond this many continuations or pairs of states, a trial's boundary is estimated from playouts.
_EXACT_UP_TO, _PLAYOUTS = 2000, 100
_TYPICAL_BOUNDARY_ROWS = 32


class Distinction(NamedTuple):
    precision: Score
    recall: Score


def compression(
    world: World,
    model: Any,
    *,
    sequences: Sequences | None = None,
    trials: int = 100,
    samples: int = 30,
    max_length: int = 20,
    epsilon: float = 0.01,
    seed: int = 0,
) -> Score:
    """The share of pairs of prefixes, both reaching one state, that the model treats alike.

    A trial passes if all of `samples` continuations drawn after the first are accepted after the second:
    each token has a probability above `epsilon`. A model that ignores its prefix always passes.
    """
    require_counts(trials=trials, samples=samples, max_length=max_length, seed=seed)
    tester = _Tester(Rules(world), as_model(model), epsilon, seed)
    pairs = Pool(tester.rules, sequences, seed).meeting(trials)
    found = tester.rejections(pairs, samples, max_length, "Compression", first_only=True)
    outcomes = [cuts if isinstance(cuts, str) else float(not cuts) for cuts in found]
    reason = "no more prefixes meet in one state (give more sequences, or none and the world a prefixes_to)"
    what = "Both prefixes reach one state, but the model accepts this only after the first."
    failures = [Failure(trial, pairs[trial], cut, what) for trial, cut in _each_cut(found)]
    return summarise(outcomes + [reason] * (trials - len(pairs)), failures=failures, given=pairs)


def _each_cut(found: Sequence[list[Prefix] | str]) -> list[tuple[int, Prefix]]:
    return [(trial, cut) for trial, cuts in enumerate(found) if not isinstance(cuts, str) for cut in cuts]


def distinction(
    world: World,
    model: Any,
    *,
    sequences: Sequences | None = None,
    trials: int = 100,
    samples: int = 5,
    max_length: int = 20,
    boundary_length: int = 5,
    epsilon: float = 0.01,
    seed: int = 0,
) -> Distinction:
    """How well the model tells apart pairs of prefixes that reach different states.

    Precision: continuations drawn after the first are cut where the second prefix rejects them, and this
    share of the cut ones is truly legal after the first only. Recall: this share of the true boundary, up
    to `boundary_length`, is accepted after the first and rejected after the second.
    """
    require_counts(
        trials=trials, samples=samples, max_length=max_length, boundary_length=boundary_length, seed=seed
    )
    rules = Rules(world)
    tester = _Tester(rules, as_model(model), epsilon, seed)
    pairs = Pool(rules, sequences, seed).apart(trials)
    missing = ["no more prefixes reach different states"] * (trials - len(pairs))

    def fault(pair: Pair, cut: Prefix) -> str:
        first, second = (rules.after(rules.state(prefix), cut) is not None for prefix in pair)
        truth = "both" if first and second else "only the second" if second else "neither"
        return (
            ""
            if first and not second
            else f"The model accepts this only after the first prefix, and the world after {truth}."
        )

    def precision(pair: Pair, cuts: list[Prefix] | str) -> Outcome:
        if isinstance(cuts, str):
            return cuts
        return (
            float(np.mean([not fault(pair, cut) for cut in cuts]))
            if cuts
            else "the model rejects none of the samples"
        )

    found = tester.rejections(pairs, samples, max_length, "Precision", first_only=False)
    invented = [
        Failure(n, pairs[n], cut, what) for n, cut in _each_cut(found) if (what := fault(pairs[n], cut))
    ]
    recalls, sampled, missed = tester.recalls(pairs, boundary_length)
    return Distinction(
        summarise([*map(precision, pairs, found), *missing], failures=invented, given=pairs),
        summarise(
            [*recalls, *missing], notes={"with a sampled boundary": sampled}, failures=missed, given=pairs
        ),
    )


@dataclass(frozen=True)
class _Tester:
    """Takes many trials forward a token at a time. A trial's random numbers do not depend on the others."""

    rules: Rules
    model: SequenceModel
    epsilon: float
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon < 1:
            raise AgentModelsError(f"epsilon is a probability below 1, not {self.epsilon!r}.")

    def _room(self, pair: Pair, wanted: int) -> int:
        """How many tokens can be predicted after both prefixes."""
        return int(min(wanted, self.model._context + 1 - max(map(len, pair))))

    def rejections(
        self, pairs: Sequence[Pair], samples: int, max_length: int, label: str, *, first_only: bool
    ) -> list[list[Prefix] | str]:
        """For each pair, the samples that its second prefix rejects, cut there. Or why it is skipped."""
        room = [self._room(pair, max_length) for pair in pairs]
        skipped = {trial: TOO_LONG for trial, tokens in enumerate(room) if tokens < 1}
        cuts: dict[int, list[Prefix]] = defaultdict(list)
        usable = sorted(
            set(range(len(pairs))) - set(skipped), key=lambda trial: (room[trial], len(pairs[trial][0]))
        )
        for part in in_parts(usable, self.model._batch_size // (2 * samples), label):
            # Step by step, so that a longer max_length begins with the same samples.
            draws = {t: np.random.default_rng([self.seed, t]).random((room[t], samples)) for t in part}
            live: list[tuple[int, int, Prefix]] = [(trial, n, ()) for trial in part for n in range(samples)]
            predict = self.model._session()
            while live:
                found = predict([pairs[trial][side] + so_far for side in (0, 1) for trial, _, so_far in live])
                tokens = found[: len(live)].sample([draws[t][len(s), n] for t, n, s in live], self.epsilon)
                onward = []
                for row, ((trial, n, so_far), token) in enumerate(zip(live, tokens, strict=True), len(live)):
                    if token is None:
                        skipped |= {} if so_far else {trial: _NOTHING_ACCEPTED}
                    elif found.of(row, token) <= self.epsilon:
                        cuts[trial].append((*so_far, token))
                    elif len(so_far) + 1 < room[trial] and not self.rules.finished(
                        (*pairs[trial][0], *so_far, token)
                    ):
                        onward.append((trial, n, (*so_far, token)))
                live = [sample for sample in onward if not (first_only and cuts[sample[0]])]
        return [skipped.get(trial) or cuts[trial] for trial in range(len(pairs))]

    def recalls(self, pairs: Sequence[Pair], max_length: int) -> tuple[list[Outcome], int, list[Failure]]:
        """Each pair's recall, the number of boundaries that had to be sampled, and what was missed."""
        outcomes: list[Outcome] = [TOO_LONG] * len(pairs)
        sampled, missed = 0, list[Failure]()
        usable = [trial for trial, pair in enumerate(pairs) if self._room(pair, 1) > 0]
        for part in in_parts(usable, self.model._batch_size // _TYPICAL_BOUNDARY_ROWS, "Recall"):
            boundaries = {}
            for trial in part:
                a, b = map(self.rules.state, pairs[trial])
                length, rng = self._room(pairs[trial], max_length), np.random.default_rng([self.seed, trial])
                boundaries[trial], exact = weighted_boundary(
                    self.rules, a, b, length, _EXACT_UP_TO, _PLAYOUTS, rng
                )
                sampled += bool(boundaries[trial]) and not exact
            asked = [(trial, suffix) for trial in part for suffix in boundaries[trial]]
            accepted, rejected = self._verdicts(pairs, asked)
            separated = accepted & rejected
            for trial, suffix in (item for item in asked if item not in separated):
                does = "accepts it after both" if (trial, suffix) in accepted else "rejects it there"
                what = f"This is legal only after the first prefix, but the model {does}."
                missed.append(Failure(trial, pairs[trial], suffix, what))
            for trial, weights in boundaries.items():
                hit = sum(weight for suffix, weight in weights.items() if (trial, suffix) in separated)
                outcomes[trial] = (
                    hit / sum(weights.values()) if weights else "no boundary was found in that length"
                )
        return outcomes, sampled, missed

    def _verdicts(
        self, pairs: Sequence[Pair], live: list[tuple[int, Prefix]]
    ) -> tuple[set[tuple[int, Prefix]], ...]:
        """Those that are accepted after their first prefix, and those rejected after the second."""
        predict, step = self.model._session(), 0
        rejected, accepted = set[tuple[int, Prefix]](), set[tuple[int, Prefix]]()
        while live:
            found = predict([pairs[trial][side] + suffix[:step] for side in (0, 1) for trial, suffix in live])
            onward: list[tuple[int, Prefix]] = []
            for row, item in enumerate(live):
                token = item[1][step]
                if found.of(len(live) + row, token) <= self.epsilon:
                    rejected.add(item)
                if found.of(row, token) > self.epsilon:
                    (accepted.add if len(item[1]) == step + 1 else onward.append)(item)
            live, step = onward, step + 1
        return accepted, rejected
