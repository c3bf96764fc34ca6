"""A street network as a world. A route is an origin, a destination, compass bearings, and "end"."""

import functools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from agentmodels._errors import AgentModelsError, unknown
from agentmodels._tables.own_file import own_source
from agentmodels.worlds._moves import LazyMoves
from agentmodels.worlds._streets import routes as _routes
from agentmodels.worlds._streets.geography import BEARINGS
from agentmodels.worlds._streets.implied_map import ImpliedMap, rebuild
from agentmodels.worlds._streets.open_street_map import fetch_graph
from agentmodels.worlds._streets.plan import UNPLACED, Plan, plan_from_graph, plan_from_table, sketch
from agentmodels.worlds._streets.street_files import read_plan

State = tuple[str, ...] | str
Route = str | Sequence[str]
_ARRIVED = "arrived"
_BACKWARD_WALKS = 10
_SLIPS = ("change", "drop_or_repeat")


class Streets:
    """From a turn table, which maps (intersection, bearing) to the intersection that the street leads to.

    `places` maps intersections to (latitude, longitude), and `credit` is printed on maps. Once the origin
    and destination are given, a state is (where the driver is, the destination).
    """

    start: State = ()
    end = "end"
    prompt_length = 2

    def __init__(
        self, turns: Mapping[Any, Any], places: Mapping[Any, Any] | None = None, *, credit: str = ""
    ) -> None:
        self._adopt(plan_from_table(turns, places)._replace(credit=credit))

    def _adopt(self, plan: Plan) -> "Streets":
        if not plan.turns:
            raise AgentModelsError("There are no streets in this network.")
        nodes = sorted({node for (start, _), finish in plan.turns.items() for node in (start, finish)})
        self._plan = plan._replace(turns=dict(sorted(plan.turns.items())))
        self._exits: dict[str, dict[str, str]] = {node: {} for node in nodes}
        self._entries: dict[str, list[tuple[str, str]]] = {node: [] for node in nodes}
        self._graph: Any = nx.DiGraph()
        self._graph.add_nodes_from(nodes)
        for (start, bearing), finish in self._plan.turns.items():
            self._exits[start][bearing] = finish
            self._entries[finish].append((start, bearing))
            self._graph.add_edge(start, finish)
        self._steps: dict[str, dict[str, int]] = {}
        self._source: dict[str, Any] = {"name": "streets", "stand_in": False, "files": {}, "own": True}
        return self

    @classmethod
    def _from_plan(cls, plan: Plan) -> "Streets":
        return cls.__new__(cls)._adopt(plan)

    @classmethod
    def from_graph(cls, graph: Any) -> "Streets":
        """From an OSMnx or networkx graph. The edges of an undirected one run both ways."""
        return cls._from_plan(plan_from_graph(graph))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Streets":
        """From a pickled turn table, .graphml, .osm, .osm.bz2 or an edge list. No pickle can run code."""
        path = Path(path).expanduser()
        try:
            streets = cls._from_plan(read_plan(path))
        except AgentModelsError as error:
            raise error if str(path) in str(error) else AgentModelsError(f"{path}: {error}") from None
        streets._source = own_source(path)
        return streets

    @classmethod
    def from_place(cls, name: str) -> "Streets":
        """The drivable streets of a place such as "Piedmont, California", fetched from OpenStreetMap."""
        streets = cls.from_graph(fetch_graph(name))
        streets._source["name"] = f"{name} (OpenStreetMap)"
        return streets

    def __repr__(self) -> str:
        return f"<Streets: {len(self._exits)} intersections, {len(self._plan.turns)} streets>"

    @property
    def intersections(self) -> list[str]:
        return list(self._exits)

    @property
    def tokens(self) -> list[str]:
        return list(dict.fromkeys([self.end, *BEARINGS, *self._exits]))

    @property
    def turns(self) -> dict[tuple[str, str], str]:
        return dict(self._plan.turns)

    @property
    def notes(self) -> list[str]:
        """What had to be changed or guessed to make a turn table of the source."""
        return [*self._plan.notes, *([] if self._plan.points else [UNPLACED])]

    def moves(self, state: State) -> Mapping[str, State]:
        if isinstance(state, str):
            return {}
        if len(state) < 2:
            return LazyMoves(self._exits, lambda node: (*state, node))
        here, goal = state
        onward: dict[str, State] = {bearing: (there, goal) for bearing, there in self._exits[here].items()}
        return onward | {self.end: _ARRIVED} if here == goal else onward

    def distance_to_goal(self, state: State) -> float:
        """The fewest tokens that finish the route, counting "end". Infinite if there is no way."""
        if isinstance(state, str):
            return 0
        if len(state) < 2:
            return 3 - len(state)
        return self._steps_to(state[1]).get(state[0], math.inf) + 1

    def _steps_to(self, goal: str) -> dict[str, int]:
        if goal not in self._steps:
            self._steps[goal] = dict(nx.single_target_shortest_path_length(self._graph, goal))
        return self._steps[goal]

    def prefixes_to(
        self, state: State, prefix: Sequence[str], rng: np.random.Generator
    ) -> Iterator[tuple[str, ...]]:
        """Random walks that finish at the same intersection, as long as `prefix` where the streets allow."""
        for _ in range(_BACKWARD_WALKS if isinstance(state, tuple) and len(state) == 2 else 0):
            here, bearings = state[0], list[str]()
            while len(bearings) < max(len(prefix) - 2, 1) and (entries := self._entries[here]):
                here, bearing = entries[rng.integers(len(entries))]
                bearings.append(bearing)
            yield (here, state[1], *reversed(bearings))

    def fault(self, route: Route) -> str | None:
        """Why a route, as a line of text or as tokens, is not valid. None if it is."""
        tokens = route.split() if isinstance(route, str) else list(route)
        if len(tokens) < 2 or not all(node in self._exits for node in tokens[:2]):
            return "does not begin with two intersections"
        here, goal, *rest = tokens
        for left, token in zip(range(len(rest) - 1, -1, -1), rest, strict=True):
            if token == self.end:
                return (
                    "ends in the wrong place" if here != goal else "goes on after its end" if left else None
                )
            if token not in BEARINGS:
                return "holds a token that is no bearing"
            if token not in self._exits[here]:
                return "takes a street that does not exist"
            here = self._exits[here][token]
        return "has no end"

    def is_valid(self, route: Route) -> bool:
        return self.fault(route) is None

    def is_shortest(self, route: Route) -> bool:
        """Whether a route is valid and none is shorter: in metres, or in streets if there are no places."""
        if not self.is_valid(route):
            return False
        points = self._plan.points

        def length(start: str, finish: str, _: object = None) -> float:
            return math.dist(points[start], points[finish]) if points else 1

        passed = self._passed(route)
        least: float = nx.bidirectional_dijkstra(self._graph, passed[0], passed[-1], length)[0]
        return sum(map(length, passed, passed[1:])) <= least + 1e-6

    def district(self, size: int, centre: tuple[float, float] | None = None) -> "Streets":
        """The smallest patch round `centre` in which at least `size` intersections can all reach each other.

        `centre` is a latitude and longitude, by default the middle. Too large a `size` gives all there are.
        """
        if size < 2:
            raise AgentModelsError("A district needs at least two intersections.")
        if centre is not None and self._plan.projection is None:
            raise AgentModelsError("These streets have no latitudes and longitudes, so leave out the centre.")

        def core(nodes: Iterable[str]) -> list[str]:
            parts = map(sorted, nx.strongly_connected_components(self._graph.subgraph(nodes)))
            return max(parts, key=lambda part: (len(part), part))

        order = self._outward_from(core(self._exits), centre)
        low, high = min(size, len(order)), len(order)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if len(core(order[:middle])) >= size else (middle + 1, high)
        if len(kept := set(core(order[:low]))) < 2:
            raise AgentModelsError("No two of these intersections can reach each other. Are all one-way?")
        turns = {turn: there for turn, there in self._plan.turns.items() if {turn[0], there} <= kept}
        points = {node: point for node, point in self._plan.points.items() if node in kept}
        return self._from_plan(self._plan._replace(turns=turns, points=points, notes=()))

    def _outward_from(self, nodes: list[str], centre: tuple[float, float] | None) -> list[str]:
        if not self._plan.points:
            return list(
                nx.bfs_tree(self._graph.subgraph(nodes).to_undirected(), nodes[0], sort_neighbors=sorted)
            )
        points, projection = np.array([self._plan.points[node] for node in nodes]), self._plan.projection
        middle = projection.to_metres(centre) if projection and centre else np.median(points, axis=0)
        return [nodes[index] for index in np.argsort(np.hypot(*(points - middle).T), kind="stable")]

    def routes(
        self, kind: str, count: int, rng: np.random.Generator, *, longest: int = 100
    ) -> list[tuple[str, ...]]:
        """Valid routes of at most `longest` tokens between different intersections, drawn with replacement.

        `kind` is "shortest", "noisy" (shortest under one of 50 patterns of random delay) or "walk". The
        same network always has the same patterns. A walk stops at each step with the same small chance.
        """
        makers = {
            "shortest": functools.partial(_routes.quickest, patterns=0),
            "noisy": functools.partial(_routes.quickest, patterns=50),
            "walk": _routes.walks,
        }
        if kind not in makers:
            raise unknown("kind of route", kind, makers)
        if count < 0 or longest < 4:
            raise AgentModelsError("count cannot be negative, and a route needs room for at least 4 tokens.")
        if all(start == finish for (start, _), finish in self._plan.turns.items()):
            raise AgentModelsError("Every street here ends where it starts, so there are no routes.")
        grid = _routes.Grid.of(self._plan)
        found: list[tuple[str, ...]] = []
        while len(found) < count:
            found += makers[kind](grid, max(count - len(found), 64), longest - 3, rng)  # type: ignore[operator]
        return [(*found[index], self.end) for index in rng.permutation(len(found))[:count]]

    def shortest_routes(self, journeys: Iterable[Route]) -> list[tuple[str, ...] | None]:
        """For the origin and destination that begin each. None if they are one, unknown, or not joined."""
        ends = [tuple((each.split() if isinstance(each, str) else each)[:2]) for each in journeys]
        return [path and (*path, self.end) for path in _routes.between(_routes.Grid.of(self._plan), ends)]

    def corrupted(
        self, routes: Iterable[Route], invalid: int, rng: np.random.Generator, *, slip: str = "change"
    ) -> list[tuple[str, ...]]:
        """Valid routes, of which `invalid` are spoilt by random slips until they fail.

        A `slip` is to "change" a bearing, or to "drop_or_repeat" one, as a driver who miscounts blocks.
        """
        if slip not in _SLIPS:
            raise unknown("slip", slip, _SLIPS)
        lines = [route.split() if isinstance(route, str) else list(route) for route in routes]
        if broken := [index for index, line in enumerate(lines) if not self.is_valid(line)]:
            raise AgentModelsError(f"routes[{broken[0]}] {self.fault(lines[broken[0]])}. Give valid routes.")
        spoilt = 0
        for line in (lines[index] for index in rng.permutation(len(lines)) if len(lines[index]) > 3):
            if spoilt == invalid:
                break
            while len(line) > 3 and self.is_valid(line):
                if slip == "change":
                    line[rng.integers(2, len(line) - 1)] = BEARINGS[rng.integers(8)]
                else:
                    at = rng.integers(2, len(line) - 1)
                    line[at : at + 1] = [line[at]] * (2 * int(rng.integers(2)))
            spoilt += not self.is_valid(line)
        if spoilt != invalid:
            raise AgentModelsError(f"Only {spoilt} of these routes can be spoilt, not {invalid}.")
        return list(map(tuple, lines))

    def implied_map(
        self, routes: Iterable[Route], *, most_exits: int = 4, reach: float = 804.672
    ) -> ImpliedMap:
        """The streets that `routes` use, and those that must be invented for them to go on.

        An invented street is at most `reach` metres long (half a mile), and leaves an intersection that
        has fewer than `most_exits` streets out of it.
        """
        if isinstance(routes, str):
            raise AgentModelsError("routes must be a list. For a single one, write [route].")
        if not (most_exits >= 1 and reach > 0):
            raise AgentModelsError(f"most_exits and reach must be above 0, not {most_exits} and {reach}.")
        return rebuild(self._placed_plan(), routes, self.end, most_exits, reach)

    def _placed_plan(self) -> Plan:
        return self._plan._replace(points=self._plan.points or sketch(self._plan.turns))

    def path(self, route: Route) -> NDArray[np.float64]:
        """[step, 2]: the points that a route passes while it is legal, in metres east and north, as drawn."""
        points = self._placed_plan().points
        return np.array([points[node] for node in self._passed(route)]).reshape(-1, 2)

    def _passed(self, route: Route) -> list[str]:
        tokens = route.split() if isinstance(route, str) else list(route)
        passed = [node for node in tokens[:1] if node in self._exits]
        for bearing in tokens[2:] if passed else []:
            if bearing not in self._exits[passed[-1]]:
                break
            passed.append(self._exits[passed[-1]][bearing])
        return passed
