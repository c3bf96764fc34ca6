"""The kernel that the runner starts: this interpreter, with progress and warnings sent to the terminal."""

import gc
import importlib
import os
import sys
from contextlib import suppress

from agentmodels.book._chapter.by_hand import prepare
from agentmodels.book._chapter.settings import PRELOAD_VARIABLE, RUNNER_FLAG


def main() -> None:
    os.environ[RUNNER_FLAG] = "1"
    # PyTorch's switch for huge pages. Without it, writing after long prompts is mostly page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if not sys.stderr.isatty():
        # A log file keeps every redraw of a bar.
        os.environ.setdefault("TQDM_MININTERVAL", "20")
        os.environ.setdefault("TQDM_MAXINTERVAL", "60")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from ipykernel.kernelapp import IPKernelApp

    terminal = sys.stderr
    # The kernel's own log is silenced: after Ctrl-C it would fill the terminal with socket errors.
    app = IPKernelApp.instance(capture_fd_output=False, log_level="CRITICAL")
    app.initialize(sys.argv[1:])
    sys.stderr = terminal
    prepare()
    _preload(os.environ.pop(PRELOAD_VARIABLE, "").split())
    app.start()


def _preload(modules: list[str]) -> None:
    # Imports make millions of lasting objects, which the collector would go through again and again.
    gc.disable()
    for module in modules:
        with suppress(Exception):  # the notebook will meet the same error, and report it in its place
            importlib.import_module(module)
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    main()
