"""The map of Manhattan and the models' routes that Vafa et al. (2024) released."""

import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from agentmodels._errors import unknown
from agentmodels._files import replacing, write_text
from agentmodels.datasets._own_streets import routes
from agentmodels.datasets._registry import Files, locate
from agentmodels.worlds._streets.network import Streets
from agentmodels.worlds._streets.plan import OPEN_STREET_MAP
from agentmodels.worlds._streets.street_files import read_turn_table

# Our name for each model, and the authors' folder.
_FOLDERS = {"shortest": "shortest", "noisy": "traffic", "walk": "random"}
_TABLE, _SAMPLES, _INVALID = "node_and_direction_to_neighbor.pkl", "samples.txt", "invalid_samples.txt"
_TOWN_SIDE, _TOWN_ROUTES = 16, 640


def manhattan(model: str = "shortest", *, data: str = "auto") -> Streets:
    """The map that the authors' "shortest", "noisy" or "walk" model was trained on. They differ a little."""
    files, path = _locate(model, data)
    first, second = pd.read_csv(path["nodes_a.csv"]), pd.read_csv(path["nodes_b.csv"])
    places = dict(zip(second.osmid, zip(second.y, second.x, strict=True), strict=True))
    places |= dict(zip(first.osm_idx, zip(first.lat, first.lon, strict=True), strict=True))
    turns = read_turn_table(path[f"{_FOLDERS[model]}/{_TABLE}"])
    streets = Streets(turns, places, credit="" if files.stand_in else OPEN_STREET_MAP)
    streets._source = files.source()
    return streets


def manhattan_routes(model: str = "shortest", *, data: str = "auto") -> pd.DataFrame:
    """The routes sampled from that model, as `routes` gives them.

    For "shortest", `listed_invalid` says whether the authors list the route as invalid.
    """
    files, path = _locate(model, data)
    frame = routes(path[f"{_FOLDERS[model]}/{_SAMPLES}"])
    if model == "shortest":
        frame["listed_invalid"] = frame.route.isin(routes(path[_INVALID]).route)
    frame.attrs["source"] = files.source()
    return frame


def _locate(model: str, data: str) -> tuple[Files, dict[str, Path]]:
    if model not in _FOLDERS:
        raise unknown("model", model, _FOLDERS)
    files = locate("manhattan", data, _write_stand_in)
    return files, dict(zip(files.names(), files.paths, strict=True))


def _town(rng: np.random.Generator) -> Streets:
    """A tilted grid of mostly one-way streets, with gaps and a diagonal, at latitude and longitude 0."""
    grid, graph = np.arange(_TOWN_SIDE**2).reshape(_TOWN_SIDE, _TOWN_SIDE), nx.DiGraph()
    for (row, column), node in np.ndenumerate(grid):
        north, east = 0.001 * (np.array([row, column]) + rng.normal(0, 0.1, 2))
        graph.add_node(int(node), lat=0.94 * north - 0.34 * east, lon=0.34 * north + 0.94 * east)
    for number, line in enumerate([*grid.tolist(), *grid.T.tolist(), grid.diagonal().tolist()]):
        for a, b in nx.utils.pairwise(line[:: 1 if number % 2 else -1]):
            if rng.random() > 0.06:
                graph.add_edges_from([(a, b), (b, a)] if number % 5 == 0 else [(a, b)])
    return Streets.from_graph(graph)


def _write_stand_in(folder: Path) -> list[Path]:
    """The "models" here are valid routes of which a quarter are spoilt at random."""
    rng = np.random.default_rng(0)
    town, texts = _town(rng), {}
    for model, name in _FOLDERS.items():
        sampled = town.corrupted(town.routes(model, _TOWN_ROUTES, rng), _TOWN_ROUTES // 4, rng)
        texts[f"{name}/{_SAMPLES}"] = [" ".join(route) for route in sampled]
        with replacing(folder / name / _TABLE) as scratch:
            scratch.write_bytes(
                pickle.dumps({(int(a), way): int(b) for (a, way), b in town.turns.items()}, 4)
            )
    texts[_INVALID] = [route for route in texts[f"shortest/{_SAMPLES}"] if not town.is_valid(route)]
    assert town._plan.projection is not None
    places = [(node, *town._plan.projection.to_degrees(point)) for node, point in town._plan.points.items()]
    texts["nodes_a.csv"] = ["osm_idx,lat,lon", *(f"{node},{lat:.7f},{lon:.7f}" for node, lat, lon in places)]
    texts["nodes_b.csv"] = ["osmid,x,y"]
    for name, lines in texts.items():
        write_text(folder / name, "".join(f"{line}\n" for line in lines))
    return [folder / name for name in [*texts, *(f"{name}/{_TABLE}" for name in _FOLDERS.values())]]
