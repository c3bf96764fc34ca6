"""The public names and ids are listed, so that a change to them shows, and gets its line in the changelog."""

import dataclasses
import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

from chapters import listed_findings

import agentmodels
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select
from agentmodels.cli import _parser

LIST = Path(__file__).with_name("public_surface.txt")


def arguments(name, function):
    yield name
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self" and not parameter.name.startswith("_"):
            place = "" if parameter.kind >= parameter.KEYWORD_ONLY else f"{index}: "
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({place}{parameter.name}{default})"


def members(name, value):
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from arguments(name, value)
    elif inspect.isclass(value) and not issubclass(value, Exception):
        yield from arguments(name, value)
        ours = [base for base in value.__mro__ if base.__module__.startswith("agentmodels")]
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        for member in {key for base in ours for key in vars(base)}.union(fields):
            if not member.startswith("_"):
                yield from members(f"{name}.{member}", getattr(value, member, None))
    else:
        yield name


def surface():
    found = pkgutil.walk_packages(agentmodels.__path__, "agentmodels.")
    for module in [agentmodels, *(importlib.import_module(m.name) for m in found if "._" not in m.name)]:
        for name in module.__all__:
            listed_above = module is not agentmodels and name in agentmodels.__all__
            yield from members(f"{module.__name__}.{name}", None if listed_above else getattr(module, name))
    for command, parser in _parser()._subparsers._group_actions[0].choices.items():
        yield from (
            f"agentmodels {command} {flag}" for action in parser._actions for flag in action.option_strings
        )
    for chapter in select():
        yield from (f"{chapter.name} -p {name} {kind}" for name, kind in chapter.parameters.items())
        yield from (f"{chapter.name} -p sizes {name}" for name in chapter.sizes)


def test_the_public_surface_is_the_listed_one():
    assert set(surface()) == set(LIST.read_text().splitlines())


def test_subpackages_are_attributes_and_are_loaded_only_when_used():
    script = (
        "import sys, agentmodels as am; listed = dir(am); assert 'torch' not in sys.modules; "
        "print(*(getattr(am, name).__name__ for name in listed if name in sys.argv))"
    )
    rooms = ["analysis", "automata", "book", "datasets", "lm", "nets", "worlds"]
    shown = subprocess.check_output([sys.executable, "-c", script, *rooms], text=True)
    assert shown.split() == [f"agentmodels.{room}" for room in rooms]


def test_the_edition_has_the_listed_findings():
    for chapter in select():
        always, sometimes = listed_findings(chapter.name)
        report = Report.load(chapter.edition_findings)
        found = {finding.id for finding in report.findings} - sometimes
        assert found == always
