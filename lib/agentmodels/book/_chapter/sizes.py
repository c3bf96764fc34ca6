"""A chapter's sizes: those of its profile, and how the reader has changed them."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from types import SimpleNamespace

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.book._chapter.settings import PROFILES
from agentmodels.book._chapters import select


class Sizes:
    def __init__(self, chapter: str, profile: str, asked: Mapping[str, int]) -> None:
        self._chapter, self._column, self._asked = chapter, PROFILES.index(profile), dict(asked)
        self._usual: dict[str, int] = {}
        self.chosen = SimpleNamespace()

    def choose(self, table: Mapping[str, Sequence[int]]) -> SimpleNamespace:
        for name, value in self._asked.items():
            if name not in table:
                raise unknown("size", name, table)
            _whole(name, value)
        self.chosen = SimpleNamespace(
            **{name: row[self._column] for name, row in table.items()} | self._asked
        )
        # A reader may have edited the table in her copy, so the book's own is the measure.
        in_book = next((chapter.sizes for chapter in select() if chapter.name == self._chapter), {})
        self._usual = {name: in_book.get(name, row)[self._column] for name, row in table.items()}
        return self.chosen

    def changed(self) -> dict[str, int]:
        """By the `sizes` parameter, in the table, or by assignment."""
        now = vars(self.chosen)
        edited = [name for name, usual in self._usual.items() if now.get(name, usual) != usual]
        return self._asked | {name: _whole(name, now[name]) for name in edited}


def _whole(name: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise AgentModelsError(f"The size {name!r} must be a whole number above 0, not {value!r}.")
    return int(value)
