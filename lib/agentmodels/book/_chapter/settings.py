"""The settings that every chapter takes, and their checks."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.datasets._registry import DATA_MODES

PROFILES = ("quick", "standard", "paper")
# Set in the kernels that the runner starts. The runner then files the findings, and the notebook does not.
RUNNER_FLAG = "_AGENTMODELS_RUNNER"
OUT_VARIABLE = "_AGENTMODELS_OUT"
# The id of a finding after which the runner wants the chapter to end.
LAST_FINDING_VARIABLE = "_AGENTMODELS_LAST_FINDING"
PRELOAD_VARIABLE = "_AGENTMODELS_PRELOAD"
PAPER_MODEL = "mistralai/Mistral-7B-Instruct-v0.2"
PRECISIONS, PRECISION_VARIABLE = (
    ("float32", "bfloat16", "float16", "4bit", "int8", "auto"),
    "AGENTMODELS_PRECISION",
)


def loading_options(precision: str) -> dict[str, Any]:
    """As `am.load` takes them."""
    return {"dtype": "bfloat16" if precision == "4bit" else precision, "four_bit": precision == "4bit"}


@dataclass(frozen=True)
class Settings:
    profile: str = "quick"
    model: str | None = None
    device: str = "auto"
    seed: int = 0
    data: str = "auto"
    force: bool = False
    precision: str | None = field(default_factory=lambda: os.environ.get(PRECISION_VARIABLE) or None)

    def precision_on(self, device_type: str) -> str:
        usual = {("paper", "cuda"): "bfloat16", ("standard", "cpu"): "auto"}
        return self.precision or usual.get((self.profile, device_type), "float32")

    def tunes_in_four_bits(self, device_type: str) -> bool:
        return self.precision in (None, "auto") and device_type == "cuda" and bool(find_spec("bitsandbytes"))

    def check(self) -> None:
        if self.profile not in PROFILES:
            raise unknown("profile", self.profile, PROFILES)
        if self.data not in DATA_MODES:
            raise unknown("data", self.data, DATA_MODES)
        if self.precision not in (None, *PRECISIONS):
            raise unknown("precision", self.precision, PRECISIONS)
        if not isinstance(self.seed, int) or not 0 <= self.seed < 2**32:
            raise AgentModelsError(
                f"The seed must be a whole number from 0 to {2**32 - 1}, not {self.seed!r}."
            )
        if self.device in ("auto", "cpu") and self.profile != "paper":
            return
        from agentmodels._devices import resolve_device

        if resolve_device(self.device).type == "cpu" and self.profile == "paper" and not self.force:
            raise AgentModelsError(
                "The paper profile needs a GPU and would take days on a CPU. Use the standard profile, "
                "or pass --force (in a notebook, force=True)."
            )
