"""All that a network holds which could decide its results, and whether any of that cannot be seen."""

import re
import weakref
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

LIBRARIES = ("torch", "transformers", "peft", "bitsandbytes", "agentmodels")
# These only watch, or do nothing in the library's own passes.
_ONLY_WATCH = ("transformers.", "torch.utils.", "agentmodels.lm._engine.direct")
# torch's own bookkeeping, accelerate's wrappers, and where the files were.
_DECIDE_NOTHING = {*vars(torch.nn.Module()), "forward", "_old_forward", "_hf_hook", "name_or_path"}
_DECIDE_NOTHING |= {"_name_or_path", "_commit_hash", "_original_object_hash", "_weight_conversions"}


class _Opaque(Exception):
    """Someone else's code or object, whose changes no digest would show."""


def home_of(value: object) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def state_of(model: torch.nn.Module) -> object | None:
    """For a digest: each module's class, weights, buffers and attributes. None if some cannot be seen."""
    if has_foreign_hooks(model):
        return None
    seen: dict[int, int] = {}
    try:
        return [
            [
                name,
                _described(type(module), seen),
                _described(module._parameters | module._buffers | _attributes(module), seen),
            ]
            for name, module in model.named_modules(remove_duplicate=False)
        ]
    except _Opaque:
        return None


def _attributes(value: object) -> dict[str, Any]:
    return {name: part for name, part in vars(value).items() if name not in _DECIDE_NOTHING}


def _described(value: Any, seen: dict[int, int]) -> object:
    match value:
        case None | int() | float() | str():
            return value
        case np.ndarray() | np.generic():
            return np.asarray(value) if value.dtype.kind in "biuf" else _described(value.tolist(), seen)
        case torch.dtype() | torch.device() | Enum() | PurePath() | re.Pattern() | range() | slice():
            return repr(value)
        case torch.nn.Module() | weakref.ref():
            return type(value).__name__
        case dict():
            return [[str(name), _described(value[name], seen)] for name in sorted(value, key=str)]
        case set() | frozenset():
            return sorted(str(_described(part, seen)) for part in value)
        case list() | tuple():
            return [_described(part, seen) for part in value]
        case partial():
            return _described([value.func, value.args, value.keywords], seen)
    is_code = hasattr(value, "__qualname__")
    if not isinstance(value, torch.Tensor) and home_of(value if is_code else type(value)) not in LIBRARIES:
        raise _Opaque
    if is_code:
        return f"{value.__module__}.{value.__qualname__}"
    # Every layer holds the same configuration, and two may hold the same weights.
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = len(seen)
    if isinstance(value, torch.Tensor):
        return value
    return [
        type(value).__name__,
        _described(_attributes(value), seen) if hasattr(value, "__dict__") else repr(value),
    ]


def has_foreign_hooks(model: torch.nn.Module) -> bool:
    """Whether a hook or a patched `forward`, which no digest can see, may change the model's results."""
    everywhere = torch.nn.modules.module
    hooks = [*everywhere._global_forward_hooks.values(), *everywhere._global_forward_pre_hooks.values()]
    for module in model.modules():
        hooks += [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        if "forward" in vars(module) and not _only_moves_tensors(module):
            return True
    return not all((getattr(hook, "__module__", None) or "").startswith(_ONLY_WATCH) for hook in hooks)


def _only_moves_tensors(module: torch.nn.Module) -> bool:
    """accelerate patches `forward` in a model that it spreads over devices."""
    hook, wrapper = getattr(module, "_hf_hook", None), getattr(module.forward, "func", None)
    return (
        type(hook).__name__ == "AlignDevicesHook"
        and getattr(wrapper, "__module__", None) == "accelerate.hooks"
        and getattr(module._old_forward, "__func__", None) is type(module).forward
    )
