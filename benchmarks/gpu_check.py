"""Check a GPU against the CPU, and write what was measured: python benchmarks/gpu_check.py [--rehearse]

It downloads nothing. The large model has Mistral-7B's shape and random weights, and takes 15 GB of disk.
"""

import argparse
import json
import multiprocessing
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import torch
import transformers

import agentmodels as am
from agentmodels._devices import available_devices
from agentmodels._files import write_text

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
# transformers' defaults for this family are the 7B model's sizes.
MISTRAL = {"sliding_window": None, "max_position_embeddings": 32768, "bos_token_id": 0, "eos_token_id": 1}
SMALL = {"vocab_size": 300, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 8}
PROMPTS, TOKENS, BATCH = 64, 256, 16


def tests(file: str, scratch: Path, options: list[str], **variables: str) -> list[dict[str, Any]]:
    """Each test's outcome and time, with what it recorded."""
    report = scratch / f"{file}.xml"
    command = [sys.executable, "-m", "pytest", "-q", f"tests/gpu/{file}", f"--junitxml={report}", *options]
    options = [
        "-o",
        "junit_family=legacy",
        "-o",
        "tmp_path_retention_policy=none",
        f"--basetemp={scratch / 'tests'}",
    ]
    subprocess.run([*command, *options], cwd=ROOT, env=os.environ | variables)
    if not report.exists():
        return [{"test": file, "outcome": "crashed"}]
    rows = []
    for case in ElementTree.parse(report).iter("testcase"):
        trouble = [part for part in case if part.tag in ("failure", "error", "skipped")]
        row = {"test": case.get("name"), "outcome": trouble[0].tag if trouble else "passed"}
        row |= {"seconds": float(case.get("time", 0))} | (
            {"why": trouble[0].get("message")} if trouble else {}
        )
        rows.append(row | {each.get("name"): each.get("value") for each in case.iter("property")})
    return rows


def timed(job: Callable[[], Any], device: str) -> tuple[Any, float, float | None]:
    """Its result, which it must bring to the CPU, its best time of three, and the GPU's peak in gigabytes."""
    on_cuda, times = device.startswith("cuda"), []
    result = job()
    if on_cuda:
        torch.cuda.reset_peak_memory_stats()
    for _ in range(3):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return result, min(times), round(torch.cuda.max_memory_allocated() / 1e9, 1) if on_cuda else None


def matrix_operations_a_second(width: int, device: str) -> float:
    x = torch.randn(2 * width, 2 * width, dtype=torch.bfloat16, device=device)
    _, seconds, _ = timed(lambda: [x @ x for _ in range(10)][-1][0, 0].item(), device)
    return 10 * 2 * len(x) ** 3 / seconds


@torch.no_grad()
def batched(net: Any, rows: list[list[int]]) -> np.ndarray:
    """The log-probability of each row's last token, from Hugging Face alone."""
    parts = []
    for ids in torch.tensor(rows, device=net.device).split(BATCH):
        logits = net(ids[:, :-1], use_cache=False, logits_to_keep=1).logits[:, 0].float()
        parts.append(logits.log_softmax(-1).gather(1, ids[:, -1:])[:, 0].cpu())
    return torch.cat(parts).numpy()


def engine(folder: Path, device: str, shape: dict[str, Any]) -> dict[str, Any]:
    """Scoring against batched Hugging Face, on a model that is then left in `folder`."""
    import tiny

    torch.manual_seed(0)
    with torch.device(device):
        net = transformers.AutoModelForCausalLM.from_config(
            transformers.MistralConfig(**shape), dtype=torch.bfloat16
        )
    lm, rng = am.LanguageModel(net.eval(), tiny.tokenizer()), np.random.default_rng(0)
    limit = matrix_operations_a_second(net.config.hidden_size, device)
    a_token = 2 * sum(weight.numel() for weight in net.model.layers.parameters())
    found: dict[str, Any] = {"matrix_teraflops": round(limit / 1e12, 2), "noise_floor_nats": lm.noise_floor()}
    for name, shared in [("unshared", 0), ("shared_opening", 3 * TOKENS // 4)]:
        texts = ["a" * shared + "".join(rng.choice(list("bcdefgh"), TOKENS - shared)) for _ in range(PROMPTS)]
        rows = [lm.encode(f"{text}b") for text in texts]
        computed = {"ours": shared + PROMPTS * (TOKENS - shared), "hugging_face": PROMPTS * TOKENS}
        jobs = {
            "ours": lambda texts=texts: lm.score(texts, ["b"] * PROMPTS),
            "hugging_face": lambda rows=rows: batched(net, rows),
        }
        runs = {who: timed(job, device) for who, job in jobs.items()}
        found[name] = {"largest_gap_nats": float(abs(runs["ours"][0] - runs["hugging_face"][0]).max())} | {
            who: {
                "prompt_tokens_a_second": round(PROMPTS * TOKENS / seconds),
                "peak_gigabytes": peak,
                "share_of_matrix_throughput": round(a_token * computed[who] / seconds / limit, 3),
            }
            for who, (_, seconds, peak) in runs.items()
        }
    tiny.save_writer(folder, net)
    return found


def check(device: str, rehearsing: bool, scratch: Path, keep: Callable[[str, Any], None]) -> None:
    options = ["--pretend-device"] * rehearsing
    keep("library", tests("test_library_on_a_gpu.py", scratch, options))
    # In a process of its own, so that it leaves the whole card to the chapters.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        keep(
            "engine",
            pool.submit(engine, scratch / "model", device, MISTRAL | (SMALL if rehearsing else {})).result(),
        )
    keep(
        "chapters",
        tests("test_chapters_on_a_gpu.py", scratch, options, AGENTMODELS_TEST_MODEL=str(scratch / "model")),
    )


def card_name(device: str) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(torch.cuda.get_device_name).result() if device.startswith("cuda") else device


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="with a tiny model, and a pretend device")
    parser.add_argument("--out", type=Path, default=Path("_build/gpu-check.json"))
    options, started = parser.parse_args(), time.monotonic()
    device = "cpu" if options.rehearse else available_devices()[0]
    if device == "cpu" and not options.rehearse:
        print("PyTorch finds no GPU here. --rehearse goes through the steps without one.", file=sys.stderr)
        return 2
    versions = {name: version(name) for name in ("agentmodels", "torch", "transformers", "bitsandbytes")}
    report: dict[str, Any] = {"format": 1, "device": card_name(device), "rehearsal": options.rehearse}
    report["versions"] = versions | {"python": platform.python_version(), "cuda": torch.version.cuda}

    def keep(step: str, result: Any) -> None:
        """After each step, so that a crash loses only its own."""
        report.update({step: result, "seconds": round(time.monotonic() - started)})
        write_text(options.out, json.dumps(report, indent=1) + "\n")

    keep("library", [])
    # The system's temporary folder is often held in memory.
    with tempfile.TemporaryDirectory(dir=options.out.resolve().parent) as scratch:
        check(device, options.rehearse, Path(scratch), keep)
    failed = [row["test"] for row in report["library"] + report["chapters"] if row["outcome"] != "passed"]
    print(f"Not passed: {', '.join(failed) or 'none'}. The measurements are in {options.out}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
