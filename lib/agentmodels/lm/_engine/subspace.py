"""Learning the subspace in which an interchange works best: distributed alignment search."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from numbers import Integral
from typing import Any

import torch

from agentmodels._cache import Tensors
from agentmodels._errors import AgentModelsError
from agentmodels._progress import progress
from agentmodels.lm._engine.engine import Engine
from agentmodels.lm._engine.families import differentiating
from agentmodels.lm._engine.jobs import Job
from agentmodels.lm._engine.packing import Tree
from agentmodels.lm._engine.passes import TreePass
from agentmodels.lm._engine.patching import Case
from agentmodels.lm._engine.planner import Pack
from agentmodels.lm._engine.resuming import skipping
from agentmodels.lm._engine.scoring import Scored, prompts_for
from agentmodels.lm._engine.sites import visiting
from agentmodels.lm._engine.split_tree import SplitTree, bytes_of

Shift = Callable[[torch.Tensor], torch.Tensor]
"""From the source's values less the context's, [token, dim] on the CPU, to what is added to the context's."""
_BYTES_KEPT, _ROUNDING = 2**30, 1e-4


@dataclass(frozen=True)
class Search:
    layer: int
    rank: int
    steps: int
    batch_size: int
    learning_rate: float
    seed: int

    def __post_init__(self) -> None:
        for name, least in [("rank", 1), ("steps", 0), ("batch_size", 1), ("seed", 0)]:
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise AgentModelsError(f"{name} must be a whole number of at least {least}, not {value!r}.")
            object.__setattr__(self, name, int(value))
        if not 0 < self.learning_rate < math.inf:
            raise AgentModelsError(f"learning_rate must be above 0, not {self.learning_rate!r}.")


def learn_subspace(engine: Engine, cases: Sequence[Case], search: Search) -> torch.Tensor:
    """[rank, dim]"""
    sites = engine.sites.find_all("residual", [search.layer])
    read = dict(engine.read([case.source for case in cases], sites, [case.taken for case in cases], ()))
    donated = [torch.cat(case.donated(read[number][:, 0])) for number, case in enumerate(cases)]
    if search.rank > (dim := donated[0].shape[1]):
        raise AgentModelsError(f"This layer has {dim} dimensions, so rank cannot be {search.rank}.")

    def plan(members: list[int]) -> list[Job]:
        work = _Interchanges(engine, cases, donated, search).learned
        return [Job(members, [cases, astuple(search)], work)]

    ((_, found),) = engine.worker.do("Learning a subspace", 1, plan, "subspaces")
    return found["basis"]


class _Interchanges:
    """With the prefix tree, what comes before the layer or the first patched token is computed once."""

    def __init__(
        self, engine: Engine, cases: Sequence[Case], donated: Sequence[torch.Tensor], search: Search
    ) -> None:
        self._engine, self._cases, self._donated, self._search = engine, cases, donated, search
        self._patched = [[at for ours, _ in case.spans for at in ours] for case in cases]
        self._kept: dict[tuple[int, ...], tuple[Any, torch.Tensor]] = {}
        self._room = _BYTES_KEPT
        # Two contexts share a patched token only if they give it the same value.
        labels: dict[object, int] = {}
        self._prompts = prompts_for([case.pair for case in cases], engine.model)
        for number, case in enumerate(cases):
            label = labels.setdefault((case.source, case.spans), len(labels) + 1)
            marks = tuple((at, label) for at in self._patched[number])
            self._prompts[number] = self._prompts[number]._replace(phrases=marks)

    def learned(self) -> Tensors:
        search, rng = self._search, torch.Generator().manual_seed(self._search.seed)
        batches = [
            self._engine.planner.plan(self._prompts, self._engine.worker.pack_size, among=members.tolist())
            for members in torch.randperm(len(self._cases), generator=rng).split(search.batch_size)
        ]
        with differentiating(self._engine.model):
            free = self._best_to_first_order([pack for batch in batches for pack in batch]).requires_grad_()
            # Adam moves each entry by its rate, and so a row by that times the root of its width.
            adam = torch.optim.Adam([free], lr=search.learning_rate / math.sqrt(free.shape[1]))
            falling = torch.optim.lr_scheduler.LinearLR(adam, 1, 0, max(search.steps, 1))

            def within(difference: torch.Tensor) -> torch.Tensor:
                basis = _orthonormal(free)
                return difference @ basis.T @ basis

            with progress("Refining", search.steps, "steps") as bar:
                for number in _in_rounds(len(batches), search.steps, rng):
                    losses = (-self._scores(pack, within).sum() for pack in batches[number])
                    free.grad = torch.stack([torch.autograd.grad(loss, free)[0] for loss in losses]).sum(0)
                    adam.step()
                    falling.step()
                    bar.update(1)
        return {"basis": _orthonormal(free.detach())}

    def _best_to_first_order(self, packs: Sequence[Pack]) -> torch.Tensor:
        """A direction u gains the sum of (difference · u)(gradient · u), which an eigenvector maximises."""
        differences, gradients, zeros = list[torch.Tensor](), list[torch.Tensor](), list[torch.Tensor]()

        def nothing(difference: torch.Tensor) -> torch.Tensor:
            differences.append(difference)
            zeros.append(torch.zeros_like(difference, requires_grad=True))
            return zeros[-1]

        for pack in packs:
            gradients += torch.autograd.grad(self._scores(pack, nothing).sum(), zeros.pop())
        d, g, rank = torch.cat(differences), torch.cat(gradients), self._search.rank
        differs = d.norm(dim=1) > _ROUNDING * self._donated[0].norm(dim=1).min()
        if not (differs & g.any(1)).any():
            raise AgentModelsError(
                "No interchange there can change a score: the sources are the same as the contexts up to "
                "those tokens, or nothing after that layer reads them. Try an earlier layer."
            )
        span = _orthonormal(torch.cat([d, g, torch.eye(rank, d.shape[1])]))
        gains = (d @ span.T).T @ (g @ span.T)
        best: torch.Tensor = torch.linalg.eigh(gains + gains.T).eigenvectors.flip(1)[:, :rank]
        return best.T @ span

    def _scores(self, pack: Pack, shift: Shift) -> torch.Tensor:
        engine, layer = self._engine, self._search.layer
        whole = Tree(pack.prompts) if pack.kind is TreePass else pack.start(engine.model, ())
        scored = Scored([self._cases[member].pair for member in pack.members], whole.nodes)
        given = {
            nodes[at]: values
            for member, nodes in zip(pack.members, whole.nodes, strict=True)
            for at, values in zip(self._patched[member], self._donated[member], strict=True)
        }

        def changed(states: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
            states, rows = states.detach(), rows.to(states.device)
            difference = torch.stack([*given.values()]) - states[rows].float().cpu()
            return states.index_add(0, rows, shift(difference).to(states))

        if not isinstance(whole, Tree):
            site, rows = engine.sites.find("residual", layer), torch.tensor([*given])
            with visiting(site, len(whole.where.last), lambda states: changed(states, rows)):
                return scored.sums(whole.logits(scored.nodes))
        tree = SplitTree(engine.model, whole, whole.where.phrases > 0)
        trunk, states = self._unchanged(tuple(pack.members), tree)
        with skipping(engine.sites.blocks()[1][: layer + 1], changed(states, tree.rows([*given]))[None]):
            return scored.sums(tree.run_tails(trunk, [()], scored.nodes)[0])

    @torch.no_grad()
    def _unchanged(self, place: tuple[int, ...], tree: SplitTree) -> tuple[Any, torch.Tensor]:
        """The trunk's keys and values, and the tails' states at the layer."""
        if place in self._kept:
            return self._kept[place]
        trunk = tree.run_trunk()
        (states,) = tree.block_outputs(trunk, self._engine.sites.find_all("residual", [self._search.layer]))
        if (size := bytes_of(trunk) + states.nbytes) <= self._room:
            self._kept[place], self._room = (trunk, states), self._room - size
        return trunk, states


def _orthonormal(rows: torch.Tensor) -> torch.Tensor:
    basis: torch.Tensor = torch.linalg.qr(rows.T).Q.T
    return basis


def _in_rounds(count: int, steps: int, rng: torch.Generator) -> Iterator[int]:
    for done in range(0, steps, count):
        yield from torch.randperm(count, generator=rng)[: steps - done].tolist()
