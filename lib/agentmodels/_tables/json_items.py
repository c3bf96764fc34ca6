"""The items of a JSON or JSON Lines file, in the layouts that programs write."""

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from agentmodels._errors import AgentModelsError
from agentmodels._tables.cells import Unclear, column_name, near_miss
from agentmodels._tables.own_file import OwnFile

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
_FORMS = "The file should be a JSON list of items, or have one item a line."


def is_json(file: OwnFile) -> bool:
    return file.path.suffix.lower() in _SUFFIXES or bool(_OPENING.match(file.text))


def json_items(file: OwnFile, *, numbers_as_text: bool = False) -> list[Any]:
    """From a list, one item a line, a list inside an object, or pandas' columns."""
    options: dict[str, Any] = {"parse_int": str, "parse_float": str} if numbers_as_text else {}
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: _without_repeats(file, pairs), **options)
    values, place, space = [], 0, re.compile(r"\s*")
    try:
        while (place := space.match(file.text, place).end()) < len(file.text):  # type: ignore[union-attr]
            value, place = decoder.raw_decode(file.text, place)
            values.append(value)
    except AgentModelsError:
        raise
    except json.JSONDecodeError as error:
        # A line that breaks off is noticed only on the next, so name the last that could be read.
        read = file.text[: error.pos]
        line = len(re.split(r"\r\n?|\n", read.rstrip() if error.pos > place and error.colno == 1 else read))
        raise AgentModelsError(f"{file.path}, line {line}: {error.msg}. {_FORMS}") from None
    except (RecursionError, ValueError):
        raise AgentModelsError(f"{file.path} is nested too deeply, or has too long a number.") from None
    return _unwrapped(values[0]) if len(values) == 1 else values


def _without_repeats(file: OwnFile, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((twice, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise AgentModelsError(f"{file.path}: An item has two fields named {twice!r:.60}. Keep one.")
    return found


def _unwrapped(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(lists) == 1:
        return lists[0]
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if parts and all(isinstance(part, dict) and all(map(str.isdigit, part)) for part in parts):
        rows: dict[str, dict[str, Any]] = {}
        for name, part in value.items():
            for row, cell in part.items():
                rows.setdefault(row, {})[name] = cell
        return list(rows.values())
    return [value]


def json_rows(file: OwnFile, wanted: Collection[str], strict: bool) -> list[tuple[int, list[str]]]:
    """As a table of the `wanted` fields: the names are row 0, and the items follow.

    If `strict`, a field that is nearly one of those is refused.
    """
    items = []
    for number, item in enumerate(json_items(file, numbers_as_text=True), start=1):
        if not isinstance(item, dict):
            raise AgentModelsError(f"{file.path}, item {number}: It is not an object with named fields.")
        items.append(_without_repeats(file, [(column_name(name), value) for name, value in item.items()]))
    if complaint := near_miss(dict.fromkeys(name for item in items for name in item), wanted) * strict:
        raise AgentModelsError(f"{file.path}: The field {complaint}")
    names = [name for name in wanted if any(name in item for item in items)]
    # A first column with no name keeps an item that has only other fields from passing for an empty row.
    rows = [["x" * any(map(_text, item.values())), *(_text(item.get(n)) for n in names)] for item in items]
    return list(enumerate([["", *names], *rows]))


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return Unclear("holds a list or an object. Give one text.")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        return Unclear("holds half of a character, as a text that was cut may. Remove it.")
    return "" if value is None or value != value else str(value)
