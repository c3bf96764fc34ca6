"""Opening a model from the Hugging Face Hub or a folder."""

import os
import warnings
from functools import partial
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
from agentmodels.lm._int8.conversion import convertible_layers
from agentmodels.lm._int8.heap import page_out, reuse_freed_memory
from agentmodels.lm._int8.layer import is_int8
from agentmodels.lm._model import DEFAULT_PACK_SIZE, LanguageModel
from agentmodels.lm._placement import placement, skeleton
from agentmodels.lm._precision import fastest_close, in_int8, worth_trying
from agentmodels.lm._text import Encoder

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
DTYPES |= {"int8": torch.int8, "auto": torch.float32}


def open_model(found: Checkpoint, factory: Any, dtype: torch.dtype | str, **options: Any) -> tuple[Any, Any]:
    """The network and its tokenizer. With the dtype "auto", its weights stay in their file."""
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
    if dtype != "auto":
        _copy_out_of_folder(network, whole)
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


def _candidates(found: Checkpoint, device: str, dtype: str, four_bit: bool) -> list[str]:
    """The precisions to try, in order. The last is taken as it comes."""
    quantised = getattr(found.config, "quantization_config", None)
    if dtype == "int8" and quantised:
        raise AgentModelsError("This model is quantised already, so it cannot be put in int8. Use float32.")
    if dtype != "auto":
        return [dtype]
    plain = resolve_device(device).type == "cpu" and not (four_bit or quantised)
    return [*(worth_trying(found.config) if plain else []), "float32"]


def _opened(
    found: Checkpoint, candidates: list[str], options: dict[str, Any], cache: bool
) -> tuple[Any, Any]:
    """The network in the precision that suits, and its tokenizer."""
    factory = auto_class(found.config)
    if candidates[0] != "int8" and len(candidates) == 1:
        return open_model(found, factory, DTYPES[candidates[0]], **options)
    # In the precision of its file, a model's weights are mapped and not read.
    as_stored = torch.float32 if found.base else "auto"
    network, tokenizer = open_model(found, factory, as_stored, **options)
    if hasattr(network, "get_base_model"):
        if candidates == ["int8"]:
            raise AgentModelsError("This adapter cannot be merged, so it cannot be put in int8. Use float32.")
        return network, tokenizer
    encoder, unused = Encoder(tokenizer, family_of(network)), [network]
    del network

    def opened(precision: str) -> Any:
        if precision == "int8":
            return unused.pop() if unused else open_model(found, factory, as_stored, **options)[0]
        placed = placement(str(found), found.config, "cpu", DTYPES[precision], four_bit=False)
        return open_model(found, factory, DTYPES[precision], **placed)[0]

    converted = partial(in_int8, encoder=encoder, kept=cache, commit=None if found.base else found.commit)
    if candidates != ["int8"]:
        return fastest_close(candidates[:-1], opened, encoder, converted), tokenizer
    converted(network := opened("int8"))
    return network, tokenizer


def _copy_out_of_folder(network: Any, found: Checkpoint) -> None:
    """Weights are mapped from their file, so copying a checkpoint over it would change the loaded model."""
    for weight in () if found.commit else (*network.parameters(), *network.buffers()):
        if weight.is_cpu and weight.is_floating_point():
            mapped, weight.data = weight.data, weight.data.clone()
            page_out(mapped)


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
        first = _candidates(found, device, dtype, four_bit)[0]
        # An adapter is merged in float32.
        held = DTYPES["float32" if first == "int8" and found.base else first]
        options = placement(str(found), found.config, device, held, four_bit)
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
    with bitsandbytes. With `cache`, a model in int8 is kept on disk, and its next load is quicker.
    """
    found, options = plan_loading(model, device, dtype, four_bit, revision)
    network, tokenizer = _opened(found, _candidates(found, device, dtype, four_bit), options, cache)
    for module in network.modules():
        # On some CPUs bitsandbytes would switch to a kernel with no gradient, and tuning would do nothing.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if is_int8(network):
        _copy_out_of_folder(network, found)
        reuse_freed_memory()
    loaded = LanguageModel(network, tokenizer, pack_size=pack_size, cache=cache)
    loaded.revision, loaded._identity.seal = found.commit, Seal()
    loaded._name = found.name if found.commit else Path(found.name).resolve().name
    return loaded
