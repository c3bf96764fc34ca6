"""Scoring the same pairs under many steerings, with the tokens that none of them touches computed once."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple
from functools import partial
from typing import Any

import torch
from transformers import DynamicCache

from agentmodels._cache import Tensors, digest
from agentmodels.lm._engine.edits import Edit, Where
from agentmodels.lm._engine.engine import Engine
from agentmodels.lm._engine.families import evaluating, tree_mask
from agentmodels.lm._engine.jobs import Job
from agentmodels.lm._engine.memory import cache_of, past_of
from agentmodels.lm._engine.packing import Tree
from agentmodels.lm._engine.passes import Forward, PlacedEdits
from agentmodels.lm._engine.planner import Pack
from agentmodels.lm._engine.resuming import keep_outputs, skipping, unaffected_blocks
from agentmodels.lm._engine.scoring import Pair, Scored, prompts_for
from agentmodels.lm._engine.sites import Site, visiting

# With fewer tokens than this, a pass spends most of its time on fetching the weights.
_LARGE = 64


class Tails:
    """Up to `room` bytes of the untouched tokens' keys and values are kept from one call to the next."""

    def __init__(self, engine: Engine, pairs: Sequence[Pair], room: int) -> None:
        self._engine, self._pairs, self._room = engine, pairs, room
        self._kept: dict[tuple[int, ...], Any] = {}
        self._kept_for: str | None = None

    def score(self, settings: Sequence[Sequence[Edit]]) -> torch.Tensor:
        """[setting, pair]: what `Engine.score` gives under each."""
        engine, placed = self._engine, self._engine.place_each(settings)
        with evaluating(engine.model):
            in_trees = engine.planner.trusts_tree([pair.ids[:-1] for pair in self._pairs] or [[0]])
        shared = [
            i for i, edits in enumerate(placed) if in_trees and all(e.positions == "last" for _, e in edits)
        ]
        scores = torch.empty(len(settings), len(self._pairs), dtype=torch.float32)
        if shared:
            scores[shared] = self._score_tails([placed[index] for index in shared])
        for index in sorted(set(range(len(settings))) - set(shared)):
            scores[index] = engine.score(self._pairs, settings[index])
        return scores

    def _score_tails(self, settings: list[PlacedEdits]) -> torch.Tensor:
        engine = self._engine
        # With no identity, the model could change between two calls without our seeing it.
        identity = engine.worker.identity.state()
        if identity is None or identity != self._kept_for:
            self._kept, self._kept_for = {}, identity
        request = digest([[astuple(edit) for _, edit in edits] for edits in settings])
        scores = torch.empty(len(settings), len(self._pairs), dtype=torch.float32)
        prompts, first_size = prompts_for(self._pairs, engine.model), engine.worker.pack_size

        def plan(members: list[int]) -> list[Job]:
            if engine.worker.pack_size < first_size:
                self._kept, self._room = {}, self._room // 2
            return [
                Job(
                    pack.members,
                    [request, [self._pairs[member] for member in pack.members]],
                    partial(self._run, pack, settings),
                )
                for pack in engine.planner.plan(prompts, engine.worker.pack_size, among=members)
            ]

        for members, found in engine.worker.do("Sweeping", len(prompts), plan):
            scores[:, members] = found["scores"].float()
        return scores

    def _run(self, pack: Pack, settings: list[PlacedEdits]) -> Tensors:
        tree, place = _SplitTree(self._engine.model, Tree(pack.prompts)), tuple(pack.members)
        scored = Scored([self._pairs[member] for member in pack.members], tree.whole.nodes)
        together = max(self._engine.worker.pack_size // len(scored.nodes), 1)
        if (trunk := self._kept.get(place)) is None:
            trunk = tree.run_trunk()
            if sum(map(_bytes, [*self._kept.values(), trunk])) <= self._room:
                self._kept[place] = trunk
        blocks = self._engine.sites.blocks()[1]
        spared = [
            min((unaffected_blocks(blocks, site, edit.layer) for site, edit in edits), default=len(blocks))
            for edits in settings
        ]
        passes = _alike(spared, together, len(scored.nodes))
        # Starting late takes one unsteered pass first, which has to pay for itself.
        if sum(spared[members[0]] * len(members) for members in passes) <= len(blocks):
            spared = [0] * len(settings)
        plain = tree.block_outputs(trunk, self._engine.sites.find_all("residual", range(max(spared))))
        sums: dict[int, torch.Tensor] = {}
        for members in passes:
            skipped = spared[members[0]]
            states = plain[skipped - 1].repeat(len(members), 1)[None] if skipped else None
            with skipping(blocks[:skipped], states):
                logits = tree.run_tails(trunk, [settings[member] for member in members])
            sums |= zip(members, map(scored.sums, logits), strict=True)
        return {"scores": torch.stack([sums[member] for member in range(len(settings))])}


def _alike(spared: list[int], together: int, tokens: int) -> list[list[int]]:
    """The settings in passes, by how many blocks they spare. A pass that is large enough takes no others."""
    passes: list[list[int]] = []
    for member in sorted(range(len(spared)), key=spared.__getitem__):
        last = passes[-1] if passes else []
        if (
            last
            and len(last) < together
            and (spared[last[0]] == spared[member] or len(last) * tokens < _LARGE)
        ):
            last.append(member)
        else:
            passes.append([member])
    return passes


def _bytes(memory: Any) -> int:
    return sum(layer.keys.nbytes + layer.values.nbytes for layer in memory.layers)


class _SplitTree:
    """A tree as its trunk, which steering the last position never reaches, and its scored tails."""

    def __init__(self, model: Any, whole: Tree) -> None:
        self.model, self.whole = model, whole
        self.trunk, self.tails = (~whole.steered).nonzero()[:, 0], whole.steered.nonzero()[:, 0]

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

    def run_tails(self, trunk: Any, settings: Sequence[PlacedEdits]) -> tuple[torch.Tensor, ...]:
        """Logits [tail, vocabulary] for each setting, from one pass in which each has its own tails."""
        tokens = range(len(settings) * len(self.tails))
        return self._side_by_side(trunk, settings).logits(tokens).chunk(len(settings))

    def _side_by_side(self, trunk: Any, settings: Sequence[PlacedEdits]) -> Forward:
        count, sees = len(settings), self.whole.sees[self.tails]
        copies = self.tails.repeat(count)
        sees = torch.cat(
            [sees[:, self.trunk].repeat(count, 1), torch.block_diag(*[sees[:, self.tails]] * count)], 1
        )
        run = _SideBySide(self.model, settings, len(self.tails))
        run.memory = cache_of(past_of(trunk))
        run.inputs = self._inputs(copies, sees, torch.cat([self.trunk, copies]))
        return run


class _SideBySide(Forward):
    """A pass whose tokens come in equal runs, each with edits of its own."""

    def __init__(self, model: Any, settings: Sequence[PlacedEdits], run_length: int) -> None:
        super().__init__(model, (), remember=True)
        self._tokens, self._whole_run = len(settings) * run_length, Where.after_prompt(run_length)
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
