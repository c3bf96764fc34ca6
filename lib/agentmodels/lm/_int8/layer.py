"""One linear layer in eight-bit integers.

PyTorch has the product. What is added here keeps it close to float32: a few channels of a layer's input are
far larger than the rest, so they are scaled down and then mixed with their neighbours before rounding.
Both steps are undone in the weights, so everything outside a layer stays in the model's own basis.
"""

import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import nn

from agentmodels._cache import Tensors, digest

_MIXED_TOGETHER, _LARGEST = 64, 127
# At a text's first token, a few channels are thousands of times the usual. Those are not rounded.
_MASSIVE, _SPARED = 30, 32
# AVX2 adds each two products in sixteen bits. With weights from 0 to twice this, they cannot overflow.
_LARGEST_NARROW = 64
# A run of steps is done on this many numbers at a time, which then stay in the processor's cache.
_AT_ONCE = 2**18
_last_rounded = threading.local()


def has_only_avx2() -> bool:
    """Such a processor multiplies bytes quickly only if the weights give up one of their bits."""
    cpu = torch.cpu
    return torch.backends.mkldnn.is_available() and cpu._is_avx2_supported() and not cpu._is_vnni_supported()


def is_int8(model: Any) -> bool:
    return any(isinstance(module, Int8Linear) for module in model.modules())


class Int8Linear(nn.Module):
    """Each token is rounded on a scale of its own, and the sums are exact, so no token affects another."""

    codes: torch.Tensor
    scales: torch.Tensor
    taming: torch.Tensor
    mixing: torch.Tensor
    spared: torch.Tensor
    spared_weight: torch.Tensor
    bias: torch.Tensor | None

    def __init__(self, held: Tensors) -> None:
        """From what `quantised` gives."""
        super().__init__()
        for name, tensor in ({"bias": None} | held).items():
            self.register_buffer(name, tensor)
        self.out_features, self.in_features = self.codes.shape
        self.rounding, self.spares = digest(self.taming), len(self.spared) > 0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.requires_grad and torch.is_grad_enabled():
            return _StraightThrough.apply(x, self)  # type: ignore[no-untyped-call, no-any-return]
        return self.multiplied(x)

    def multiplied(self, x: torch.Tensor) -> torch.Tensor:
        # For a single token, each call of torch and each look through Module costs as much as the work.
        held: Any = self._buffers
        codes, scales, spared = self._rounded_once(x, held)
        sums = product(codes, held["codes"])
        if sums.numel() <= _AT_ONCE:
            result = self._scaled(sums.float(), scales, spared, held)
        else:
            result = sums.view(torch.float32)
            for rows in _parts(*sums.shape):
                self._scaled(result[rows].copy_(sums[rows]), scales[rows], spared[rows], held)
        return result.view(*x.shape[:-1], self.out_features)

    def _scaled(
        self, sums: torch.Tensor, scales: torch.Tensor, spared: torch.Tensor, held: Any
    ) -> torch.Tensor:
        sums.mul_(scales).mul_(held["scales"])
        if self.spares:
            sums.add_(spared.mm(held["spared_weight"]).float())
        return sums if held["bias"] is None else sums.add_(held["bias"])

    def _rounded_once(self, x: torch.Tensor, held: Any) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Queries, keys and values are made from one input, which they round alike."""
        state = self.rounding, None if x.is_inference() else x._version
        last = getattr(_last_rounded, "input", None)
        if last is None or last[0]() is not x or last[1] != state:
            rows = x.reshape(-1, self.in_features)
            codes, scales = _mixed_and_rounded(rows, held["taming"], held["mixing"], _LARGEST)
            spared = rows.index_select(1, held["spared"]).double() if self.spares else scales
            last = _last_rounded.input = weakref.ref(x), state, (codes, scales, spared)
        return last[2]

    def gradient(self, outer: torch.Tensor) -> torch.Tensor:
        """For the input, as if nothing were rounded. `outer` goes in two bytes, and so keeps fifteen bits."""
        rows = outer.reshape(-1, self.out_features)
        coarse, coarse_scales = _rounded(rows * self.scales, _LARGEST)
        fine, fine_scales = _rounded(rows * self.scales - coarse * coarse_scales, _LARGEST)
        sums = product(torch.cat([coarse, fine]), self.codes.T) * torch.cat([coarse_scales, fine_scales])
        mixed = sums.view(2, -1, len(self.mixing)).sum(0)
        inner = mixed.mm(self.mixing).view(len(rows), -1) * self.taming
        inner[:, self.spared] = rows @ self.spared_weight.T.float()
        return inner.view(*outer.shape[:-1], self.in_features)


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, layer: Int8Linear) -> torch.Tensor:
        context.layer = layer
        # The result is a view, which autograd would let no one change in place.
        return layer.multiplied(x).clone()

    @staticmethod
    def backward(context: Any, *outer: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.layer.gradient(*outer), None


def quantised(
    layers: Sequence[tuple[torch.Tensor, torch.Tensor | None]], sample: torch.Tensor
) -> list[Tensors]:
    """For weights [output, input] and biases that all take one input, of which `sample` has typical rows."""
    peaks = sample.abs().amax(0)
    count = min(_SPARED, len(peaks) // 4) if peaks.max() > _MASSIVE * peaks.median() else 0
    spared = peaks.topk(count).indices
    typical = nn.functional.normalize(sample.index_fill(1, spared, 0), dim=1).norm(dim=0)
    columns = [sum(weight[rows].square().sum(0) for rows in _parts(*weight.shape)) for weight, _ in layers]
    heeded = nn.functional.normalize(torch.stack(columns), p=1, dim=1).sum(0).sqrt()  # type: ignore[arg-type]
    inputs, weights = (each.clamp(min=1e-2 * float(each.median()) + 1e-12) for each in (typical, heeded))
    together, narrow = math.gcd(len(peaks), _MIXED_TOGETHER), has_only_avx2()
    mixing = torch.tensor(hadamard(together), dtype=torch.float32) / math.sqrt(together)
    untaming = (inputs / weights).sqrt().index_fill(0, spared, 0)
    shared = {"taming": (1 / untaming).index_fill(0, spared, 0), "mixing": mixing, "spared": spared}

    def held(weight: torch.Tensor, bias: torch.Tensor | None) -> Tensors:
        codes, scales = _mixed_and_rounded(weight, untaming, mixing, _LARGEST_NARROW if narrow else _LARGEST)
        codes = codes.view(torch.uint8).add_(_LARGEST_NARROW) if narrow else codes
        own = {"codes": codes, "scales": scales[:, 0], "spared_weight": weight[:, spared].T.double()}
        return shared | own | ({} if bias is None else {"bias": bias.detach().clone()})

    return [held(*layer) for layer in layers]


def product(tokens: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """[token, output], in four bytes each."""
    if weights.dtype == torch.int8:
        return torch._int_mm(tokens, weights.T)
    # The weights stand where oneDNN expects the input, which alone may be unsigned.
    onednn, scale, zero = torch.ops.onednn, torch.ones(1), torch.zeros(1, dtype=torch.long)
    sums: torch.Tensor = onednn.qlinear_pointwise(
        weights.contiguous(), 1.0, _LARGEST_NARROW, onednn.qlinear_prepack(tokens, None), scale, zero,
        None, 1.0, 0, torch.float32, "none", [], "",
    )  # fmt: skip
    return sums.T.contiguous()


def _parts(rows: int, width: int) -> list[slice]:
    step = max(_AT_ONCE // width, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]


def _mixed_and_rounded(
    rows: torch.Tensor, factors: torch.Tensor, mixing: torch.Tensor, largest: int
) -> tuple[torch.Tensor, torch.Tensor]:
    if rows.numel() <= max(_AT_ONCE, rows.shape[1]):
        return _rounded((rows * factors).reshape(-1, mixing.shape[0]).mm(mixing).view(rows.shape), largest)
    codes, scales = torch.empty(rows.shape, dtype=torch.int8), torch.empty(len(rows), 1)
    for part in _parts(*rows.shape):
        codes[part], scales[part] = _mixed_and_rounded(rows[part], factors, mixing, largest)
    return codes, scales


def _rounded(rows: torch.Tensor, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Codes and each row's scale. `rows` is overwritten."""
    scales = rows.abs().amax(1, keepdim=True).clamp_(min=1e-30).div_(largest)
    return rows.div_(scales).round_().to(torch.int8), scales
