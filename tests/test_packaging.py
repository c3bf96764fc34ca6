import subprocess
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions, requires

import networkx as nx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import agentmodels as am
from agentmodels._files import sources_root
from agentmodels.book._site.downloads import _files


def test_the_package_caps_nothing_and_the_constraints_pin_everything():
    project = tomllib.loads((sources_root() / "pyproject.toml").read_text())["project"]
    lines = (sources_root() / "constraints.txt").read_text().lower().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    extras = [line for group in project["optional-dependencies"].values() for line in group]
    for requirement in map(Requirement, {*project["dependencies"], *extras} - {"agentmodels[interop]"}):
        assert pins[requirement.name] in requirement.specifier
        assert requirement.name == "jupyter-book" or {part.operator for part in requirement.specifier} == {
            ">="
        }


def test_rendering_imports_nothing_that_make_read_does_not_install(tmp_path):
    wanted, installed = (sources_root() / "book" / "requirements.txt").read_text().splitlines()[1:], set()
    while wanted:
        if (name := canonicalize_name(wanted.pop())) not in installed:
            installed.add(name)
            needs = map(Requirement, requires(name) or [])
            wanted += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    absent = [
        module
        for module, homes in packages_distributions().items()
        if not {*installed, "agentmodels"} & set(map(canonicalize_name, homes))
    ]
    assert {"torch", "pandas", "scipy", "papermill", "pytest"} <= set(absent)
    script = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[2:])); from pathlib import Path; "
        "import agentmodels.cli; from agentmodels.book._site.render import _assemble; "
        "_assemble(Path(sys.argv[1]), Path(sys.argv[1], 'no run'))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path, *absent], check=True)
    assert "<svg" in (tmp_path / "book" / "comparison.md").read_text()


def test_the_sites_wheel_holds_all_that_is_tracked():
    listed = ["git", "-C", sources_root(), "ls-files", "lib", "data", "book", "notebooks/*.ipynb", "_*.yml"]
    tracked = set(subprocess.check_output(listed, text=True).split()) - {"book/requirements.txt"}
    assert tracked <= {path.relative_to(sources_root()).as_posix() for _, path in _files()}


def test_no_two_modules_share_a_name():
    names = Counter(path.stem.strip("_") for path in (sources_root() / "lib").rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["init"]


def test_what_needs_the_interop_extra_names_it_and_the_rest_works_without(tmp_path, monkeypatch):
    for name in ("folium", "gguf", "osmnx", "pyproj"):
        monkeypatch.setitem(sys.modules, name, None)
    streets = am.datasets.manhattan(data="builtin")
    (tmp_path / "town.osm").write_text("<osm/>")
    projected = nx.DiGraph([(1, 2)], crs="EPSG:32618")
    for name in "xy":
        nx.set_node_attributes(projected, {1: 0, 2: 90}, name)
    for job in (
        lambda: am.Steering.add("residual", 1, [1, 2], positions="all").to_gguf(tmp_path / "a.gguf"),
        lambda: am.datasets.city(tmp_path / "town.osm"),
        lambda: am.datasets.city("A place"),
        lambda: am.Streets.from_graph(projected),
        lambda: streets.implied_map([]).zoomable(),
    ):
        with pytest.raises(am.AgentModelsError, match=r"pip install 'agentmodels\[interop\]'"):
            job()
