"""Questions on the minds of people in conversation, in the format of ToMATO (Shinoda et al. 2025)."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from agentmodels._errors import AgentModelsError
from agentmodels._files import saving
from agentmodels._tables.cells import as_seen, column_name, near_miss
from agentmodels._tables.json_items import is_json, json_items
from agentmodels._tables.table import Table
from agentmodels._tables.workbook import is_workbook
from agentmodels.worlds._role_play import TRAITS

OPTIONS = ("a0", "a1", "a2", "a3")
FORMAT_KEY, FORMAT = "agentmodels_format", 1
_REQUIRED = ("conversation", "q", *OPTIONS, "a_idx")
# Fields past the commonest so many share one column, or a new field in each item would fill a square.
_MOST_COLUMNS, _RARE = 100, "rare_fields"
_DERIVED = ("options", "group", *TRAITS)


def tomato_items(path: str | os.PathLike[str]) -> pd.DataFrame:
    """One row a question, with the file's own fields, from JSON or any other table.

    Added to them are the four `options`, the conversation's number as `group`, and, if the file has
    `big_five`, "high" or "low" for each trait.
    """
    table = Table(path)
    if is_workbook(table) or not is_json(table):
        rows, records = zip(*table.records(_REQUIRED, others=True), strict=True)
        frame = as_items(records, str(table.path), list(map(table.place, rows)))
    else:
        # Not as text, so that fields which we do not read come back as they were.
        frame = as_items(list(map(_with_our_names, json_items(table))), str(table.path))
    frame.attrs["source"] = table.source()
    return frame


def save_tomato(items: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write items in the published format. The file is checked first, and replaced whole or not at all."""
    kept = items.drop(columns=list(_DERIVED), errors="ignore").to_dict("records")
    records = [{str(k): v for k, v in row.items() if not (isinstance(v, float) and v != v)} for row in kept]
    records = [
        {k: v for k, v in (record | record.get(_RARE, {})).items() if k != _RARE} for record in records
    ]
    as_items(records, "The items to save")
    with saving(path) as scratch:
        scratch.write_bytes(json.dumps(records, indent=1).encode() + b"\n")


def _with_our_names(item: Any) -> Any:
    """Fields that we read may be named in another case. The rest keep their names."""
    if not isinstance(item, dict):
        return item
    known = {*_READERS, "a_str"} - set(item)
    return {column_name(name) if column_name(name) in known else name: value for name, value in item.items()}


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or re.search("[\ud800-\udfff]", value):
        raise ValueError("some text")
    return value


def _one_of(*choices: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if isinstance(value, bool) or (text := str(value).strip().removesuffix(".0")) not in map(
            str, choices
        ):
            raise ValueError(f"a whole number from {choices[0]} to {choices[-1]}")
        return int(text)

    return read


def _flag(value: object) -> bool:
    if (text := str(value).strip().lower()) not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return text in ("true", "1")


def traits_in(profile: object) -> dict[str, str]:
    """From text such as "Openness to Experience - High; Conscientiousness - Low; ..."."""
    found = {trait: re.search(rf"{trait}[^;,]*?\b(high|low)\b", str(profile).lower()) for trait in TRAITS}
    if not all(found.values()):
        raise ValueError(f"High or Low for each of {', '.join(TRAITS)}, with semicolons between them")
    return {trait: level[1] for trait, level in found.items() if level}


_READERS: dict[str, Callable[[Any], object]] = dict.fromkeys(["conversation", "q", *OPTIONS], _text) | {
    "mental_state": lambda state: as_seen(_text(state)).lower(),
    "a_idx": _one_of(0, 1, 2, 3),
    "order": _one_of(1, 2),
    "false_belief": _flag,
    "big_five": lambda profile: traits_in(profile) and profile,
}


def as_items(records: Sequence[Any], source: str, places: Sequence[str] = ()) -> pd.DataFrame:
    if not records:
        raise AgentModelsError(f"{source} holds no items.")
    # A field that only some items have would make a breakdown of only some.
    used = {
        key for record in records if isinstance(record, dict) for key in record if record[key] is not None
    }
    if complaint := near_miss(sorted(map(str, used)), _READERS):
        raise AgentModelsError(f"{source}: The field {complaint}")
    needed = [name for name in _READERS if name in _REQUIRED or name in used]
    rows = []
    for number, record in enumerate(records, start=1):
        try:
            rows.append(_checked(record, needed))
        except AgentModelsError as error:
            name = f" ({record['q_id']!s:.60})" if isinstance(record, dict) and record.get("q_id") else ""
            place = places[number - 1] if places else f"item {number}"
            raise AgentModelsError(f"{source}, {place}{name}: {error}") from None
    if len(counts := Counter(name for row in rows for name in row)) > _MOST_COLUMNS:
        usual = {name for name, _ in counts.most_common(_MOST_COLUMNS)}
        rows = [
            {k: v for k, v in row.items() if k in usual}
            | {_RARE: {k: v for k, v in row.items() if k not in usual}}
            for row in rows
        ]
    frame = pd.DataFrame(rows).drop(
        columns=[name for name in _READERS if name not in needed], errors="ignore"
    )
    return frame.assign(group=pd.factorize(frame.conversation.map(as_seen))[0])


def _checked(record: Any, needed: Sequence[str]) -> Mapping[str, Any]:
    if not isinstance(record, dict):
        raise AgentModelsError(f"It should be an object with {', '.join(_REQUIRED)}.")
    if record.get(FORMAT_KEY, FORMAT) not in (FORMAT, str(FORMAT)):
        raise AgentModelsError(f"It is in format {record[FORMAT_KEY]!r:.20}. Upgrade agentmodels to open it.")
    row = dict(record)
    for name in needed:
        if record.get(name) is None:
            raise AgentModelsError(
                f"The field {name} is missing{'' if name in _REQUIRED else ', and others have it'}."
            )
        try:
            row[name] = _READERS[name](record[name])
        except ValueError as wanted:
            raise AgentModelsError(f"{name} is {record[name]!r:.60}. It should be {wanted}.") from None
    options = tuple(row[name] for name in OPTIONS)
    if options.count(answer := options[row["a_idx"]]) > 1:
        raise AgentModelsError("Another option is the same as the answer. Change it.")
    if str(record.get("a_str") or answer).strip() != answer.strip():
        raise AgentModelsError(
            f"a_str is not the option a{row['a_idx']} that a_idx names. a_idx counts from 0."
        )
    return row | {"options": options} | (traits_in(row["big_five"]) if "big_five" in needed else {})
