"""Dividing prompts into packs of bounded size, and laying a pack out as a prefix tree."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import torch

from agentmodels.lm._engine.edits import Where


class Prompt(NamedTuple):
    tokens: tuple[int, ...]
    steered_from: int
    """The index from which steering at the "last" position applies."""

    from_end: tuple[tuple[int, int], ...] = ()
    """The tokens that an edit names by a negative index: each one's own index, and that."""

    phrases: tuple[tuple[int, int], ...] = ()
    """The tokens of edited phrases: each one's index, and its bits."""

    @property
    def path(self) -> tuple[tuple[int, bool, int, int], ...]:
        """A token can be shared between prompts only if both edit it alike."""
        named, bits = dict(self.from_end), dict(self.phrases)
        return tuple(
            (token, at >= self.steered_from, named.get(at, 0), bits.get(at, 0))
            for at, token in enumerate(self.tokens)
        )


def shared_length(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def tree_packs(
    prompts: Sequence[Prompt], members: Sequence[int], size: int, extra: int
) -> Iterator[list[int]]:
    """Packs of at most `size` distinct tokens, counting `extra` more for each prompt.

    A prompt longer than `size` has a pack to itself and those that it contains.
    """
    pack: list[int] = []
    costs: list[int] = []
    overlaps: list[int] = []
    used = 0
    previous: tuple[Hashable, ...] = ()
    for member in sorted(members, key=prompts.__getitem__):
        path = prompts[member].path
        overlap = shared_length(previous, path)
        cost = len(path) - overlap + extra
        while pack and ((cost and used + cost > size) or len(pack) >= size):
            cut = _cheapest_cut([*overlaps, overlap])
            yield pack[:cut]
            pack, costs, overlaps = pack[cut:], costs[cut:], overlaps[cut:]
            # Whichever prompt now comes first pays for the prefix that it had shared.
            if pack:
                costs[0], overlaps[0] = costs[0] + overlaps[0], 0
            else:
                cost, overlap = cost + overlap, 0
            used = sum(costs)
        pack.append(member)
        costs.append(cost)
        overlaps.append(overlap)
        used += cost
        previous = path
    if pack:
        yield pack


def _cheapest_cut(overlaps: Sequence[int]) -> int:
    """Where in its second half to end a pack, so that the fewest tokens are computed twice."""
    return min(range(len(overlaps) - 1, max(len(overlaps) // 2, 1) - 1, -1), key=overlaps.__getitem__)


def plain_packs(
    prompts: Sequence[Prompt], members: Sequence[int], size: int, extra: int
) -> Iterator[list[int]]:
    """Batches of prompts of one length. With no padding, there is nothing for any family to get wrong."""

    def length(member: int) -> int:
        return len(prompts[member].tokens)

    for tokens, group in groupby(sorted(members, key=length), key=length):
        alike, rows = list(group), max(size // (tokens + extra), 1)
        yield from (alike[start : start + rows] for start in range(0, len(alike), rows))


class Tree:
    """The distinct tokens of some prompts, each after its ancestors."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        node_of: dict[tuple[int, int, bool, int, int], int] = {}
        self.nodes: list[list[int]] = []
        for prompt in prompts:
            nodes = [-1]
            for step in prompt.path:
                nodes.append(node_of.setdefault((nodes[-1], *step), len(node_of)))
            self.nodes.append(nodes[1:])
        parents, tokens, flags, from_end, bits = zip(*node_of, strict=True)
        self.tokens, self.steered = torch.tensor(tokens), torch.tensor(flags)
        self.sees = torch.eye(len(tokens), dtype=torch.bool)
        rows = self.sees.numpy()
        for node, parent in enumerate(parents):
            if parent >= 0:
                rows[node] |= rows[parent]
        self.positions = self.sees.sum(1) - 1
        self.where = Where(self.steered, self.positions, torch.tensor(from_end), torch.tensor(bits))
