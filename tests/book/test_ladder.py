"""The figure on size."""

from dataclasses import replace
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from toybook import add_chapter

import agentmodels as am
from agentmodels._files import read_data_file, sources_root
from agentmodels.book._chapters import select
from agentmodels.book._site.comparison import comparison
from agentmodels.book._site.ladder import ladder
from agentmodels.book._sweep.record import SweepRecord, edition_record

STORED = SweepRecord.load(Path(__file__).parents[1] / "formats" / "sweep-2.json").runs[0]
PLAN = """
models = {s = 1_000_000, l = 3_000_000}
panel = [{title = "<b>$x", chapter = "first", finding = "gain"}]
"""


def found(right, control=0):
    outcomes, rival = ([n < count for n in range(50)] for count in (right, control))
    return am.finding("gain", "Up.", outcomes, kind="greater", controls={"c": rival}, against="c")._stored()


def cells(book, small, large, **changes):
    """The table for a swept run of a small model, and the chapter's own of a large one."""

    def report(model, finding, **changes):
        run = replace(STORED.report.run, model=model, **{"steps": chapter.steps, "seed": 0} | changes)
        return replace(STORED.report, run=run, findings=[finding])

    add_chapter(book, "01_first")
    (chapter,) = select()
    (book / "data" / "ladder.toml").write_text(PLAN)
    report("l, a judge", large).save(chapter.edition_findings)
    swept = replace(
        STORED, chapter="first", model="s", parameters=10**6, report=report("s", small, **changes)
    )
    SweepRecord([swept]).save(edition_record())
    return [list(cell.strings) for cell in BeautifulSoup(ladder(book), "html.parser")("td")]


@pytest.mark.parametrize(
    ("right", "changes", "expected"),
    [
        (10, {}, ["20.0%", "60.0%", "higher in the largest model"]),
        (28, {}, ["56.0%", "60.0%", "no clear change with size"]),
        (48, {}, ["96.0%", "60.0%", "lower in the largest model"]),
        (10, {"seed": 5}, None),
        (10, {"steps": {"notebook": 1}}, None),
    ],
)
def test_a_chapters_own_run_is_set_beside_current_runs_on_the_same_items(book, right, changes, expected):
    row = cells(book, found(right), found(30), **changes)
    assert (book / "ladder-0.png").exists() == bool(expected)
    assert [cell[0] for cell in row] == (["<b>$x", *expected] if expected else [])


def test_the_trend_is_that_of_the_lead_over_the_control(book):
    row = cells(book, found(20, control=0), found(40, control=45))
    assert [cell[0] for cell in row[1:]] == ["40.0%", "80.0%", "lower in the largest model"]


def test_a_size_that_fails_a_precondition_gives_no_trend(book):
    row = cells(book, replace(found(20), blocked_by=["can"], reason="it cannot"), found(40))
    assert "not testable here" in row[1] and row[3] == ["not testable at some sizes"]


def test_the_page_on_size_its_prose_and_the_comparison_report_the_same_trends(tmp_path):
    rows = BeautifulSoup(ladder(tmp_path), "html.parser").select("tr:has(a)")
    trends = {row.a["href"]: row("td")[-1].text for row in rows}
    said = BeautifulSoup((sources_root() / "book" / "size.md").read_text(), "html.parser")("a")
    assert said and len(trends) == len(read_data_file("ladder.toml")["panel"])
    for link in said:
        assert trends[link["href"]] == link["title"], f"Rewrite “{link.text}”."
    compared = BeautifulSoup(comparison(tmp_path, tmp_path), "html.parser").select("td:has(code)")
    effects = {cell.code.text: cell.text.partition("Effect: ")[2] for cell in compared}
    assert all(effects[link.partition("#finding-")[2]] == trend for link, trend in trends.items())
