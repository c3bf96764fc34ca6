"""What a notebook records, and the file that it goes into."""

import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
from stored import holds
from toybook import add_chapter

import agentmodels as am
from agentmodels.analysis._items import load_items
from agentmodels.analysis._wording import summary
from agentmodels.book import start_chapter
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select

FORMAT_1 = Path(__file__).parents[1] / "formats" / "findings-1.json"
FORMAT_2, ITEMS_1 = FORMAT_1.with_name("findings-2.json"), FORMAT_1.with_name("items-1.parquet")
FORMAT_3 = FORMAT_1.with_name("findings-3.json")


def saved(run):
    run.finish()
    return json.loads(Path("findings/first.json").read_text())


def record(run, outcomes=(1,) * 9 + (0,)):
    run.finding("gain", "It helps.", outcomes, kind="greater", against="chance", controls={"chance": 0.25})


def test_a_notebook_run_by_hand_saves_the_documented_format(book, capsys):
    run = start_chapter("first", seed=3)
    record(run, [0] * 10)
    record(run)  # as when a cell is run again
    report = saved(run)
    (finding,) = report["findings"]
    assert (report["format"], report["run"]["seed"], report["run"]["stand_in_data"]) == (3, 3, False)
    assert (finding["value"], finding["n"], finding["verdict"]) == (0.9, 10, "supported")
    assert finding["test"]["difference"] == pytest.approx(0.65) and finding["published"]["value"] == 0.777
    assert "Measured: 90.0%" in capsys.readouterr().out
    frozen = json.loads(FORMAT_3.read_text())
    assert report["run"].keys() == frozen["run"].keys() and finding.keys() == frozen["findings"][0].keys()


def test_stand_in_data_gets_no_published_figure(book):
    run = start_chapter("first", data="builtin")
    record(run)
    run.dataset(am.datasets.sst)
    report = saved(run)
    assert report["run"]["stand_in_data"] and report["findings"][0]["published"] is None


def test_a_users_file_is_recorded_by_name_and_gets_no_published_figure(book, tmp_path):
    (path := tmp_path / "mine.csv").write_text("story,question,correct,wrong\na,b,c,d\n")
    run = start_chapter("first")
    run.own_dataset(am.datasets.stories, str(path))
    record(run)
    report = saved(run)
    assert report["run"]["datasets"]["mine.csv"]["own"] and str(tmp_path) not in json.dumps(report)
    assert not report["run"]["stand_in_data"] and report["findings"][0]["published"] is None


def test_a_stand_in_is_announced_once_and_hides_the_published_table(capsys):
    run = start_chapter("belief_steering", data="builtin")
    assert run.published_table("steering")[0]["Forward belief"] == "95 / 33 / 31"
    run.dataset(am.datasets.bigtom), run.dataset(am.datasets.bigtom)
    assert run.published_table("steering") == [] and capsys.readouterr().out.count("text/plain") == 1


def test_a_model_folder_is_recorded_without_its_path(book, tmp_path):
    run = start_chapter("first", model=str(tiny.save(tmp_path / "mine")))
    run.load_model("the default")
    report = saved(run)
    assert report["run"]["model"] == "mine" and report["run"]["revision"].startswith("weights:")
    assert str(tmp_path) not in json.dumps(report)


def test_sizes_follow_the_profile_unless_changed():
    run = start_chapter("first", profile="paper", force=True, sizes={"b": 7})
    assert vars(run.sizes(a=(1, 2, 3), b=(4, 5, 6))) == {"a": 3, "b": 7}
    for sizes, message in [
        ({"stepz": 1}, "Did you mean 'steps'"),
        ({"steps": 0}, "above 0"),
        ({"steps": "9"}, "whole"),
    ]:
        with pytest.raises(am.AgentModelsError, match=message):
            start_chapter("first", sizes=sizes).sizes(steps=(1, 2, 3))


def test_format_1_opens_whole():
    report = Report.load(FORMAT_1)
    assert holds(report.to_json(), json.loads(FORMAT_1.read_text()) | {"format": 3})
    found = report.findings[0]
    assert (found.role, found.tests, found.test.verdict) == ("claim", [found.test], found.verdict)


def test_format_2_and_its_items_open_whole():
    assert holds(Report.load(FORMAT_2).to_json(), json.loads(FORMAT_2.read_text()) | {"format": 3})
    items = load_items(ITEMS_1)
    for found in Report.load(FORMAT_2).findings:
        assert items[found.id].outcome.mean() == pytest.approx(found.value)


def test_format_3_opens_whole():
    report = Report.load(FORMAT_3)
    assert report.to_json() == json.loads(FORMAT_3.read_text())
    assert "(no interval" in summary(report.findings[0]) and report.findings[1].floor == 0.1


def test_items_of_format_2_open_whole_with_only_their_own_columns():
    items = load_items(ITEMS_1.with_name("items-2.parquet"))
    assert items["told"].to_dict("list") == {
        "key": ["7/0", "7/1"],
        "group": ["7", "7"],
        "outcome": [1, 0],
        "stimulus": ["Añá", "007"],
        "response": ["yes", ""],
        "control: rival": [0, 1],
    }
    assert list(items["bare"]) == ["key", "group", "outcome"]


def test_items_are_saved_with_their_controls_and_without_their_groups_text(book):
    run, stories = start_chapter("first"), ["A secret.", "Another.", "A secret."]
    options = {"kind": "greater", "against": "rival", "controls": {"rival": [0, 0, 1], "chance": 0.5}}
    found = run.finding("gain", "Up.", [1, 0, 1], groups=stories, **options)
    assert repr(found) == repr(am.finding("gain", "Up.", [1, 0, 1], groups=stories, **options))
    run.finish()
    rows = pd.read_parquet("findings/first.items.parquet")
    assert rows.outcome.tolist() == [1, 0, 1] and rows["control: rival"].tolist() == [0, 0, 1]
    assert rows.key.is_unique and rows.group.nunique() == 2 and "secret" not in rows.to_csv()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_findings_resaved_on_windows_open_the_same(tmp_path, encoding):
    (tmp_path / "copy.json").write_text(FORMAT_1.read_text(), encoding=encoding, newline="\r\n")
    assert Report.load(tmp_path / "copy.json") == Report.load(FORMAT_1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:100], "Cannot read the findings"),
        (lambda text: "[]", "Cannot read the findings"),
        (lambda text: text.replace('"supported"', '"great"'), "findings.0.verdict"),
        (lambda text: text.replace('"format": 1', '"format": 4'), "format 4.*Upgrade"),
    ],
)
def test_unreadable_findings_are_explained(tmp_path, damage, message):
    (tmp_path / "bad.json").write_text(damage(FORMAT_1.read_text()))
    with pytest.raises(am.AgentModelsError, match=message):
        Report.load(tmp_path / "bad.json")


def test_a_withdrawn_size_is_unknown():
    (chapter,) = select(["belief_steering"])
    with pytest.raises(am.AgentModelsError, match="Unknown size 'control_stories'"):
        start_chapter(chapter.name, sizes={"control_stories": 5}).sizes(**chapter.sizes)


@pytest.mark.parametrize(
    ("settings", "runs"), [({}, False), ({"supplement": True}, True), ({"profile": "standard"}, True)]
)
@pytest.mark.parametrize("given_a_file", [False, True])
def test_quick_skips_the_supplement_unless_it_is_asked_for(book, capsys, settings, runs, given_a_file):
    run = start_chapter("first", **settings)
    if run.supplement or given_a_file:
        run.finding("aside", "By the way.", [1, 0], kind="descriptive", controls={"c": 0}, supplement=True)
    assert not capsys.readouterr().out
    run.show_supplement()
    shown = capsys.readouterr().out
    assert ("finding-aside" in shown, "skips the supplement" in shown) == (runs or given_a_file, not runs)
    assert [found["supplement"] for found in saved(run)["findings"]] == [True] * (runs or given_a_file)
    with pytest.raises(am.AgentModelsError, match="belongs in the main line"):
        run.finding("a", "Up.", [1], kind="greater", against="c", controls={"c": 0}, supplement=True)


def test_sizes_edited_in_the_table_or_assigned_are_recorded(book):
    add_chapter(book, "01_first")
    run = start_chapter("first")
    run.sizes(items=(11, 20, 30), steps=(1, 2, 3), width=(1, 2, 3)).steps = 4
    assert saved(run)["run"]["changed_sizes"] == {"items": 11, "steps": 4}
