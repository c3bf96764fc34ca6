"""Doing a model's work piece by piece: from the cache if it can, and in smaller packs if memory runs out."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from agentmodels._cache import Tensors, cached
from agentmodels._devices import is_out_of_memory
from agentmodels._errors import AgentModelsError
from agentmodels._progress import progress
from agentmodels.lm._engine.families import evaluating
from agentmodels.lm._engine.identity import Identity
from agentmodels.lm._engine.memory import Memory

_SMALLEST_PACK = 8


class Job(NamedTuple):
    members: list[int]
    """The prompts that it is for."""
    key: object
    """All that decides its result, apart from the model."""
    work: Callable[[], Tensors]


Plan = Callable[[list[int]], Sequence[Job]]
"""Divides some of the prompts into jobs, at the worker's present pack size."""


class Worker:
    def __init__(self, model: Any, pack_size: int, cache: bool) -> None:
        self._model, self.pack_size, self.cache = model, pack_size, cache
        self.identity = Identity(model)
        self.memory: Memory | None = None

    def do(
        self, label: str, count: int, plan: Plan, unit: str = "texts"
    ) -> Iterator[tuple[list[int], Tensors]]:
        """Each job's members and result, until all `count` prompts are done."""
        identity = self.identity.current() if self.cache and count else None
        if self.memory:
            self.memory.renew(identity or self.identity.state())
        left, first_size = set(range(count)), self.pack_size
        with progress(label, count, unit) as bar:
            while left:
                try:
                    for job in self._evaluated(partial(plan, sorted(left))):
                        yield (
                            job.members,
                            cached(identity, job.key, partial(self._evaluated, job.work), label),
                        )
                        left.difference_update(job.members)
                        bar.update(len(job.members))
                    return
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                # Outside the handler, whose traceback holds on to the failed pass's tensors.
                self._halve(first_size)

    def recall(self, key: object, check: Callable[[], bool]) -> bool:
        """`check()`, cached like a result, since a check can cost more than the work that it guards."""
        identity = self.identity.current() if self.cache else None
        return bool(cached(identity, key, lambda: {"holds": torch.tensor(check())}, "Checking")["holds"])

    def _evaluated(self, work: Callable[[], Any]) -> Any:
        with evaluating(self._model):
            return work()

    def _halve(self, first_size: int) -> None:
        if self.memory:
            self.memory.shrink()
        gc.collect()
        torch.cuda.empty_cache()
        if self.pack_size <= _SMALLEST_PACK:
            self.pack_size = first_size
            raise AgentModelsError(
                "The device ran out of memory even on the smallest pack. Shorten the longest text, or load "
                "the model in bfloat16 or four bits."
            )
        self.pack_size //= 2
        warnings.warn(f"Out of memory. Going on in packs of {self.pack_size} tokens.", stacklevel=2)
