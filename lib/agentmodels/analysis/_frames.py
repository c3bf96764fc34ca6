"""A figure with a picker or a slider. Every frame is drawn beforehand, so it needs no kernel or network."""

import base64
import html
import io
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from IPython.display import display
from matplotlib.figure import Figure
from PIL import Image

from agentmodels._errors import AgentModelsError
from agentmodels.analysis._html import block, escape

_LIMIT = 1_000_000
# The markup is only the still, and this adds the controls, so none is left dead where scripts are removed.
# It finds its figures by their data: ids would clash, and not every front end runs a script in place.
_SCRIPT = """<script>document.querySelectorAll("[data-am-frames]").forEach(root => {
  const {controls, frames} = JSON.parse(root.dataset.amFrames), [image, panel, caption] = root.children;
  delete root.dataset.amFrames;
  const add = (to, tag, props) => to.appendChild(Object.assign(document.createElement(tag), props));
  panel.replaceChildren();
  // JupyterLab must not take keys for its cell shortcuts, or a click as a reason to focus the cell.
  panel.onkeydown = panel.onmousedown = event => event.stopPropagation();
  panel.setAttribute("data-lm-suppress-shortcuts", "true");
  panel.style.colorScheme = "light"; // the site puts outputs on a pale ground even in its dark theme
  const readers = controls.map(({slides, label, names, at}) => {
    const row = add(panel, "label", {textContent: label + ": ", style: "display:block;margin:.4em 0 0"});
    const style = "display:block;box-sizing:border-box;width:100%;height:44px;margin:0;font-size:16px";
    const value = add(row, "b", {ariaHidden: "true"});
    const input = slides ? add(row, "input", {type: "range", max: names.length - 1, style})
                         : add(row, "select", {style});
    if (!slides) names.forEach((name, index) => input.add(new Option(name, index)));
    input.value = at;
    return before => {
      if (slides) input.ariaValueText = value.textContent = names[input.value];
      return before * names.length + Number(input.value);
    };
  });
  panel.oninput = () => {
    const [source, text] = frames[readers.reduce((index, read) => read(index), 0)];
    image.src = "data:image/webp;base64," + source;
    if (caption.textContent !== text) caption.textContent = text;
  };
  panel.oninput();
  caption.setAttribute("role", "status");
})</script>"""


def show_frames(
    draw: Callable[..., Figure],
    alt: str,
    *,
    picker: tuple[str, Iterable[Any]] | None = None,
    slider: tuple[str, Iterable[Any]] | None = None,
    caption: Callable[..., str | list[str]] | None = None,
    start: Sequence[Any] | None = None,
) -> None:
    """Display a figure with a picker, a slider or both, each given as `(label, values)`, in its own cell.

    `draw` and `caption` get one value for each control, the picker's first. `start` holds the values that
    are shown at first, and as a still picture where scripts cannot run. A caption that is a list has a
    line for each of its texts. The whole must fit in 1 MB.
    """
    given = {k: _control(k, pair) for k, pair in [("picker", picker), ("slider", slider)] if pair is not None}
    if not given:
        raise AgentModelsError("Give a picker, a slider or both. For a single figure, use show.")
    if not (callable(draw) and (caption is None or callable(caption)) and isinstance(alt, str) and alt):
        raise AgentModelsError(
            "draw and caption must be functions, and alt a text that describes the figure."
        )
    choices = list(itertools.product(*(values for _, values in given.values())))
    opening = choices[0] if start is None else tuple(start) if isinstance(start, Iterable) else None
    if opening not in choices:
        raise AgentModelsError(f"start needs a value of each control, such as {choices[0]}, not {start!r}.")
    first, frames, size = choices.index(opening), list[tuple[str, str]](), 0
    for index, chosen in enumerate(choices):
        image = _picture(draw(*chosen))
        frames.append((_encoded(image, "webp"), _lines(caption(*chosen)) if caption else ""))
        size += len(html.escape(json.dumps(frames[-1])))
        if index == first:
            still, width, shape = _encoded(image, "png"), round(image.width / 1.5), image.size
        _check_size(size, index + 1, len(choices))
    controls = [
        {"slides": kind == "slider", "label": _plain(label), "names": [*map(_plain, values)]}
        | {"at": values.index(value)}
        for (kind, (label, values)), value in zip(given.items(), opening, strict=True)
    ]
    state = "; ".join(f"{_plain(c[0])}: {_plain(v)}" for c, v in zip(given.values(), opening, strict=True))
    payload = html.escape(json.dumps({"controls": controls, "frames": frames}))
    # A fixed shape keeps the controls still under a finger, even if the frames differ in size.
    fit = f"max-width:100%;height:auto;aspect-ratio:{shape[0]}/{shape[1]};object-fit:contain"
    words = "<br>".join(map(escape, frames[first][1].split("\n")))
    page = block(
        f'<div data-am-frames="{payload}" style="max-width:{max(width, 320)}px;padding:3px">'
        f'<img src="data:image/png;base64,{still}" alt="{escape(alt)}" width="{width}" style="{fit}">'
        f'<div>{escape(state)}</div><div style="white-space:pre-wrap">{words}</div></div>',
        "overflow-wrap:anywhere",
    )
    text = "\n".join(filter(None, [alt, state, frames[first][1]]))
    data = {"text/html": page + _SCRIPT, "image/png": still, "text/plain": text}
    _check_size(len(json.dumps(data)), len(choices), len(choices))
    display(data, metadata={"image/png": {"alt": alt, "width": width}}, raw=True)


def _control(kind: str, pair: object) -> tuple[str, list[Any]]:
    match pair:
        case (str(label), Iterable() as values) if label and not isinstance(values, str | set | frozenset):
            if listed := list(values):
                return label, listed
    raise AgentModelsError(f'{kind} needs a label and a list of values, such as ("Layer", [0, 4, 8]).')


def _picture(figure: object) -> Image.Image:
    """As sharp as in `show`. A palette nearly halves the size without blurring lines."""
    if not isinstance(figure, Figure):
        raise AgentModelsError(f"draw must return a matplotlib Figure, not {type(figure).__name__}.")
    plt.close(figure)
    figure.savefig(file := io.BytesIO(), format="png", dpi=150, facecolor="white")
    return Image.open(file).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)


def _encoded(image: Image.Image, kind: str) -> str:
    image.save(file := io.BytesIO(), kind, lossless=True)
    return base64.b64encode(file.getvalue()).decode()


def _plain(value: object) -> str:
    """With line breaks and control characters marked, as in the book's other text."""
    return html.unescape(escape(f"{value:g}" if isinstance(value, float) else value))


def _lines(caption: object) -> str:
    return "\n".join(map(_plain, caption if isinstance(caption, list) else [caption]))


def _check_size(size: int, drawn: int, total: int) -> None:
    if size >= _LIMIT:
        advice = "Give the controls fewer values, draw a smaller or plainer figure, or shorten the captions."
        raise AgentModelsError(f"The figure passed 1 MB at frame {drawn} of {total}. {advice}")
