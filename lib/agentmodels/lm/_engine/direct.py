"""Steering a user's direct calls of the network. The library's passes place their own edits."""

import inspect
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from transformers import GenerationMixin, PreTrainedModel

from agentmodels._errors import AgentModelsError
from agentmodels.lm._engine.edits import Edit, Where
from agentmodels.lm._engine.sites import Site, Sites, with_first

_IS_OURS = ContextVar("is_ours", default=False)
_CACHES = ("past_key_values", "cache_params", "cache")


@contextmanager
def own_pass() -> Iterator[None]:
    before = _IS_OURS.set(True)
    try:
        yield
    finally:
        _IS_OURS.reset(before)


def _unplaceable(cause: str) -> AgentModelsError:
    return AgentModelsError(
        f"This steering cannot be placed in a direct call of the model, since {cause}. "
        'Use positions="all", or lm.score, lm.read or lm.generate.'
    )


class DirectCalls:
    """Each row of a call is a prompt, unless it goes on from the cache of an earlier one."""

    def __init__(self, model: Any, sites: Sites) -> None:
        self._model, self._sites, self._hooks = model, sites, ExitStack()
        self._edits: Sequence[tuple[Site, Edit]] = ()
        self._where: Where | None = None
        self._caches: weakref.WeakSet[Any] = weakref.WeakSet()

    @contextmanager
    def steered(self, edits: Sequence[tuple[Site, Edit]]) -> Iterator[None]:
        """By these edits, in place of any that are in force."""
        before = self._edits, self._caches
        try:
            self._attach(edits, weakref.WeakSet())
            yield
        finally:
            self._attach(*before)

    def _attach(self, edits: Sequence[tuple[Site, Edit]], caches: weakref.WeakSet[Any]) -> None:
        self._hooks.close()
        self._edits, self._caches, self._where = edits, caches, None
        if not edits:
            return
        path = self._sites.blocks()[0].split(".")[:-1]
        for depth in range(len(path) + 1):
            holder = self._model.get_submodule(".".join(path[:depth]))
            if depth == len(path) or isinstance(holder, PreTrainedModel):
                self._watch(holder)
        # Each goes in front of the hooks that are there, so that those see the edited values.
        for site, edit in reversed(edits):
            self._hook(site, edit)

    def _watch(self, holder: Any) -> None:
        """Of the modules that hold the blocks, the outermost that is called shows where the prompts are."""
        begin, end = _only_for(holder, self._begin), _only_for(holder, self._end)
        self._hooks.enter_context(holder.register_forward_pre_hook(begin, with_kwargs=True))
        self._hooks.enter_context(holder.register_forward_hook(end, always_call=True))

    def _hook(self, site: Site, edit: Edit) -> None:
        def edited(value: torch.Tensor) -> torch.Tensor:
            rows = value.flatten(0, -2)
            where = Where.after_prompt(len(rows)) if edit.positions == "all" else self._where
            if where is None or len(where.last) != len(rows):
                raise _unplaceable(f"{site.name} ran apart from the rest")
            return edit.apply(rows, site.shape(rows.shape[1]), where).view(value.shape)

        module, hook = site.module, _only_for(site.module, lambda *values: with_first(values[-1], edited))
        register = module.register_forward_pre_hook if site.is_input else module.register_forward_hook
        self._hooks.enter_context(register(hook, prepend=True))

    def _begin(self, body: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if torch.is_grad_enabled() and body.training and getattr(body, "gradient_checkpointing", False):
            raise AgentModelsError(
                "Gradient checkpointing runs each layer again, when the steering may have ended. Turn it off."
            )
        if self._where is not None or all(edit.positions == "all" for _, edit in self._edits):
            return
        if any(edit.phrases for _, edit in self._edits):
            raise _unplaceable("that has no text in which to find a phrase")
        given = dict(zip(inspect.signature(body.forward).parameters, args, strict=False)) | kwargs
        if (inputs := given.get("input_ids")) is None and (inputs := given.get("inputs_embeds")) is None:
            return
        cache = next((given[name] for name in _CACHES if given.get(name) is not None), None)
        if cache is not None and cache in self._caches and _has_read(cache):
            self._where = Where.after_prompt(inputs.shape[:2].numel())
        elif cache is not None and _has_read(cache):
            raise _unplaceable("its cache was filled elsewhere, and nothing says where the prompt ends")
        elif _length_of_generated_prompt() not in (None, inputs.shape[1]):
            raise _unplaceable("this way of generating does not read the prompt once and by itself")
        else:
            self._where = self._prompts(inputs.shape[:2], given.get("attention_mask"))
            self._caches.update([] if cache is None else [cache])

    def _prompts(self, shape: torch.Size, mask: Any) -> Where:
        if mask is not None and getattr(mask, "shape", None) != shape:
            raise _unplaceable("its attention mask is not [row, token], and so does not show each prompt")
        real = torch.ones(shape, dtype=torch.bool) if mask is None else mask.bool().cpu()
        index, lengths = real.cumsum(1) - 1, real.sum(1, keepdim=True)
        for position in (position for _, edit in self._edits for position in edit.indices):
            if not -(shortest := int(lengths.min())) <= position < shortest:
                raise _unplaceable(f"it edits position {position}, and a row has only {shortest} tokens")
        from_start, from_end = index.where(real, -1).flatten(), ((index - lengths) * real).flatten()
        return Where(from_end == -1, from_start, from_end, torch.zeros_like(from_end))

    def _end(self, _body: object, _args: object, output: Any) -> None:
        if self._where is not None and isinstance(output, dict):
            self._caches.update(output[name] for name in _CACHES if output.get(name) is not None)
        self._where = None


def _only_for(module: Any, hook: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of the model takes its hooks along, and must not be steered by them."""
    return lambda called, *values: hook(called, *values) if called is module and not _IS_OURS.get() else None


def _length_of_generated_prompt() -> int | None:
    """If transformers' `generate` made this call. It tells the network nothing of where the prompt ends."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code is inspect.unwrap(GenerationMixin.generate).__code__:
            return int(frame.f_locals["inputs_tensor"].shape[1])
    return None


def _has_read(cache: Any) -> bool:
    """A state-space layer keeps no length."""
    return any(
        layer.get_seq_length() if hasattr(layer, "get_seq_length") else layer.has_previous_state
        for layer in cache.layers
    )
