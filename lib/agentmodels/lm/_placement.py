"""Where a model's weights go, and whether they will fit."""

import copy
from contextlib import suppress
from pathlib import Path
from typing import Any

import accelerate
import psutil
import torch

from agentmodels._devices import available_devices, resolve_device
from agentmodels._errors import AgentModelsError
from agentmodels.lm._engine.families import EXACT_ATTENTION, auto_class, input_device, is_offloaded

# Four bits, and a 32-bit scale for every 64 weights.
_FOUR_BIT_BYTES = 0.5 + 4 / 64
# The rest of a GPU is left for activations, keys and values.
_SHARE_FOR_WEIGHTS = 0.9
# Weights that are brought over from RAM are brought once a pack, so those packs are larger.
STREAMED_PACK_SIZE = 4096
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def fresh_like(model: Any) -> Any:
    """With new weights, which are drawn on the CPU, so that a seed gives the same ones on any device.

    If a GPU has no room for them beside the model, they stay in RAM and are brought over layer by layer.
    """
    config = copy.deepcopy(model.config)
    if config._attn_implementation == EXACT_ATTENTION:
        config._attn_implementation = "sdpa"
    fresh, device = auto_class(config).from_config(config, dtype=model.dtype), input_device(model)
    spread = len(set(getattr(model, "hf_device_map", {}).values())) > 1 and not is_offloaded(model)
    cards = {weight.device for weight in model.parameters()} if spread else {device}
    if not _has_room(cards, weight_bytes(fresh, model.dtype, four_bit=False)):
        return accelerate.cpu_offload(fresh, device)
    return accelerate.dispatch_model(fresh, model.hf_device_map) if spread else fresh.to(device)


def _has_room(devices: set[torch.device], size: int) -> bool:
    """With as much again to spare, for the work of both models."""
    return all(device.type != "cuda" or room_on(device) >= 2 * size / len(devices) for device in devices)


def skeleton(config: Any) -> Any:
    """The network with no storage behind its weights."""
    with torch.device("meta"):
        return auto_class(config).from_config(copy.deepcopy(config))


def weight_bytes(network: Any, dtype: torch.dtype, four_bit: bool) -> int:
    """bitsandbytes leaves the embeddings, the output head and all vectors as they are."""
    whole = {
        id(end.weight) for end in (network.get_input_embeddings(), network.get_output_embeddings()) if end
    }
    # int8 keeps the input embeddings in float32, beside an output head of its own.
    extra = network.get_input_embeddings().weight.numel() * 4 * (dtype == torch.int8)
    return int(extra) + round(
        sum(
            weight.numel()
            * (
                _FOUR_BIT_BYTES
                if four_bit and weight.ndim == 2 and id(weight) not in whole
                else dtype.itemsize
            )
            for weight in network.parameters()
        )
    )


def room_on(device: torch.device) -> int:
    """For the CPU this is all of its memory, since the system can page out what others use."""
    if device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return round(_SHARE_FOR_WEIGHTS * (torch.cuda.mem_get_info(device)[0] + spare))
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return int(min(limits))


def placement(name: str, config: Any, device: str, dtype: torch.dtype, four_bit: bool) -> dict[str, Any]:
    """Options for `from_pretrained`. "auto" spreads a model over the GPUs if the first cannot hold it."""
    first = resolve_device(device)
    alone = {"device_map": {"": str(first)}}
    # Nothing in the configuration says how much a checkpoint that is already quantised takes.
    if getattr(config, "quantization_config", None):
        return alone
    network = skeleton(config)
    needed, rooms = weight_bytes(network, dtype, four_bit), {first: room_on(first)}
    if needed <= rooms[first]:
        return alone
    if device == "auto" and first.type == "cuda":
        gpus = [torch.device(gpu) for gpu in available_devices() if gpu.startswith("cuda")]
        rooms = {gpu: room_on(gpu) for gpu in gpus}
    if needed <= (room := sum(rooms.values())):
        return {"device_map": "balanced", "max_memory": {gpu.index: size for gpu, size in rooms.items()}}
    smaller = {
        "bfloat16": weight_bytes(network, torch.bfloat16, four_bit=False),
        "four bits": weight_bytes(network, torch.bfloat16, four_bit=True),
    }
    if first.type == "cpu":
        smaller["int8"] = weight_bytes(network, torch.int8, four_bit=False)
    ways = [f"in {how} ({_amount(size)})" for how, size in smaller.items() if size <= room]
    raise AgentModelsError(
        f"{name} needs {_amount(needed)} for its weights, and there is room for {_amount(room)} on "
        f"{' and '.join(map(str, rooms))}. Choose a smaller model"
        + (f", or load it {' or '.join(ways)}: see --precision." if ways else " or a larger machine.")
    )


def _amount(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
