"""A street network as plain data, and how one is made from a networkx graph."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentmodels._errors import AgentModelsError, require_extra
from agentmodels._tables.cells import number_in
from agentmodels.worlds._streets.geography import (
    BEARINGS,
    Projection,
    heading,
    name_headings,
    nearest_bearing,
)

OPEN_STREET_MAP = "Map data © OpenStreetMap contributors"
UNPLACED = "No places are known, so maps are sketched from the bearings, with streets of about 100 m."
_BLOCK = 100.0
Points = dict[str, NDArray[np.float64]]


class Plan(NamedTuple):
    turns: dict[tuple[str, str], str]
    points: Points
    """Metres east and north. Empty if the intersections' places are not known."""
    projection: Projection | None = None
    notes: tuple[str, ...] = ()
    credit: str = ""


def tokens_for(nodes: Iterable[Hashable]) -> dict[Any, str]:
    """Each node's token, which holds no spaces since a route is written with spaces between its tokens."""
    owners: dict[str, Hashable] = {}
    for node in nodes:
        text = ",".join(map(str, node)) if isinstance(node, tuple) else str(node)
        if not (token := re.sub(r"\s+", "_", text.strip())):
            raise AgentModelsError("An intersection has an empty name. Give it one.")
        if owners.setdefault(token, node) != node:
            raise AgentModelsError(
                f"The intersections {owners[token]!r} and {node!r} would both be written {token}. Rename one."
            )
    return {node: token for token, node in owners.items()}


def _pair(node: object, values: Any) -> NDArray[np.float64]:
    try:
        pair = np.array([float(value) for value in values])
    except (TypeError, ValueError):
        pair = np.empty(0)
    if pair.shape != (2,) or not np.isfinite(pair).all():
        raise AgentModelsError(f"The place of {node!r} is {values!r}. It should be two numbers.")
    return pair


def project(places: Mapping[str, Any]) -> tuple[Points, Projection]:
    pairs = {node: _pair(node, place) for node, place in places.items()}
    for node, (latitude, longitude) in pairs.items():
        if abs(latitude) > 90 or abs(longitude) > 180:
            raise AgentModelsError(
                f"The place of {node!r} is {latitude:g}, {longitude:g}. Give a latitude and then a longitude."
            )
    projection = Projection(*map(float, next(iter(pairs.values()))))
    return dict(zip(pairs, projection.to_metres(list(pairs.values())), strict=True)), projection


def plan_from_table(turns: Mapping[Any, Any], places: Mapping[Any, Any] | None) -> Plan:
    for key, target in turns.items():
        if not (isinstance(key, tuple) and len(key) == 2 and key[1] in BEARINGS) or not isinstance(
            target, str | Real | tuple
        ):
            raise AgentModelsError(
                f"A turn table maps (intersection, bearing) to an intersection, not {key!r:.60} to "
                f"{target!r:.60}. The bearings are {', '.join(BEARINGS)}."
            )
    token = tokens_for(node for (start, _), finish in turns.items() for node in (start, finish))
    table = {(token[start], bearing): token[finish] for (start, bearing), finish in turns.items()}
    if places is None or not table:
        return Plan(table, {})
    wanted, named = set(token.values()), tokens_for(places)
    known = {named[node]: place for node, place in places.items() if named[node] in wanted}
    if not known:
        raise AgentModelsError("None of the places belongs to an intersection of the turn table.")
    points, projection = project(known)
    guessed = _place_among_neighbours(table, points)
    notes = [f"Placed midway among their neighbours, for want of a position: {guessed} intersections."]
    return Plan(table, points, projection, tuple(notes if guessed else []))


def _place_among_neighbours(turns: Mapping[tuple[str, str], str], points: Points) -> int:
    neighbours = defaultdict(list)
    for (start, _), finish in turns.items():
        neighbours[start].append(finish)
        neighbours[finish].append(start)
    before = len(points)
    while missing := [node for node in neighbours if node not in points]:
        near = {node: [points[other] for other in neighbours[node] if other in points] for node in missing}
        if not any(near.values()):
            raise AgentModelsError(f"There is no place for {missing[0]!r}, nor for anything that it joins.")
        points |= {node: np.mean(around, axis=0) for node, around in near.items() if around}
    return len(points) - before


def sketch(turns: Mapping[tuple[str, str], str]) -> Points:
    """The places that come nearest to making every street a block long and true to its bearing."""
    from scipy import sparse

    nodes, ends = np.unique([(start, finish) for (start, _), finish in turns.items()], return_inverse=True)
    rows = np.repeat(np.arange(len(turns)), 2)
    spans = sparse.csr_array((np.tile([-1.0, 1.0], len(turns)), (rows, ends.ravel())))
    angles = np.radians([45 * BEARINGS.index(bearing) for _, bearing in turns])
    east, north = (sparse.linalg.lsqr(spans, _BLOCK * part(angles))[0] for part in (np.sin, np.cos))
    return dict(zip(nodes.tolist(), np.column_stack([east, north]), strict=True))


def _locate(graph: Any, token: Mapping[Any, str]) -> tuple[Points, Projection | None]:
    def column(*names: str) -> dict[str, Any] | None:
        nodes = [(node, graph.nodes[node]) for node in token]
        lacking = [node for node, values in nodes if not all(name in values for name in names)]
        if lacking and len(lacking) < len(nodes):
            raise AgentModelsError(f"The node {lacking[0]!r} lacks {' and '.join(names)}, which others have.")
        return None if lacking else {token[node]: [values[name] for name in names] for node, values in nodes}

    if graph.graph.get("crs") and (xy := column("x", "y")):
        require_extra("interop", "pyproj")
        import pyproj

        try:
            to_degrees = pyproj.Transformer.from_crs(graph.graph["crs"], "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise AgentModelsError(f"The graph's crs is not known ({error}). Correct it.") from error
        return project({node: to_degrees.transform(*_pair(node, at))[::-1] for node, at in xy.items()})
    if places := column("lat", "lon"):
        return project(places)
    flat = column("x", "y") or {node: at[0] for node, at in (column("pos") or {}).items()}
    if not flat and all(isinstance(n, tuple) and len(n) == 2 and isinstance(n[0], Real) for n in token):
        flat = {name: node for node, name in token.items()}
    return {node: _pair(node, at) for node, at in flat.items()}, None


def degrees_of(bearing: object) -> float | None:
    """From a compass point or a number. None if it is neither."""
    if (name := str(bearing).strip().upper()) in BEARINGS:
        return 45.0 * BEARINGS.index(name)
    try:
        degrees = number_in(name.removesuffix("°"))
        return degrees if math.isfinite(degrees) else None
    except ValueError:
        return None


def plan_from_graph(graph: Any) -> Plan:
    if not hasattr(graph, "is_directed"):
        raise AgentModelsError(f"Give a networkx graph, not a {type(graph).__name__}.")
    token = tokens_for(node for node in graph if graph.degree[node])
    if not token:
        return Plan({}, {})
    points, projection = _locate(graph, token)
    leaving: dict[str, dict[str, float]] = defaultdict(dict)
    counts = dict.fromkeys(["loops", "twins", "renamed", "crowded"], 0)
    for start, finish, values in graph.edges(data=True):
        a, b = token[start], token[finish]
        if a == b:
            counts["loops"] += 1
            continue
        # An undirected edge does not say which way its bearing was taken.
        given = degrees_of(values.get("bearing")) if graph.is_directed() else None
        if given is None and not points:
            raise AgentModelsError(
                f"The street from {start!r} to {finish!r} has no direction. Give the nodes x and y, lat and "
                "lon, or pos; or give each edge of a directed graph a bearing."
            )
        degrees = heading(points[a], points[b]) if given is None else given
        counts["twins"] += b in leaving[a]
        leaving[a].setdefault(b, degrees)
        if not graph.is_directed():
            leaving[b].setdefault(a, degrees + 180)
    turns: dict[tuple[str, str], str] = {}
    for node, streets in leaving.items():
        targets = sorted(streets)
        named = name_headings([streets[target] for target in targets])
        turns |= {(node, bearing): targets[index] for index, bearing in named.items()}
        counts["renamed"] += sum(nearest_bearing(streets[targets[i]]) != name for i, name in named.items())
        counts["crowded"] += len(targets) - len(named)
    wording = {
        "loops": "Left out, since they end where they start",
        "twins": "Merged with another between the same intersections",
        "renamed": "Given the nearest free bearing, since their own was taken",
        "crowded": "Left out, since their intersection has more than eight",
    }
    notes = tuple(f"{wording[kind]}: {count} of the streets." for kind, count in counts.items() if count)
    from_osm = any("osmid" in values for *_, values in graph.edges(data=True))
    return Plan(turns, points, projection, notes, OPEN_STREET_MAP if from_osm else "")
