"""Street networks and routes in users' files."""

import io
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import networkx as nx
import pandas as pd

from agentmodels._errors import AgentModelsError
from agentmodels.datasets._limits import require_small, require_small_stream
from agentmodels.datasets._open_street_map import fetch_streets, read_extract
from agentmodels.datasets._own_file import OwnFile, own_source
from agentmodels.datasets._table import Table
from agentmodels.worlds._street_plan import degrees_of
from agentmodels.worlds._streets import Streets

_PICKLES, _EXTRACTS = (".pkl", ".pickle"), (".osm", ".osm.bz2", ".osm.gz", ".xml")
_EDGE_LISTS = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".txt", ".edgelist", ".edges")
_SUFFIXES = (*_PICKLES, ".graphml", *_EXTRACTS, *_EDGE_LISTS)
_FEWEST_INTERSECTIONS = 8
_COORDINATES = ("from_lat", "from_lon", "to_lat", "to_lon")
_ONE_WAY = dict.fromkeys(["yes", "true", "1"], True) | dict.fromkeys(["no", "false", "0"], False)


def city(source: str | os.PathLike[str]) -> Streets:
    """`Streets.from_file` for anything that looks like a path, and `Streets.from_place` for anything else.

    A network that is too small to hold journeys out of is refused.
    """
    text = str(source)
    is_path = not isinstance(source, str) or text.lower().endswith(
        (*_SUFFIXES, ".pbf", ".gpkg", ".shp", "json")
    )
    is_path = is_path or text.startswith((".", "~", "/")) or os.path.exists(text)  # noqa: PTH110
    streets = read_streets(source) if is_path else fetch_streets(text)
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


def read_streets(source: str | os.PathLike[str]) -> Streets:
    path = Path(source).expanduser()
    if not path.is_file():
        raise AgentModelsError(f"There is no file at {path}.")
    if not (name := path.name.lower()).endswith(_SUFFIXES):
        raise AgentModelsError(
            f"Cannot tell what kind of file {path} is. The kinds are {', '.join(_SUFFIXES)}."
        )
    require_small(path)
    try:
        if name.endswith(_PICKLES):
            streets = Streets(read_turn_table(path))
        else:
            read = _edge_list if name.endswith(_EDGE_LISTS) else _from_xml
            streets = Streets.from_graph(read(path))
    except AgentModelsError as error:
        raise error if str(path) in str(error) else AgentModelsError(f"{path}: {error}") from None
    streets._source = own_source(path)
    return streets


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise AgentModelsError(
            f"This pickle names {module}.{name}, and opening it could run code. Only a plain dict of tuples, "
            "strings and numbers is read. Save a graph as .graphml."
        )


def read_turn_table(path: Path) -> dict[Any, Any]:
    try:
        table = _PlainData(io.BytesIO(path.read_bytes())).load()
    except AgentModelsError:
        raise
    except Exception as error:  # a damaged pickle can raise almost anything
        raise AgentModelsError(
            f"{path} is not a readable pickle ({type(error).__name__}: {error})."
        ) from error
    if not isinstance(table, dict):
        raise AgentModelsError(
            f"{path} holds a {type(table).__name__}, not a dict from (intersection, bearing)."
        )
    return table


def _from_xml(path: Path) -> Any:
    try:
        require_small_stream(path)
        return nx.read_graphml(path) if path.suffix.lower() == ".graphml" else read_extract(path)
    except AgentModelsError:
        raise
    except Exception as error:  # the parsers and decompressors share no kind of error
        raise AgentModelsError(
            f"Cannot read {path} ({type(error).__name__}: {error}). Export it again."
        ) from error


def _edge_list(path: Path) -> Any:
    table, graph = Table(path), nx.MultiDiGraph()
    for row, cells in _edge_rows(table):
        degrees = degrees_of(cells["bearing"]) if "bearing" in cells else None
        if "bearing" in cells and degrees is None:
            raise table.error(
                row, f"The bearing {cells['bearing']!r} is neither degrees nor a point such as NE."
            )
        if (one_way := _ONE_WAY.get(cells.get("oneway", "yes").casefold())) is None:
            raise table.error(row, f"oneway is {cells['oneway']!r}. It should be yes or no.")
        if set(_COORDINATES) <= set(cells):
            for side in ("from", "to"):
                _place(table, row, graph, cells[side], cells[f"{side}_lat"], cells[f"{side}_lon"])
        elif degrees is None:
            raise table.error(row, f"A street needs a bearing, or all of {', '.join(_COORDINATES)}.")
        graph.add_edge(cells["from"], cells["to"], bearing=degrees)
        if not one_way:
            graph.add_edge(cells["to"], cells["from"], bearing=None if degrees is None else degrees + 180)
    return graph


def _edge_rows(table: Table) -> Iterator[tuple[int, dict[str, str]]]:
    """Below a header, or else lines of three words: from, to and bearing."""
    text = table.lines() if table.is_bare_text(["from", "to"]) else ()
    lines = [(number, line.split()) for number, line in text if line.strip() and line.strip()[0] != "#"]
    if lines and len(first := lines[0][1]) == 3 and degrees_of(first[2]) is not None:
        for number, words in lines:
            if len(words) != 3:
                raise table.error(number, f"It has {len(words)} words. It needs from, to and a bearing.")
            yield number, dict(zip(("from", "to", "bearing"), words, strict=True))
    else:
        yield from table.records(("from", "to"), ("bearing", "oneway", *_COORDINATES))


def _place(table: Table, row: int, graph: Any, node: str, *texts: str) -> None:
    try:
        latitude, longitude = (float(text.replace(",", ".").replace("−", "-")) for text in texts)
    except ValueError:
        raise table.error(row, f"The place of {node!r} is {' and '.join(texts)}. Give two numbers.") from None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise table.error(row, f"{' and '.join(texts)} are not a latitude and a longitude.")
    earlier = graph.nodes[node] if node in graph else {"lat": latitude, "lon": longitude}
    if abs(earlier["lat"] - latitude) + abs(earlier["lon"] - longitude) > 1e-4:
        raise table.error(row, f"An earlier row puts {node!r} somewhere else. Give it one place.")
    graph.add_node(node, **earlier)
