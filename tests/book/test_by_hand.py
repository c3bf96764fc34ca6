"""Chapters as a student runs them: in her own copies, out of order, and interrupted."""

import itertools
import json
import os
import re
import shutil

import nbformat
import pytest
from chapters import LEAST, TINY
from front_end import kernel
from nbformat.v4 import new_markdown_cell
from toybook import add_chapter, cli

from agentmodels.book._chapters import select
from agentmodels.book._runner.copies import make_copies

START = """\
from agentmodels.book import start_chapter
run = start_chapter(name, seed=seed, sizes=sizes)
size = run.sizes(items=(10, 20, 30), other=(1, 2, 3))"""
DEFINE = "def draw():\n    return [seed] * size.items"
DRAW, STORE, SUM = "drawn = draw()", "kept = {}", "kept['total'] = sum(drawn)"
FIRST = 'run.finding("first", "A.", drawn, kind="descriptive", controls={"c": kept["total"]}, unit="u")'
SECOND = 'run.finding("second", "B.", [1] * 9, kind="descriptive", controls={"c": 0})'
FINISH = "run.finish()"
TOY = [START, DEFINE, DRAW, STORE, SUM, FIRST, SECOND, FINISH]
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTMODELS_CACHE", str(folder / "cache"))
        patch.setenv("OMP_NUM_THREADS", "1")
        with kernel(folder) as front:
            patch.undo()
            yield front, folder


@pytest.fixture(params=["no ids", "JupyterLab", "Colab"])
def toy(shared, request):
    front, folder = shared
    front.client_kind, name = request.param, f"toy{next(NUMBERS)}"
    front.run_all([f"seed = 1\nsizes = {{}}\nname = {name!r}", *TOY])
    assert "seed 1." in banner(front)
    return front, lambda: json.loads((folder / "findings" / f"{name}.json").read_text())


def banner(front, start=START):
    return front.outputs[start][0]["data"]["text/plain"]


def refusal(front, finish=FINISH):
    assert front.run(finish) is None
    (line,) = (output["data"]["text/plain"] for output in front.outputs[finish])
    return line.startswith("Nothing was saved") and "Run All" in line and "\n" not in line


@pytest.mark.parametrize(
    "done",
    [
        ["seed = 2"],
        ["seed = 2", DRAW, SUM, FIRST],
        ["seed = 2", START],
        ["seed = 2", START, FIRST, SECOND],
        ["seed = 2", START, DEFINE, DRAW, STORE, SUM, FIRST],
        ["seed = 2", START, DEFINE, STORE, SUM, DRAW, FIRST, SECOND],
        ["seed = 2", *TOY[:-1], DRAW],
        ["seed = 2", *TOY[:3], "seed = 3", *TOY[3:-1]],
        ["sizes['items'] = 12"],
        ["size.items = 12", DRAW, SUM, FIRST],
        [DRAW, SUM, FIRST, SECOND],
    ],
)
def test_only_a_run_from_top_to_bottom_is_saved(toy, done):
    front, saved = toy
    before = saved()
    front.run_all(done)
    assert refusal(front) and saved() == before
    assert "seed" not in banner(front)
    front.run_all(["seed = 4", *TOY, FINISH])
    assert saved()["run"]["seed"] == saved()["findings"][0]["value"] == 4 and "seed 4." in banner(front)


def test_an_edited_cell_is_saved_only_with_all_the_others(toy):
    front, saved = toy
    edited = DRAW + " * 2"
    front.ids[edited] = front.ids[DRAW]
    front.run_all([edited])
    assert refusal(front) and saved()["findings"][0]["n"] == 10
    front.run_all([START, DEFINE, edited, "a_new_cell = 1", *TOY[3:]])
    assert saved()["findings"][0]["n"] == 20


def test_a_new_cell_may_run_others_and_must_run_from_then_on(toy):
    front, saved = toy
    new = "%%capture\ndrawn = [0] * 20"
    front.run_all([*TOY[:3], new, *TOY[3:]])
    assert saved()["findings"][0]["n"] == 20
    front.run_all(TOY[:-1])
    assert refusal(front)
    if front.client_kind != "no ids":
        front.run_all([*TOY[:2], new, *TOY[2:]])
        assert saved()["findings"][0]["n"] == 10


def test_what_an_interrupted_cell_left_is_not_saved(toy):
    front, _ = toy
    slow = "import time\ndrawn = [0] * 9\nprint('now', flush=True) or time.sleep(600)"
    for cell in (slow, "drawn = ("):
        front.run_all(TOY[:3])
        assert front.run(cell, interrupt_on="now").startswith(("KeyboardInterrupt", "SyntaxError"))
        front.run_all(TOY[3:-1])
        assert refusal(front)


def test_an_interrupt_lets_an_import_finish_so_that_the_cell_runs_again(tmp_path):
    # Like torch, it cannot be imported a second time.
    (tmp_path / "fragile.py").write_text(
        "import sys, threading, time\nbefore = threading.active_count()\n"
        "assert not hasattr(sys, 'begun')\nsys.begun = True\n"
        "print('now', flush=True)\nwhile threading.active_count() == before: time.sleep(0.001)"
    )
    cell = "import agentmodels.book\nimport fragile, time\n"
    cell += "for _ in range(waits): time.sleep(0.01)\nprint('went on')"
    with kernel(tmp_path) as front:
        front.run("waits = 60_000")
        assert front.run(cell, interrupt_on="now").startswith("KeyboardInterrupt")
        front.run("waits = 0")
        assert "went on" not in str(front.outputs[cell])
        assert front.run(cell) is None and "went on" in str(front.outputs[cell])


def test_progress_is_shown_and_leaves_nothing_in_the_notebook(shared):
    front, _ = shared
    front.run("import agentmodels.book")
    begin = "from tqdm.auto import tqdm\nbar = tqdm(total=3, desc='Toiling')"
    front.run(begin)
    assert "Toiling" in front.outputs[begin][0]["data"]["text/plain"]
    front.run("bar.close()")
    assert [output["data"] for output in front.outputs[begin]] == [{}] and not front.outputs["bar.close()"]


def test_a_real_chapter_is_saved_only_under_the_seed_that_made_it(shared):
    front, folder = shared
    (chapter,) = select(["persona_arithmetic"])
    cells = [cell for cell in nbformat.read(chapter.source, 4).cells if cell.cell_type == "code"]
    front.client_kind = "JupyterLab"
    front.ids |= {cell.source: cell.id for cell in cells}
    parameters = f"{cells[1].source}\nsizes = {TINY[chapter.name] | LEAST[chapter.name]}"
    start, *body, finish = (cell.source for cell in cells[2:])
    front.run_all([parameters, start])
    assert refusal(front, finish) and not chapter.findings_in(folder).exists()
    front.run_all([start, *body, finish])
    assert re.fullmatch("This is your own run: a quick run .* wide intervals.", banner(front, start))
    assert "widget" not in str([front.outputs[cell] for cell in body])

    front.run_all([f"{parameters}\nseed = 1", start, *(cell for cell in body if "finding(" in cell)])
    assert refusal(front, finish) and "seed" not in banner(front, start)
    assert json.loads(chapter.findings_in(folder).read_text())["run"]["seed"] == 0


def test_in_a_fresh_kernel_cells_may_have_been_removed_unless_findings_would_be_lost(shared, tmp_path):
    front, folder = shared
    (folder / "findings").mkdir(exist_ok=True)
    for name, kept in [("bdi_world", False), ("why_models_fail", True)]:
        (chapter,) = select([name])
        if kept:
            shutil.copy(chapter.edition_findings, chapter.findings_in(folder))
        front.run_all([f"seed, sizes, name = 0, {{}}, {name!r}", START, SECOND, FINISH])
        assert ("second" in chapter.findings_in(folder).read_text().split('"')) != kept
        assert "seed" not in banner(front)


@pytest.mark.parametrize(
    "content", ["", "notes", "[]", "{}", "3", '{"nbformat": 4}', '{"nbformat": 4, "cells": 1}']
)
def test_a_copy_that_is_not_a_notebook_is_named_and_left(book, tmp_path, content):
    add_chapter(book, "01_first")
    (path := tmp_path / "01_first.ipynb").write_text(content)
    (note,) = make_copies(tmp_path, [])
    assert "is not a notebook" in note and path.read_text() == content


def test_the_lab_opens_copies_that_keep_her_edits_until_she_asks_for_fresh_ones(book, monkeypatch, capsys):
    opened = []
    monkeypatch.setattr(os, "execv", lambda _, command: opened.append(command[-1]))
    monkeypatch.setattr("agentmodels._errors.find_spec", lambda _: True)
    for stem in ("01_first", "02_second"):
        add_chapter(book, stem)
    edition = (book / "notebooks" / "01_first.ipynb").read_text()
    cli("lab")
    copies = sorted((folder := book.parent / "my-notebooks").iterdir())
    for path in copies:
        notebook = nbformat.read(path, 4)
        notebook.cells.append(new_markdown_cell("My note"))
        nbformat.write(notebook, path)
    add_chapter(book, "02_second", "newer = 1")
    cli("lab")
    assert opened == [str(folder)] * 2 and all("My note" in path.read_text() for path in copies)
    assert capsys.readouterr().out.startswith("The book has a newer second")
    cli("lab", "--fresh", "first")
    cli("lab", "--fresh", "first")
    assert ["My note" in path.read_text() for path in copies] == [False, True]
    assert "My note" in (folder / "earlier" / "01_first-1.ipynb").read_text()
    assert cli("lab", "--fresh", "--folder", book / "notebooks") == 2
    assert (book / "notebooks" / "01_first.ipynb").read_text() == edition
