"""A user's own streets and routes."""

import os

import pandas as pd

from agentmodels._errors import AgentModelsError
from agentmodels._tables.own_file import OwnFile
from agentmodels.worlds._streets.network import Streets
from agentmodels.worlds._streets.street_files import SUFFIXES

_FEWEST_INTERSECTIONS = 8


def city(source: str | os.PathLike[str]) -> Streets:
    """`Streets.from_file` for anything that looks like a path, and `Streets.from_place` for anything else.

    A network that is too small to hold journeys out of is refused.
    """
    text = str(source)
    is_path = not isinstance(source, str) or text.lower().endswith(
        (*SUFFIXES, ".pbf", ".gpkg", ".shp", "json")
    )
    is_path = is_path or text.startswith((".", "~", "/")) or os.path.exists(text)  # noqa: PTH110
    streets = Streets.from_file(source) if is_path else Streets.from_place(text)
    try:
        joined = len({place for place, _ in streets.district(_FEWEST_INTERSECTIONS).turns})
    except AgentModelsError as error:
        raise AgentModelsError(f"{text}: {error}") from None
    if joined < _FEWEST_INTERSECTIONS:
        raise AgentModelsError(
            f"{text} has too few journeys to split: only {joined} intersections can all reach each other. "
            f"Give at least {_FEWEST_INTERSECTIONS}."
        )
    return streets


def routes(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Each `route` of a text file, with its `line` number. Only blank lines are left out."""
    file = OwnFile(path)
    rows = [(number, " ".join(line.split())) for number, line in file.lines() if line.strip()]
    if not rows:
        raise AgentModelsError(f"{file.path} holds no routes.")
    frame = pd.DataFrame(rows, columns=["line", "route"])
    frame.attrs["source"] = file.source()
    return frame
