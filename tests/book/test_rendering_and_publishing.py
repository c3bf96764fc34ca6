import json
import shutil
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from stored import holds
from toybook import add_chapter, cli

from agentmodels.book._chapters import select
from agentmodels.book._site.contents import contents
from agentmodels.book._site.pages import for_sphinx, page_for

FORMAT_1 = Path(__file__).parents[1] / "formats" / "findings-1.json"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
OUT = Path("_build")


def pretend_run(book, stem, given=None, stored=FORMAT_1, **run):
    """Add a chapter, and leave in OUT what running it would."""
    add_chapter(book, stem, "draw()")
    notebook = nbformat.read(book / "notebooks" / f"{stem}.ipynb", 4)
    figure = new_output(
        "display_data", {"image/png": PIXEL}, metadata={"image/png": {"alt": "A dot", "width": 9}}
    )
    notebook.cells[3].outputs, notebook.cells[3].metadata.tags = [figure], ["headline"]
    notebook.cells.insert(
        2, new_code_cell("model = '/a/local/path'", metadata={"tags": ["injected-parameters"]})
    )
    notebook.metadata["papermill"] = {
        "input_path": "/a/local/path",
        "parameters": given or {"model": "/a/local/path"},
    }
    report = json.loads(stored.read_text())
    report["run"] |= {"steps": select([stem[3:]])[0].steps} | run
    for folder in ("notebooks", "findings"):
        (OUT / folder).mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, OUT / "notebooks" / f"{stem}.ipynb")
    (OUT / "findings" / f"{stem[3:]}.json").write_text(json.dumps(report))
    shutil.copy(FORMAT_1.with_name("items-2.parquet"), OUT / "findings" / f"{stem[3:]}.items.parquet")


def edit(path, cell):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(cell)
    nbformat.write(notebook, path)


def page(name):
    return BeautifulSoup((OUT / "html" / f"{name}.html").read_text(), "html.parser").article


def snapshot(book):
    return {path: path.read_bytes() for path in book.rglob("*") if path.is_file()}


def test_each_page_says_where_its_results_come_from(book):
    pretend_run(book, "01_edition")
    assert cli("publish") == 0
    (OUT / "notebooks" / "01_edition.ipynb").unlink()
    stand_in = {"sst": {"stand_in": True, "files": {}}}
    pretend_run(book, "02_fresh", profile="quick", stand_in_data=True, datasets=stand_in, model="<i>mine</i>")
    pretend_run(book, "03_killed")
    (OUT / "notebooks" / "03_killed.partial.ipynb").write_text('{"cells": [')
    add_chapter(book, "04_new")

    assert cli("render", "--strict") == 0

    assert "From the published edition" in page("notebooks/01_edition").text
    fresh = page("notebooks/02_fresh")
    assert "stand-in data replaces sst" in fresh.text[:200] and "edition" not in fresh.text
    assert "<i>mine</i>" in fresh.text and "/a/local/path" not in fresh.text
    assert fresh.img["alt"] == page("notebooks/01_edition").img["alt"] == "A dot"
    assert "did not finish" in page("notebooks/03_killed").text
    assert "has not been run" in page("notebooks/04_new").text
    card = page("book/scorecard").text
    assert "Claims tested: 2. Yes: 2." in card and card.count("From the published edition") == 1
    assert "<i>mine</i>" in page("book/runs").text and "sst (stand-in)" in page("book/runs").text
    assert card.count("An <b>example</b>, not a result: $1 and $2.") == 2 and "77.7%" in card


def test_chapters_are_listed_in_their_parts_and_a_new_one_in_the_last(book):
    for stem in ("01_first", "13_late", "40_yours"):
        add_chapter(book, stem)
    listed = [[entry["file"] for entry in part["chapters"]] for part in contents(select())["parts"]]
    assert listed[1:3] == [["notebooks/01_first"], ["notebooks/13_late", "notebooks/40_yours"]]
    assert all(listed) and "notebooks" not in str(listed[3:])


def test_a_strict_render_fails_on_a_warning_and_keeps_the_old_site(book, capsys):
    add_chapter(book, "01_first")
    (book / "book" / "outlook.md").write_text("# Outlook\n\n[gone](missing.md)\n")
    (OUT / "html").mkdir(parents=True)
    (OUT / "html" / "index.html").write_text("old")
    assert cli("render") == 2
    assert "was not made by agentmodels" in capsys.readouterr().err
    (OUT / "html" / ".agentmodels").touch()
    assert cli("render", "--strict") == 2
    assert "missing.md" in capsys.readouterr().err
    assert (OUT / "html" / "index.html").read_text() == "old"


def test_publishing_keeps_newer_prose_and_drops_what_papermill_added(book):
    pretend_run(book, "01_first")
    source = book / "notebooks" / "01_first.ipynb"
    edit(source, new_markdown_cell("Written after the run."))
    assert cli("publish") == 0
    text = source.read_text()
    assert "Written after the run." in text and PIXEL in text and "standard run" in text
    assert "/a/local/path" not in text and "injected" not in text
    published = json.loads((book / "book" / "findings" / "first.json").read_text())
    assert holds(published, json.loads((OUT / "findings" / "first.json").read_text()) | {"format": 3})
    assert cli("publish") == 0 and source.read_text() == text
    (items,) = (book / "book" / "findings").glob("*.parquet")
    assert items.read_bytes() == (OUT / "findings" / "first.items.parquet").read_bytes()


@pytest.mark.parametrize(
    ("run", "afterwards", "message"),
    [
        ({"profile": "quick"}, None, "a quick run"),
        ({"stand_in_data": True}, None, "stand-in data"),
        ({"steps": {"lm": 1}}, None, "code has changed"),
        ({}, lambda book: (OUT / "findings" / "bad.items.parquet").unlink(), "items file is missing"),
        ({"datasets": {"mine.csv": {"stand_in": False, "files": {}, "own": True}}}, None, "your own data"),
        ({"given": {"word": "a private remark"}}, None, "your own data"),
        ({"changed_sizes": {"items": 1}}, None, "sizes were changed"),
        ({}, lambda book: edit(book / "notebooks" / "02_bad.ipynb", new_code_cell("1")), "code has changed"),
        ({}, lambda book: (OUT / "notebooks" / "02_bad.partial.ipynb").touch(), "no finished run"),
    ],
)
def test_if_one_chapter_is_refused_nothing_is_published(book, capsys, run, afterwards, message):
    pretend_run(book, "01_good")
    pretend_run(book, "02_bad", **run)
    if afterwards:
        afterwards(book)
    before = snapshot(book)
    assert cli("publish") == 2
    assert message in capsys.readouterr().err and snapshot(book) == before
    assert cli("publish", "good") == 0 and snapshot(book) != before


def test_printed_captions_stay_with_what_follows_them(book):
    pretend_run(book, "01_first")
    outputs = [new_output("stream", text=text) for text in ("On ", "one.\n", "On two.\n")]
    outputs.insert(2, new_output("display_data", {"text/plain": "a table"}))
    edit(OUT / "notebooks" / "01_first.ipynb", new_code_cell("tables()", outputs=outputs))
    (shown,) = (
        cell.outputs for cell in for_sphinx(page_for(*select(), OUT), None).cells if cell.source == "tables()"
    )
    assert [output.get("text") for output in shown] == ["On one.\n", None, "On two.\n"]


def test_an_output_that_embeds_data_stays_out_of_the_edition(book):
    pretend_run(book, "01_first")
    for path in (book / "notebooks" / "01_first.ipynb", OUT / "notebooks" / "01_first.ipynb"):
        notebook = nbformat.read(path, 4)
        for cell in notebook.cells:
            cell.metadata.setdefault("tags", []).append("unpublished")
        nbformat.write(notebook, path)
    assert cli("publish") == 0
    text = (book / "notebooks" / "01_first.ipynb").read_text()
    assert PIXEL not in text and "appears only when you run" in text


def test_a_page_shows_the_parameters_that_ran_and_not_the_defaults(book):
    pretend_run(book, "01_edition", seed=7)
    assert cli("publish") == 0
    (OUT / "notebooks" / "01_edition.ipynb").unlink()
    pretend_run(book, "02_fresh", {"word": "```\n<b>$x$"}, profile="paper", changed_sizes={"items": 4})
    assert cli("render", "--strict") == 0
    edition, fresh = page("notebooks/01_edition").text, page("notebooks/02_fresh").text
    assert "profile = 'standard'\nmodel = 'path'\nseed = 7" in edition and "quick" not in edition
    assert "sizes = {'items': 4}\nword = '```\\n<b>$x$'" in fresh and "quick" not in fresh
    assert edition.count("standard run") == 1


def test_a_chapter_is_outdated_once_its_code_has_changed_and_its_page_names_the_version(book, capsys):
    def state():
        capsys.readouterr()
        assert cli("outdated") == 0
        banner = page_for(select()[0], Path("elsewhere")).banner
        assert "run of agentmodels 0.0.7 on" in banner
        return capsys.readouterr().out, "Outdated" in banner

    pretend_run(book, "01_first", versions={"agentmodels": "0.0.7"})
    assert cli("publish") == 0
    edit(source := book / "notebooks" / "01_first.ipynb", new_code_cell("# A remark."))
    edit(source, new_markdown_cell("More prose."))
    source.write_text(source.read_text().replace("draw()", "(draw( ))"))
    assert state() == ("Nothing is outdated.\n", False)
    edit(source, new_code_cell("plot()", metadata={"tags": ["drawing"]}))
    assert state() == ("first\n", True)


def test_the_conclusion_leads_the_page_and_the_phenomena_lead_the_book(book):
    pretend_run(book, "01_new", stored=FORMAT_1.with_name("findings-2.json"))
    pretend_run(book, "02_old")
    entry = '[[phenomenon]]\nquestion = "<i>{}?"\ntopic = "world"\nlevel = "C1"\nsubject = "pretrained"\n'
    entry += 'chapter = "{}"\nfindings = {}\n'
    cases = {
        "reproduced": ("new", ["gain", "learned"]),
        "unsettled": ("new", ["gain", "unclear"]),
        "not testable here": ("new", ["unclear", "blocked"]),
        "not reproduced": ("new", ["blocked", "loss", "gain"]),
        "not yet assessed": ("old", ["gain"]),
    }
    (book / "data" / "phenomena.toml").write_text(
        "".join(entry.format(n, *c) for n, c in enumerate(cases.values()))
    )
    for text, tags in [
        ("## Supplement", []),
        ("More.", ["supplement"]),
        ("Yet more.", ["supplement"]),
        ("## End", []),
    ]:
        edit(OUT / "notebooks" / "01_new.ipynb", new_markdown_cell(text, metadata={"tags": tags}))
    assert cli("render", "--strict") == 0
    folded = page("notebooks/01_new").select("details.am-supplement p")
    assert [each.text for each in folded] == ["More.", "Yet more."]

    listed = json.loads((OUT / "html" / "phenomena.json").read_text())
    assert {each["state"]: (each["chapter"], each["findings"]) for each in listed} == cases
    entries = page("book/introduction").select(".am-questions li")
    answers = ["yes", "unsettled", "not testable here", "no", "not yet assessed"]
    assert [(li.span.text, li.a.text) for li in entries] == [(a, f"<i>{n}?") for n, a in enumerate(answers)]
    deciding = [li.a["href"].partition("#finding-")[2] for li in entries]
    assert deciding == ["gain", "unclear", "blocked", "loss", ""]
    assert entries[0].a["href"] == "../notebooks/01_new.html#finding-gain"
    assert "It gets" in entries[0].text and "too close" in entries[1].text
    tally = "Claims tested: 4. Yes: 2. No: 1. Unsettled: 1. Not testable here: 1."
    assert tally in page("book/scorecard").text

    top = str(page("notebooks/01_new"))
    assert top.index("It gains &lt;b&gt;$5$") < top.index("<img") < top.index("<pre")
    assert len(page("notebooks/01_new")("img")) == 2 and len(page("notebooks/02_old")("img")) == 1
