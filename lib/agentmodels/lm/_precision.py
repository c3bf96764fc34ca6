"""Which precisions are fast on this processor, and whether one is close to float32 for a model."""

import copy
import warnings
from typing import Any

import torch

from agentmodels._files import read_data_file
from agentmodels.lm._engine.families import context_length, evaluating
from agentmodels.lm._int8 import LeftInFloat32, has_only_avx2, to_int8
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


def in_int8(model: Any, encoder: Encoder) -> Any:
    if "int8" not in fast_here():
        warnings.warn(
            "This processor has neither AVX2 nor VNNI instructions, so int8 may be slower than float32.",
            stacklevel=3,
        )
    to_int8(model, sample_ids(model, encoder, "sample"))
    return model


def fastest_close(model: Any, encoder: Encoder) -> Any:
    """`model`, which is in float32, or a copy whose mean KL divergence from it is small on a short text."""
    if model.config.get_text_config().hidden_size < _NARROWEST_WORTH_IT or not fast_here():
        return model
    ids = torch.tensor([sample_ids(model, encoder, "check")])

    def predicted(network: Any) -> Any:
        with evaluating(network):
            return network(ids, use_cache=False).logits[0].float().log_softmax(-1)

    exact = predicted(model)
    for precision in fast_here():
        kind = torch.float32 if precision == "int8" else torch.bfloat16
        # Only the weights are converted. In bfloat16, the rotary frequencies would be too coarse.
        twin = copy.deepcopy(
            model, {id(w): torch.nn.Parameter(w.detach().to(kind)) for w in model.parameters()}
        )
        try:
            twin = in_int8(twin, encoder) if precision == "int8" else twin
        except LeftInFloat32:
            continue
        if (exact.exp() * (exact - predicted(twin))).sum(-1).mean() <= LARGEST_DIVERGENCE:
            twin.config.dtype = kind
            return twin
    return model
