"""Choosing a device, and explaining when the one asked for is absent."""

import torch

from agentmodels._errors import AgentModelsError, unknown

# Only CUDA has a type of error for this.
_SHORTAGES = ("out of memory", "can't allocate memory", "not enough memory", "CUBLAS_STATUS_ALLOC_FAILED")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _SHORTAGES)


def available_devices() -> list[str]:
    """Fastest first."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    return [*gpus, *(["mps:0"] if torch.backends.mps.is_available() else []), "cpu"]


def resolve_device(name: str | torch.device) -> torch.device:
    present = available_devices()
    if name == "auto":
        return torch.device(present[0])
    try:
        device = torch.device(name)
    except RuntimeError:
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N", "mps"]) from None
    if device.type != "cpu" and f"{device.type}:{device.index or 0}" not in present:
        raise AgentModelsError(
            f"The device {str(name)!r} is not available here. Use 'auto' or one of: {', '.join(present)}."
        )
    return device
