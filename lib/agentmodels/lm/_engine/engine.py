"""The engine's interface: ids and edits in, tensors out."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any

import torch

from agentmodels._cache import Tensors
from agentmodels._errors import AgentModelsError
from agentmodels._sampling import require_finite
from agentmodels.lm._engine.edits import Edit, PhraseEdit
from agentmodels.lm._engine.families import context_length, evaluating
from agentmodels.lm._engine.jobs import Job, Plan, Worker
from agentmodels.lm._engine.long_prompts import batches, scoring_jobs, trunks, write_after
from agentmodels.lm._engine.memory import Memory
from agentmodels.lm._engine.packing import Prompt
from agentmodels.lm._engine.passes import Pass, PlacedEdits
from agentmodels.lm._engine.planner import Pack, Planner
from agentmodels.lm._engine.scoring import Pair, Scored, prompts_for
from agentmodels.lm._engine.sites import Site, Sites
from agentmodels.lm._engine.writing import Writing

Ids = Sequence[Sequence[int]]


class Engine:
    def __init__(self, model: Any, pack_size: int, cache: bool) -> None:
        self.model, self.sites = model, Sites(model)
        self.worker = Worker(model, pack_size, cache)
        self.planner = Planner(model, self.worker.recall)

    def read(
        self,
        prompts: Ids,
        sites: Sequence[Site],
        wanted: Ids,
        edits: Sequence[Edit],
        written: Sequence[int] = (),
    ) -> Iterator[tuple[int, torch.Tensor]]:
        """Each prompt's number, and its activations [wanted token, site, ...], in no fixed order.

        `written` counts, for each, the tokens at its end that were generated.
        """

        def compute(run: Pass, members: list[int]) -> Tensors:
            asked = [
                nodes[i] for nodes, member in zip(run.nodes, members, strict=True) for i in wanted[member]
            ]
            distinct, rows = torch.tensor(asked).unique(return_inverse=True)
            values = run.read(sites, distinct.tolist())
            if len({site.shape(value.shape[-1]) for site, value in zip(sites, values, strict=True)}) > 1:
                raise AgentModelsError("These layers differ in width or in heads. Read them one at a time.")
            stacked = require_finite(torch.stack(values, dim=1), "activations")
            return {"values": stacked.unflatten(-1, sites[0].shape(stacked.shape[-1])), "rows": rows}

        request = [(site.name, site.is_input, site.heads) for site in sites]
        texts = [
            Prompt(tuple(ids), len(ids) - 1 - new)
            for ids, new in zip(prompts, written or [0] * len(prompts), strict=True)
        ]
        plan = self._in_packs(texts, self.place(edits), request, wanted.__getitem__, compute)
        for members, found in self.worker.do("Reading", len(prompts), plan):
            rows = found["rows"].split([len(wanted[member]) for member in members])
            yield from ((member, found["values"][own]) for member, own in zip(members, rows, strict=True))

    def score(self, pairs: Sequence[Pair], edits: Sequence[Edit]) -> torch.Tensor:
        """[pair]: the summed log-probability of its targets."""
        placed = self.place(edits)

        def compute(run: Pass, members: list[int]) -> Tensors:
            return {"scores": _sums(run, [pairs[member] for member in members])}

        in_packs = self._in_packs(prompts_for(pairs, self.model), placed, [], pairs.__getitem__, compute)

        def plan(members: list[int]) -> Sequence[Job]:
            size = self.worker.pack_size
            after = trunks(pairs, members, size)
            # Kept keys and values would not show the edits.
            if placed or not any(after) or not self.planner.trusts_tree([pair.ids for pair in pairs]):
                return in_packs(members)
            # With no room, it holds the trunk in use and nothing else.
            memory = self.worker.memory or Memory(self.model, size, room=0)
            return [
                *in_packs(sorted(after.pop((), []))),
                *scoring_jobs(self.model, memory, pairs, after, size),
            ]

        scores = torch.empty(len(pairs), dtype=torch.float32)
        for members, found in self.worker.do("Scoring", len(pairs), plan):
            scores[members] = found["scores"].float()
        return scores

    def write(self, writing: Writing, edits: Sequence[Edit]) -> torch.Tensor:
        """Tokens [prompt, step], with -1 after the last."""
        prompts, steps, placed = writing.prompts, writing.draws.shape[1], self.place(edits)
        request = [astuple(writing.sampler), writing.ends, writing.stop]
        in_packs = self._in_packs(_whole(prompts), placed, request, writing.detail, writing.in_pack, steps)

        def plan(members: list[int]) -> Sequence[Job]:
            memory = self.worker.memory
            if placed or not (
                memory and min(map(len, prompts)) > 1 and self.planner.trusts_tree(prompts, steps)
            ):
                return in_packs(members)
            return [
                Job(
                    batch,
                    [request, [[prompts[member], writing.detail(member)] for member in batch]],
                    functools.partial(write_after, self.model, memory, writing, batch),
                )
                for batch in batches(prompts, members, steps, self.worker.pack_size)
            ]

        written = torch.empty(len(prompts), steps, dtype=torch.long)
        for members, found in self.worker.do("Writing", len(prompts), plan):
            written[members] = found["tokens"]
        return written

    def losses(self, twin: Any, pairs: Sequence[Pair]) -> Iterator[torch.Tensor]:
        """Each pack's share of the mean loss a target, for a copy of the model that is being tuned."""
        with evaluating(self.model):
            packs = self.planner.plan(prompts_for(pairs, twin), self.worker.pack_size)
        targets = sum(len(pair.targets) for pair in pairs)
        for pack in packs:
            yield -_sums(pack.start(twin, ()), [pairs[member] for member in pack.members]).sum() / targets

    @contextmanager
    def remembering(self, room: int) -> Iterator[None]:
        before = self.worker.memory
        try:
            self.worker.memory = before or Memory(self.model, self.worker.pack_size, room)
            yield
        finally:
            self.worker.memory = before

    def place(self, edits: Sequence[Edit]) -> PlacedEdits:
        return self.place_each([edits])[0]

    def place_each(self, settings: Sequence[Sequence[Edit]]) -> list[PlacedEdits]:
        """For each setting, the edits that do something, each with its place in the model."""
        find = functools.cache(self.sites.find)
        return [
            [(find(edit.site, edit.layer), edit) for edit in edits if edit.strength] for edits in settings
        ]

    def require_fit(self, encoded: Ids, name: str, new_tokens: int = 0) -> None:
        limit, known = context_length(self.model), self.model.get_input_embeddings().weight.shape[0]
        for index, ids in enumerate(encoded):
            if len(ids) + new_tokens > limit:
                wish = f" and {new_tokens} more are asked for" if new_tokens else ""
                raise AgentModelsError(
                    f"{name}[{index}] has {len(ids)} tokens{wish}, but the model's context holds {limit}. "
                    "Nothing is cut for you: shorten it, or use a model with a longer context."
                )
            if max(ids) >= known:
                raise AgentModelsError(
                    f"{name}[{index}] has token {max(ids)}, but the model knows only {known} tokens. "
                    "Use the tokenizer that belongs to the model."
                )

    def _in_packs(
        self,
        prompts: list[Prompt],
        edits: PlacedEdits,
        request: object,
        detail: Callable[[int], object],
        compute: Callable[[Pass, list[int]], Tensors],
        new_tokens: int = 0,
    ) -> Plan:
        """A job for each pack. `request` and each member's `detail` complete the cache key."""
        prompts = for_edits(prompts, edits)
        steering = [edit.key for _, edit in edits]

        def job(pack: Pack) -> Job:
            key = [request, steering, pack.prompts, list(map(detail, pack.members))]
            return Job(pack.members, key, lambda: compute(pack.start(self.model, edits), pack.members))

        return lambda members: list(
            map(job, self.planner.plan(prompts, self.worker.pack_size, new_tokens, members))
        )


def for_edits(prompts: Sequence[Prompt], edits: PlacedEdits) -> list[Prompt]:
    """With only the marks that these edits need, since each keeps some tokens from being shared."""
    named = sorted({position for _, edit in edits for position in edit.indices})
    spans = {edit.bit: edit.tokens for _, edit in edits if isinstance(edit, PhraseEdit)}
    at_last, marked = any(edit.positions == "last" for _, edit in edits), []
    for number, (tokens, last, *_) in enumerate(prompts):
        if outside := [position for position in named if not -last - 1 <= position <= last]:
            raise AgentModelsError(
                f"The steering edits position {outside[0]}, but prompt {number} has only {last + 1} tokens. "
                "lm.tokens shows them."
            )
        bits = Counter[int]()
        for bit, indices in spans.items():
            bits.update(dict.fromkeys(indices[number], bit))
        from_end = tuple((last + 1 + n, n) for n in named if n < 0)
        marked.append(Prompt(tokens, last * at_last, from_end, tuple(sorted(bits.items()))))
    return marked


def _whole(prompts: Ids) -> list[Prompt]:
    return [Prompt(tuple(ids), len(ids) - 1) for ids in prompts]


def _sums(run: Pass, pairs: Sequence[Pair]) -> torch.Tensor:
    scored = Scored(pairs, run.nodes)
    return scored.sums(run.logits(scored.nodes))
