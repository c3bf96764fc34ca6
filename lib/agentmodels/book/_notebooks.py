"""Reading, cleaning and writing notebook files."""

import hashlib
import itertools
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from agentmodels._errors import AgentModelsError
from agentmodels._files import replacing, write_text
from agentmodels.book._chapters import BANNER_KEY, SETUP_TAG

BANNER_TAG, BADGE_TAG = "provenance", "colab-badge"
# The output of a cell with this tag embeds other people's data, so it stays out of the edition.
UNPUBLISHED_TAG = "unpublished"
_STAMP = "agentmodels_as_run"
_ADDED_BY_PAPERMILL = {"injected-parameters", "papermill-error-cell-tag"}


def read(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.read(path, as_version=4)
        if any("source" not in cell for cell in notebook.cells):
            raise ValueError("a cell has no source")
    # nbformat takes any JSON for a notebook, and fails on whatever it finds missing.
    except (OSError, ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError) as error:
        raise AgentModelsError(f"Cannot read the notebook {path}. Run that chapter again.") from error
    return notebook


def write(notebook: NotebookNode, path: Path) -> None:
    """JSON has no NaN or infinity, so in an output they become null."""
    strict = nbformat.from_dict(json.loads(json.dumps(notebook), parse_constant=lambda _: None))
    write_text(path, nbformat.writes(strict) + "\n")


def _text_digest(cells: Iterable[NotebookNode]) -> str:
    return hashlib.sha256(json.dumps([cell.source for cell in cells]).encode()).hexdigest()


def stamped(notebook: NotebookNode) -> NotebookNode:
    """So that a later run can tell whether anyone has edited it."""
    notebook.metadata[_STAMP] = _text_digest(notebook.cells)
    return notebook


def keep_aside(path: Path) -> Path:
    """Copy it to earlier/, beside it."""
    names = (path.parent / "earlier" / f"{path.stem}-{number}.ipynb" for number in itertools.count(1))
    with replacing(kept := next(name for name in names if not name.exists())) as scratch:
        scratch.write_bytes(path.read_bytes())
    return kept


def keep_if_edited(path: Path) -> Path | None:
    """Before a run writes over it. Returns the copy, if one was needed."""
    with suppress(AgentModelsError):
        notebook = read(path)
        # An unfinished one was stamped before papermill added its cells.
        own = [cell for cell in notebook.cells if not tags(cell) & _ADDED_BY_PAPERMILL]
        if notebook.metadata.get(_STAMP) in map(_text_digest, (notebook.cells, own)):
            return None
    return keep_aside(path) if path.is_file() else None


def tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The author's code cells."""
    added = {SETUP_TAG, *_ADDED_BY_PAPERMILL}
    return [cell for cell in notebook.cells if cell.cell_type == "code" and not tags(cell) & added]


def without_outputs(notebook: NotebookNode) -> NotebookNode:
    without_banner(without_papermill(notebook)).metadata.pop("agentmodels", None)
    for cell in code_cells(notebook):
        cell.outputs, cell.execution_count = [], None
    return notebook


def without_papermill(notebook: NotebookNode) -> NotebookNode:
    """Drop papermill's cells and timings, which hold local paths and would override a reader's parameters."""
    notebook.cells = [cell for cell in notebook.cells if not tags(cell) & _ADDED_BY_PAPERMILL]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets", _STAMP):
            part.metadata.pop(key, None)
    for cell in code_cells(notebook):
        # A progress bar that has ended leaves an empty output.
        cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    return notebook


def without_banner(notebook: NotebookNode) -> NotebookNode:
    notebook.cells = [cell for cell in notebook.cells if BANNER_TAG not in tags(cell)]
    for cell in code_cells(notebook):
        cell.outputs = [output for output in cell.outputs if BANNER_KEY not in output.get("metadata", {})]
    return notebook


def set_banner(notebook: NotebookNode, html: str, text: str) -> None:
    """As an output of the cell that starts the chapter, so that a reader's own run replaces it."""
    banner = nbformat.v4.new_output(
        "display_data", {"text/html": html, "text/plain": text}, metadata={BANNER_KEY: True}
    )
    cells = code_cells(without_banner(notebook))
    next((cell for cell in cells if "start_chapter(" in cell.source), cells[0]).outputs.insert(0, banner)


def parameters_of(notebook: NotebookNode) -> dict[str, Any]:
    """Those that its run was given."""
    record = notebook.metadata.get("papermill") or notebook.metadata.get("agentmodels", {})
    return dict(record.get("parameters", {}))
