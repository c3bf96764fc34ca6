"""The one reader for users' tables. Every cell stays text, and every row remembers where it was."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from agentmodels._errors import AgentModelsError
from agentmodels.datasets._own_file import OwnFile

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20


class Table(OwnFile):
    def error(self, row: int, cause: str) -> AgentModelsError:
        return AgentModelsError(f"{self.path}, row {row}: {cause}")

    def rows(self, delimiter: str, *, quoted: bool = True) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold anything, numbered as a spreadsheet would, less any empty cells at their end."""
        reader = csv.reader(
            io.StringIO(self.text, newline=""),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        number = 0
        try:
            for number, row in enumerate(reader, start=1):
                cells = [re.sub(r"\r\n?", "\n", cell).strip() for cell in row]
                cells = cells if quoted else list(map(_unquoted, cells))
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield number, cells
        except csv.Error as error:
            raise self.error(
                number + 1,
                f'A quotation mark is not closed or not doubled ({error}). Write " as "" in a quoted cell.',
            ) from error

    def records(
        self, required: Sequence[str], optional: Sequence[str] = ()
    ) -> list[tuple[int, dict[str, str]]]:
        """The named columns of each row below the header. None of their cells may be empty."""
        delimiter, top, header = self._header(required)
        columns = {name: header.index(name) for name in (*required, *optional) if name in header}
        if repeated := [name for name in columns if header.count(name) > 1]:
            raise self.error(top, f"There are two columns named {repeated[0]!r}. Keep one.")
        records = []
        for number, cells in self.rows(delimiter):
            if number <= top or _names(cells) == header:
                continue
            if len(cells) > len(header):
                raise self.error(
                    number,
                    f"It has {len(cells)} cells and the header has {len(header)}. "
                    f"Put quotation marks round any text that holds {delimiter!r}.",
                )
            record = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
            if empty := [name for name, cell in record.items() if not cell]:
                raise self.error(number, f"The column {empty[0]!r} is empty. Fill it, or remove the row.")
            records.append((number, record))
        if not records:
            raise self.error(top, "There are no rows below this header.")
        return records

    def _header(self, required: Sequence[str]) -> tuple[str, int, list[str]]:
        """The delimiter, number and names of the early row that names the most of the required columns."""
        candidates = []
        for delimiter in _DELIMITERS:
            rows = self.rows(delimiter, quoted=False)
            for _, (number, cells) in zip(range(_ROWS_ABOVE_HEADER), rows, strict=False):
                candidates.append((delimiter, number, _names(cells)))
        best = max(candidates, key=lambda found: len(set(required) & set(found[2])), default=None)
        if best is None or not set(required) & set(best[2]):
            raise AgentModelsError(f"{self.path} needs a header row with the columns {', '.join(required)}.")
        delimiter, number, names = best
        # Read again with quoting, since a title or a column's name may hold the delimiter or a line break.
        for top, cells in self.rows(delimiter):
            if set(required) <= set(_names(cells)):
                return delimiter, top, _names(cells)
        missing = [name for name in required if name not in names] or required
        raise self.error(number, f"The header lacks {', '.join(missing)}. It needs {', '.join(required)}.")


def _unquoted(cell: str) -> str:
    """In a format with no quoting, a spreadsheet may still have put marks round a whole cell."""
    found = re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return found[1].replace('""', '"').strip() if found else cell


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells]
