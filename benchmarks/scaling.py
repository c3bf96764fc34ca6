"""Time and peak memory at one and ten times the prompts, each in a fresh process."""

import multiprocessing
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
from jobs import MODEL, described, statements

import agentmodels as am


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def measure(stories: int) -> None:
    lm, rows = am.load(MODEL, device="cpu", cache=False), statements(stories)
    lm.read([max(statements(200).text, key=len)], "heads")  # the one-off check of the tree
    # Sampled, since the system's own peak is set while the model loads, and would hide ours.
    before, started = megabytes(), time.perf_counter()
    with ThreadPoolExecutor() as pool:
        reading, peak = pool.submit(lm.read, rows.text, "heads"), before
        while not wait([reading], timeout=0.02).done:
            peak = max(peak, megabytes())
    seconds, result = time.perf_counter() - started, reading.result().nbytes / 1e6
    print(
        f"{described('prompts', list(rows.text))}: {seconds:.1f} s. "
        f"Peak {peak:.0f} MB, from {before:.0f} MB before, with a result of {result:.0f} MB."
    )


if __name__ == "__main__":
    for count in (12, 120):
        (process := multiprocessing.get_context("spawn").Process(target=measure, args=[count])).start()
        process.join()
        if process.exitcode:
            sys.exit(process.exitcode)
