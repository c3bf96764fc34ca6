"""Seating puzzles: their descriptions, their answers, the trials of each test, and small solvers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress, product
from typing import TypeVar

import numpy as np
import torch

from agentmodels.analysis import split_groups
from agentmodels.automata import random_walks, state_after
from agentmodels.nets import Ensemble
from agentmodels.worlds import Seating

SEATING = Seating(["Ann", "Bob", "Cat"])
Facts = tuple[str, ...]
Question = tuple[Facts, str]
Trial = tuple[Sequence[Facts], list[str]]
"""Some descriptions, and what is asked after each."""
_Item = TypeVar("_Item")
_LONGEST = 4
_WORDS = ["", *SEATING.tokens, *SEATING.people, "yes", "no", "1", "2", "3"]


def descriptions(seed: int, rng: np.random.Generator) -> dict[str, list[Facts]]:
    """By split. The same facts in another order go to the same one."""
    walks = random_walks(SEATING, 6000, _LONGEST, seed=seed)
    told = list(dict.fromkeys(tuple(dict.fromkeys(walk[:n])) for walk in walks for n in (2, 3, 4)))
    parts = split_groups([" ".join(sorted(facts)) for facts in told], rng, train=6, validation=1, test=3)
    return {name: list(compress(told, parts == name)) for name in ("train", "validation", "test")}


@cache
def solve(facts: Facts, question: str) -> str | None:
    """A question is a statement that may be possible, or a person to seat."""
    state = state_after(SEATING, facts)
    assert state is not None
    if question in SEATING.people:
        return str(next(iter(state)).index(question) + 1) if len(state) == 1 else None
    return "yes" if question in SEATING.moves(state) else "no"


def to_seat(pool: Sequence[Facts]) -> list[Question]:
    return [
        (facts, name)
        for facts, name in product(pool, SEATING.people)
        if solve(facts, name) and f"{name} is in" not in " ".join(facts)
    ]


def set_puzzles(
    pool: Sequence[Facts], count: int, questions: int, rng: np.random.Generator
) -> dict[str, list[Trial]]:
    """`count` trials of each test."""

    def some(items: Sequence[_Item], most: int = questions) -> list[_Item]:
        return [items[index] for index in rng.permutation(len(items))[:most]]

    found: dict[str, list[Trial]] = {"Capability": [], "Compression": [], "Recall": [], "Precision": []}
    for first, second in rng.integers(len(pool), size=(100 * count, 2)):
        a, b = pair = pool[first], pool[second]
        if state_after(SEATING, a) == state_after(SEATING, b):
            found["Compression"] += [(pair, some(SEATING.tokens))] * (set(a) != set(b))
        elif only := [q for q in SEATING.tokens if (solve(a, q), solve(b, q)) == ("yes", "no")]:
            found["Recall"].append((pair, some(only)))
            found["Precision"].append((pair, some(SEATING.tokens)))
    found["Capability"] = [((facts,), [name]) for facts, name in some(to_seat(pool), count)]
    return {name: trials[:count] for name, trials in found.items()}


def questions_in(puzzles: Mapping[str, list[Trial]]) -> list[Question]:
    trials = [trial for each in puzzles.values() for trial in each]
    return list(dict.fromkeys(item for pool, asked in trials for item in product(pool, asked)))


def solvers(
    pool: Sequence[Facts],
    steps: int,
    rng: np.random.Generator,
    seeds: list[int],
    seed: int,
    device: torch.device,
) -> Callable[[Sequence[Question]], np.ndarray]:
    """Trains a network for each of `seeds`. Returns a function from questions to answers [seed, question]."""

    def spelt(items: Sequence[Question]) -> np.ndarray:
        rows = [[*[""] * (_LONGEST - len(facts)), *facts, q, solve(facts, q) or ""] for facts, q in items]
        return np.array([[[*map(_WORDS.index, row)] for row in rows]] * len(seeds))

    kinds = [to_seat(pool), [*product(pool, SEATING.tokens)]]
    lessons = [kind[n] for kind in kinds for n in rng.integers(len(kind), size=20_000)]
    net = Ensemble(len(_WORDS), seeds=seeds, width=32, layers=2, heads=4, context=6).to(device)
    net.fit(spelt(lessons), 1, steps=steps, batch_size=64, learning_rate=6e-3, seed=seed)
    return lambda items: np.array(_WORDS)[net.log_probs(spelt(items), 1)[:, :, 0].argmax(-1)]
