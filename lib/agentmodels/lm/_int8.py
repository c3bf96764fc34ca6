"""Running a model's linear layers in eight-bit integers on a CPU.

PyTorch has the product. What is added here keeps it close to float32: a few channels of a layer's input are
far larger than the rest, so they are scaled down and then mixed with their neighbours before rounding.
Both steps are undone in the weights, so everything outside a layer stays in the model's own basis.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import transformers
from scipy.linalg import hadamard
from torch import nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask
from transformers.pytorch_utils import Conv1D

from agentmodels._errors import AgentModelsError
from agentmodels.lm._engine.families import EXACT_ATTENTION, evaluating, family_of
from agentmodels.lm._engine.sites import Sites

MOST_LEFT_OUT = 0.1
_MIXED_TOGETHER, _LARGEST = 64, 127
# At a text's first token, a few channels are thousands of times the usual. Those are not rounded.
_MASSIVE, _SPARED = 30, 32
# AVX2 adds each two products in sixteen bits. With weights from 0 to twice this, they cannot overflow.
_LARGEST_NARROW = 64


def has_only_avx2() -> bool:
    """Such a processor multiplies bytes quickly only if the weights give up one of their bits."""
    cpu = torch.cpu
    return torch.backends.mkldnn.is_available() and cpu._is_avx2_supported() and not cpu._is_vnni_supported()


class Int8Linear(nn.Module):
    """Each token is rounded on a scale of its own, and the sums are exact, so no token affects another."""

    codes: torch.Tensor
    scales: torch.Tensor
    taming: torch.Tensor
    mixing: torch.Tensor
    spared: torch.Tensor
    spared_weight: torch.Tensor
    bias: torch.Tensor | None

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, sample: torch.Tensor) -> None:
        """`weight` is [output, input], and `sample` some typical inputs [token, input]."""
        super().__init__()
        self.out_features, self.in_features = weight.shape
        peaks = sample.abs().amax(0)
        count = min(_SPARED, len(peaks) // 4) if peaks.max() > _MASSIVE * peaks.median() else 0
        spared = peaks.topk(count).indices
        typical = nn.functional.normalize(sample.index_fill(1, spared, 0), dim=1).norm(dim=0)
        inputs, weights = (
            each.clamp(min=1e-2 * float(each.median()) + 1e-12)
            for each in (typical, weight.square().sum(0).sqrt())
        )
        together = math.gcd(self.in_features, _MIXED_TOGETHER)
        mixing = torch.tensor(hadamard(together), dtype=torch.float32) / math.sqrt(together)
        untaming = (inputs / weights).sqrt().index_fill(0, spared, 0)
        mixed, narrow = (weight * untaming).reshape(-1, together).mm(mixing), has_only_avx2()
        codes, scales = _rounded(mixed.view(weight.shape), _LARGEST_NARROW if narrow else _LARGEST)
        codes = (codes.short() + _LARGEST_NARROW).to(torch.uint8) if narrow else codes
        held = {"codes": codes, "scales": scales[:, 0], "mixing": mixing, "bias": bias, "spared": spared}
        held |= {
            "taming": (1 / untaming).index_fill(0, spared, 0),
            "spared_weight": weight[:, spared].T.double(),
        }
        for name, tensor in held.items():
            self.register_buffer(name, tensor)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.reshape(-1, self.in_features)
        mixed = (rows * self.taming).reshape(-1, len(self.mixing)).mm(self.mixing)
        codes, scales = _rounded(mixed.view(rows.shape), _LARGEST)
        result = _product(codes, self.codes).mul_(scales).mul_(self.scales)
        if len(self.spared):
            result += (rows[:, self.spared].double() @ self.spared_weight).float()
        return (result if self.bias is None else result.add_(self.bias)).view(*x.shape[:-1], -1)


def _product(tokens: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """[token, output], in float32."""
    if weights.dtype == torch.int8:
        return torch._int_mm(tokens, weights.T).float()
    # The weights stand where oneDNN expects the input, which alone may be unsigned.
    onednn, scale, zero = torch.ops.onednn, torch.ones(1), torch.zeros(1, dtype=torch.long)
    sums: torch.Tensor = onednn.qlinear_pointwise(
        weights, 1.0, _LARGEST_NARROW, onednn.qlinear_prepack(tokens, None), scale, zero,
        None, 1.0, 0, torch.float32, "none", [], "",
    )  # fmt: skip
    return sums.T.contiguous()


def _rounded(rows: torch.Tensor, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Codes and each row's scale. `rows` is overwritten."""
    scales = (
        torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-30) / largest
    )
    return rows.div_(scales).round_().to(torch.int8), scales


def _exact_attention(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *more: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """In float32 its last digit depends on the pack, and rounding would blow that up layer by layer."""
    heard, _ = sdpa_attention_forward(module, query.double(), key.double(), value.double(), *more, **options)
    return heard.to(query.dtype), None


transformers.AttentionInterface.register(EXACT_ATTENTION, _exact_attention)
transformers.AttentionMaskInterface.register(EXACT_ATTENTION, sdpa_mask)


def is_int8(model: Any) -> bool:
    return any(isinstance(module, Int8Linear) for module in model.modules())


class LeftInFloat32(AgentModelsError):
    """Too little of a model can be put in int8 for it to be called that."""


def share_outside(model: Any, layers: Iterable[nn.Module]) -> float:
    """Of the matrices in the model's blocks, the share of numbers that belong to none of `layers`."""
    inside = {id(weight) for layer in layers for weight in layer.parameters()}
    matrices = [weight for weight in Sites(model).blocks()[1].parameters() if weight.ndim > 1]
    outside = sum(weight.numel() for weight in matrices if id(weight) not in inside)
    return outside / max(sum(weight.numel() for weight in matrices), 1)


def convertible_layers(model: Any) -> dict[str, nn.Module]:
    """By their names within the blocks. It needs no weights, and refuses a model that has too few."""
    # A router's choice would turn on a rounding, and some mixers use their layers' weights directly.
    layers: dict[str, nn.Module] = {
        name: module
        for name, module in Sites(model).blocks()[1].named_modules()
        if isinstance(module, nn.Linear | Conv1D)
        and not any(part in name for part in ("router", "mixer", "mamba"))
        and not name.endswith(".gate")
    }
    _require_most(model, layers.values())
    return layers


def _require_most(model: Any, layers: Iterable[nn.Module]) -> None:
    if (left := share_outside(model, layers)) > MOST_LEFT_OUT:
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


def to_int8(model: Any, sample: Sequence[int]) -> None:
    """In place, for a float32 model that we have just made. `sample` shows how large inputs tend to be."""
    blocks, seen = Sites(model).blocks()[1], dict[str, torch.Tensor]()

    def note(name: str, layer: nn.Module, inputs: tuple[torch.Tensor, ...], result: object) -> None:
        if inputs[0].numel() and _only_multiplies(layer, inputs[0], result):
            seen[name] = inputs[0].flatten(0, -2).clone()

    with ExitStack() as hooks, evaluating(model):
        for name in convertible_layers(model):
            hooks.enter_context(blocks.get_submodule(name).register_forward_hook(partial(note, name)))
        model(torch.tensor([list(sample)]), use_cache=False)
    _require_most(model, map(blocks.get_submodule, seen))
    for name, rows in seen.items():
        old: Any = blocks.get_submodule(name)
        bias = None if old.bias is None else old.bias.detach().clone()
        blocks.set_submodule(name, Int8Linear(_matrix(old), bias, rows))
    if model.config.get_text_config()._attn_implementation == "sdpa":
        model.config._attn_implementation = EXACT_ATTENTION
