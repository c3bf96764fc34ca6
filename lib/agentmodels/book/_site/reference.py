"""The manual's pages that are made from the source: the API reference, and the data sets' terms."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

from agentmodels.analysis._html import block, escape, table
from agentmodels.datasets._registry import registry

_PACKAGES = ("lm", "analysis", "automata", "datasets", "nets", "worlds", "book")


def api_reference() -> str:
    """Markdown for every public name. The source is parsed and not imported, which would load torch."""
    root: Any = griffe.load("agentmodels", search_paths=[Path(__file__).parents[3]], allow_inspection=False)
    exported = set(root.imports.values())
    index, parts = [], ["## agentmodels", _entry(root["AgentModelsError"], "agentmodels")]
    for package in (root[name] for name in _PACKAGES):
        names = sorted((name for name in package.imports if name[0] != "_"), key=str.casefold)
        homes = {name: root.path if f"{package.path}.{name}" in exported else package.path for name in names}
        links = (f"{{py:obj}}`~{home}.{name}`" for name, home in homes.items())
        index.append(f"**{package.name}:** {', '.join(links)}")
        parts += [f"## {package.path}", _prose(package)]
        parts += [_entry(package[name], home) for name, home in homes.items()]
    return "\n\n".join(filter(None, ["## Index", *index, *parts]))


def _entry(found: Any, module: str) -> str:
    members = found.all_members.items() if found.is_class else ()
    # A dataclass's fields are in its signature already.
    described = [
        _directive("```", "method" if member.is_function else "attribute", member, [], [])
        for name, member in members
        if name[0] != "_" and (member.is_function or member.docstring or "property" in member.labels)
    ]
    kind = "class" if found.is_class else "function" if found.is_function else "data"
    return _directive("````", kind, found, [f":module: {module}"], described)


def _directive(fence: str, kind: str, found: Any, options: list[str], members: list[str]) -> str:
    """One of Sphinx's own entries, which it gives an anchor, and a place in the index and in searches."""
    signature = found.name
    if found.is_attribute:
        options = [*options, f":type: {found.annotation}"] if found.annotation else options
    elif (words := list(_parameters(found))) or found.is_function:
        signature += f"({', '.join(words)})"
        signature += f" -> {found.returns}" if found.is_function and found.returns else ""
    head = "\n".join([f"{fence}{{py:{kind}}} {signature}", *options])
    return "\n\n".join(filter(None, [head, _prose(found), *members, fence]))


def _parameters(found: Any) -> Iterator[str]:
    kinds, starred = griffe.ParameterKind, False
    for parameter in found.parameters:
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not starred:
            yield "*"
        starred |= bool(stars) or parameter.kind is kinds.keyword_only
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default is not None and not stars else ""
        yield f"{stars}{parameter.name}{annotation}{default}"


def _prose(found: Any) -> str:
    paragraphs = found.docstring.value.split("\n\n") if found.docstring else []
    texts = (escape(" ".join(paragraph.split())) for paragraph in paragraphs)
    return "".join(f"<p>{re.sub('`(.+?)`', _as_code, text)}</p>" for text in texts)


def _as_code(quoted: re.Match[str]) -> str:
    return f'<code class="literal">{quoted[1]}</code>'


def data_sources() -> str:
    rows = [
        [f"{escape(entry['title'])}<br><code>{name}</code>", escape(entry["credit"]), escape(entry["terms"])]
        for name, entry in registry().items()
    ]
    return block(table(["Data set", "Credit", "Terms"], rows))
