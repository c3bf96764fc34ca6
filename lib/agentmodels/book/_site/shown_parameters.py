"""The parameters that a run really had, as a page shows them."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nbformat import NotebookNode

from agentmodels.book import _notebooks


def _declared(notebook: NotebookNode) -> dict[str, str]:
    cells = (cell for cell in notebook.cells if "parameters" in _notebooks.tags(cell))
    lines = (line for cell in cells for line in ast.parse(cell.source).body)
    return {
        ast.unparse(line.target): ast.unparse(line.value)
        for line in lines
        if isinstance(line, ast.AnnAssign) and line.value
    }


def changed_parameters(notebook: NotebookNode) -> dict[str, Any]:
    """Those that its run was given in place of the defaults, with no path or address of that machine."""
    defaults = _declared(notebook)
    return {
        name: _impersonal(name, value)
        for name, value in _notebooks.parameters_of(notebook).items()
        if value is not None and repr(value) != defaults.get(name)
    }


def _impersonal(name: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    if name.endswith("endpoint"):
        return "(an address)"
    return Path(value).name if Path(value).is_absolute() or value.startswith(("~", "../")) else value


def as_run(notebook: NotebookNode, given: Mapping[str, Any]) -> str:
    """Markdown. Each value is on one line, so none can close the fence."""
    lines = [
        f"{name} = {repr(given[name]) if name in given else usual}"
        for name, usual in _declared(notebook).items()
    ]
    code = "\n".join(["```python", *lines, "```"])
    return f"<details><summary>The parameters of this run</summary>\n\n{code}\n\n</details>"
