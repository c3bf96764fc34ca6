"""Opening a model from the Hugging Face Hub or a folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from safetensors import SafetensorError

from agentmodels._devices import resolve_device
from agentmodels._errors import AgentModelsError, unknown
from agentmodels.lm._model import DEFAULT_PACK_SIZE, LanguageModel

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@contextmanager
def explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except AgentModelsError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        if Path(name).is_dir():
            advice = "The folder needs config.json, the weights and the tokenizer, as save_pretrained writes."
        elif isinstance(error.__cause__, GatedRepoError):
            advice = "It is gated: accept its terms on its page, then run `hf auth login`."
        else:
            advice = (
                "Give an existing folder or a Hugging Face id such as 'openai-community/gpt2', and check "
                "your connection. A private or gated model needs `hf auth login`."
            )
        cause = str(error).strip().partition("\n")[0][:200]
        raise AgentModelsError(f"Cannot load the model {name!r}. {advice} ({cause})") from error


def find_model(model: str | os.PathLike[str]) -> tuple[str, Any, str | None]:
    """A model's name, configuration and Hub commit, without fetching any weights."""
    name = str(Path(model).expanduser() if str(model).startswith("~") else model)
    with explaining_failure(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        config_file = transformers.utils.hub.cached_file(name, "config.json")
    return name, config, None if Path(name).is_dir() else Path(str(config_file)).parent.name


def find_causal_model(model: str | os.PathLike[str]) -> tuple[str, str | None]:
    """Check that `model` is causal. Returns its name and its Hub commit."""
    name, config, revision = find_model(model)
    bidirectional = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
        config, "is_decoder", False
    )
    if (
        bidirectional
        or config.is_encoder_decoder
        or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    ):
        raise AgentModelsError(
            f"{name!r} is a {config.model_type} model, not a causal language model. "
            "Choose one that predicts the next token, such as 'openai-community/gpt2'."
        )
    return name, revision


def open_model(name: str, factory: Any, dtype: torch.dtype, **options: Any) -> tuple[Any, Any]:
    """The network and its tokenizer."""
    with explaining_failure(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Without tokenizer files transformers builds an empty tokenizer and says nothing.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
            raise ValueError("it has no tokenizer")
        network, report = factory.from_pretrained(
            name, dtype=dtype, trust_remote_code=False, output_loading_info=True, **options
        )
        if report["missing_keys"]:
            raise ValueError(f"its checkpoint lacks {min(report['missing_keys'])}, which would be random")
    return network, tokenizer


def _four_bit_options(dtype: torch.dtype, device: torch.device) -> dict[str, Any]:
    if not find_spec("bitsandbytes"):
        raise AgentModelsError("Four-bit weights need bitsandbytes. Run: pip install bitsandbytes")
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
    )
    return {"quantization_config": config, "device_map": {"": str(device)}}


def load(
    model: str | os.PathLike[str],
    *,
    device: str = "auto",
    dtype: str = "float32",
    pack_size: int = DEFAULT_PACK_SIZE,
    cache: bool = True,
    four_bit: bool = False,
) -> LanguageModel:
    """Open a causal model from a Hub id or a folder. Code that comes with a model is never run.

    `four_bit` stores its weights in four bits, with bitsandbytes. Such a model's results are not cached.
    """
    target = resolve_device(device)
    if dtype not in DTYPES:
        raise unknown("dtype", dtype, DTYPES)
    name, revision = find_causal_model(model)
    options = _four_bit_options(DTYPES[dtype], target) if four_bit else {}
    network, tokenizer = open_model(name, transformers.AutoModelForCausalLM, DTYPES[dtype], **options)
    loaded = LanguageModel(
        network if four_bit else network.to(target), tokenizer, pack_size=pack_size, cache=cache
    )
    loaded.revision = revision
    return loaded
