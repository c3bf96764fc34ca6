"""Tensors on disk, found by a digest of everything that decided them."""

import functools
import hashlib
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xxhash

from agentmodels._errors import AgentModelsError
from agentmodels._files import cache_folder, mark_used, replacing

Tensors = dict[str, torch.Tensor]
_SECONDS_WORTH_KEEPING = 0.1
_KINDS = {
    "Reading": "activations",
    "Scoring": "scores",
    "Sweeping": "scores",
    "Patching": "scores",
    "Writing": "generated text",
}


def _describe(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        value = torch.tensor(np.ascontiguousarray(value))
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"A {type(value).__name__} cannot be part of a cache key")
    raw = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    # sha256 would take seconds for each gigabyte of weights.
    return [str(value.dtype), list(value.shape), xxhash.xxh3_128_hexdigest(raw.data)]


def digest(*parts: object) -> str:
    """A sha256 of JSON values and tensors, nested in any way."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_describe).encode()).hexdigest()


def source_files(subpackage: str) -> list[Path]:
    package = Path(__file__).parent
    return [*sorted((package / subpackage).rglob("*.py")), package / "_sampling.py"]


@functools.cache
def code_version(subpackage: str) -> str:
    """Changes whenever a subpackage's source does, so that edited code never gets an old result."""
    return digest([file.read_text(encoding="utf-8") for file in source_files(subpackage)], torch.__version__)


def _path(key: str) -> Path:
    return cache_folder("results") / key[:2] / f"{key}.safetensors"


def fetch(key: str) -> Tensors | None:
    """The entry, or None if it is missing or damaged."""
    try:
        with safetensors.safe_open(_path(key), framework="pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
            intact = (file.metadata() or {}).get("digest") == digest(key, tensors)
    except (OSError, safetensors.SafetensorError):
        return None
    mark_used(_path(key))
    return tensors if intact else None


def store(key: str, tensors: Mapping[str, torch.Tensor], kind: str = "other results") -> None:
    """`kind` is only for telling the user what takes up the room."""
    plain = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with replacing(_path(key)) as scratch:
        scratch.write_bytes(safetensors.torch.save(plain, {"digest": digest(key, plain), "kind": kind}))


def forget(key: str) -> None:
    _path(key).unlink(missing_ok=True)


def cached(identity: str | None, request: object, compute: Callable[[], Tensors], task: str) -> Tensors:
    """`compute()`, remembered under a model's identity and a request. No identity means no caching."""
    if identity is None:
        return compute()
    key = digest(identity, task, request)
    if (entry := fetch(key)) is None:
        entry = compute()
        store(key, entry, _KINDS.get(task, "other results"))
    return entry


def kept_if_slow(request: object, compute: Callable[[], Any]) -> Any:
    """A JSON value, for work that needs no model: a quick one is not stored, and a cache is not required."""
    key = digest("json", request)
    with suppress(AgentModelsError):
        if (entry := fetch(key)) is not None:
            return json.loads(entry["json"].numpy().tobytes())
    started = time.perf_counter()
    text = json.dumps(compute())
    if time.perf_counter() - started >= _SECONDS_WORTH_KEEPING:
        with suppress(AgentModelsError, OSError):
            store(key, {"json": torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)})
    return json.loads(text)
