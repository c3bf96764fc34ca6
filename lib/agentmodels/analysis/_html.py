"""HTML in which users' and models' text stays text. Styles are inline so that notebooks show them too."""

import html
from collections.abc import Iterable, Sequence

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
_CELL = "padding:.3em .6em;text-align:left;vertical-align:top;border-bottom:1px solid #8884"


def escape(text: object) -> str:
    """Text on one line of HTML, since a blank line would end a raw block in Markdown."""
    shown = "".join(c if c.isprintable() or c.isspace() else "\N{REPLACEMENT CHARACTER}" for c in str(text))
    return html.escape("\N{DOWNWARDS ARROW WITH CORNER LEFTWARDS} ".join(f"{shown}.".splitlines())[:-1])


def block(content: str, style: str = "") -> str:
    """A container whose dollar signs are not typeset as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto;{style}">{content}</div>'


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are HTML already. On a narrow screen the book's style sheet stacks them under their labels."""
    head = "".join(f'<th style="{_CELL}">{escape(name)}</th>' for name in header)
    body = "".join(
        "<tr>"
        + "".join(
            f'<td style="{_CELL}" data-label="{escape(name)}"><div>{cell}</div></td>'
            for name, cell in zip(header, row, strict=True)
        )
        + "</tr>"
        for row in rows
    )
    kind = "am-table am-wide" if len(header) > 3 else "am-table"
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
