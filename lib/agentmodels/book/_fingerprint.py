"""A digest of a notebook's code, which leaves out its comments and layout."""

import ast
import hashlib
import json
from collections.abc import Iterable


def code_digest(cells: Iterable[str]) -> int:
    """Small enough for any reader of JSON to hold exactly."""
    shape = [_shape(statement) for cell in cells for statement in parsed(cell).body]
    return int(hashlib.sha256(json.dumps(shape).encode()).hexdigest()[:12], 16)


def parsed(cell: str) -> ast.Module:
    try:
        return ast.parse(cell)
    except SyntaxError:  # one of IPython's commands, which counts letter by letter
        return ast.parse(f"get_ipython().run_cell({cell!r})")


def _shape(node: object) -> object:
    """Unlike `ast.dump`, the same in every version of Python, some of which add empty fields and parts."""
    if isinstance(node, ast.JoinedStr):
        return ["JoinedStr", [_shape(part) for part in node.values if getattr(part, "value", None) != ""]]
    if isinstance(node, ast.AST):
        fields = {name: _shape(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return list(map(_shape, node)) if isinstance(node, list) else ascii(node)
