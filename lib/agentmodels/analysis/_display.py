"""Showing figures, tables and coloured text in a notebook."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError
from agentmodels.analysis._html import PALETTE, block, escape, table
from agentmodels.analysis._wording import NO_INTERVAL

_TINTS = LinearSegmentedColormap.from_list("tints", ["#EE9655", "#FFFFFF", PALETTE[5]])


def show(figure: Figure, alt: str) -> None:
    """Display a figure with its alt text, and close it. Give each figure a cell of its own."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, facecolor="white", metadata={"Software": None})
    plt.close(figure)
    shown = {"alt": alt, "width": round(figure.get_figwidth() * 100)}
    data = {"image/png": base64.b64encode(image.getvalue()).decode(), "text/plain": alt}
    display(data, metadata={"image/png": shown}, raw=True)


def show_table(rows: Sequence[Mapping[str, object]], formats: Mapping[str, str] | None = None) -> None:
    """Display records as a table. `formats` gives a column's format spec. Intervals go under values."""

    def forms(column: str, value: Any) -> tuple[str, str]:
        """As text, and as HTML."""
        spec = (formats or {}).get(column, "")
        if not hasattr(value, "low"):
            return format(value, spec), escape(format(value, spec))
        if math.isnan(value.value):
            return "no trials", "no trials"
        mean, span = f"{value.value:{spec}}", f"{value.low:{spec}} to {value.high:{spec}}"
        span = span if value.low < value.high else NO_INTERVAL
        return f"{mean} ({span})", f'{mean}<br><small style="white-space:nowrap;opacity:.75">{span}</small>'

    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [
        [forms(column, row[column]) if column in row else ("", "") for column in columns] for row in rows
    ]
    text = pd.DataFrame([[plain for plain, _ in row] for row in cells], columns=columns).to_string(
        index=False
    )
    page = block(table(columns, [[marked for _, marked in row] for row in cells]))
    display({"text/html": page, "text/plain": text}, raw=True)


def show_tokens(tokens: Sequence[str], values: ArrayLike, *, scale: float | None = None) -> None:
    """Display text with each token tinted by its value: orange at -`scale`, white at 0, blue at `scale`.

    By default the scale is 1, or the largest value if that is more. A token's tooltip has its value.
    """
    levels = as_array(values, float)
    if levels.shape != (len(tokens),):
        raise AgentModelsError(f"There are {len(tokens)} tokens, but values has shape {levels.shape}.")
    if not np.isfinite(levels).all() or not (scale is None or scale > 0):
        raise AgentModelsError("The values must be finite, and the scale above 0.")
    tints = (levels / (scale or np.abs(levels).max(initial=1))).clip(-1, 1)
    colours = [f"background:{to_hex(_TINTS((tint + 1) / 2))};color:#111" for tint in tints]
    titles = [format(level, "+.2g" if 0 < abs(level) < 0.1 else "+.2f") for level in levels]
    spans = "".join(
        f'<span title="{title}" style="{colour};padding:.15em 0">{escape(token)}</span>'
        for token, title, colour in zip(tokens, titles, colours, strict=True)
    )
    style = "white-space:pre-wrap;line-height:1.9;margin:.3em 0"
    display({"text/html": block(spans, style), "text/plain": "".join(tokens)}, raw=True)


def show_dialogue(speakers: Sequence[str], turns: Iterable[tuple[int, str, str]]) -> None:
    """Display two speakers side by side. A turn is the speaker's number, a thought and an utterance."""
    if len(speakers) != 2:
        raise AgentModelsError(f"A dialogue has two speakers, not {len(speakers)}.")

    def side(speaker: int, content: str) -> str:
        edge = f"border-left:3px solid {PALETTE[speaker]};background:{PALETTE[speaker]}14"
        place = f"width:62%;margin:.4em {'0 .4em auto' if speaker else 'auto .4em 0'};overflow-wrap:anywhere"
        return f'<div style="{place};{edge};padding:.4em .7em;border-radius:4px">{content}</div>'

    heads = "".join(
        f'<div style="flex:1;border-bottom:3px solid {PALETTE[n]}"><b>{escape(name)}</b></div>'
        for n, name in enumerate(speakers)
    )
    parts, lines = [f'<div style="display:flex;gap:1.5em">{heads}</div>'], []
    for speaker, thought, utterance in turns:
        inner = f'<div style="opacity:.75;font-style:italic"><small>Thinks: {escape(thought)}</small></div>'
        parts.append(side(speaker, f"{inner}<div>“{escape(utterance)}”</div>"))
        lines.append(f'{speakers[speaker]}: ({thought}) "{utterance}"')
    display({"text/html": block("".join(parts)), "text/plain": "\n".join(lines)}, raw=True)
