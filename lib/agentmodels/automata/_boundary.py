"""The Myhill-Nerode boundary: the shortest ways in which one state allows what another forbids."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from agentmodels._errors import AgentModelsError
from agentmodels.automata._world import Prefix, Rules, World, require_counts


class Boundary(set[Prefix]):
    """A set of token tuples. If `exact` is false, it is only the part that random playouts found."""

    exact: bool = True

    def __init__(self, continuations: Iterable[Prefix] = (), exact: bool = True) -> None:
        super().__init__(continuations)
        self.exact = exact


def boundary(
    world: World,
    a: Any,
    b: Any,
    max_length: int = 5,
    *,
    limit: int = 100_000,
    playouts: int = 1000,
    seed: int = 0,
) -> Boundary:
    """The continuations legal from state `a` and not from `b`, whose proper prefixes are legal from both.

    The search is exact unless it would visit more than `limit` pairs of states, or find more continuations.
    """
    require_counts(max_length=max_length, limit=limit, playouts=playouts, seed=seed)
    if a is None or b is None:
        raise AgentModelsError("One of the states is None, which state_after gives for an illegal sequence.")
    weights, exact = weighted_boundary(
        Rules(world), a, b, max_length, limit, playouts, np.random.default_rng(seed)
    )
    return Boundary(weights, exact)


class _TooLarge(Exception):
    pass


def weighted_boundary(
    rules: Rules,
    a: Hashable,
    b: Hashable,
    max_length: int,
    limit: int,
    playouts: int,
    rng: np.random.Generator,
) -> tuple[dict[Prefix, float], bool]:
    """Continuations with how many of the whole boundary each stands for, and whether that is all of them."""

    @functools.cache
    def fork(a: Hashable, b: Hashable) -> tuple[list[str], list[str]]:
        """The tokens that only `a` allows, and those that both do."""
        first, second = (sorted(rules.moves(a)), rules.moves(b)) if a != b else ([], {})
        return [token for token in first if token not in second], [
            token for token in first if token in second
        ]

    @functools.cache
    def search(a: Hashable, b: Hashable, length: int) -> list[Prefix]:
        if search.cache_info().misses > limit:
            raise _TooLarge
        exits, shared = fork(a, b)
        found: list[Prefix] = [(token,) for token in exits]
        for token in shared if length > 1 else []:
            found += [
                (token, *rest) for rest in search(rules.step(a, token), rules.step(b, token), length - 1)
            ]
            if len(found) > limit:
                raise _TooLarge
        return found

    try:
        return dict.fromkeys(search(a, b, max_length), 1.0), True
    except (_TooLarge, RecursionError):
        pass
    # A playout meets short continuations far more often than long ones. Weighting each by the number of
    # paths passed over on the way (Knuth's estimator) undoes that.
    weights: dict[Prefix, float] = defaultdict(float)
    for _ in range(playouts):
        first, second, paths, path = a, b, 1.0, list[str]()
        while len(path) < max_length:
            exits, shared = fork(first, second)
            for token in exits:
                weights[(*path, token)] += paths / playouts
            if not shared:
                break
            path.append(shared[rng.integers(len(shared))])
            first, second, paths = (
                rules.step(first, path[-1]),
                rules.step(second, path[-1]),
                paths * len(shared),
            )
    return dict(weights), False
