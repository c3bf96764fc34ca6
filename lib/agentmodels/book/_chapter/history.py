"""Whether a notebook's cells have run from top to bottom since its chapter was started."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Cell(NamedTuple):
    source: str
    id: str | None

    def is_like(self, other: "Cell") -> bool:
        """An edited cell keeps its id, but not every client sends one."""
        return self.id == other.id if self.id and other.id else self.source.strip() == other.source.strip()


class History:
    def __init__(self, shell: Any) -> None:
        self._shell, self._stopped = shell, False
        self._cells: list[Cell] = []
        self._chapter = self._request = ""
        self._unplaced: set[str | None] = set()
        self._earlier: dict[str, list[Cell]] = {}
        self._saved: dict[str, list[Cell]] = {}
        self._on_cell: Callable[[bool], None] = lambda _: None
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

    def start(self, chapter: str, on_cell: Callable[[bool], None]) -> None:
        """`on_cell` is told, before each cell, whether it has run already."""
        # The last of these is the cell that is starting the chapter again.
        self._earlier[self._chapter] = _distinct(self._cells[:-1])
        self._chapter, self._cells, self._stopped, self._on_cell = chapter, [], False, on_cell

    def _before(self, info: Any) -> None:
        message = self._shell.get_parent()
        # A command such as %%capture runs its cell's body as a cell, under the same request.
        if message["header"]["msg_id"] == self._request:
            return
        self._request, sent = message["header"]["msg_id"], message.get("metadata", {})
        cell = Cell(info.raw_cell, sent.get("cellId") or sent.get("colab", {}).get("cell_id"))
        if cell.source.strip():
            self._on_cell(any(map(cell.is_like, self._cells)))
            self._cells.append(cell)

    def _after(self, result: Any) -> None:
        self._stopped |= result is None or not result.success

    @property
    def is_first(self) -> bool:
        """Whether no earlier start has left anything that a cell could use."""
        return self._chapter not in self._earlier

    def ran_once_each(self) -> bool:
        """The last cell may be run again straight away."""
        cells = self._cells[:]
        while len(cells) > 1 and cells[-1].is_like(cells[-2]):
            cells.pop()
        return not self._stopped and len(_distinct(cells)) == len(cells)

    def ran_all(self, in_book: Sequence[Cell]) -> bool:
        """In their order, the cells of the last run that was saved, or else those of the book.

        A kernel cannot see its notebook. Where ids do not tell, an unknown cell may be an edited one.
        """
        expected = self._saved.get(self._chapter) or in_book or self._earlier.get(self._chapter, [])
        ran = _distinct(self._cells)
        if {cell.id for cell in expected} & self._unplaced - {cell.id for cell in ran}:
            return False
        expected = [cell for cell in expected if cell.id not in self._unplaced]
        ids = {cell.id: place for place, cell in enumerate(expected) if cell.id}
        sources = {cell.source.strip(): place for place, cell in enumerate(expected)}
        by_id = any(cell.id in ids for cell in ran)
        due, unknown = 0, 0
        for cell in ran:
            place = ids.get(cell.id) if cell.id and by_id else sources.get(cell.source.strip())
            if place is None:
                unknown += not by_id
            elif due <= place <= due + unknown:
                due, unknown = place + 1, 0
            else:
                return False
        return due + unknown >= len(expected)

    def saved(self, in_book: Sequence[Cell]) -> None:
        """A cell that was added must run from now on, but may not have been run in its place this time."""
        known = {cell.id for cell in self._saved.get(self._chapter) or in_book}
        ids = {cell.id for cell in self._cells if cell.id}
        self._unplaced |= ids - known if ids & known else set()
        self._saved[self._chapter] = _distinct(self._cells)


def _distinct(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for place, cell in enumerate(cells) if not any(map(cell.is_like, cells[:place]))]
