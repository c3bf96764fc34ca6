"""Each contestant has a process of its own, and they take turns, so that a slow minute hurts them all."""

import pickle
import statistics
import subprocess
import sys
import venv
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
ROUNDS = 3
# The others need only what we install.
PACKAGES = {
    "with_nnsight": "nnsight==0.8.1",
    "with_transformer_lens": "transformer-lens==4.5.0",
    "with_lm_eval": "lm-eval[hf]==0.4.13",
    "with_probekit": "probekit==0.4.0",
    "with_pyvene": "pyvene==0.1.8",
}


@dataclass(frozen=True)
class Job:
    function: str
    """In each contestant's module, it takes the inputs and returns the ways of doing the job, by name."""
    inputs: dict[str, Any]
    peers: list[str]
    gap: Callable[[np.ndarray, np.ndarray], float]
    """How far a peer's result is from ours."""
    tolerance: float
    note: str
    limit: float | None = None
    """The speed-up that computing each distinct token once would give, at no other cost."""
    may_fall_short: tuple[str, ...] = ()
    """Peers that are timed whatever their gap, since their settings are fixed."""


def interpreter(module: str) -> str:
    if module not in PACKAGES:
        return sys.executable
    folder = HERE.parent / ".peers" / module
    if not (mark := folder / PACKAGES[module]).exists():
        print(f"Installing {PACKAGES[module]} into {folder.relative_to(HERE.parent)}", flush=True)
        venv.create(folder, clear=True, with_pip=True)
        # The same torch as ours, so that the race is not between two versions of it.
        torch = f"torch=={version('torch').partition('+')[0]}"
        for packages in ([torch], [torch, PACKAGES[module]]):
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
        mark.touch()
    return str(folder / "bin" / "python")


class Contestant:
    def __init__(self, module: str, job: Job, scratch: str, processes: ExitStack) -> None:
        self.name, self._result = module.removeprefix("with_"), Path(scratch, "result.npy")
        command = [interpreter(module), HERE / "contestants" / "serve.py", module, job.function, scratch]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = processes.enter_context(subprocess.Popen(command, **pipes))
        self.ways = self._answer().split("\t")

    def _answer(self) -> str:
        if not (line := self._process.stdout.readline()):
            sys.exit(f"{self.name} failed, for the reason above.")
        return line.strip()

    def run(self, way: str) -> tuple[float, np.ndarray]:
        print(way, file=self._process.stdin, flush=True)
        return float(self._answer()), np.load(self._result)


def best_way(peer: Contestant, job: Job, expected: np.ndarray) -> tuple[str, float]:
    """The fastest of its settings that gives our numbers, with the gap."""
    tried = []
    # The first run also pays for warming up.
    for way in peer.ways[:1] * (len(peer.ways) > 1) + peer.ways:
        seconds, result = peer.run(way)
        tried.append((seconds, way, job.gap(expected, result)))
        print(f"  tried {peer.name}, {way}: {seconds:.2f} s, gap {tried[-1][2]:.1e}", file=sys.stderr)
    if not (agreeing := [attempt for attempt in tried if attempt[2] <= job.tolerance]):
        if peer.name not in job.may_fall_short:
            sys.exit(f"{peer.name} does not give our numbers to within {job.tolerance}.")
        agreeing = tried
    return min(agreeing)[1:]


def race(name: str, job: Job, scratch: str) -> None:
    Path(scratch, "inputs.pickle").write_bytes(pickle.dumps(job.inputs))
    with ExitStack() as processes:
        ours, *peers = (Contestant(module, job, scratch, processes) for module in ["ours", *job.peers])
        first, expected = ours.run(ours.ways[0])
        chosen = {ours: best_way(ours, job, expected) if ours.ways[1:] else (ours.ways[0], 0.0)}
        chosen |= {peer: best_way(peer, job, expected) for peer in peers}
        rounds = [[entry.run(way)[0] for entry, (way, _) in chosen.items()] for _ in range(ROUNDS)]
    times = list(zip(*rounds, strict=True))
    medians = list(map(statistics.median, times))
    print(f"\n{name}: {job.note}")
    for (entry, (way, gap)), median, each in zip(chosen.items(), medians, times, strict=True):
        against = (
            f"first call {first:.2f} s" if entry is ours else f"{median / medians[0]:.1f}×, gap {gap:.0e}"
        )
        print(f"  {entry.name}, {way}: {median:.2f} s ({min(each):.2f} to {max(each):.2f}), {against}")
    if job.limit:
        print(f"  {min(medians[1:]) / medians[0] / job.limit:.0%} of the limit, {job.limit:.2f}×")
    sys.stdout.flush()
