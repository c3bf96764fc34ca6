"""Scoring the same pairs under many steerings, with the tokens that none of them touches computed once."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache

from agentmodels._cache import Tensors, digest
from agentmodels._errors import AgentModelsError
from agentmodels.lm._edits import Edit
from agentmodels.lm._families import tree_mask
from agentmodels.lm._hooks import evaluating, visiting
from agentmodels.lm._jobs import Job
from agentmodels.lm._memory import cache_of, past_of
from agentmodels.lm._packing import Tree
from agentmodels.lm._passes import Forward, PlacedEdits
from agentmodels.lm._planner import Pack
from agentmodels.lm._scoring import Scored, prompts_for
from agentmodels.lm._sites import Site
from agentmodels.lm._steering import Steering

if TYPE_CHECKING:
    from agentmodels.lm._model import LanguageModel


class Sweep:
    """Pairs that are ready to be scored under any steering. Get it from `LanguageModel.sweep`."""

    def __init__(
        self, _lm: "LanguageModel", _contexts: list[str], _continuations: list[str], _room: int
    ) -> None:
        self._lm, self._texts, self._room = _lm, (_contexts, _continuations), _room
        self._pairs = _lm._encode_pairs(_contexts, _continuations)
        self._kept: dict[tuple[int, ...], Any] = {}
        self._kept_for: str | None = None

    def score(self, steerings: Iterable[Steering]) -> NDArray[np.float32]:
        """[steering, pair]: what `lm.score` gives under each. `Steering()` is the unsteered model."""
        lm = self._lm
        steerings = list(steerings) if isinstance(steerings, Iterable) else []
        if not steerings or not all(isinstance(steering, Steering) for steering in steerings):
            raise AgentModelsError("Give a list of Steering values. For none, write [am.Steering()].")
        settings = lm._place([lm._steering + steering for steering in steerings])
        with evaluating(lm.model):
            in_trees = lm._planner.trusts_tree([pair.ids[:-1] for pair in self._pairs] or [[0]])
        shared = [
            i for i, edits in enumerate(settings) if in_trees and all(e.positions == "last" for _, e in edits)
        ]
        scores = np.empty((len(steerings), len(self._pairs)), dtype=np.float32)
        if shared:
            scores[shared] = self._score_tails([settings[index] for index in shared])
        for index in sorted(set(range(len(steerings))) - set(shared)):
            with lm.steer(steerings[index]):
                scores[index] = lm.score(*self._texts)
        return scores

    def _score_tails(self, settings: list[PlacedEdits]) -> NDArray[np.float32]:
        lm = self._lm
        # No identity means hooks or adapters, which could change between two calls without our seeing it.
        identity = lm._identity.current()
        if identity is None or identity != self._kept_for:
            self._kept, self._kept_for = {}, identity
        request = digest([[astuple(edit) for _, edit in edits] for edits in settings])
        scores = np.empty((len(settings), len(self._pairs)), dtype=np.float32)
        prompts, first_size = prompts_for(self._pairs, lm.model), lm._worker.pack_size

        def plan(members: list[int]) -> list[Job]:
            if lm._worker.pack_size < first_size:
                self._kept, self._room = {}, self._room // 2
            return [
                Job(
                    pack.members,
                    [request, [self._pairs[member] for member in pack.members]],
                    partial(self._run, pack, settings),
                )
                for pack in lm._planner.plan(prompts, lm._worker.pack_size, among=members)
            ]

        for members, found in lm._worker.do("Sweeping", len(prompts), plan):
            scores[:, members] = found["scores"].numpy()
        return scores

    def _run(self, pack: Pack, settings: list[PlacedEdits]) -> Tensors:
        tree, place = _SplitTree(self._lm.model, Tree(pack.prompts)), tuple(pack.members)
        scored = Scored([self._pairs[member] for member in pack.members], tree.whole.nodes)
        together = max(self._lm._worker.pack_size // len(scored.nodes), 1)
        sums: list[torch.Tensor] = []
        if (trunk := self._kept.get(place)) is None:
            trunk = tree.run_trunk()
            if sum(map(_bytes, [*self._kept.values(), trunk])) <= self._room:
                self._kept[place] = trunk
        for start in range(0, len(settings), together):
            sums += map(scored.sums, tree.run_tails(trunk, settings[start : start + together]))
        return {"scores": torch.stack(sums)}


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

    def run_tails(self, trunk: Any, settings: Sequence[PlacedEdits]) -> tuple[torch.Tensor, ...]:
        """Logits [tail, vocabulary] for each setting, from one pass in which each has its own tails."""
        count, sees = len(settings), self.whole.sees[self.tails]
        copies = self.tails.repeat(count)
        sees = torch.cat(
            [sees[:, self.trunk].repeat(count, 1), torch.block_diag(*[sees[:, self.tails]] * count)], 1
        )
        run = _SideBySide(self.model, settings, len(self.tails))
        run.memory = cache_of(past_of(trunk))
        run.inputs = self._inputs(copies, sees, torch.cat([self.trunk, copies]))
        return run.logits(range(len(copies))).chunk(count)


class _SideBySide(Forward):
    """A pass whose tokens come in equal runs, each with edits of its own."""

    def __init__(self, model: Any, settings: Sequence[PlacedEdits], run_length: int) -> None:
        super().__init__(model, (), remember=True)
        self._tokens, self._whole_run = len(settings) * run_length, torch.ones(run_length, dtype=torch.bool)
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
