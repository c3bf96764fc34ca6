"""The cells of a patching map to first order, from one backward pass: attribution patching."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import torch

from agentmodels._cache import Tensors
from agentmodels.lm._engine.edits import Edit
from agentmodels.lm._engine.engine import Engine
from agentmodels.lm._engine.families import differentiating
from agentmodels.lm._engine.jobs import Job
from agentmodels.lm._engine.packing import Prompt, plain_packs
from agentmodels.lm._engine.passes import PlacedEdits, PlainPass
from agentmodels.lm._engine.patching import Case, marked_prompts
from agentmodels.lm._engine.scoring import Scored
from agentmodels.lm._engine.sites import Site, visiting

# A backward pass holds every layer's activations, so its packs are smaller.
_PACKS_IN_ONE = 4


def attribute(
    engine: Engine, cases: Sequence[Case], site: str, layers: Sequence[int], edits: Sequence[Edit]
) -> torch.Tensor:
    """As `patch`. Each case has a row of its own, since a shared token would sum their gradients."""
    placed, sites = engine.place(edits), engine.sites.find_all(site, layers)
    prompts = marked_prompts(engine, cases, placed)

    def job(members: list[int]) -> Job:
        own = [cases[member] for member in members], [prompts[member] for member in members]
        key = ["gradient", own, site, layers, [edit.key for _, edit in placed]]
        return Job(members, key, partial(_estimates, engine, *own, sites, placed))

    def plan(left: list[int]) -> list[Job]:
        engine.planner.require_causal()
        size = engine.worker.pack_size // _PACKS_IN_ONE
        return list(map(job, plain_packs([ours for ours, _ in prompts], left, size, 0)))

    scores = torch.empty(len(cases), len(sites), len(cases[0].spans), sites[0].heads or 1)
    for members, found in engine.worker.do("Patching", len(cases), plan):
        scores[members] = found["scores"]
    return scores


class _Sensing(PlainPass):
    """Keeps each site's values, and adds to them a zero whose gradient is theirs."""

    sites: Sequence[Site]
    values: dict[int, torch.Tensor]
    zeros: dict[int, torch.Tensor]

    def _attach_edits(self, hooks: ExitStack) -> None:
        def sense(index: int, values: torch.Tensor) -> torch.Tensor:
            self.values[index] = values.detach()
            self.zeros[index] = torch.zeros_like(values, requires_grad=True)
            return values + self.zeros[index]

        super()._attach_edits(hooks)
        self.values, self.zeros = {}, {}
        for index, site in enumerate(self.sites):
            hooks.enter_context(visiting(site, len(self.where.last), partial(sense, index)))


def _estimates(
    engine: Engine,
    cases: Sequence[Case],
    prompts: Sequence[tuple[Prompt, Prompt]],
    sites: Sequence[Site],
    edits: PlacedEdits,
) -> Tensors:
    with differentiating(engine.model):
        run = _Sensing(engine.model, [ours for ours, _ in prompts], edits)
        run.sites, scored = sites, Scored([case.pair for case in cases], run.nodes)
        baseline = scored.sums(run.logits(scored.nodes))
        gradients = torch.autograd.grad(baseline.sum(), [run.zeros[index] for index in range(len(sites))])
    read: dict[object, list[torch.Tensor]] = {}
    scores = torch.empty(len(cases), len(sites), len(cases[0].spans), sites[0].heads or 1)
    for row, (case, (_, source)) in enumerate(zip(cases, prompts, strict=True)):
        if (key := (source, case.spans)) not in read:
            read[key] = PlainPass(engine.model, [source], edits).read(sites, case.taken)
        nodes = [run.nodes[row][at] for ours, _ in case.spans for at in ours]
        span_of = torch.tensor([number for number, (ours, _) in enumerate(case.spans) for _ in ours])
        for index, gradient in enumerate(gradients):
            change = torch.cat(case.donated(read[key][index])) - run.values[index][nodes].float().cpu()
            gains = (change * gradient[nodes].float().cpu()).view(len(nodes), scores.shape[-1], -1).sum(-1)
            scores[row, index].fill_(baseline[row].item()).index_add_(0, span_of, gains)
    return {"scores": scores}
