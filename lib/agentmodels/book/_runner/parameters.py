"""Turning `-p NAME VALUE` into typed notebook parameters. papermill only warns of a misspelling."""

from collections.abc import Callable, Sequence
from typing import Any

import yaml

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.book._chapters import Chapter


def _mapping(text: str) -> dict[Any, Any]:
    if not isinstance(value := yaml.safe_load(text), dict):
        raise ValueError(text)
    return value


_TYPES: dict[str, tuple[Callable[[str], object], str]] = {
    "str": (str, "text"),
    "int": (int, "a whole number"),
    "float": (float, "a number"),
    "bool": (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
    "dict": (_mapping, "a mapping such as '{steps: 100}'"),
}


def parse(pairs: Sequence[tuple[str, str]], chapters: Sequence[Chapter]) -> dict[str, Any]:
    """Each name must be declared by at least one of the chapters."""
    declared = {name: kind for chapter in chapters for name, kind in chapter.parameters.items()}
    values = {}
    for name, text in pairs:
        if name not in declared:
            raise unknown("parameter", name, declared)
        convert, wanted = _TYPES.get(declared[name].partition("[")[0], _TYPES["str"])
        try:
            values[name] = convert(text)
        except (ValueError, KeyError, yaml.YAMLError):
            raise AgentModelsError(f"The parameter {name!r} takes {wanted}, not {text!r}.") from None
        if name.endswith("endpoint") and text:
            from agentmodels.lm._chat.address import checked_address

            # Before papermill writes it into a notebook.
            checked_address(text)
    return values
