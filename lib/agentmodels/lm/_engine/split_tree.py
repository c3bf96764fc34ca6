"""A prefix tree as a trunk that no edit reaches, and the tails that are computed for each setting."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from transformers import DynamicCache

from agentmodels.lm._engine.edits import Edit, Where
from agentmodels.lm._engine.families import tree_mask
from agentmodels.lm._engine.memory import cache_of, past_of
from agentmodels.lm._engine.packing import Tree
from agentmodels.lm._engine.passes import Forward, PlacedEdits
from agentmodels.lm._engine.resuming import keep_outputs
from agentmodels.lm._engine.sites import Site, visiting


def bytes_of(trunk: Any) -> int:
    return sum(layer.keys.nbytes + layer.values.nbytes for layer in trunk.layers)


class SplitTree:
    """The tails are the `edited` nodes, the scored ones, and all that follow those."""

    def __init__(self, model: Any, whole: Tree, edited: torch.Tensor) -> None:
        self.model, self.whole = model, whole
        changed = whole.sees[:, edited].any(1) | whole.steered
        self.trunk, self.tails = (~changed).nonzero()[:, 0], changed.nonzero()[:, 0]

    def rows(self, nodes: Sequence[int]) -> torch.Tensor:
        """Where these are among the tails."""
        return torch.searchsorted(self.tails, torch.tensor(nodes))

    def _inputs(self, nodes: torch.Tensor, sees: torch.Tensor, keys: torch.Tensor) -> dict[str, Any]:
        positions = self.whole.positions
        mask = tree_mask(self.model, sees, positions[nodes], positions[keys])
        return {
            "input_ids": self.whole.tokens[nodes][None],
            "position_ids": positions[nodes][None],
            "attention_mask": mask,
        }

    def run_trunk(self) -> Any:
        """The trunk's keys and values."""
        run = Forward(self.model, (), remember=True)
        run.memory = DynamicCache()
        if len(self.trunk):
            run.inputs = self._inputs(self.trunk, self.whole.sees[self.trunk][:, self.trunk], self.trunk)
            run.logits([0])
        return run.memory

    def block_outputs(self, trunk: Any, blocks: Sequence[Site]) -> list[torch.Tensor]:
        """[tail, dim] after each of `blocks`, unsteered."""
        outputs: list[torch.Tensor] = []
        if blocks:
            with ExitStack() as hooks:
                keep_outputs(hooks, blocks, len(self.tails), outputs)
                self._side_by_side(trunk, [()]).read(blocks[-1:], [0])
        return outputs

    def run_tails(
        self, trunk: Any, settings: Sequence[PlacedEdits], nodes: Sequence[int]
    ) -> tuple[torch.Tensor, ...]:
        """Logits [node, vocabulary] for each setting, from one pass in which each has its own tails."""
        tokens = torch.arange(len(settings))[:, None] * len(self.tails) + self.rows(nodes)
        return self._side_by_side(trunk, settings).logits(tokens.flatten().tolist()).chunk(len(settings))

    def _side_by_side(self, trunk: Any, settings: Sequence[PlacedEdits]) -> Forward:
        count, sees = len(settings), self.whole.sees[self.tails]
        copies = self.tails.repeat(count)
        sees = torch.cat(
            [sees[:, self.trunk].repeat(count, 1), torch.block_diag(*[sees[:, self.tails]] * count)], 1
        )
        run = _SideBySide(self.model, settings, self.whole.where.among(self.tails))
        run.memory = cache_of(past_of(trunk))
        run.inputs = self._inputs(copies, sees, torch.cat([self.trunk, copies]))
        return run


class _SideBySide(Forward):
    """A pass whose tokens come in equal runs, each with edits of its own."""

    def __init__(self, model: Any, settings: Sequence[PlacedEdits], where: Where) -> None:
        super().__init__(model, (), remember=True)
        run_length = len(where.last)
        self._tokens, self._whole_run = len(settings) * run_length, where
        self.where = Where.after_prompt(self._tokens)
        self._by_site: dict[Site, list[tuple[slice, Edit]]] = {}
        for index, edits in enumerate(settings):
            for site, edit in edits:
                rows = slice(index * run_length, (index + 1) * run_length)
                self._by_site.setdefault(site, []).append((rows, edit))

    def _attach_edits(self, hooks: ExitStack) -> None:
        def apply(site: Site, values: torch.Tensor) -> torch.Tensor:
            values = values.clone()
            for rows, edit in self._by_site[site]:
                values[rows] = edit.apply(values[rows], site.shape(values.shape[1]), self._whole_run)
            return values

        for site in self._by_site:
            hooks.enter_context(visiting(site, self._tokens, partial(apply, site)))
