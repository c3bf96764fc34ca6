"""The names that a cell reads and binds, as far as its source shows."""

import ast
import symtable
from collections.abc import Iterator
from dataclasses import dataclass, field

_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)


@dataclass
class Names:
    reads: set[str] = field(default_factory=set)
    """Those that it takes from earlier cells. An attribute is there too, as in "size.steps"."""
    binds: dict[str, set[str]] = field(default_factory=dict)
    """With what each will read when it is called."""
    assigns: set[str] = field(default_factory=set)
    """Bound by a plain assignment, and not by a loop."""
    changes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)


def names_in(cell: ast.Module) -> Names:
    names = Names()
    for statement in cell.body:
        try:
            table = symtable.symtable(ast.unparse(statement), "cell", "exec")
        except SyntaxError:  # IPython allows a little more than Python does
            continue
        symbols = table.get_symbols()
        bound = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
        direct = {symbol.get_name() for symbol in symbols if symbol.is_referenced()}
        inner = set(_globals_within(table)) | set(_attributes(statement))
        if isinstance(statement, ast.AugAssign):
            direct |= bound
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            direct |= inner
            names.changes.update(_changed(statement))
        if isinstance(statement, _ASSIGNMENTS):
            names.assigns |= bound
        else:  # a loop reads its own variables
            direct -= bound
        # A function of this very cell reads from earlier cells once it is called.
        called = direct & set(names.binds)
        while more := {name for own in called for name in names.binds.get(own, ())} - called:
            called |= more
        names.reads |= (direct | called) - set(names.binds) - names.imports
        has_code = any(isinstance(node, ast.FunctionDef | ast.Lambda) for node in ast.walk(statement))
        names.binds |= dict.fromkeys(bound, inner if has_code else set())
        names.imports |= {symbol.get_name() for symbol in symbols if symbol.is_imported()}
    return names


def _globals_within(table: symtable.SymbolTable) -> Iterator[str]:
    for scope in table.get_children():
        yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
        yield from _globals_within(scope)


def _attributes(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield f"{node.value.id}.{node.attr}"


def _changed(statement: ast.stmt) -> Iterator[str]:
    """As by `x[0] = 1`, `x.y = 1` or a bare `x.append(1)`."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            node = node.value.func
        elif not isinstance(getattr(node, "ctx", None), ast.Store):
            continue
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
            if isinstance(node, ast.Name):
                yield node.id
