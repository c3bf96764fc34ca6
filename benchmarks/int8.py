"""int8 on a CPU, each job in turns with its limit or peer: python benchmarks/int8.py [JOB...]"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import transformers

import agentmodels as am

MODEL, LARGER = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM3-3B"
LOADING = """
import resource, sys, time
from agentmodels import load
started = time.perf_counter()
load(sys.argv[1], dtype="auto", device="cpu")
print(f"{time.perf_counter() - started:.1f} s, peak {resource.getrusage(0).ru_maxrss * 1024 / 1e9:.1f} GB")
"""
SEEING = {True: ["looks on", "watches it all"], False: ["is asleep the whole time", "is away"]}
THINGS = [("key", "box", "drawer"), ("coin", "jar", "bag"), ("pen", "case", "desk"), ("ring", "cup", "pot")]


@cache
def loaded() -> am.LanguageModel:
    lm = am.load(MODEL, dtype="int8", device="cpu")
    return am.LanguageModel(lm.model, lm.tokenizer)


def in_turns(*jobs: Callable[[], object], rounds: int = 3) -> list[float]:
    """Median seconds."""

    def seconds(job: Callable[[], object]) -> float:
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    times = [list(map(seconds, jobs)) for _ in range(rounds)]
    return list(map(statistics.median, zip(*times, strict=True)))


def products_alone(module: torch.nn.Module, tokens: int, times: int = 1) -> Callable[[], None]:
    """Every int8 product of so many tokens, with nothing allocated."""
    weights = [each for each in module.buffers() if each.dtype == torch.int8]
    given = {w.shape[1]: torch.randint(-127, 128, (tokens, w.shape[1]), dtype=torch.int8) for w in weights}
    sums = {len(w): torch.zeros(tokens, len(w), dtype=torch.int32) for w in weights}

    def run() -> None:
        for weight in weights * times:
            torch._int_mm(given[weight.shape[1]], weight.T, out=sums[len(weight)])

    return run


def loading() -> None:
    for model in (MODEL, LARGER):
        with tempfile.TemporaryDirectory() as empty:
            for which in ("first", "second"):
                command, where = [sys.executable, "-c", LOADING, model], {"AGENTMODELS_CACHE": empty}
                said = subprocess.check_output(command, env=os.environ | where, text=True)
                print(f"loading {model}, {which}: {said.strip()}")


def reading() -> None:
    lm, texts = loaded(), list(am.datasets.sst(data="published").text.sample(40, random_state=0))
    tokens, job = sum(len(lm.encode(text)) for text in texts), partial(lm.read, texts)
    job()
    ours, limit = in_turns(job, products_alone(lm.model.model, 512, 2), rounds=5)
    ours, limit = tokens / ours, 1024 / limit
    print(f"reading {tokens} tokens: {ours:.0f} a second, {ours / limit:.0%} of the products' {limit:.0f}")


def writing(steps: int = 48) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import llama_cpp

    lm, prompt = loaded(), "Once upon a time"
    jobs = {"ours": partial(lm.generate, [prompt], max_new_tokens=steps)}
    jobs["the products alone"] = products_alone(lm.model, 1, steps)
    assert len(lm.encode(jobs["ours"]()[0])) >= steps - 1
    with ExitStack() as running:
        if shutil.which("llama-server"):
            path = Path(running.enter_context(tempfile.TemporaryDirectory()), "model.gguf")
            net = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
            llama_cpp.save(net, lm.tokenizer, path, llama_cpp.gguf.GGMLQuantizationType.Q8_0)
            threads = ["--threads", torch.get_num_threads(), "--ctx-size", 512]
            complete = running.enter_context(llama_cpp.served(path, *threads))
            jobs["llama.cpp's Q8_0"] = partial(complete, lm.encode(prompt), n_predict=steps)
        rates = [steps / seconds for seconds in in_turns(*jobs.values())]
    print("writing, tokens a second:", ", ".join(map("{} {:.1f}".format, jobs, rates)))


def story(number: int) -> tuple[str, str, dict[str, str]]:
    """Its text, Anna's clause, and each question with its answer."""
    (thing, old, new), saw = THINGS[number % 4], [bool(number & 1), bool(number & 2)]
    anna, ben = (SEEING[each][number // 4] for each in saw)
    text = f"Anna and Ben put the {thing} in the {old}. Then a visitor moves the {thing} to the {new}."
    openings = ["Anna thinks", "Ben thinks", "In reality,"]
    asked = {
        f" {opening} the {thing} is in the": f" {new if knows else old}"
        for opening, knows in zip(openings, [*saw, True], strict=True)
    }
    return f"{text} Anna {anna}. Ben {ben}.", f"Anna {anna}", asked


def sweeping(settings: int = 8) -> None:
    """Plain hooks get a story's three questions in one batch. They are timed on one setting of the eight."""
    lm, stories = loaded(), list(map(story, range(8)))
    solved = "".join(
        text + "".join(f"{q}{a}." for q, a in asked.items()) + "\n\n" for text, _, asked in stories[:4]
    )
    rows = [(solved + text + q, a, clause) for text, clause, asked in stories[4:6] for q, a in asked.items()]
    contexts, answers, clauses = zip(*rows, strict=True)
    push = am.Direction(
        np.random.default_rng(0).normal(size=(10, 2048)).astype("f"), layers=tuple(range(5, 15))
    )

    def ours() -> np.ndarray:
        steering = push.steering(phrases=clauses)
        return lm.sweep(contexts, answers).score([k * steering for k in range(1, settings + 1)])

    @torch.no_grad()
    def plain(first: int) -> torch.Tensor:
        encoded = [torch.tensor(lm.encode(text)) for text in contexts[first : first + 3]]
        before, clause, _ = contexts[first].partition(f" {clauses[first]}")
        span = slice(len(lm.encode(before)), len(lm.encode(before + clause)))

        def add(vector: np.ndarray, _module: object, _inputs: object, states: torch.Tensor) -> None:
            states[:, span] += torch.tensor(vector)

        with ExitStack() as hooks:
            for layer, vector in zip(push.layers, push.vectors, strict=True):
                hooks.enter_context(lm.model.model.layers[layer].register_forward_hook(partial(add, vector)))
            states = lm.model.model(
                torch.nn.utils.rnn.pad_sequence(encoded, batch_first=True), use_cache=False
            )[0]
        found = lm.model.lm_head(states[range(3), [len(ids) - 1 for ids in encoded]]).log_softmax(-1)
        return found[range(3), [lm.encode(answer)[0] for answer in answers[first : first + 3]]]

    gap = abs(ours()[0, :3] - plain(0).numpy()).max()
    swept, one = in_turns(ours, lambda: (plain(0), plain(3)), rounds=2)
    print(
        f"sweeping {settings} settings on {len(rows)} prompts of {len(lm.encode(contexts[0]))} tokens: "
        f"{swept:.1f} s, against {settings} × {one:.1f} s, so {settings * one / swept:.0f}×, gap {gap:.0e}"
    )


def gradient() -> None:
    """The texts differ from their first token on, so that the exact map can skip no cell."""
    lm, (text, _, asked) = loaded(), story(0)
    (question, answer), *_ = asked.items()
    for context in ["Anna put the key in the box and left. Later she looked for it in the", text + question]:
        source = context.replace("Anna", "John", 1).replace("box", "jar")
        job, maps = partial(lm.patch, [context], [source], [answer]), {}
        job(method="gradient"), job(layers=[-1])

        def mapped(method: str, job: Callable[..., np.ndarray] = job, maps: dict = maps) -> None:
            maps[method] = job(method=method).ravel()

        before, exact, after = in_turns(
            *(partial(mapped, m) for m in ("gradient", "exact", "gradient")), rounds=1
        )
        quick, agreement = (before + after) / 2, np.corrcoef(*maps.values())[0, 1]
        print(
            f"a map of 24 layers × {len(lm.encode(context))} tokens: {quick:.2f} s "
            f"against {exact:.1f}, so {exact / quick:.0f}×, correlation {agreement:.2f}"
        )


def main() -> None:
    jobs = {job.__name__: job for job in (loading, reading, writing, sweeping, gradient)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(jobs)}; by default all")
    names = parser.parse_args().jobs or list(jobs)
    if strays := set(names) - set(jobs):
        parser.error(f"There is no job {min(strays)}.")
    for name in names:
        jobs[name]()


if __name__ == "__main__":
    main()
