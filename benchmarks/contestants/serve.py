"""A contestant's process. For each way that is named on its input, it does the job and prints the seconds."""

import importlib
import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np


def main(module: str, function: str, scratch: str) -> None:
    # Whatever a library prints must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    inputs = pickle.loads(Path(scratch, "inputs.pickle").read_bytes())
    ways = getattr(importlib.import_module(module), function)(**inputs)
    print(*ways, sep="\t", file=answers, flush=True)
    for way in sys.stdin:
        started = time.perf_counter()
        result = ways[way.strip()]()
        seconds = time.perf_counter() - started
        np.save(Path(scratch, "result.npy"), np.asarray(result))
        print(seconds, file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
