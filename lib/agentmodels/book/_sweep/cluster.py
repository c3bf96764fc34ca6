"""Running tasks on a Ray cluster."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from agentmodels._errors import AgentModelsError, require_extra

Task = TypeVar("Task")
Result = TypeVar("Result")
# For a worker or node that dies. A chapter that fails would only fail again.
_RETRIES = 3
_CPUS_A_TASK = 4


@dataclass(frozen=True)
class Cluster:
    address: str
    gpus: float | None = None
    cpus: int | None = None

    def __post_init__(self) -> None:
        require_extra("cluster", "ray")
        if self.gpus is not None and not (0 <= self.gpus <= 1 or (self.gpus > 1 and self.gpus % 1 == 0)):
            raise AgentModelsError("--gpus must be a whole number, or a share of one GPU.")
        if self.cpus is not None and self.cpus < 1:
            raise AgentModelsError("--cpus must be at least 1.")

    def results(
        self, perform: Callable[[Task], Result], tasks: Sequence[Task], device: str
    ) -> Iterator[tuple[int, Result | str]]:
        """Each task's number and its result, or else what Ray says went wrong, as they finish."""
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        try:
            ray.init(address=self.address, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise AgentModelsError(f"Cannot join the Ray cluster at {self.address} ({cause}).") from error
        try:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
            gpus, cpus = self._request(nodes, device)
            remote = ray.remote(num_gpus=gpus, num_cpus=cpus, max_retries=_RETRIES, max_calls=1)(perform)
            waiting = {remote.remote(task): number for number, task in enumerate(tasks)}
            while waiting:
                (ready,), _ = ray.wait(list(waiting))
                outcome: Result | str
                try:
                    outcome = ray.get(ready)
                except ray.exceptions.RayError as error:
                    last_line = str(error).strip().rpartition("\n")[2]
                    outcome = f"{type(error).__name__}: {last_line}"
                yield waiting.pop(ready), outcome
        finally:
            ray.shutdown()

    def _request(self, nodes: list[dict[str, float]], device: str) -> tuple[float, float]:
        wants_gpu = device.startswith("cuda") or (device == "auto" and any(node.get("GPU") for node in nodes))
        gpus = int(wants_gpu) if self.gpus is None else self.gpus
        sizes = [node["CPU"] for node in nodes if node.get("CPU") and node.get("GPU", 0) >= gpus]
        cpus = self.cpus or min([_CPUS_A_TASK, *sizes])
        if not any(size >= cpus for size in sizes):
            print(f"No node has {gpus:g} GPUs and {cpus:g} CPUs. Waiting for one to join.", file=sys.stderr)
        return gpus, cpus
