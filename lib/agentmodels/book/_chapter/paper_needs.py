"""What the paper profile will need, shown and checked before it starts."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.book._chapter.settings import PAPER_MODEL, Settings, loading_options
from agentmodels.book._chapters import Chapter


@dataclass(frozen=True)
class Needs:
    """As `Run.paper_needs` takes them."""

    gpu_gb: float = 0
    ram_gb: float = 0
    disk_gb: float = 0
    hours: float = 0
    untrained_copy: bool = False
    tuned_copy: bool = False


class Machine(NamedTuple):
    gpu_gb: float
    """0 if there is none, so that everything is held in RAM."""
    ram_gb: float


PAPER_MACHINE = Machine(gpu_gb=24, ram_gb=32)


def this_machine(device: str) -> Machine:
    import torch

    from agentmodels._devices import available_devices, resolve_device
    from agentmodels.lm._placement import room_on

    first = resolve_device(device)
    cards = [name for name in available_devices() if "cuda" in name] if device == "auto" else [str(first)]
    gpu = sum(torch.cuda.mem_get_info(card)[1] for card in cards) if first.type == "cuda" else 0
    return Machine(gpu / 1e9, room_on(torch.device("cpu")) / 1e9)


def check_needs(
    chapters: Sequence[Chapter],
    settings: Settings,
    given: Mapping[str, Any],
    show: Callable[[str], None],
    machine: Machine | None = None,
) -> None:
    """By default against this machine. What a chapter declares holds only at its own sizes."""
    sizes = {name: None for chapter in chapters for name in chapter.sizes}
    for name in given.get("sizes", {}).keys() - sizes.keys():
        raise unknown("size", name, sizes)
    machine, short = machine or this_machine(settings.device), []
    lines = [f"{'Estimated':22}{'GPU, GB':>9}{'RAM, GB':>9}{'Disk, GB':>10}{'GPU hours':>11}"]
    for chapter in chapters:
        needs = Needs(**chapter.declared("paper_needs"))
        gpu, ram = _weights(chapter, needs, settings, "cuda" if machine.gpu_gb else "cpu", given)
        if given.get("sizes", {}).keys() & chapter.sizes.keys():
            lines.append(
                f"{chapter.name:22}{gpu:9.1f}{ram:9.1f}  of weights; the rest is unknown at these sizes"
            )
        else:
            gpu, ram = gpu + needs.gpu_gb, ram + needs.ram_gb
            lines.append(f"{chapter.name:22}{gpu:9.1f}{ram:9.1f}{needs.disk_gb:10.1f}{needs.hours:11.1f}")
        wanted = (gpu, ram) if machine.gpu_gb else (0, gpu + ram)
        for kind, needed, room in zip(("GPU memory", "RAM"), wanted, machine, strict=True):
            if needed > room:
                short.append(f"{chapter.name} needs {needed:.1f} GB of {kind}, and there is {room:.1f} GB.")
    show("\n".join([*lines, "Only the weights follow your model. The rest is as for one of 7B."]))
    if short:
        advice = "Leave such a chapter out, or choose a smaller model, --precision 4bit or smaller sizes."
        raise AgentModelsError(" ".join([*short, advice]))


def _weights(
    chapter: Chapter, needs: Needs, settings: Settings, device: str, given: Mapping[str, Any]
) -> tuple[float, float]:
    """The gigabytes that its model and the copies of it take, on the device and in RAM."""
    plays = chapter.calls("load_chat") and not given.get("endpoint")
    if not (plays or chapter.calls("load_model")):
        return 0, 0
    options = loading_options(settings.precision_on(device))
    size = functools.partial(_gigabytes, settings.model or PAPER_MODEL, options["dtype"])
    held, ram = size(options["four_bit"]), size(False) * needs.untrained_copy
    if needs.tuned_copy and settings.tunes_in_four_bits(device):
        return held * plays + size(True), ram
    return held, ram


def _gigabytes(model: str, dtype: str, four_bit: bool) -> float:
    from agentmodels.lm._checkpoints import find_causal_model
    from agentmodels.lm._loading import DTYPES
    from agentmodels.lm._placement import skeleton, weight_bytes

    return weight_bytes(skeleton(find_causal_model(model).config), DTYPES[dtype], four_bit) / 1e9
