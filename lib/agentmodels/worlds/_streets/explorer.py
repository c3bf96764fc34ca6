"""Implied maps that a reader can zoom and pan. They are inline SVG, so they need no kernel or network."""

from collections.abc import Iterable, Mapping

import numpy as np
from IPython.display import display

from agentmodels.analysis._html import block, escape
from agentmodels.worlds._streets.drawing import Implied, Layer, layers

_SPAN = 10_000  # whole-number coordinates keep the page small
# The markup is only the still, and this adds the controls, so none is left dead where scripts are removed.
_SCRIPT = """<script>document.querySelectorAll("[data-am-map]").forEach(root => {
  delete root.dataset.amMap;
  const [panel, svg] = root.children, box = svg.viewBox.baseVal, home = svg.getAttribute("viewBox");
  const [left, top, widest, tallest] = home.split(" ").map(Number);
  const maps = [...svg.querySelectorAll("g")], held = new Map();
  const style = "min-width:44px;height:44px;max-width:100%;margin:0 4px 4px 0;font-size:16px";
  const add = (tag, props) => panel.appendChild(Object.assign(document.createElement(tag), {style}, props));
  const at = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
  const move = (x, y) => {
    box.x = Math.max(Math.min(box.x + x, left + widest - box.width), left);
    box.y = Math.max(Math.min(box.y + y, top + tallest - box.height), top);
  };
  const zoom = (by, {x, y} = {x: box.x + box.width / 2, y: box.y + box.height / 2}) => {
    by = Math.min(Math.max(by, box.width / widest), 100 * box.width / widest);
    box.x = x + (box.x - x) / by, box.y = y + (box.y - y) / by, box.width /= by, box.height /= by;
    move(0, 0);
    svg.style.strokeWidth = Math.min(0.5 * Math.sqrt(widest / box.width), 1.2) * +svg.dataset.weight + "px";
  };
  panel.replaceChildren();
  root.style.colorScheme = "light";
  root.setAttribute("data-lm-suppress-shortcuts", "true");
  root.onmousedown = event => event.stopPropagation();
  const picker = add("select", {ariaLabel: "Map"});
  maps.forEach(map => picker.add(new Option(map.dataset.name)));
  picker.oninput = () => maps.forEach((g, n) => g.style.display = n == picker.selectedIndex ? "" : "none");
  add("button", {textContent: "+", ariaLabel: "Zoom in", onclick: () => zoom(2)});
  add("button", {textContent: "\\u2212", ariaLabel: "Zoom out", onclick: () => zoom(0.5)});
  add("button", {textContent: "Reset", onclick: () => { svg.setAttribute("viewBox", home); zoom(1); }});
  svg.tabIndex = 0, svg.style.cursor = "grab", svg.style.touchAction = "pan-x pan-y";
  // One finger scrolls the page, and two move the map.
  svg.addEventListener("touchmove", event => {
    if (event.targetTouches.length > 1 && event.cancelable) event.preventDefault();
  }, {passive: false});
  svg.onpointerdown = event => { svg.setPointerCapture(event.pointerId); held.set(event.pointerId, event); };
  svg.onpointerup = svg.onpointercancel = event => held.delete(event.pointerId);
  svg.onpointermove = now => {
    const before = held.get(now.pointerId), other = [...held.values()].find(touch => touch != before);
    if (!before) return;
    held.set(now.pointerId, now);
    const apart = touch => Math.hypot(touch.x - other.x, touch.y - other.y) + 1;
    if (!other && now.pointerType == "touch") return;
    const from = at(before.x, before.y), to = at(now.x, now.y);
    move((from.x - to.x) / held.size, (from.y - to.y) / held.size);
    if (other) zoom(apart(now) / apart(before), at((now.x + other.x) / 2, (now.y + other.y) / 2));
  };
  svg.ondblclick = event => zoom(2, at(event.x, event.y));
  // Until the map is clicked, the wheel goes on scrolling the page.
  svg.addEventListener("wheel", event => {
    if (document.activeElement != svg && !event.ctrlKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, at(event.x, event.y));
  }, {passive: false});
  svg.onkeydown = event => {
    const way = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]}[event.key];
    if (!way) return;
    event.preventDefault();
    const step = Math.min(box.width, box.height) / 8;
    move(way[0] * step, way[1] * step);
  };
})</script>"""


def show(maps: Mapping[str, Implied]) -> None:
    title, first = next(iter(maps.items()))
    plan = first._plan
    points = np.array(list(plan.points.values()))
    scale = _SPAN / (np.ptp(points, axis=0).max() or 1) * np.array([1, -1])
    corner, size = (points * scale).min(0), np.ptp(points * scale, axis=0)

    def strokes(layer: Layer) -> set[str]:
        lines = (layer.lines * scale - corner).round().astype(int)
        lines[:, 1:] -= lines[:, :1]
        form = "M{} {}l{} {}" if lines.shape[1] == 2 else "M{} {}q{} {} {} {}"
        return {form.format(*line.ravel()).replace(" -", "-") for line in lines}

    drawn = {name: layers(each) for name, each in maps.items()}
    true, *invented = drawn[title][1]._replace(label="True street"), *drawn[title][2:]
    streets = {name: strokes(unused) | strokes(used) for name, (unused, used, *_) in drawn.items()}
    shared = set.intersection(*streets.values())
    groups = "".join(
        f'<g data-name="{escape(name)}" style="{"display:none" * (name != title)}">'
        + _path(streets[name] - shared, true)
        + "".join(_path(strokes(layer), layer) for layer in its_layers[2:])
        + "</g>"
        for name, its_layers in drawn.items()
    )
    alt, margin = f"A map of true and invented streets, with north at the top: {title}", _SPAN // 40
    weight = 1 if len(points) > 1000 else 2
    width, height = (size + 2 * margin).round()
    svg = (
        f'<svg viewBox="{-margin} {-margin} {width:g} {height:g}" role="img" '
        f'aria-label="{escape(alt)}" data-weight="{weight}" style="display:block;box-sizing:border-box;'
        f'width:100%;height:min(70vh,640px);border:1px solid #888;stroke-width:{weight / 2}px">'
        f"{_path(shared, true)}{groups}</svg>"
    )
    page = block(
        f"<div data-am-map><div>{escape(title)}</div>{svg}{_legend([true, *invented])}"
        f"<div><small>{escape(plan.credit)}</small></div></div>",
        "background:white;color:black;padding:4px",
    )
    display({"text/html": page + _SCRIPT, "text/plain": alt}, raw=True)


def _path(strokes: set[str], layer: Layer) -> str:
    # A heavier line keeps its own width, so that it stands out at any zoom.
    style = f' stroke-width="{0.7 * layer.weight:g}"' if layer.weight > 1 else ""
    style += ' stroke-dasharray="2 2"' * layer.dotted
    steps = "".join(sorted(strokes))
    return (
        f'<path d="{steps}" fill="none" stroke="{layer.colour}" vector-effect="non-scaling-stroke"{style}/>'
    )


def _legend(shown: Iterable[Layer]) -> str:
    return " ".join(
        '<span style="white-space:nowrap;margin-right:1em"><svg width="28" height="10" aria-hidden="true">'
        f"{_path({'M0 5h28'}, layer)}</svg> {layer.label}</span>"
        for layer in shown
    )
