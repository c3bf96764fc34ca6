"""Choosing the prefixes that a model is tested on. No choice here depends on the model."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from agentmodels._errors import AgentModelsError
from agentmodels.automata._world import (
    Prefix,
    Rules,
    Sequences,
    World,
    as_prefix,
    as_prefixes,
    require_counts,
)

Pair = tuple[Prefix, Prefix]
_DEFAULT_WALKS, _DEFAULT_WALK_LENGTH = 1000, 20
_ATTEMPTS_A_PAIR = 30


def random_walks(world: World, count: int, max_length: int = 20, *, seed: int = 0) -> list[Prefix]:
    """Legal sequences in which every move is equally likely. One is shorter only if it runs out of moves."""
    require_counts(count=count, max_length=max_length, seed=seed)
    rules, rng, walks = Rules(world), np.random.default_rng(seed), []
    for _ in range(count):
        state, walk = rules.start, list[str]()
        while len(walk) < max_length and (tokens := sorted(rules.moves(state))):
            walk.append(tokens[rng.integers(len(tokens))])
            state = rules.step(state, walk[-1])
        walks.append(tuple(walk))
    return walks


def prefix_pairs(
    world: World, count: int, *, same_state: bool, sequences: Sequences | None = None, seed: int = 0
) -> list[Pair]:
    """Up to `count` different pairs of prefixes: those that `compression` or `distinction` tests."""
    require_counts(count=count, seed=seed)
    pool = Pool(Rules(world), sequences, seed)
    return pool.meeting(count) if same_state else pool.apart(count)


class Pool:
    """Every distinct prefix of some sequences after which there is something to predict."""

    def __init__(self, rules: Rules, sequences: Sequences | None, seed: int) -> None:
        self._rules, self._seed, self._given = rules, seed, sequences is not None
        if sequences is None:
            length = rules.prompt_length + _DEFAULT_WALK_LENGTH
            sequences = random_walks(rules.world, _DEFAULT_WALKS, length, seed=seed)
        self.sequences = as_prefixes(sequences, "sequences")
        self.state: dict[Prefix, Hashable] = {}
        self.source: dict[Prefix, int] = {}
        """The first sequence that has each prefix."""
        for index, sequence in enumerate(self.sequences):
            state = rules.start
            for length, token in enumerate(sequence, start=1):
                if (state := rules.step(state, token)) is None:
                    raise AgentModelsError(
                        f"sequences[{index}] is not legal: {token!r}, its token number {length}, cannot come "
                        "there. Correct it or leave it out."
                    )
                if (
                    length >= rules.shortest_prefix
                    and sequence[:length] not in self.state
                    and rules.moves(state)
                ):
                    self.state[sequence[:length]], self.source[sequence[:length]] = state, index
        if not self.state:
            raise AgentModelsError(
                f"There is nothing to predict: no sequence can go on after {rules.shortest_prefix} tokens."
            )

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose])

    def sample(self, count: int) -> list[Prefix]:
        prefixes = list(self.state)
        return [prefixes[index] for index in self._rng(1).permutation(len(prefixes))[:count]]

    def apart(self, count: int) -> list[Pair]:
        """Pairs that reach different states."""
        prefixes, rng = list(self.state), self._rng(2)
        drawn = rng.integers(len(prefixes), size=(count * _ATTEMPTS_A_PAIR, 2))
        pairs = dict.fromkeys((prefixes[first], prefixes[second]) for first, second in drawn.tolist())
        return [(a, b) for a, b in pairs if self.state[a] != self.state[b]][:count]

    def meeting(self, count: int) -> list[Pair]:
        """Pairs that reach one state. Given sequences are kept to, since the point may be their kind."""
        find = (
            self._asking_the_world
            if not self._given and hasattr(self._rules.world, "prefixes_to")
            else self._met
        )
        pairs: dict[frozenset[Prefix], Pair] = {}
        for pair in itertools.islice(find(self._rng(3)), count * _ATTEMPTS_A_PAIR):
            pairs.setdefault(frozenset(pair), pair)
            if len(pairs) == count:
                break
        return list(pairs.values())

    def _met(self, rng: np.random.Generator) -> Iterator[Pair]:
        """Each state has a turn before any has a second."""
        by_state = defaultdict(list)
        for prefix, state in self.state.items():
            by_state[state].append(prefix)
        shared = [prefixes for prefixes in by_state.values() if len(prefixes) > 1]
        while shared:
            for index in rng.permutation(len(shared)):
                first, second = rng.choice(len(shared[index]), 2, replace=False)
                yield shared[index][first], shared[index][second]

    def _asking_the_world(self, rng: np.random.Generator) -> Iterator[Pair]:
        prefixes_to = self._rules.world.prefixes_to  # type: ignore[attr-defined]
        for prefix in self.sample(len(self.state)):
            others = map(
                as_prefix, itertools.islice(prefixes_to(self.state[prefix], prefix, rng), _ATTEMPTS_A_PAIR)
            )
            fit = (other for other in others if other != prefix and len(other) >= self._rules.shortest_prefix)
            if (other := next(fit, None)) is None:
                continue
            if self._rules.state(other) != self.state[prefix]:
                raise AgentModelsError(
                    f"prefixes_to gave {other}, which does not reach the state of {prefix}."
                )
            yield prefix, other
