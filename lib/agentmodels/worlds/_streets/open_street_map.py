"""Drivable streets from OpenStreetMap, through OSMnx."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from agentmodels._errors import AgentModelsError, no_room, require_extra
from agentmodels._files import cache_folder
from agentmodels._tables.limits import unpacking

_ROADS = {
    "motorway",
    "trunk",
    "primary",
    "secondary",
    "tertiary",
    "unclassified",
    "residential",
    "living_street",
    "road",
}
# The tags by which OSMnx's drive network leaves a road out.
_CLOSED = {
    "access": ["private"],
    "area": ["yes"],
    "motor_vehicle": ["no"],
    "motorcar": ["no"],
    "service": ["alley", "driveway", "emergency_access", "parking", "private"],
}
# OSMnx waits a minute after a refusal, and five seconds while its last query is still running.
_MOST_WAITS = {"refused": 1, "running": 60}


@contextmanager
def _usual_settings(**more: object) -> Iterator[None]:
    """OSMnx's settings are global, so other code may have left on some that change the map."""
    from osmnx import settings

    ours = {
        "all_oneway": False,
        "bidirectional_network_types": ["walk"],
        "cache_only_mode": False,
        "default_access": '["access"!~"private"]',
        "default_crs": "epsg:4326",
        "useful_tags_node": [],
        "useful_tags_way": ["highway", "junction", "oneway"],
    } | more
    before = {name: getattr(settings, name) for name in ours}
    vars(settings).update(ours)
    try:
        yield
    finally:
        vars(settings).update(before)


def read_extract(path: Path) -> Any:
    require_extra("interop", "osmnx")
    import networkx as nx
    import osmnx

    if not len(roads := _roads_in(path)):
        return nx.MultiDiGraph()
    with tempfile.TemporaryDirectory() as folder, _usual_settings():
        ElementTree.ElementTree(roads).write(kept := Path(folder, "roads.osm"), encoding="utf-8")
        return osmnx.graph_from_xml(kept, retain_all=True)


def _roads_in(path: Path) -> ElementTree.Element:
    """An extract holds every kind of way, even walls, and clips those that cross its edge."""
    places, ways = {}, []
    with unpacking(path) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag not in ("node", "way", "relation"):
                continue
            tags = {tag.get("k"): tag.get("v", "") for tag in element.findall("tag")}
            if element.get("action") == "delete":  # as an editor marks it
                pass
            elif element.tag == "node" and "lat" in element.attrib:
                places[element.attrib["id"]] = {name: element.attrib[name] for name in ("id", "lat", "lon")}
            elif element.tag == "way" and _is_drivable(tags):
                ways.append(([point.attrib["ref"] for point in element.findall("nd")], tags))
            element.clear()
    pieces = [
        (inside, tags)
        for points, tags in ways
        for present, run in itertools.groupby(points, places.__contains__)
        if present and len(inside := list(run)) > 1
    ]
    root, used = ElementTree.Element("osm"), {point for points, _ in pieces for point in points}
    root.extend(ElementTree.Element("node", place) for name, place in places.items() if name in used)
    for number, (points, tags) in enumerate(pieces, start=1):
        way = ElementTree.SubElement(root, "way", id=str(number))
        way.extend(ElementTree.Element("nd", ref=point) for point in points)
        way.extend(ElementTree.Element("tag", k=str(key), v=value) for key, value in tags.items())
    return root


def _is_drivable(tags: dict[Any, str]) -> bool:
    closed = any(word in tags.get(key, "") for key, words in _CLOSED.items() for word in words)
    return tags.get("highway", "").removesuffix("_link") in _ROADS and not closed


def _giving_up(place: str) -> Callable[..., None]:
    """A hook on each response, since OSMnx asks a busy server again for ever."""
    waits = Counter[str]()

    def watch(response: Any, **_: object) -> None:
        # Every status has this line. OSMnx waits if it stands where the free slots would.
        running = response.url.endswith("/status") and "".join(response.text.split("\n")[4:5]).startswith(
            "Currently"
        )
        if kind := "refused" if response.status_code in (429, 504) else "running" if running else None:
            waits[kind] += 1
            if waits[kind] > _MOST_WAITS[kind]:
                raise AgentModelsError(
                    f"OpenStreetMap is too busy to give {place!r} (HTTP {response.status_code}). "
                    "Try again later, or give an extract as a file."
                )

    return watch


def fetch_graph(place: str) -> Any:
    require_extra("interop", "osmnx")
    import osmnx

    if not isinstance(place, str) or not place.strip():
        raise AgentModelsError("Give the name of a place, such as 'Piedmont, California'.")
    # OSMnx would otherwise leave a folder named cache wherever it is run.
    folder = osmnx.settings.cache_folder
    folder = cache_folder("openstreetmap") if folder == "./cache" else folder
    requesting = osmnx.settings.requests_kwargs | {"hooks": {"response": _giving_up(place)}}
    try:
        with _usual_settings(cache_folder=folder, requests_kwargs=requesting):
            return osmnx.graph_from_place(place, network_type="drive")
    except AgentModelsError:
        raise
    except OSError as error:
        raise no_room(error, f"a map in {folder}") or AgentModelsError(
            f"Cannot reach OpenStreetMap to look up {place!r}. Check your connection, or give a file."
        ) from error
    except (TypeError, ValueError) as error:
        raise AgentModelsError(
            f"OpenStreetMap gave no streets for {place!r} ({error}). Name a town or a district."
        ) from error
