"""What a run does for someone at a notebook: it says whose run this is, and guards what is saved."""

import functools
import os
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from IPython.display import display

from agentmodels._errors import AgentModelsError
from agentmodels._progress import kernel_shell
from agentmodels.book._chapter.history import Cell, History
from agentmodels.book._chapter.notices import notice, provenance_text
from agentmodels.book._chapter.report import Provenance, Report
from agentmodels.book._chapter.settings import RUNNER_FLAG, Settings
from agentmodels.book._chapters import BANNER_KEY, select

_history_of = functools.cache(History)
_UNFINISHED = "This is your own run. Until it has gone from top to bottom, outputs below may be from another."


class Session:
    """Outside a notebook's kernel, or if it is not `watching`, it does nothing."""

    def __init__(self, chapter: str, *, watching: bool = True) -> None:
        self._shell: Any = kernel_shell() if watching else None
        self._id, self._banner = uuid.uuid4().hex, ""
        self._history: History | None = None
        self._announce(_UNFINISHED)
        # The runner goes from top to bottom.
        if not self._shell or os.environ.get(RUNNER_FLAG):
            return
        in_book = [known for known in select() if known.name == chapter]
        self._in_book = [Cell(cell.source, cell.id) for known in in_book for cell in known.cells_after_start]
        names = {"sizes", *(field.name for field in fields(Settings))}.union(*(c.parameters for c in in_book))
        held = self._shell.user_ns
        self._parameters = {name: repr(held[name]) for name in sorted(names) if name in held}
        self._history = _history_of(self._shell)
        self._history.start(chapter, self._before_cell)

    def _announce(self, text: str) -> None:
        if self._shell and text != self._banner:
            shown = {"text/html": notice(text), "text/plain": text}
            display(
                shown, metadata={BANNER_KEY: True}, raw=True, display_id=self._id, update=bool(self._banner)
            )
            self._banner = text

    def _changed(self) -> list[str]:
        return [name for name, was in self._parameters.items() if repr(self._shell.user_ns.get(name)) != was]

    def _before_cell(self, again: bool) -> None:
        if again or self._changed():
            self._announce(_UNFINISHED)

    def objection(self, findings: Collection[str], path: Path) -> str:
        """Why nothing may be saved, in one line, or else nothing."""
        if not (history := self._history):
            return ""
        if changed := self._changed():
            return (
                f"Nothing was saved, since {changed[0]} changed on the way. Set it at the top, and Run All."
            )
        refusal = "Nothing was saved, since the cells did not run once each from top to bottom. Run All."
        if not history.ran_once_each():
            return refusal
        if history.ran_all(self._in_book):
            return ""
        if not history.is_first:
            return f"{refusal} If you have removed or moved cells, restart the kernel first."
        # In a fresh kernel, a cell that is missing has left nothing stale, and may have been removed.
        with suppress(AgentModelsError):
            if {finding.id for finding in Report.load(path).findings} - set(findings):
                return f"{refusal} If you have removed findings, delete {path} first."
        return "" if findings else refusal

    def saved(self, run: Provenance) -> None:
        if not self._history or self._history.ran_all(self._in_book):
            self._announce(provenance_text(run, "This is your own run:"))
        if self._history:
            self._history.saved(self._in_book)
