"""Reading, cleaning and writing notebook files."""

import hashlib
import json
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from agentmodels._errors import AgentModelsError
from agentmodels._files import write_text

BANNER_TAG, BADGE_TAG, SETUP_TAG = "provenance", "colab-badge", "set-up"
# The output of a cell with this tag embeds other people's data, so it stays out of the edition.
UNPUBLISHED_TAG = "unpublished"
_ADDED_BY_PAPERMILL = {"injected-parameters", "papermill-error-cell-tag"}


def read(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.read(path, as_version=4)
    except (OSError, ValueError, nbformat.ValidationError) as error:
        raise AgentModelsError(f"Cannot read the notebook {path}. Run that chapter again.") from error
    return notebook


def write(notebook: NotebookNode, path: Path) -> None:
    write_text(path, nbformat.writes(notebook) + "\n")


def tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The author's code cells."""
    added = {SETUP_TAG, *_ADDED_BY_PAPERMILL}
    return [cell for cell in notebook.cells if cell.cell_type == "code" and not tags(cell) & added]


def code_digest(notebook: NotebookNode) -> str:
    return hashlib.sha256(json.dumps([cell.source for cell in code_cells(notebook)]).encode()).hexdigest()


def without_outputs(notebook: NotebookNode) -> NotebookNode:
    notebook.cells = [cell for cell in without_papermill(notebook).cells if BANNER_TAG not in tags(cell)]
    notebook.metadata.pop("agentmodels", None)
    for cell in code_cells(notebook):
        cell.outputs, cell.execution_count = [], None
    return notebook


def without_papermill(notebook: NotebookNode) -> NotebookNode:
    """Drop papermill's cells and timings, which hold local paths and would override a reader's parameters."""
    notebook.cells = [cell for cell in notebook.cells if not tags(cell) & _ADDED_BY_PAPERMILL]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets"):
            part.metadata.pop(key, None)
    return notebook


def set_banner(notebook: NotebookNode, html: str) -> None:
    """Put a note straight after the title, in place of any that was there."""
    banner = nbformat.v4.new_markdown_cell(html, id=BANNER_TAG, metadata={"tags": [BANNER_TAG]})
    cells = [cell for cell in notebook.cells if BANNER_TAG not in tags(cell)]
    notebook.cells = [cells[0], banner, *cells[1:]]
