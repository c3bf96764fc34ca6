"""Which of a model's layers go into int8, and putting them there."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from agentmodels._cache import Tensors
from agentmodels._errors import AgentModelsError
from agentmodels.lm._engine.families import family_of
from agentmodels.lm._engine.sites import Sites
from agentmodels.lm._int8.attention import use_exact_attention
from agentmodels.lm._int8.layer import Int8Linear, quantised
from agentmodels.lm._int8.streaming import as_if_loaded_in_float32, streamed, widen

MOST_LEFT_OUT = 0.1


class LeftInFloat32(AgentModelsError):
    """Too little of a model can be put in int8 for it to be called that."""


def share_outside(model: Any, layers: Iterable[nn.Module]) -> float:
    """Of the matrices in the model's blocks, the share of numbers that belong to none of `layers`."""
    inside = {id(weight) for layer in layers for weight in layer.parameters()}
    return _numbers_in_matrices(model, inside) / max(_numbers_in_matrices(model), 1)


def convertible_layers(model: Any) -> dict[str, Any]:
    """The blocks' layers and the output head. It needs no weights, and refuses a model that has too few."""
    stack, blocks = Sites(model).blocks()
    # A router's choice would turn on a rounding, and some mixers use their layers' weights directly.
    layers: dict[str, Any] = {
        name: module
        for name, module in blocks.named_modules(prefix=stack)
        if isinstance(module, nn.Linear | Conv1D)
        and not any(part in name for part in ("router", "mixer", "mamba"))
        and not name.endswith(".gate")
    }
    _require_most(model, share_outside(model, layers.values()))
    head = model.get_output_embeddings()
    return layers | {
        name: each for name, each in model.named_modules() if each is head and type(head) is nn.Linear
    }


def _require_most(model: Any, left: float) -> None:
    if left > MOST_LEFT_OUT:
        raise LeftInFloat32(
            f"int8 would leave {left:.0%} of this {family_of(model)} model's layers in float32, since it "
            "has no form for fused experts or state-space layers. Use bfloat16 or float32."
        )


def _matrix(layer: Any) -> torch.Tensor:
    """[output, input]"""
    matrix: torch.Tensor = (layer.weight.T if isinstance(layer, Conv1D) else layer.weight).detach()
    return matrix


def _only_multiplies(layer: Any, given: torch.Tensor, result: object) -> bool:
    """A subclass may do more, such as scale its result."""
    if type(layer) in (nn.Linear, Conv1D):
        return True
    plain = nn.functional.linear(given, _matrix(layer), layer.bias)
    if not isinstance(result, torch.Tensor) or result.shape != plain.shape:
        return False
    return bool((result - plain).norm() <= 1e-4 * plain.norm())


def to_int8(model: Any, sample: Sequence[int], check: Sequence[int]) -> torch.Tensor:
    """In place, for a model that we have just made. `sample` shows how large inputs tend to be.

    Returns float32's log-probabilities on `check`, which cannot be had afterwards.
    """
    layers, seen = convertible_layers(model), dict[str, torch.Tensor]()
    length = max(len(sample), len(check))

    def note(name: str, layer: nn.Module, inputs: tuple[torch.Tensor, ...], result: object) -> None:
        if inputs[0].numel() and _only_multiplies(layer, inputs[0], result):
            seen[name] = inputs[0]

    def convert(_: object = None) -> None:
        for given in {id(each): each for each in seen.values()}.values():
            names, rows = [name for name in seen if seen[name] is given], given.flatten(0, -2)
            # An expert gets only some of the tokens, and nothing says which text they are from.
            rows = rows[: len(sample)] if len(rows) == 2 * length else rows
            weights = [(_matrix(layers[name]), layers[name].bias) for name in names]
            for name, held in zip(names, quantised(weights, rows), strict=True):
                model.set_submodule(name, Int8Linear(held))
                layers.pop(name)._parameters.clear()
        seen.clear()

    total = _numbers_in_matrices(model)
    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        exact = streamed(model, [sample, check], convert)
    convert()
    _require_most(model, _numbers_in_matrices(model) / max(total, 1))
    use_exact_attention(model)
    return exact


def _numbers_in_matrices(model: Any, apart_from: Container[int] = ()) -> int:
    weights = Sites(model).blocks()[1].parameters()
    return sum(weight.numel() for weight in weights if weight.ndim > 1 and id(weight) not in apart_from)


def with_layers(model: Any, layers: Mapping[str, Tensors]) -> None:
    """As `to_int8`, from the layers that it once made of this model."""
    for name, held in layers.items():
        model.set_submodule(name, Int8Linear(held))
    as_if_loaded_in_float32(model)
    widen(model.parameters())
    use_exact_attention(model)
