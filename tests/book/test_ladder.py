"""The figure on size."""

from dataclasses import replace
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from toybook import add_chapter

import agentmodels as am
from agentmodels._files import read_data_file, sources_root
from agentmodels.book._chapters import select
from agentmodels.book._site.ladder import ladder
from agentmodels.book._sweep.record import SweepRecord, edition_record

STORED = SweepRecord.load(Path(__file__).parents[1] / "formats" / "sweep-2.json").runs[0]
PLAN = """
models = {s = "1M", m = "2M", l = "3M"}
panel = [{title = "<b>$x", chapter = "first", finding = "gain"}]
"""


@pytest.mark.parametrize(
    ("right", "changes", "expected"),
    [
        (10, {}, ["20.0%", "not run", "60.0%", "Higher"]),
        (28, {}, ["56.0%", "not run", "60.0%", "No clear change"]),
        (48, {}, ["96.0%", "not run", "60.0%", "Lower"]),
        (10, {"seed": 5}, None),
        (10, {"steps": {"notebook": 1}}, None),
    ],
)
def test_a_chapters_own_run_is_set_beside_current_runs_on_the_same_items(book, right, changes, expected):
    def report(model, right, **changes):
        found = am.finding(
            "gain", "Up.", [n < right for n in range(50)], kind="descriptive", controls={"c": 0}
        )
        run = replace(STORED.report.run, model=model, **{"steps": chapter.steps, "seed": 0} | changes)
        return replace(STORED.report, run=run, findings=[found._stored()])

    add_chapter(book, "01_first")
    (chapter,) = select()
    (book / "data" / "ladder.toml").write_text(PLAN)
    report("l, a judge", 30).save(chapter.edition_findings)
    small = replace(STORED, chapter="first", model="s", report=report("s", right, **changes))
    SweepRecord([small]).save(edition_record())
    page = BeautifulSoup(ladder(book), "html.parser")
    assert (book / "ladder-0.png").exists() == bool(expected)
    assert [next(cell.strings) for cell in page("td")] == (["<b>$x", *expected] if expected else [])


def test_the_trends_that_the_page_reports_are_those_of_its_table(tmp_path):
    rows = BeautifulSoup(ladder(tmp_path), "html.parser").select("tr:has(a)")
    trends = {row.a["href"]: next(row("td")[-1].strings) for row in rows}
    said = BeautifulSoup((sources_root() / "book" / "size.md").read_text(), "html.parser")("a")
    assert said
    panels = {panel["finding"] for panel in read_data_file("ladder.toml")["panel"]}
    assert {link["href"].partition("#finding-")[2] for link in said} <= panels
    # An outdated chapter has no row, and that fails no test.
    for link in (link for link in said if link["href"] in trends):
        assert trends[link["href"]] == link["title"], f"Rewrite “{link.text}”."
