"""What differs between model families, as far as the engine has to know."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from agentmodels._errors import AgentModelsError
from agentmodels._model_state import has_foreign_hooks
from agentmodels.lm._engine.sparse_mask import sparse

# Each of these has a test that the tree equals one prompt at a time. GPT-Neo is absent because its local
# attention counts packed positions, and Bloom because ALiBi is built from a 2-D mask.
TREE_FAMILIES = frozenset(
    {
        "gemma",
        "gemma2",
        "gemma3_text",
        "gpt2",
        "gpt_neox",
        "llama",
        "mistral",
        "opt",
        "phi3",
        "qwen2",
        "qwen3",
        "smollm3",
    }
)
EXACT_ATTENTION = "sdpa_in_float64"
_ONE_WINDOW_FAMILIES = frozenset({"mistral", "phi3"})
_WINDOW_BY_LAYER_FAMILIES = frozenset({"gemma2", "gemma3_text", "qwen2", "qwen3", "smollm3"})


def auto_class(config: Any) -> Any:
    """What builds it with its output head, if anything does. Mistral 3 is listed only as taking images."""
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForCausalLM
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    return None


def family_of(model: Any) -> str:
    """Of the part that reads text, in a model that takes images too."""
    return str(model.config.get_text_config().model_type)


def takes_tree(model: Any) -> bool:
    # Flash attention and its kin do not take an arbitrary mask.
    takes_mask = model.config.get_text_config()._attn_implementation in ("eager", "sdpa", EXACT_ATTENTION)
    # Someone else's hook takes a row for a prompt, and a column for a position.
    return family_of(model) in TREE_FAMILIES and takes_mask and not has_foreign_hooks(model)


def require_no_virtual_tokens(model: Any) -> None:
    for config in getattr(model, "peft_config", {}).values():
        require_plain_adapter(config)


def require_plain_adapter(config: Any) -> None:
    if config.is_prompt_learning or config.is_adaption_prompt:
        raise AgentModelsError(
            f"This adapter is of the kind {config.peft_type.value}, which adds tokens that are not in the "
            "text, so positions and scores would be wrong. Use a LoRA adapter, or the base model."
        )
    if getattr(config, "alora_invocation_tokens", None):
        raise AgentModelsError(
            "This is an activated LoRA, which cannot tell where to act in a pack. Use a plain LoRA adapter."
        )


def context_length(model: Any) -> float:
    config = model.config.get_text_config()
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    return next((limit for limit in limits if limit and limit > 0), math.inf)


def stable_length(model: Any) -> float:
    """The length up to which a token's result does not depend on what follows it.

    Past it, LongRoPE changes every position's rotation, so prefixes can be neither shared nor cached.
    """
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    return (
        float(rope["original_max_position_embeddings"]) if rope.get("rope_type") == "longrope" else math.inf
    )


def cache_keyword(model: Any) -> str | None:
    """The name under which `forward` takes and returns its cache. A wrong one would be ignored."""
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    accepted = inspect.signature(base.forward).parameters
    return next((name for name in ("cache", "past_key_values", "cache_params") if name in accepted), None)


def tree_mask(
    model: Any, sees: torch.Tensor, query_positions: torch.Tensor, key_positions: torch.Tensor
) -> torch.Tensor | dict[str, torch.Tensor]:
    """The additive 4-D mask in the form that this family takes, with its sliding window applied."""

    def additive(allowed: torch.Tensor) -> torch.Tensor:
        exact = model.config._attn_implementation == EXACT_ATTENTION
        mask = torch.zeros(
            allowed.shape, dtype=torch.float64 if exact else model.dtype, device=input_device(model)
        )
        mask.masked_fill_(~allowed.to(mask.device), torch.finfo(model.dtype).min)
        return sparse(mask[None, None], allowed)

    family, window = family_of(model), getattr(model.config.get_text_config(), "sliding_window", None)
    if not window or family not in _ONE_WINDOW_FAMILIES | _WINDOW_BY_LAYER_FAMILIES:
        return additive(sees)
    windowed = additive(sees & (query_positions[:, None] - key_positions < window))
    if family in _ONE_WINDOW_FAMILIES:
        return windowed
    return {"full_attention": additive(sees), "sliding_attention": windowed}


def input_device(model: Any) -> torch.device:
    """`model.device` is "meta" when accelerate has offloaded the first weights."""
    hook = getattr(model.get_input_embeddings(), "_hf_hook", None)
    device = getattr(hook, "execution_device", None) if model.device.type == "meta" else model.device
    return torch.device("cpu" if device is None else device)


def rounds_coarsely(model: Any) -> bool:
    """Whether its activations are held, or multiplied, in fewer than 32 bits."""
    codes = any(buffer.dtype in (torch.int8, torch.uint8) for buffer in model.buffers())
    return codes or model.dtype not in (torch.float32, torch.float64)


def is_offloaded(model: Any) -> bool:
    return any(weight.is_meta for weight in model.parameters())


@contextmanager
def forwarding(replacements: Mapping[torch.nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Each module runs its replacement inside the block. A hook could not keep it from doing its own work."""
    before = {module: vars(module).get("forward") for module in replacements}
    try:
        for module, forward in replacements.items():
            module.forward = forward
        yield
    finally:
        for module, own in before.items():
            vars(module).pop("forward", None)
            vars(module).update({"forward": own} if own else {})


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """No dropout and no gradients, with each module's mode put back afterwards."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def differentiating(model: torch.nn.Module) -> Iterator[None]:
    """Gradients are on, whatever the caller has set."""
    if is_offloaded(model):
        raise AgentModelsError(
            "A model with offloaded weights has no gradients. Load it in four bits instead."
        )
    with torch.inference_mode(False), torch.enable_grad():
        yield
