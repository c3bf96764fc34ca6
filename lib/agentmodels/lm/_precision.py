"""Which precisions are fast on this processor, and whether one is close to float32 for a model."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch

from agentmodels._files import read_data_file
from agentmodels.lm._engine.families import context_length, evaluating
from agentmodels.lm._int8.conversion import LeftInFloat32, convertible_layers, to_int8
from agentmodels.lm._int8.keeping import keep, key_of, restore
from agentmodels.lm._int8.layer import has_only_avx2
from agentmodels.lm._int8.streaming import streamed
from agentmodels.lm._placement import skeleton
from agentmodels.lm._text import Encoder

LARGEST_DIVERGENCE = 0.005
# In a narrower model the products are too small a share of the work.
_NARROWEST_WORTH_IT = 512


def fast_here() -> list[str]:
    """Those that beat float32, fastest first. Without these instructions they are emulated, and slower."""
    usable = torch.backends.mkldnn.is_available()
    present = {
        "int8": torch.cpu._is_vnni_supported() or has_only_avx2(),
        "bfloat16": torch.cpu._is_avx512_bf16_supported(),
    }
    return [name for name, fast in present.items() if fast and usable]


def sample_ids(model: Any, encoder: Encoder, text: str) -> list[int]:
    ids = encoder.encode(read_data_file("builtin/precision.toml")[text])
    return ids[: int(min(len(ids), context_length(model)))]


def in_int8(model: Any, encoder: Encoder, *, kept: bool = False, commit: str | None = None) -> float:
    """Convert it in place, or take what was `kept` of that. Returns its divergence from float32."""
    if "int8" not in fast_here():
        warnings.warn(
            "This processor has neither AVX2 nor VNNI instructions, so int8 may be slower than float32.",
            stacklevel=3,
        )
    sample, check = (sample_ids(model, encoder, text) for text in ("sample", "check"))
    key = key_of(model, commit, [sample, check]) if kept else None
    if key and (known := restore(model, key)) is not None:
        return known
    found = _divergence(to_int8(model, sample, check), model, check)
    if key:
        keep(model, key, found)
    return found


def _divergence(exact: torch.Tensor, model: Any, ids: list[int]) -> float:
    with evaluating(model):
        predicted = model(torch.tensor([ids]), use_cache=False).logits[0].float().log_softmax(-1)
    return float((exact.exp() * (exact - predicted)).sum(-1).mean())


def _dropped(block: torch.nn.Module) -> None:
    block.to_empty(device="meta")


def worth_trying(config: Any) -> list[str]:
    """The precisions that `auto` tries before float32."""
    faster = fast_here() if config.get_text_config().hidden_size >= _NARROWEST_WORTH_IT else []
    try:
        if "int8" in faster:
            convertible_layers(skeleton(config))
    except LeftInFloat32:
        return [precision for precision in faster if precision != "int8"]
    return faster


def fastest_close(
    candidates: Sequence[str],
    opened: Callable[[str], Any],
    encoder: Encoder,
    converted: Callable[[Any], float],
) -> Any:
    """The first whose mean KL divergence from float32 is small on a short text, or else float32.

    `opened("int8")` gives the model as its file has it. No two are in memory at once.
    """
    for precision in candidates:
        model = opened("int8")
        if precision == "int8":
            with suppress(LeftInFloat32):
                if converted(model) <= LARGEST_DIVERGENCE:
                    return model
        else:
            check = sample_ids(model, encoder, "check")
            exact = streamed(model, [check], _dropped)
            if _divergence(exact, model := opened(precision), check) <= LARGEST_DIVERGENCE:
                return model
        del model
    return opened("float32")
