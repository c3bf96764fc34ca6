"""Making a notebook's kernel safe to use by hand. This runs before the slow imports, so it has none."""

import _thread
import signal
import threading
import traceback
import warnings
from contextlib import suppress
from types import FrameType

from agentmodels._progress import bar_class, kernel_shell

_SECONDS_UNTIL_NEXT_TRY = 0.02


def prepare() -> None:
    if not (shell := kernel_shell()):
        return
    # The kernel puts its own handler back before each cell.
    shell.events.register("pre_run_cell", _take_interrupts)
    _take_interrupts()
    # transformers and the Hub's client take their bars from here.
    with warnings.catch_warnings(action="ignore"):  # that ipywidgets is missing
        import tqdm.auto
    vars(tqdm.auto)["tqdm"] = bar_class()


def _take_interrupts(*_: object) -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with suppress(ValueError):  # not the main thread
            signal.signal(signal.SIGINT, _interrupt)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """An import is allowed to finish: half of torch or NumPy could never be imported again in this kernel."""
    if not any(each.f_code.co_name == "_find_and_load" for each, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt
    threading.Timer(_SECONDS_UNTIL_NEXT_TRY, _thread.interrupt_main).start()
