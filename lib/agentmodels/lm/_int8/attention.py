"""Attention whose result does not depend on what a prompt is packed with."""

from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from agentmodels.lm._engine.families import EXACT_ATTENTION


def _exact_attention(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *more: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """In float32 its last digit depends on the pack, and rounding would blow that up layer by layer."""
    heard, _ = sdpa_attention_forward(module, query.double(), key.double(), value.double(), *more, **options)
    return heard.to(query.dtype), None


transformers.AttentionInterface.register(EXACT_ATTENTION, _exact_attention)
transformers.AttentionMaskInterface.register(EXACT_ATTENTION, sdpa_mask)


def use_exact_attention(model: Any) -> None:
    if model.config.get_text_config()._attn_implementation == "sdpa":
        model.config._attn_implementation = EXACT_ATTENTION
