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


def found(right, control=0):
    outcomes, rival = ([n < count for n in range(50)] for count in (right, control))
    return am.finding("gain", "Up.", outcomes, kind="greater", controls={"c": rival}, against="c")._stored()


def cells(book, small, large, plan=PLAN, **changes):
    """The table for a swept run of a small model, and the chapter's own of a large one."""

    def report(model, finding, **changes):
        run = replace(STORED.report.run, model=model, **{"steps": chapter.steps, "seed": 0} | changes)
        return replace(STORED.report, run=run, findings=[finding])

    add_chapter(book, "01_first")
    (chapter,) = select()
    (book / "data" / "ladder.toml").write_text(plan)
    report("l, a judge", large).save(chapter.edition_findings)
    swept = replace(STORED, chapter="first", model="s", report=report("s", small, **changes))
    SweepRecord([swept]).save(edition_record())
    return [list(cell.strings) for cell in BeautifulSoup(ladder(book), "html.parser")("td")]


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
    row = cells(book, found(right), found(30), **changes)
    assert (book / "ladder-0.png").exists() == bool(expected)
    assert [cell[0] for cell in row] == (["<b>$x", *expected] if expected else [])


def test_a_lead_can_fall_while_the_measurement_rises(book):
    plan = PLAN.replace('"gain"', '"gain", lead_over = "c"')
    row = cells(book, found(20, control=0), found(40, control=45), plan)
    assert [cell[0] for cell in row[1:]] == ["+40.0 points", "not run", "−10.0 points", "Lower"]


def test_a_lead_over_an_unknown_control_is_refused(book):
    with pytest.raises(am.AgentModelsError, match="gain is not tested against “d”"):
        cells(book, found(20), found(40), PLAN.replace('"gain"', '"gain", lead_over = "d"'))


def test_a_size_that_fails_a_precondition_is_marked(book):
    row = cells(book, replace(found(20), blocked_by=["can"], reason="it cannot"), found(40))
    assert ["not testable here" in cell for cell in row[1:4]] == [True, False, False]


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
