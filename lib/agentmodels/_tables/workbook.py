"""The sheets of an .xlsx file, as text."""

import io
import re
import warnings
import zipfile
from typing import Any

from agentmodels._errors import AgentModelsError
from agentmodels._tables import limits as _limits
from agentmodels._tables.cells import Unclear, tidy
from agentmodels._tables.own_file import OwnFile

_ZIP, _OLD_EXCEL = b"PK\3\4", b"\xd0\xcf\x11\xe0"
# Any other format adds something that the stored number lacks, as in 50%, £5 or 007.
_PLAIN_NUMBER = re.compile(r"general|@|(#,##)?0(\.[0#]+)?", re.IGNORECASE)
_RETYPE = "Format the cell as text, and type it again."


def is_workbook(file: OwnFile) -> bool:
    return file.raw.startswith((_ZIP, _OLD_EXCEL))


def sheets(file: OwnFile) -> dict[str, list[tuple[int, list[str]]]]:
    """The rows of each sheet that is not hidden, by its name."""
    try:
        # zipfile reads no more of a member than its stated size, so that can be trusted.
        archive = zipfile.ZipFile(io.BytesIO(file.raw))
        _limits.require_small_unpacked(file.path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of styles and extensions, which we do not read
            return _read(file)
    except AgentModelsError:
        raise
    except Exception as error:  # the archive and XML parsers share no kind of error
        raise AgentModelsError(
            f"{file.path} is not a text file or a readable workbook ({type(error).__name__}). "
            "Save it as .xlsx with no password, or as CSV."
        ) from error


def _read(file: OwnFile) -> dict[str, list[tuple[int, list[str]]]]:
    import openpyxl

    workbook = openpyxl.load_workbook(io.BytesIO(file.raw), read_only=True, data_only=True)
    found, cells = {}, 0
    for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()  # some programs state them wrongly
        rows = []
        for number, row in enumerate(sheet.iter_rows(), start=1):
            # A stray cell far from the rest adds little to the file, and all the empty ones before it.
            _limits.require_few_cells(file.path, cells := cells + max(len(row), 1))
            if filled := {column: _text(cell) for column, cell in enumerate(row) if cell.value is not None}:
                rows.append((number, [filled.get(column, "") for column in range(max(filled) + 1)]))
        found[sheet.title] = list(tidy(rows))
    return found


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e":
        return Unclear(f"holds the error {value}. {_RETYPE}")
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, bool):
        return str(value)
    if cell.is_date:
        return Unclear(f"holds a date or a time, and not what was typed. {_RETYPE}")
    if not _PLAIN_NUMBER.fullmatch(cell.number_format):
        return Unclear(f"holds the number {value}, shown in the format {cell.number_format}. {_RETYPE}")
    return f"{value:.15g}"
