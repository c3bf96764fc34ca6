"""Street networks in users' files."""

import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import networkx as nx

from agentmodels._errors import AgentModelsError
from agentmodels._tables.cells import number_in
from agentmodels._tables.limits import require_small, require_small_stream
from agentmodels._tables.table import Table
from agentmodels.worlds._streets.open_street_map import read_extract
from agentmodels.worlds._streets.plan import Plan, degrees_of, plan_from_graph, plan_from_table

_PICKLES, _EXTRACTS = (".pkl", ".pickle"), (".osm", ".osm.bz2", ".osm.gz", ".xml")
_EDGE_LISTS = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".txt", ".edgelist", ".edges")
SUFFIXES = (*_PICKLES, ".graphml", *_EXTRACTS, *_EDGE_LISTS)
_COORDINATES = ("from_lat", "from_lon", "to_lat", "to_lon")
_ONE_WAY = dict.fromkeys(["yes", "true", "1"], True) | dict.fromkeys(["no", "false", "0"], False)


def read_plan(path: Path) -> Plan:
    if not path.is_file():
        raise AgentModelsError(f"There is no file at {path}.")
    if not (name := path.name.lower()).endswith(SUFFIXES):
        raise AgentModelsError(
            f"Cannot tell what kind of file {path} is. The kinds are {', '.join(SUFFIXES)}."
        )
    require_small(path)
    if name.endswith(_PICKLES):
        return plan_from_table(read_turn_table(path), None)
    return plan_from_graph(_edge_list(path) if name.endswith(_EDGE_LISTS) else _from_xml(path))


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
        latitude, longitude = map(number_in, texts)
    except ValueError:
        raise table.error(row, f"The place of {node!r} is {' and '.join(texts)}. Give two numbers.") from None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise table.error(row, f"{' and '.join(texts)} are not a latitude and a longitude.")
    earlier = graph.nodes[node] if node in graph else {"lat": latitude, "lon": longitude}
    if abs(earlier["lat"] - latitude) + abs(earlier["lon"] - longitude) > 1e-4:
        raise table.error(row, f"An earlier row puts {node!r} somewhere else. Give it one place.")
    graph.add_node(node, **earlier)
