"""An implied map as lines, as a figure, and on a folium map."""

import html
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from agentmodels._errors import AgentModelsError, require_extra
from agentmodels.analysis._html import PALETTE
from agentmodels.worlds._streets.geography import BEARINGS
from agentmodels.worlds._streets.plan import OPEN_STREET_MAP, Plan

_UNUSED, _USED, _INVENTED = "#D2D2D2", "#909090", "#B83C00"
_CURVE = np.array([[(1 - t) ** 2, 2 * t * (1 - t), t**2] for t in np.linspace(0, 1, 13)])
Turns = dict[tuple[str, str], str]


class Implied(Protocol):
    @property
    def used(self) -> Turns: ...
    @property
    def invented(self) -> Turns: ...
    @property
    def new_links(self) -> Turns: ...
    @property
    def _plan(self) -> Plan: ...


class Layer(NamedTuple):
    label: str
    lines: NDArray[np.float64]
    """[street, point, 2]: two ends, or a curve's two ends with its control point between them."""
    colour: str
    weight: float = 1
    dotted: bool = False


def _straight(implied: Implied, turns: Turns) -> NDArray[np.float64]:
    """[street, point, 2]"""
    points = implied._plan.points
    return np.array([[points[start], points[finish]] for (start, _), finish in turns.items()]).reshape(
        -1, 2, 2
    )


def _bent(implied: Implied, turns: Turns) -> NDArray[np.float64]:
    """An invented street sets off on its bearing, and then bends to wherever it has to go."""
    start, finish = _straight(implied, turns).swapaxes(0, 1)
    angles = np.radians([45.0 * BEARINGS.index(bearing) for _, bearing in turns])
    ahead = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    bend = start + ahead * np.linalg.norm(finish - start, axis=-1, keepdims=True) / 2
    return np.stack([start, bend, finish], axis=1)


def _traced(lines: NDArray[np.float64]) -> NDArray[np.float64]:
    return lines if lines.shape[1] == 2 else _CURVE @ lines


def layers(implied: Implied) -> list[Layer]:
    """The two kinds of true street, and then the two kinds of invented one."""
    unused = {turn: there for turn, there in implied._plan.turns.items() if turn not in implied.used}
    new = implied.new_links
    renamed = {turn: there for turn, there in implied.invented.items() if turn not in new}
    return [
        Layer("True, not used", _straight(implied, unused), _UNUSED),
        Layer("True, used", _straight(implied, implied.used), _USED),
        Layer("False street", _bent(implied, new), _INVENTED, weight=2.2),
        Layer("True street, false bearing", _bent(implied, renamed), PALETTE[0], dotted=True),
    ]


def draw(implied: Implied, ax: Axes, width: float, lengthwise: bool) -> None:
    turn = np.eye(2)
    if lengthwise:
        east, north = np.linalg.eigh(np.cov(list(implied._plan.points.values()), rowvar=False))[1][:, -1]
        turn = np.array([[east, -north], [north, east]]) * (1 if east > 0 else -1)
        offset = tuple(-22 * turn[1])
        arrow = {"arrowstyle": "->", "color": "black"}
        ax.annotate(
            "N",
            (0.97, 0.88),
            offset,
            "axes fraction",
            "offset points",
            arrow,
            size=8,
            ha="center",
            va="center",
        )
    for label, lines, colour, weight, dotted in layers(implied):
        style: dict[str, Any] = {"linewidths": width * weight, "linestyles": ":" if dotted else "-"}
        ax.add_collection(LineCollection(list(_traced(lines) @ turn), colors=colour, label=label, **style))
    ax.set_aspect("equal")
    ax.margins(0.02)
    ax.autoscale_view()
    ax.set_axis_off()
    if implied._plan.credit:
        ax.figure.supxlabel(implied._plan.credit, x=0.99, ha="right", size=8, parse_math=False)


def zoomable(implied: Implied, others: Mapping[str, Implied]) -> Any:
    require_extra("interop", "folium")
    import folium

    if (projection := implied._plan.projection) is None:
        raise AgentModelsError("A zoomable map needs latitudes and longitudes, and these streets have none.")
    # No tiles: the streets are the map, and no tile server is asked for anything.
    page = folium.Map(tiles=None, prefer_canvas=True, control_scale=True, zoom_snap=0.25)
    credit = html.escape(implied._plan.credit)
    if implied._plan.credit == OPEN_STREET_MAP:
        credit = f'<a href="https://www.openstreetmap.org/copyright" target="_blank">{credit}</a>'
    drawn = [(layer.label, layer.lines, layer.colour, True) for layer in layers(implied)[:2]]
    drawn += [("Invented", _bent(implied, implied.invented), _INVENTED, True)]
    drawn += [(f"Invented: {name}", _bent(m, m.invented), PALETTE[0], False) for name, m in others.items()]
    for label, lines, colour, shown in drawn:
        # Leaflet takes a layer's name as HTML.
        group = folium.FeatureGroup(html.escape(label), show=shown).add_to(page)
        if len(lines):
            places = projection.to_degrees(_traced(lines))
            line = folium.PolyLine(places.round(5).tolist(), color=colour, weight=1.2)
            # On the line, since Leaflet never sees the options that folium gives a group.
            line.options["attribution"] = credit
            line.add_to(group)
    folium.LayerControl(collapsed=False).add_to(page)
    places = projection.to_degrees(list(implied._plan.points.values()))
    page.fit_bounds([places.min(0).tolist(), places.max(0).tolist()])
    return page
