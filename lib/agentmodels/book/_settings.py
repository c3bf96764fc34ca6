"""The settings that every chapter takes, and their checks."""

from dataclasses import dataclass

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.datasets._registry import DATA_MODES

PROFILES = ("quick", "standard", "paper")
# Set in the kernels that the runner starts. The runner then files the findings, and the notebook does not.
RUNNER_FLAG = "_AGENTMODELS_RUNNER"
OUT_VARIABLE = "_AGENTMODELS_OUT"


@dataclass(frozen=True)
class Settings:
    profile: str = "quick"
    model: str | None = None
    device: str = "auto"
    seed: int = 0
    data: str = "auto"
    force: bool = False

    def check(self) -> None:
        if self.profile not in PROFILES:
            raise unknown("profile", self.profile, PROFILES)
        if self.data not in DATA_MODES:
            raise unknown("data", self.data, DATA_MODES)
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
