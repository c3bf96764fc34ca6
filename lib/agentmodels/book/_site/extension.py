"""A Sphinx extension for the book's pages: names link to the API reference, and intervals keep to a line."""

import re
from collections.abc import Mapping

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

# What the manual's examples call their objects.
_VARIABLES = {"lm": "LanguageModel", "probes": "Probes", "run": "Run", "score": "Score"}
_NAME = re.compile(r"([A-Za-z][\w.]*)(\(.*)?", re.DOTALL)
_ROOT = re.compile(r"^(am|agentmodels)\.")
_INTERVAL = re.compile(r"(?<=[\d%]) to (?=[+−-]?\d)")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-resolved", _link_names)
    app.connect("doctree-resolved", _join_intervals)
    return {"parallel_read_safe": True}


def entry_for(code: str, entries: Mapping[str, object]) -> str | None:
    """The one entry that a piece of code names. A plain word may as well be a column or a parameter."""
    if not (match := _NAME.fullmatch(code)) or (match[1].isalpha() and match[1].islower() and not match[2]):
        return None
    path = _ROOT.sub("", match[1])
    owner, _, member = path.partition(".")
    # `lm.` begins both a model's method and a name in that package.
    for ending in (f"{_VARIABLES.get(owner, owner)}.{member}", path):
        found = [name for name in entries if name.endswith(f".{ending}")]
        if f"agentmodels.{ending}" in found:
            return f"agentmodels.{ending}"
        if len(found) == 1:
            return found[0]
    return None


def _link_names(app: Sphinx, page: nodes.document, name: str) -> None:
    entries = app.env.domaindata["py"]["objects"]
    for code in list(page.findall(nodes.literal)):
        if isinstance(code.parent, nodes.reference | nodes.title):
            continue
        if (found := entry_for(code.astext(), entries)) and (entry := entries[found]).docname != name:
            code.replace_self(make_refnode(app.builder, name, entry.docname, entry.node_id, code.deepcopy()))


def _join_intervals(_app: Sphinx, page: nodes.document, _name: str) -> None:
    for text in list(page.findall(nodes.Text)):
        parent = text.parent
        is_literal = isinstance(parent, nodes.literal | nodes.literal_block)
        is_code = is_literal and "stream" not in parent["classes"]
        if not is_code and (joined := _INTERVAL.sub("\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}", text)) != text:
            parent.replace(text, nodes.Text(joined))
            # Sphinx styles a printed block only while the two agree.
            parent.rawsource = parent.astext()
