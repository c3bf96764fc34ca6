"""The one reader for users' tables. Every cell stays text, and every row remembers where it was."""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from agentmodels._errors import AgentModelsError
from agentmodels._tables.cells import Rows, Unclear, column_name, near_miss, tidy
from agentmodels._tables.json_items import is_json, json_rows
from agentmodels._tables.own_file import OwnFile
from agentmodels._tables.workbook import is_workbook, sheets

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
Records = list[tuple[int, dict[str, str]]]


class Table(OwnFile):
    """CSV, TSV, xlsx, JSON or JSON Lines, told apart by what the file holds."""

    _row_word, _too_many_cells = "row", "Give each column a name."

    def error(self, row: int, cause: str) -> AgentModelsError:
        return AgentModelsError(
            f"{self.path}, {self.place(row)}: {cause}" if row else f"{self.path}: {cause}"
        )

    @functools.cached_property
    def _sheets(self) -> dict[str, list[tuple[int, list[str]]]]:
        return sheets(self)

    def place(self, row: int) -> str:
        return f"{self._row_word} {row}"

    def is_bare_text(self, required: Sequence[str]) -> bool:
        """Whether it is lines of text, with no header that names these columns."""
        if is_workbook(self) or is_json(self):
            return False
        return all(_fit(self.rows(mark, quoted=False), required) < len(required) for mark in _DELIMITERS)

    def rows(self, delimiter: str, *, quoted: bool = True) -> Rows:
        """Of a text file: the rows that hold anything, numbered as a spreadsheet would."""
        # csv refuses a cell of over 128 KiB. The limit is shared with other code, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), len(self.text)))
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
                yield from tidy([(number, row if quoted else map(_unquoted, row))])
        except csv.Error as error:
            raise self.error(
                number + 1,
                f'A quotation mark is not closed or not doubled ({error}). Write " as "" in a quoted cell.',
            ) from error

    def has(self, columns: Sequence[str]) -> bool:
        return _fit(self._rows_for(columns, (), quoted=False), columns) == len(columns)

    def records(
        self, required: Sequence[str], optional: Sequence[str] = (), *, others: bool = False
    ) -> Records:
        """The named columns of each row below the header. None of their cells may be empty.

        With `others`, a record also has its cells of any other column that has a name, unless they are empty.
        """
        rows = self._rows_for(required, optional)
        top, header = self._header(rows, required)
        if complaint := near_miss(header, (*required, *optional)):
            raise self.error(top, f"The column {complaint}")
        named = [name for name in (*required, *optional) if name in header]
        counts = Counter(header)
        if repeated := [name for name in (header if others else named) if name and counts[name] > 1]:
            raise self.error(top, f"There are two columns named {repeated[0]!r}. Keep one.")
        records = []
        for number, cells in rows:
            if _names(cells) == header:
                continue
            if len(cells) > len(header):
                raise self.error(
                    number,
                    f"It has {len(cells)} cells and the header has {len(header)}. {self._too_many_cells}",
                )
            filled = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
            record = {name: filled.get(name, "") for name in named} | (filled if others else {})
            for name, cell in record.items():
                if isinstance(cell, Unclear) or not cell:
                    raise self.error(
                        number, f"The column {name!r} {cell or 'is empty. Fill it, or remove the row.'}"
                    )
            records.append((number, record))
        if not records:
            raise self.error(top, "There are no rows below this header.")
        return records

    def _rows_for(self, required: Sequence[str], optional: Sequence[str], quoted: bool = True) -> Rows:
        """Of the file's sheets, or the ways of dividing its lines, the one whose header fits best."""
        fit = functools.partial(_fit, required=required)
        if is_workbook(self):
            found = self._sheets
            if len(whole := [name for name in found if fit(found[name]) == len(required)]) > 1:
                raise self.error(0, f"The sheets {whole[0]!r} and {whole[1]!r} both fit. Hide or remove one.")
            name = max(found, key=lambda name: fit(found[name]), default="")
            self._row_word = f"sheet {name!r}, row"
            return iter(found.get(name, []))
        if is_json(self):
            self._row_word = "item"
            return tidy(json_rows(self, [*required, *optional], strict=bool(optional)))
        # Without quoting, since a wrong delimiter makes sound quotation marks look broken.
        delimiter = max(_DELIMITERS, key=lambda mark: fit(self.rows(mark, quoted=False)))
        self._too_many_cells = f"Put quotation marks round any text that holds {delimiter!r}."
        return self.rows(delimiter, quoted=quoted) if fit(self.rows(delimiter, quoted=False)) else iter([])

    def _header(self, rows: Rows, required: Sequence[str]) -> tuple[int, list[str]]:
        """The header's number and names. `rows` is left at the row after it."""
        nearest, missing = 0, list(required)
        for number, cells in islice(rows, _ROWS_ABOVE_HEADER):
            if not (lacking := [name for name in required if name not in _names(cells)]):
                return number, _names(cells)
            if len(lacking) < len(missing):
                nearest, missing = number, lacking
        if len(missing) == len(required):
            raise AgentModelsError(f"{self.path} needs a header row with the columns {', '.join(required)}.")
        raise self.error(nearest, f"The header lacks {', '.join(missing)}. It needs {', '.join(required)}.")


def _fit(rows: Iterable[tuple[int, list[str]]], required: Sequence[str]) -> int:
    """The most of these names that any early row has."""
    early = islice(rows, _ROWS_ABOVE_HEADER)
    return max((len(set(required) & set(_names(cells))) for _, cells in early), default=0)


def _unquoted(cell: str) -> str:
    """In a format with no quoting, a spreadsheet may still have put marks round a whole cell."""
    found = re.fullmatch(r'"((?:[^"]|"")*)"', cell.strip())
    return found[1].replace('""', '"') if found else cell


def _names(cells: Sequence[str]) -> list[str]:
    return list(map(column_name, cells))
