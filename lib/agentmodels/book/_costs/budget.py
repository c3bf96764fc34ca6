"""Setting the chapters' costs against a machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from agentmodels._devices import available_devices, resolve_device
from agentmodels._errors import AgentModelsError
from agentmodels.book._costs.chapters import COSTS, Setup
from agentmodels.book._costs.networks import Cost, Pretrained
from agentmodels.lm._placement import room_on

_DECIDES_NO_NUMBER = True
# CUDA's own context, and an interpreter with its libraries and data.
_ALWAYS = Cost(held=0.8e9, ram=2e9)


@dataclass(frozen=True)
class Machine:
    gpu: float
    """0 if there is none, so that everything is held in RAM."""
    ram: float

    @classmethod
    def here(cls, device: str) -> "Machine":
        first = resolve_device(device)
        cards = [name for name in available_devices() if "cuda" in name] if device == "auto" else [str(first)]
        gpu = sum(torch.cuda.mem_get_info(card)[1] for card in cards) if first.type == "cuda" else 0
        return cls(gpu, room_on(torch.device("cpu")))


def cost_of(
    chapter: str, sizes: Mapping[str, int], lm: Pretrained, parameters: Mapping[str, Any], four_bits: bool
) -> Cost:
    return _ALWAYS + COSTS[chapter](Setup(SimpleNamespace(**sizes), lm, parameters, four_bits))


def table(costs: Mapping[str, Cost]) -> str:
    lines = [f"{'Estimated':22}{'GPU, GB':>9}{'RAM, GB':>9}{'Disk, GB':>10}{'PFLOP':>8}{'GPU hours':>11}"]
    for name, cost in costs.items():
        memory = f"{(cost.held + cost.working) / 1e9:9.1f}{cost.ram / 1e9:9.1f}{cost.disk / 1e9:10.1f}"
        lines.append(f"{name:22}{memory}{cost.operations / 1e15:8.1f}{cost.seconds / 3600:11.1f}")
    return "\n".join(lines)


def require_fit(costs: Mapping[str, Cost], machine: Machine) -> None:
    short = [
        f"{name} needs about {needed / 1e9:.1f} GB of {kind}, and there is {room / 1e9:.1f} GB."
        for name, cost in costs.items()
        for kind, needed, room in [
            ("GPU memory", (cost.held + cost.working) * bool(machine.gpu), machine.gpu),
            ("RAM", cost.ram + (cost.held + cost.working) * (not machine.gpu), machine.ram),
        ]
        if needed > room
    ]
    if short:
        raise AgentModelsError(
            f"{' '.join(short)} Leave such a chapter out, or choose a smaller model, --precision 4bit or "
            "smaller sizes."
        )
