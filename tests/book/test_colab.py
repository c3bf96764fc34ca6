import importlib.util
import os
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from threading import Thread

import nbformat
import pytest
from bs4 import BeautifulSoup
from toybook import add_chapter, cli

import agentmodels as am
from agentmodels.book._chapters import select
from agentmodels.book._site.repository import repository


def add_remote(book, address):
    for command in (["init", "-q"], ["remote", "add", "origin", address]):
        subprocess.run(["git", "-C", book, *command], check=True)


def linked(book):
    assert cli("publish", "--links") == 0
    return nbformat.read(book / "notebooks" / "01_first.ipynb", 4)


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("git@example.org:us/book.git", "https://example.org/us/book"),
        ("ssh://git@example.org:22/us/book", "https://example.org/us/book"),
        ("https://me:secret@example.org/us/book.git/", "https://example.org/us/book"),
        ("/a/local/folder", None),
        ("file:///a/local/folder", None),
        ('https://example.org/us/"; print(1)', None),
    ],
)
def test_a_remote_gives_only_an_address_that_a_stranger_could_use(book, remote, url):
    add_remote(book, remote)
    assert getattr(repository(), "url", None) == url


def test_the_setting_comes_before_the_remote_and_a_bad_one_is_refused(book):
    add_remote(book, "https://example.org/us/book")
    (book / "_config.yml").write_text("repository: {url: 'https://example.org/ours', branch: first}")
    assert (repository().url, repository().branch) == ("https://example.org/ours", "first")
    (book / "_config.yml").write_text("repository: {url: ours}")
    with pytest.raises(am.AgentModelsError, match="needs the url"):
        repository()


def test_links_follow_the_repository_and_leave_the_published_code_as_it_was(book):
    add_chapter(book, "01_first")
    digest = select()[0].steps
    before = linked(book)
    assert 'REPOSITORY = ""' in before.cells[2].source and "/github/" not in before.cells[1].source
    add_remote(book, "git@github.com:owner/name.git")
    after = linked(book)
    assert "/github/owner/name/blob/main/notebooks/01_first.ipynb)" in after.cells[1].source
    assert len(after.cells) == len(before.cells) and select()[0].steps == digest


def test_the_set_up_cell_installs_only_what_is_missing_and_pins_torch_and_numpy(book, monkeypatch):
    add_chapter(book, "01_first")
    nowhere = linked(book).cells[2].source
    add_remote(book, "https://example.org/us/book")
    cell, commands, find = linked(book).cells[2].source, [], importlib.util.find_spec

    def pip(command, **_):
        commands.append(command)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", pip)
    exec(cell, {})
    assert not commands
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "agentmodels" and find(name))
    exec(cell, {})
    pins = [f"{name}=={version(name)}" for name in ("numpy", "torch")]
    assert commands[0][3:] == ["install", "agentmodels @ git+https://example.org/us/book@main", *pins]
    with pytest.raises(RuntimeError, match="beside this notebook, or set SITE"):
        exec(nowhere, {})


@pytest.mark.parametrize(
    ("missing", "source"), [("folium", "=={}"), ("agentmodels", "@ https://a.example/downloads")]
)
def test_the_streets_chapter_installs_its_extra_even_after_another_chapter(
    scratch_folder, monkeypatch, missing, source
):
    cells = nbformat.read(select(["world_models_streets"])[0].source, 4).cells
    cell = next(cell.source for cell in cells if cell.id == "set-up").replace(
        'SITE = ""', 'SITE = "https://a.example"'
    )
    commands, find = [], importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != missing and find(name))
    monkeypatch.setattr(
        subprocess, "run", lambda pip, **_: commands.append(pip) or subprocess.CompletedProcess(pip, 0)
    )
    exec(cell, {})
    assert commands[0][4].startswith(f"agentmodels[interop] {source.format(version('agentmodels'))}")


def test_a_notebook_from_the_site_installs_the_package_that_the_site_carries(book, tmp_path):
    add_chapter(book, "01_first")
    (book / "data" / "private.csv").write_text("mine")
    assert cli("render", "--strict") == 0
    page = Path("_build/html/notebooks/01_first.html").resolve()
    links = BeautifulSoup(page.read_text(), "html.parser").article("a", download=True)
    notebook, wheel = (page.parent / link["href"] for link in links)
    setup = next(cell.source for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code")
    # A pip that may fetch nothing but the package itself.
    variables = {"PIP_NO_DEPS": "1", "PIP_NO_INDEX": "1", "PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "venv", fresh := tmp_path / "fresh"], check=True)
    python = partial(subprocess.run, cwd=fresh, env=variables, capture_output=True, text=True)

    def check_installed_by(setup):
        ended = python(
            [fresh / "bin/python", "-c", f"{setup}\nprint(*importlib.metadata.files('agentmodels'))"]
        )
        wanted = {"agentmodels/cli.py", "agentmodels/_sources/notebooks/01_first.ipynb"}
        assert wanted <= set(ended.stdout.split()), ended.stderr
        assert "private.csv" not in ended.stdout and (fresh / "bin" / "agentmodels").exists()

    handler = partial(SimpleHTTPRequestHandler, directory=page.parents[1])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        check_installed_by(setup.replace('SITE = ""', f'SITE = "http://127.0.0.1:{server.server_port}/"'))
        server.shutdown()
    python([fresh / "bin/pip", "uninstall", "--yes", "agentmodels"], check=True)
    shutil.copy(wheel, fresh / wheel.name.replace(".whl", " (1).whl"))
    check_installed_by(setup)
