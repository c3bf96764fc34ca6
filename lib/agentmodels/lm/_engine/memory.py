"""The keys and values of long prefixes, kept so that a prompt that begins alike can start from them."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache

from agentmodels.lm._engine.families import tree_mask
from agentmodels.lm._engine.packing import Prompt, shared_length
from agentmodels.lm._engine.passes import TreePass

Past = list[tuple[torch.Tensor, torch.Tensor]]
"""For each layer, keys and values [row, head, position, dim]."""
# An entry gives way to one that holds this share of it, since what differs is usually a discarded ending.
_SUPERSEDED = 0.75


def cache_of(past: Past) -> Any:
    """Made without the model's config, so that it keeps every key: windows are the mask's business."""
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(past):
        cache.update(keys, values, layer)
    return cache


def past_of(cache: Any) -> Past:
    return [(layer.keys, layer.values) for layer in cache.layers]


class AfterTrunk(TreePass):
    """A tree of prompts that all follow one prefix, whose keys and values are known."""

    def __init__(self, model: Any, prompts: Sequence[Prompt], trunk: Past) -> None:
        self._depth = trunk[0][0].shape[2] if trunk else 0
        super().__init__(model, prompts, (), remember=True)
        self.memory = cache_of(trunk)

    def _set_inputs(self, tokens: torch.Tensor, sees: torch.Tensor, positions: torch.Tensor) -> None:
        sees = torch.cat([sees.new_ones(len(sees), self._depth), sees], dim=1)
        positions, keys = positions + self._depth, self._positions + self._depth
        mask = tree_mask(self.model, sees, positions, torch.cat([torch.arange(self._depth), keys]))
        self.inputs = {"input_ids": tokens[None], "position_ids": positions[None], "attention_mask": mask}


class Memory:
    """The newest entries that fit in `room` bytes, and always the very newest."""

    def __init__(self, model: Any, pack_size: int, room: int) -> None:
        self._model, self._pack_size, self._room = model, pack_size, room
        self._entries: dict[tuple[int, ...], Past] = {}
        self._kept_for: str | None = None

    def renew(self, identity: str | None) -> None:
        """Forget everything, unless the model is known to be as it was."""
        if identity is None or identity != self._kept_for:
            self._entries, self._kept_for = {}, identity

    def past(self, tokens: tuple[int, ...]) -> Past:
        """Computes only what no entry holds."""
        nearest = max(self._entries, key=lambda known: shared_length(known, tokens), default=())
        depth = shared_length(nearest, tokens)
        past = [(k[:, :, :depth], v[:, :, :depth]) for k, v in self._entries[nearest]] if depth else []
        for start in range(depth, len(tokens), self._pack_size):
            run = AfterTrunk(self._model, [Prompt(tokens[start : start + self._pack_size], 0)], past)
            run.logits([0])
            past = past_of(run.memory)
        if depth < len(tokens):
            self.keep(tokens, past)
        return past

    def shrink(self) -> None:
        """Forget everything, and hold half as much from now on."""
        self._entries, self._pack_size, self._room = {}, max(self._pack_size // 2, 1), self._room // 2

    def keep(self, tokens: tuple[int, ...], past: Past) -> None:
        self._entries = {
            known: held
            for known, held in self._entries.items()
            if shared_length(known, tokens) < _SUPERSEDED * len(known)
        } | {tokens: past}
        a_token = sum(k.nbytes + v.nbytes for k, v in past) / len(tokens)
        while len(self._entries) > 1 and a_token * sum(map(len, self._entries)) > self._room:
            del self._entries[next(iter(self._entries))]
