"""Opening a model from the Hugging Face Hub or a folder."""

import os
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers

from agentmodels._devices import resolve_device
from agentmodels._errors import AgentModelsError, unknown
from agentmodels.lm._checkpoints import Checkpoint, explaining_failure, find_causal_model
from agentmodels.lm._engine.families import auto_class, family_of
from agentmodels.lm._engine.identity import Seal
from agentmodels.lm._int8 import convertible_layers
from agentmodels.lm._model import DEFAULT_PACK_SIZE, LanguageModel
from agentmodels.lm._placement import placement, skeleton
from agentmodels.lm._precision import fastest_close, in_int8
from agentmodels.lm._text import Encoder

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# These begin in float32.
DTYPES |= dict.fromkeys(["int8", "auto"], torch.float32)


def open_model(found: Checkpoint, factory: Any, dtype: torch.dtype, **options: Any) -> tuple[Any, Any]:
    """The network and its tokenizer."""
    whole = found.base or found
    with explaining_failure(str(whole)):
        tokenizer = _tokenizer(found if found.base and _has_tokenizer(found) else whole)
        # On a GPU, transformers would fetch kernels from the Hub to replace some layers' code. We could
        # then neither cache the model nor give it the prefix tree.
        network, report = factory.from_pretrained(
            whole.name, revision=whole.revision, dtype=dtype, trust_remote_code=False,
            use_kernels=False, output_loading_info=True, **options,
        )  # fmt: skip
        if report["missing_keys"]:
            raise ValueError(f"its checkpoint lacks {min(report['missing_keys'])}, which would be random")
    return _adapted(network, found, len(tokenizer)) if found.base else network, tokenizer


def _has_tokenizer(found: Checkpoint) -> bool:
    return bool(
        transformers.models.auto.tokenization_auto.get_tokenizer_config(found.name, revision=found.revision)
    )


def _tokenizer(found: Checkpoint) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        found.name, revision=found.revision, config=found.config, trust_remote_code=False
    )
    # Without tokenizer files transformers builds an empty tokenizer and says nothing.
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise ValueError("it has no tokenizer")
    return tokenizer


def _adapted(network: Any, adapter: Checkpoint, tokens: int) -> Any:
    import peft

    with explaining_failure(str(adapter)), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        saved = peft.load_peft_weights(adapter.name, device="cpu", revision=adapter.revision)
        if tokens > network.get_input_embeddings().weight.shape[0]:
            rows = [len(weight) for weight in saved.values() if weight.ndim == 2 and len(weight) >= tokens]
            if not any("embed" in name or "wte" in name for name in saved) or not rows:
                raise ValueError("its tokenizer has new tokens, and it has no embeddings for them")
            network.resize_token_embeddings(min(rows), mean_resizing=False)
        try:
            adapted = peft.PeftModel.from_pretrained(network, adapter.name, revision=adapter.revision)
        except (RuntimeError, UserWarning) as error:
            cause = " ".join(str(error).split())[:250]
            raise AgentModelsError(f"The adapter {adapter} does not fit {adapter.base}. ({cause})") from error
    # Merging would round a small change away in fewer bits, and change both of two weights that are tied.
    config: Any = adapted.peft_config["default"]
    tuned = [module for module in network.modules() if hasattr(module, "base_layer")]
    ends = network.get_input_embeddings(), network.get_output_embeddings()
    exact = network.dtype == torch.float32 and not getattr(network, "is_quantized", False)
    plain = not (config.modules_to_save or config.trainable_token_indices or set(ends) & set(tuned))
    return adapted.merge_and_unload() if exact and plain else adapted


def _four_bit_options(dtype: torch.dtype) -> dict[str, Any]:
    if not find_spec("bitsandbytes"):
        raise AgentModelsError("Four-bit weights need bitsandbytes. Run: pip install bitsandbytes")
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
    )
    return {"quantization_config": config}


def _faster(network: Any, encoder: Encoder, dtype: str) -> Any:
    if not (getattr(network, "is_quantized", False) or hasattr(network, "get_base_model")):
        return in_int8(network, encoder) if dtype == "int8" else fastest_close(network, encoder)
    if dtype == "int8":
        raise AgentModelsError(
            "This model is quantised already, or has an adapter that cannot be merged. Use float32."
        )
    return network


def plan_loading(
    model: str | os.PathLike[str], device: str, dtype: str, four_bit: bool, revision: str | None = None
) -> tuple[Checkpoint, dict[str, Any]]:
    """A model, and the options that place it. No weights are fetched."""
    resolve_device(device)
    if dtype not in DTYPES:
        raise unknown("dtype", dtype, DTYPES)
    if dtype == "int8" and (four_bit or resolve_device(device).type != "cpu"):
        raise AgentModelsError(
            "int8 is for the CPU, and not with four_bit. Give device='cpu', or use bfloat16."
        )
    found = find_causal_model(model, revision)
    with explaining_failure(found.name):
        if dtype == "int8":
            convertible_layers(skeleton(found.config))
        options = placement(str(found), found.config, device, DTYPES[dtype], four_bit)
    return found, options | (_four_bit_options(DTYPES[dtype]) if four_bit else {})


def load(
    model: str | os.PathLike[str],
    *,
    device: str = "auto",
    dtype: str = "float32",
    pack_size: int = DEFAULT_PACK_SIZE,
    cache: bool = True,
    four_bit: bool = False,
    revision: str | None = None,
) -> LanguageModel:
    """Open a causal model or a LoRA adapter from a Hub id or a folder. Code that comes with it is never run.

    `dtype` is "float32", "bfloat16", "float16", "int8" for a CPU, or "auto": on a CPU the fastest that is
    close to float32, and elsewhere float32.
    `revision`, or "ID@REVISION", names a branch, tag or commit on the Hub.
    One that will not fit is refused before its weights are fetched. `four_bit` stores them in four bits,
    with bitsandbytes.
    """
    found, options = plan_loading(model, device, dtype, four_bit, revision)
    network, tokenizer = open_model(found, auto_class(found.config), DTYPES[dtype], **options)
    for module in network.modules():
        # On some CPUs bitsandbytes would switch to a kernel with no gradient, and tuning would do nothing.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if dtype in ("int8", "auto") and resolve_device(device).type == "cpu" and not four_bit:
        network = _faster(network, Encoder(tokenizer, family_of(network)), dtype)
    loaded = LanguageModel(network, tokenizer, pack_size=pack_size, cache=cache)
    loaded.revision, loaded._identity.seal = found.commit, Seal()
    loaded._name = found.name if found.commit else Path(found.name).resolve().name
    return loaded
