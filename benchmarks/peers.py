"""Our engine against its peers, with our cache off: python benchmarks/peers.py [JOB...]"""

import argparse
import os
import tempfile

from jobs import JOBS
from race import race


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)}; by default all")
    names = parser.parse_args().jobs or list(JOBS)
    if strays := set(names) - set(JOBS):
        parser.error(f"There is no job {min(strays)}.")
    os.environ |= {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "CUDA_VISIBLE_DEVICES": ""}
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            race(name, JOBS[name](scratch), scratch)


if __name__ == "__main__":
    main()
