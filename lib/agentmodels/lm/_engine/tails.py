"""Scoring the same pairs under many steerings, with the tokens that none of them touches computed once."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from agentmodels._cache import Tensors, digest
from agentmodels.lm._engine.edits import Edit
from agentmodels.lm._engine.engine import Engine, for_edits
from agentmodels.lm._engine.families import evaluating
from agentmodels.lm._engine.jobs import Job
from agentmodels.lm._engine.packing import Tree
from agentmodels.lm._engine.passes import PlacedEdits
from agentmodels.lm._engine.planner import Pack
from agentmodels.lm._engine.resuming import skipping, unaffected_blocks
from agentmodels.lm._engine.scoring import Pair, Scored, prompts_for
from agentmodels.lm._engine.split_tree import SplitTree, bytes_of

# With fewer tokens than this, a pass spends most of its time on fetching the weights.
_LARGE = 64


class Tails:
    """Up to `room` bytes of the untouched tokens' keys and values are kept from one call to the next."""

    def __init__(self, engine: Engine, pairs: Sequence[Pair], room: int) -> None:
        self._engine, self._pairs, self._room = engine, pairs, room
        self._kept: dict[object, Any] = {}
        self._kept_for: str | None = None

    def score(self, settings: Sequence[Sequence[Edit]]) -> torch.Tensor:
        """[setting, pair]: what `Engine.score` gives under each."""
        engine, placed = self._engine, self._engine.place_each(settings)
        with evaluating(engine.model):
            read = [list(prompt.tokens) for prompt in prompts_for(self._pairs, engine.model)]
            in_trees = engine.planner.trusts_tree(read or [[0]])
        scores = torch.empty(len(settings), len(self._pairs), dtype=torch.float32)
        if not in_trees:
            for index, edits in enumerate(settings):
                scores[index] = engine.score(self._pairs, edits)
            return scores
        # A setting with no edits can go with any others.
        any_edits, alike = next(filter(None, placed), []), dict[frozenset[object], list[int]]()
        for index, own in enumerate(placed):
            alike.setdefault(_places(own or any_edits), []).append(index)
        for members in alike.values():
            scores[members] = self._score_tails([placed[index] for index in members])
        return scores

    def _score_tails(self, settings: list[PlacedEdits]) -> torch.Tensor:
        engine = self._engine
        # With no identity, the model could change between two calls without our seeing it.
        identity = engine.worker.identity.state()
        if identity is None or identity != self._kept_for:
            self._kept, self._kept_for = {}, identity
        request = digest([[edit.key for _, edit in edits] for edits in settings])
        scores = torch.empty(len(settings), len(self._pairs), dtype=torch.float32)
        plain, first_size = prompts_for(self._pairs, engine.model), engine.worker.pack_size
        typical = next(filter(None, settings), [])
        prompts = [
            marked._replace(steered_from=prompt.steered_from)
            for marked, prompt in zip(for_edits(plain, typical), plain, strict=True)
        ]

        def plan(members: list[int]) -> list[Job]:
            if engine.worker.pack_size < first_size:
                self._kept, self._room = {}, self._room // 2
            return [
                Job(
                    pack.members,
                    [request, pack.prompts, [self._pairs[member] for member in pack.members]],
                    partial(self._run, pack, settings, typical),
                )
                for pack in engine.planner.plan(prompts, engine.worker.pack_size, among=members)
            ]

        for members, found in engine.worker.do("Sweeping", len(prompts), plan):
            scores[:, members] = found["scores"].float()
        return scores

    def _run(self, pack: Pack, settings: list[PlacedEdits], typical: PlacedEdits) -> Tensors:
        whole = Tree(pack.prompts)
        edited = torch.stack([whole.steered, *(edit.reaches(whole.where) for _, edit in typical)]).any(0)
        tree = SplitTree(self._engine.model, whole, edited)
        place = (tuple(pack.prompts), tuple(tree.trunk.tolist()))
        scored = Scored([self._pairs[member] for member in pack.members], tree.whole.nodes)
        together = max(self._engine.worker.pack_size // len(tree.tails), 1)
        if (trunk := self._kept.get(place)) is None:
            trunk = tree.run_trunk()
            if sum(map(bytes_of, [*self._kept.values(), trunk])) <= self._room:
                self._kept[place] = trunk
        blocks = self._engine.sites.blocks()[1]
        spared = [
            min((unaffected_blocks(blocks, site, edit.layer) for site, edit in edits), default=len(blocks))
            for edits in settings
        ]
        passes = _alike(spared, together, len(tree.tails))
        # Starting late takes one unsteered pass first, which has to pay for itself.
        if sum(spared[members[0]] * len(members) for members in passes) <= len(blocks):
            spared = [0] * len(settings)
        plain = tree.block_outputs(trunk, self._engine.sites.find_all("residual", range(max(spared))))
        sums: dict[int, torch.Tensor] = {}
        for members in passes:
            skipped = spared[members[0]]
            states = plain[skipped - 1].repeat(len(members), 1)[None] if skipped else None
            with skipping(blocks[:skipped], states):
                logits = tree.run_tails(trunk, [settings[member] for member in members], scored.nodes)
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


def _places(edits: PlacedEdits) -> frozenset[object]:
    """Settings for which this is the same edit the same tokens, and mark them alike."""
    return frozenset((edit.positions, edit.phrases, getattr(edit, "bit", 0)) for _, edit in edits)
