"""Scores with one activation taken from another text, for every layer and position.

Such a patch changes only later layers and later tokens. With the prefix tree, only those are computed.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache

from agentmodels._cache import Tensors
from agentmodels.lm._engine.edits import Edit, Where
from agentmodels.lm._engine.engine import Engine, for_edits
from agentmodels.lm._engine.families import evaluating, stable_length, tree_mask
from agentmodels.lm._engine.jobs import Job
from agentmodels.lm._engine.memory import cache_of, past_of
from agentmodels.lm._engine.packing import Prompt, shared_length
from agentmodels.lm._engine.passes import Forward, PlacedEdits, PlainPass
from agentmodels.lm._engine.resuming import keep_outputs, skipping, unaffected_blocks
from agentmodels.lm._engine.scoring import Pair, Scored, prompts_for
from agentmodels.lm._engine.sites import Site, visiting

Cells = list[tuple[int, int]]
"""Each a span's number, and a head or 0."""
Span = tuple[int, ...]


class Case(NamedTuple):
    pair: Pair
    source: tuple[int, ...]
    spans: tuple[tuple[Span, Span], ...]
    """The tokens that are patched together: in the context, and in the source."""

    @property
    def taken(self) -> list[int]:
        return [index for _, theirs in self.spans for index in theirs]

    def donated(self, values: torch.Tensor) -> list[torch.Tensor]:
        """From the source's values at `taken`, those for each span. One of another length gets their mean."""
        parts = values.split([len(theirs) for _, theirs in self.spans])
        return [
            part if len(part) == len(ours) else part.mean(0).expand(len(ours), -1)
            for part, (ours, _) in zip(parts, self.spans, strict=True)
        ]


def marked_prompts(engine: Engine, cases: Sequence[Case], edits: PlacedEdits) -> list[tuple[Prompt, Prompt]]:
    """Each context and its source. The edits' phrases were found in the contexts, and then the sources."""
    sources = [Prompt(case.source, len(case.source) - 1) for case in cases]
    both = for_edits([*prompts_for([case.pair for case in cases], engine.model), *sources], edits)
    return list(zip(both[: len(cases)], both[len(cases) :], strict=True))


def patch(
    engine: Engine, cases: Sequence[Case], site: str, layers: Sequence[int], edits: Sequence[Edit]
) -> torch.Tensor:
    """[case, layer, span, head], with one head where the site has none."""
    placed, sites = engine.place(edits), [engine.sites.find(site, layer) for layer in layers]
    # Answers of one token after the same context are scored in the same passes.
    alike: dict[tuple[Prompt, Prompt, object], list[int]] = {}
    for number, (case, prompts) in enumerate(zip(cases, marked_prompts(engine, cases, placed), strict=True)):
        alike.setdefault((*prompts, (case.pair.first, case.spans)), []).append(number)
    groups = [(ours, theirs, [cases[n] for n in members]) for (ours, theirs, _), members in alike.items()]
    with evaluating(engine.model):
        in_trees = engine.planner.trusts_tree([case.pair.ids for case in cases])

    @functools.lru_cache(1)
    def prepared(group: int) -> _Map:
        return _Map(engine, *groups[group], sites, placed, in_trees)

    def job(members: list[int]) -> Job:
        group, indices = members[0] // len(layers), [member % len(layers) for member in members]
        key = [groups[group], site, [layers[i] for i in indices], [edit.key for _, edit in placed]]
        return Job(members, key, lambda: prepared(group).rows({index: layers[index] for index in indices}))

    def plan(left: list[int]) -> list[Job]:
        """The output head is slow on a few tokens, so a job has as many layers as fill it."""
        jobs, together = [], max(engine.worker.pack_size // 2 // (shape[2] * shape[3]), 1)
        for _, own in itertools.groupby(left, lambda member: member // len(layers)):
            members = list(own)
            jobs += [job(members[start : start + together]) for start in range(0, len(members), together)]
        return jobs

    shape = len(cases), len(layers), len(cases[0].spans), sites[0].heads or 1
    scores, numbers = torch.empty(shape), list(alike.values())
    for members, found in engine.worker.do("Patching", len(groups) * len(layers), plan, "layers"):
        for member, row in zip(members, found["scores"], strict=True):
            scores[numbers[member // len(layers)], member % len(layers)] = row
    return scores


class _Watching(PlainPass):
    """The unpatched pass, which keeps the output of every block."""

    def __init__(self, model: Any, prompt: Prompt, edits: PlacedEdits, blocks: Sequence[Site]) -> None:
        super().__init__(model, [prompt], edits, remember=bool(blocks))
        self._blocks, self.outputs = blocks, list[torch.Tensor]()
        self.memory = DynamicCache() if blocks else None

    def _attach_edits(self, hooks: ExitStack) -> None:
        super()._attach_edits(hooks)
        keep_outputs(hooks, self._blocks, len(self.where.last), self.outputs)


@dataclass
class _Map:
    """All the patches of one context from one source."""

    engine: Engine
    prompt: Prompt
    source: Prompt
    cases: Sequence[Case]
    sites: Sequence[Site]
    edits: PlacedEdits
    in_trees: bool

    def __post_init__(self) -> None:
        model, case, theirs = self.engine.model, self.cases[0], self.source
        self.spans = case.spans
        self.donated = [
            *map(case.donated, PlainPass(model, [theirs], self.edits).read(self.sites, case.taken))
        ]
        blocks = self.engine.sites.find_all("residual", None) if self.in_trees else []
        self.plain = _Watching(model, self.prompt, self.edits, blocks)
        self.baseline = self._scores(self.plain, self.plain.nodes)[:, 0]
        # Until the two texts part, the source has nothing new to give.
        steady = max(len(case.source), len(self.prompt.tokens)) <= stable_length(model) and self.in_trees
        self.shared = shared_length(self.prompt.path, theirs.path) if steady else 0

    def _scores(self, run: Forward, rows: Sequence[Sequence[int]]) -> torch.Tensor:
        """[case, row]"""
        scored = Scored([case.pair for case in self.cases for _ in rows], [*rows] * len(self.cases))
        return scored.sums(run.logits(scored.nodes)).view(len(self.cases), -1).float()

    def rows(self, layers: dict[int, int]) -> Tensors:
        """[layer, case, position, head], for each layer by its place among the sites."""
        heads = self.sites[0].heads or 1
        scores = self.baseline[None, :, None, None].repeat(len(layers), 1, len(self.spans), heads)
        cells, states = list[tuple[int, int, int]](), list[torch.Tensor]()
        for row, (index, layer) in enumerate(layers.items()):
            for pack in self._packs(layer, heads):
                places, chosen = map(list, zip(*pack, strict=True))
                spans = [self.spans[place][0] for place in places]
                donated = torch.cat([self.donated[index][place] for place in places])
                parts = [head for span, head in zip(spans, chosen, strict=True) for _ in span]
                change = functools.partial(_patched, self.sites[index], donated, parts)
                if self.in_trees:
                    cells += [(row, *cell) for cell in pack]
                    states += self._later(self.sites[index], layer, spans, change)
                else:
                    scores[row, :, places, chosen] = self._whole(self.sites[index], spans, change)
                if sum(map(len, states)) >= self.engine.worker.pack_size // 2:
                    self._finish(cells, states, scores)
        self._finish(cells, states, scores)
        return {"scores": scores}

    def _packs(self, layer: int, heads: int) -> Iterator[Cells]:
        """Of the cells in which a patch can change the score."""
        # From the last layer, nothing reaches another token.
        last = layer == self.engine.sites.depth - 1 and self.in_trees
        earliest, pack, used = (self.cases[0].pair.first - 1) * last, Cells(), 0
        for (place, (ours, theirs)), head in itertools.product(enumerate(self.spans), range(heads)):
            if ours[-1] < earliest or (ours == theirs and ours[-1] < self.shared):
                continue
            cost = len(self.prompt.tokens) - ours[0] * self.in_trees
            if pack and used + cost > self.engine.worker.pack_size:
                yield pack
                pack, used = [], 0
            pack.append((place, head))
            used += cost
        if pack:
            yield pack

    def _finish(
        self, cells: list[tuple[int, int, int]], states: list[torch.Tensor], scores: torch.Tensor
    ) -> None:
        """Score the waiting cells from the last block's output, and empty both lists."""
        if not cells:
            return
        model, blocks, each = self.engine.model, self.engine.sites.blocks()[1], len(states[0])
        run, joined = (
            Forward(model, (), remember=False),
            torch.cat(states)[:, None].to(self.plain.outputs[-1]),
        )
        run.inputs = {"input_ids": torch.zeros(len(joined), 1, dtype=torch.long)}
        unscored = [0] * (len(self.prompt.tokens) - each)
        nodes = [[*unscored, *range(start, start + each)] for start in range(0, len(joined), each)]
        rows, places, heads = map(list, zip(*cells, strict=True))
        with skipping(blocks, joined):
            scores[rows, :, places, heads] = self._scores(run, nodes).T
        cells.clear()
        states.clear()

    def _whole(self, site: Site, spans: list[Span], change: Callable[..., torch.Tensor]) -> torch.Tensor:
        rows = PlainPass(self.engine.model, [self.prompt] * len(spans), ())
        patched = [nodes[index] for nodes, span in zip(rows.nodes, spans, strict=True) for index in span]
        run = _Patched(
            rows.model, self.edits, rows.where, rows.inputs, site, functools.partial(change, patched)
        )
        return self._scores(run, rows.nodes)

    def _later(
        self, site: Site, layer: int, spans: list[Span], change: Callable[..., torch.Tensor]
    ) -> Sequence[torch.Tensor]:
        """Each cell has its own copy of the tokens from its span on, and shares those before.

        Returns, for each, the last block's output at the tokens that are scored.
        """
        model, length = self.engine.model, len(self.prompt.tokens)
        begins = torch.tensor(starts := [span[0] for span in spans])
        cell = torch.arange(len(starts)).repeat_interleave(length - begins)
        positions, known = (
            torch.cat([torch.arange(start, length) for start in starts]),
            torch.arange(max(starts)),
        )
        own = (cell[:, None] == cell) & (positions[:, None] >= positions)
        sees = torch.cat([known < begins[cell, None], own], dim=1)
        inputs = {
            "input_ids": torch.tensor(self.prompt.tokens)[positions][None],
            "position_ids": positions[None],
            "attention_mask": tree_mask(model, sees, positions, torch.cat([known, positions])),
        }
        firsts = (positions == begins[cell]).nonzero()[:, 0].tolist()
        patched = [first + at - span[0] for first, span in zip(firsts, spans, strict=True) for at in span]
        blocks, where = self.engine.sites.blocks()[1], self.plain.where.among(positions)
        skipped = unaffected_blocks(blocks, site, layer)
        edits = [(place, edit) for place, edit in self.edits if edit.layer % len(blocks) >= skipped]
        run = _Patched(model, edits, where, inputs, site, functools.partial(change, patched))
        run.keyword = self.plain.keyword
        run.memory = cache_of(
            [(k[:, :, : len(known)], v[:, :, : len(known)]) for k, v in past_of(self.plain.memory)]
        )
        scored = (positions >= self.cases[0].pair.first - 1).nonzero()[:, 0].tolist()
        with skipping(blocks[:skipped], self.plain.outputs[skipped - 1][positions][None]):
            return run.read([self.engine.sites.find("residual", -1)], scored)[0].chunk(len(starts))


class _Patched(Forward):
    def __init__(
        self, model: Any, edits: PlacedEdits, where: Where, inputs: dict[str, Any], site: Site,
        change: Callable[[torch.Tensor], torch.Tensor],
    ) -> None:  # fmt: skip
        super().__init__(model, edits, remember=False)
        self.where, self.inputs, self._site, self._change = where, inputs, site, change

    def _attach_edits(self, hooks: ExitStack) -> None:
        super()._attach_edits(hooks)
        hooks.enter_context(visiting(self._site, len(self.where.last), self._change))


def _patched(
    site: Site, donated: torch.Tensor, heads: list[int], tokens: list[int], values: torch.Tensor
) -> torch.Tensor:
    parts = site.shape(values.shape[1]) if site.heads else (1, values.shape[1])
    values = values.clone()
    values.view(-1, *parts)[tokens, heads] = donated.view(-1, *parts)[range(len(heads)), heads].to(values)
    return values
