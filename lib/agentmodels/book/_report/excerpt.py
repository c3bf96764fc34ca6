"""Running some of a chapter's cells in this process, with nothing displayed."""

import ast
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from agentmodels.book._chapter.loaded_models import Models
from agentmodels.book._chapter.run import Run
from agentmodels.book._chapter.session import Session
from agentmodels.book._chapter.settings import PAPER_MODEL, Settings
from agentmodels.book._chapters import SourceCell

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from agentmodels.analysis._measuring import Measured
    from agentmodels.lm import LanguageModel

_START = "from agentmodels.book import start_chapter"


class _SilentRun(Run):
    def __init__(
        self, chapter: str, settings: Settings, sizes: Mapping[str, int], models: Models, folder: Path
    ) -> None:
        super().__init__(chapter, settings, dict(sizes), False, Session(chapter, watching=False))
        self._models, self._folder = models, folder
        # Or it would fetch the data of the cells that are left out.
        self._in_book = []
        self.more_rivals: dict[str, Mapping[str, float]] = {}

    def finding(self, id: str, claim: str, outcomes: "ArrayLike", **how: Any) -> "Measured":
        if more := self.more_rivals.get(id):
            how |= {"against": [*how["against"], *more], "controls": {**how["controls"], **more}}
        return super().finding(id, claim, outcomes, **how)

    def check_model(self, small: str, need: str, paper: str = PAPER_MODEL) -> None:
        """What the whole chapter needs may be more than these cells do."""

    def load_model(
        self, small: str, paper: str = PAPER_MODEL, *, for_tuning: bool = False
    ) -> "LanguageModel":
        return self._models.load(str(self._settings.model), four_bit=False)

    def output(self, name: str) -> Path:
        return self._folder / name

    def _show(self, html: str, text: str, metadata: dict[str, object] | None = None) -> None:
        pass


class Excerpt:
    """Its variables last from one call to the next, and no cell runs twice."""

    def __init__(
        self, chapter: str, settings: Settings, sizes: Mapping[str, int], models: Models, folder: Path
    ) -> None:
        self.chapter = chapter
        self.run = _SilentRun(chapter, settings, sizes, models, folder)
        self._done: list[SourceCell] = []
        self._variables: dict[str, Any] = {
            "__name__": "__main__",
            "start_chapter": lambda *_, **__: self.run,
            "print": lambda *_, **__: None,
        }

    @property
    def variables(self) -> SimpleNamespace:
        return SimpleNamespace(**self._variables)

    def execute(self, cells: Iterable[SourceCell], stop: Callable[[], object] = lambda: False) -> None:
        for cell in cells:
            if stop():
                return
            if cell not in self._done:
                code = [line for line in ast.parse(cell.source).body if ast.unparse(line) != _START]
                exec(compile(ast.Module(code, []), self.chapter, "exec"), self._variables)
                self._done.append(cell)

    def close(self) -> None:
        """Its functions and its variables refer to each other, and would hold their arrays for a while."""
        self._variables.clear()
