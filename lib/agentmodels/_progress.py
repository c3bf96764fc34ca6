"""One kind of progress bar: it shows the time left, appears only for long work, and leaves no trace."""

import io
import sys
from typing import Any

from tqdm.std import tqdm as text_bar


class NotebookBar(text_bar):  # type: ignore[type-arg]
    """A line of text that is redrawn in place. A widget would be dead in a notebook that is reopened."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._line: Any = None
        options.update(file=io.StringIO(), leave=False, ncols=88)
        super().__init__(*arguments, **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        from IPython.display import display

        text = str(self) if msg is None else msg
        if self._line:
            self._line.update({"text/plain": text} if text else {}, raw=True)
        elif text:
            self._line = display({"text/plain": text}, raw=True, display_id=True)


def kernel_shell() -> Any:
    """IPython's shell if this is a notebook's kernel, and otherwise None."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return shell if hasattr(shell, "kernel") else None


def bar_class() -> "type[text_bar[Any]]":
    # The runner's kernels print to its terminal.
    in_page = kernel_shell() and sys.stderr is not sys.__stderr__
    return NotebookBar if in_page else text_bar


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def progress(label: str, total: int, unit: str, initial: int = 0) -> "text_bar[Any]":
    return bar_class()(desc=label, total=total, unit=f" {unit}", initial=initial, delay=2, leave=False)
