"""`agentmodels compare`, on runs that real chapters' code saved."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from toybook import cli

import agentmodels as am
from agentmodels.analysis._intervals import p_value
from agentmodels.book import _compare, start_chapter

pytestmark = pytest.mark.usefixtures("book")
FORMAT_1 = Path(__file__).parents[1] / "formats" / "findings-1.json"
BASE = np.arange(200) < 130
# Twelve more are right and none is lost: plain item by item, and lost in the noise of two totals.
BETTER = np.arange(200) < 142


def save(
    folder, outcomes=BASE, *, chapter="first", id="gain", groups=None, unit="%", stimuli=None, **settings
):
    run = start_chapter(chapter, **settings)
    run.sizes(items=(1, 2, 3))
    run.finding(
        id,
        "Up.",
        outcomes,
        kind="greater",
        against="c",
        controls={"c": 0.5},
        groups=groups,
        unit=unit,
        stimuli=stimuli,
    )
    run.finish()
    shutil.copytree("findings", Path(folder, "findings"), dirs_exist_ok=True)
    shutil.rmtree("findings")


@pytest.fixture
def compared(capsys):
    def statuses_and_text(*chapters):
        statuses = [
            cli("compare", "old", "new", *chapters, "--fail-on", gate) for gate in ("verdict", "shift")
        ]
        capsys.readouterr()
        assert cli("compare", "old", "new", *chapters) == 0
        return statuses, capsys.readouterr().out

    return statuses_and_text


def test_pairing_finds_a_shift_that_two_totals_cannot(compared):
    save("old"), save("new", BETTER)
    statuses, text = compared()
    assert statuses == [0, 1] and "gain: MOVED, still supported" in text
    assert "65.0% -> 71.0%, +6.0 points (+" in text and "paired on 200 items" in text
    Path("old/findings/first.items.parquet").unlink()
    statuses, text = compared()
    assert statuses == [0, 0] and "unpaired" in text and "+6.0 points (-" in text


def test_the_same_items_in_another_order_or_with_rounding_have_not_moved(compared):
    values, names = np.random.default_rng(0).normal(9, 1, 50), np.array([f"story {n}" for n in range(50)])
    (
        save("old", values, groups=names, unit="nats"),
        save("new", values[::-1] + 1e-7, groups=names[::-1], unit="nats"),
    )
    statuses, text = compared()
    assert statuses == [0, 0] and "paired on 50 items" in text


def test_a_verdict_can_change_with_no_clear_shift(compared):
    save("old", np.arange(200) < 115), save("new", np.arange(200) < 113)
    statuses, text = compared()
    assert statuses == [1, 0] and "no clear shift, VERDICT supported -> inconclusive" in text


def test_copies_within_groups_are_no_evidence_of_a_shift(compared):
    groups = np.arange(200) // 20
    save("old", groups < 6, groups=groups), save("new", groups < 7, groups=groups)
    assert compared()[0] == [0, 0]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"seed": 4}, "The seeds differ: 0 -> 4."),
        ({"sizes": {"items": 9}}, "The sizes differ: quick -> quick, items = 9."),
        ({"profile": "standard"}, "The sizes differ"),
        ({"groups": np.arange(200) + 1}, "its items differ"),
    ],
)
def test_other_items_are_not_paired(compared, changes, said):
    save("old"), save("new", BETTER, **changes)
    statuses, text = compared()
    assert statuses == [0, 0] and said in text and "paired on" not in text


def test_items_are_paired_only_if_their_stimuli_are_the_same(compared):
    save("old", stimuli=range(200)), save("new", BETTER, stimuli=range(200))
    assert "paired on 200 items" in compared()[1]
    save("new", BETTER, stimuli=range(1, 201))
    assert "its items differ" in compared()[1]


def test_a_supplement_that_was_skipped_is_not_lost(compared):
    for folder, asked in [("old", True), ("new", False)]:
        run = start_chapter("first", supplement=asked)
        for id in ["main", *["aside"] * run.supplement]:
            run.finding(id, "So.", BASE, kind="descriptive", controls={"c": 0}, supplement=id == "aside")
        run.finish()
        shutil.move("findings", folder)
    statuses, text = compared()
    assert statuses == [0, 0] and "skipped the supplement" in text


def test_other_data_is_named(compared):
    for folder, checksum in [("old", "a"), ("new", "b")]:
        save(folder)
        path, data = (
            Path(folder, "findings/first.json"),
            f'{{"sst": {{"stand_in": false, "files": {{"f": "{checksum}"}}}}}}',
        )
        path.write_text(path.read_text().replace('"datasets": {}', f'"datasets": {data}'))
    assert "The data differ: sst -> sst with other contents." in compared()[1]


def test_format_1_is_compared_unpaired(compared):
    for folder in ("old", "new"):
        Path(folder).mkdir()
        shutil.copy(FORMAT_1, Path(folder, "first.json"))
    statuses, text = compared()
    assert statuses == [0, 0] and "has no items file" in text and "Findings compared: 2." in text


def test_items_left_from_another_run_are_not_used(compared):
    save("old"), save("new", np.arange(200) < 190)
    shutil.copy("old/findings/first.items.parquet", "new/findings")
    statuses, text = compared()
    assert statuses == [0, 1] and "from another run" in text


def test_what_is_lost_fails_the_gate_and_what_is_added_does_not(compared):
    save("old"), save("new"), save("new", chapter="added")
    assert compared()[0] == [0, 0]
    save("old", chapter="second")
    assert compared()[0] == [1, 1] and compared("first")[0] == [0, 0]
    for changes in ({"id": "renamed"}, {"unit": "nats"}):
        save("new", **changes)
        assert compared("first")[0] == [1, 1]
    save("new")
    Path("new/notebooks").mkdir()
    Path("new/notebooks/01_first.partial.ipynb").touch()
    statuses, text = compared("first")
    assert statuses == [1, 1] and "did not finish" in text


def test_runs_that_cannot_be_compared_are_refused(capsys):
    save("old"), save("new"), save("other", chapter="second")
    Path("new/findings/first.items.parquet").write_text("damaged")
    for arguments, message in [
        (["nowhere"], "holds no findings"),
        (["other"], "no chapter in common"),
        (["new", "frist"], "Did you mean 'first'"),
        (["new"], "Cannot read the items"),
    ]:
        assert cli("compare", "old", *arguments) == 2 and message in capsys.readouterr().err


def test_a_pipe_that_takes_only_ascii_does_not_fail_the_gate(monkeypatch):
    save("old", unit="µs"), save("new", unit="µs")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert cli("compare", "old", "new", "--fail-on", "shift") == 0


def change_of(id, old, new, unit, paired, groups=None):
    found = [
        am.finding(id, "", each, kind="descriptive", controls={"c": 0}, unit=unit, groups=groups)
        for each in (old, new)
    ]
    return _compare.change_in(
        id, *found, *(each.items.set_index("key") if paired else None for each in found)
    )


@pytest.mark.parametrize("paired", [True, False])
def test_the_gate_on_many_findings_rarely_fails_by_chance_and_still_finds_a_shift(paired):
    rng = np.random.default_rng(0)
    kinds = [
        (lambda: rng.random(60) < 0.7, "%"),
        (lambda: rng.random(10) < 0.5, "%"),
        (lambda: rng.beta(30, 2, 8), "%"),
        (lambda: rng.normal(size=24), "nats"),
        (lambda: rng.lognormal(size=24), "nats"),
    ]
    null = [change_of(f"f{n}", draw(), draw(), unit, paired) for n in range(80) for draw, unit in kinds]

    def moved(changes):
        (chapter,) = _compare.with_moves([_compare.ChapterChanges("first", [], changes)])
        return [change.shift for change in chapter.changes if change.moved]

    gates = [null[start : start + 20] for start in range(0, len(null), 20)]
    assert sum(change.shift.low > 0 or change.shift.high < 0 for change in null) > 5
    assert sum(map(bool, map(moved, gates))) <= 2
    planted = change_of("planted", rng.normal(size=24), rng.normal(3, 1, 24), "nats", paired)
    assert planted.shift in moved([*null, planted])


@pytest.mark.parametrize("paired", [True, False])
def test_unequal_groups_do_not_make_the_gate_fail_by_chance(paired):
    rng, groups = np.random.default_rng(0), np.repeat(range(12), [40, 25, 15, 10, 6, 4, 3, 2, 2, 1, 1, 1])
    null = [change_of("id", *rng.normal(size=(2, 12))[:, groups], "nats", paired, groups) for _ in range(500)]
    assert sum(p_value(change.shift, change.freedom) < 0.002 for change in null) <= 2


def test_a_shift_that_every_item_shows_alike_has_moved(compared):
    save("old", [0.9] * 20), save("new", [0.9] * 20)
    assert compared()[0] == [0, 0]
    save("new", [0.2] * 20)
    assert "MOVED" in compared()[1]


def test_a_count_that_differs_has_not_moved(compared):
    for folder, count in [("old", 24), ("new", 25)]:
        save(folder, [count] * 12, unit="texts")
    assert "no interval to tell by" in compared()[1]


@pytest.mark.parametrize("beside", [False, True])
def test_a_gate_that_could_test_nothing_fails_and_says_why(capsys, beside):
    save("old", [0, 0, 1]), save("new", [1, 1, 1])
    for folder in ("old", "new") if beside else ():
        save(folder, chapter="no_model")
    for gate in ("shift", "verdict"):
        assert cli("compare", "old", "new", "--fail-on", gate) == 1
        assert "no change could be tested in: first. A test needs eight" in capsys.readouterr().err
    assert cli("compare", "old", "new") == 0
