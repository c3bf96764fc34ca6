"""A converted model in the cache, a layer to an entry, so that the next load converts nothing."""

import json
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import torch

from agentmodels._cache import code_version, digest, fetch, store
from agentmodels._errors import AgentModelsError
from agentmodels.lm._int8.conversion import with_layers
from agentmodels.lm._int8.heap import page_out
from agentmodels.lm._int8.layer import Int8Linear, has_only_avx2

_KIND = "models in int8"


def key_of(model: Any, commit: str | None, texts: object) -> str:
    """A folder has no commit, and is known by its weights."""
    weights = []
    for name, weight in () if commit else model.state_dict().items():
        weights.append(digest(name, weight))
        page_out(weight)
    code = code_version("lm/_int8"), version("transformers"), has_only_avx2()
    return digest(_KIND, commit, weights, model.config.to_json_string(), texts, code)


def keep(model: Any, key: str, divergence: float) -> None:
    """With no room, the model is converted again next time."""
    layers = {name: each for name, each in model.named_modules() if isinstance(each, Int8Linear)}
    about = bytearray(json.dumps([list(layers), divergence]).encode())
    with suppress(AgentModelsError, OSError):
        for name, layer in layers.items():
            store(digest(key, name), layer.state_dict(), _KIND)
        store(key, {"about": torch.frombuffer(about, dtype=torch.uint8)}, _KIND)


def restore(model: Any, key: str) -> float | None:
    """Its divergence from float32. Unless every layer is there, that is None and the model is as it was."""
    if (entry := fetch(key)) is None:
        return None
    (names, divergence), layers = json.loads(entry["about"].numpy().tobytes()), {}
    for name in names:
        if (held := fetch(digest(key, name))) is None:
            return None
        layers[name] = held
    with_layers(model, layers)
    return float(divergence)
