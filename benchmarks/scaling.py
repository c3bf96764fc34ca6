"""Time and peak memory at one and ten times the prompts, each in a fresh process."""

import multiprocessing
import resource
import sys
import time

from jobs import MODEL, statements

import agentmodels as am


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(stories: int) -> None:
    lm, rows = am.load(MODEL, device="cpu", cache=False), statements(stories)
    lm.score([max(statements(200).text, key=len)], ["!"])  # the one-off check of the tree
    before, started = peak(), time.perf_counter()
    lm.score(rows.story, " " + rows.statement)
    middle = time.perf_counter()
    result = lm.read(rows.text, "heads")
    print(
        f"{len(rows)} prompts: score {middle - started:.1f} s, read {time.perf_counter() - middle:.1f} s. "
        f"Peak {peak():.0f} MB, from {before:.0f} MB before, with a result of {result.nbytes / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    for count in (12, 120):
        (process := multiprocessing.get_context("spawn").Process(target=measure, args=[count])).start()
        process.join()
        if process.exitcode:
            sys.exit(process.exitcode)
