"""Sweeps, on real kernels and a real two-node Ray cluster."""

import json
import re
import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
import tiny
from bs4 import BeautifulSoup
from stored import holds
from toybook import add_chapter, cli

import agentmodels as am
from agentmodels.book._chapter.settings import Settings
from agentmodels.book._chapters import select
from agentmodels.book._site import comparison as _comparison
from agentmodels.book._site.comparison_figure import Axis
from agentmodels.book._sweep import planning
from agentmodels.book._sweep.record import SweepRecord
from agentmodels.book._sweep.tasks import Outcome

STORED = Path(__file__).parents[1] / "formats" / "sweep-1.json"
(GENERATION,) = select(["tomato_generation"])
RECORD = Path("_build/sweep/sweep.json")
MEASURE = """\
lm = run.load_model("unused")
assert open(word).read() == "mine"
run.finding("depth", "<b>$5$</b>", [lm.model.config.n_layer] * 9, kind="greater", against="c", controls={"c": 1}, unit=str(lm.model.dtype))
"""  # noqa: E501
# A report with no model or torch behind it, so that its kernel starts at once.
LIGHT = """\
import json, os, time
from pathlib import Path
from IPython.display import display
with open(Path(word, f"started-{seed}"), "a") as file:
    print(os.getppid(), file=file)
while Path(word, f"hold-{seed}").exists():
    time.sleep(0.05)
assert not Path(word, f"fail-{seed}").exists(), "told to fail"
report = json.loads(Path(%r).read_text())["runs"][0]["report"]
report["run"]["seed"] = seed
display({"text/plain": ""}, metadata={"agentmodels_report": report}, raw=True)
"""
OWN = """\
report["run"]["datasets"] = {"mine.csv": {"own": True, "stand_in": False, "files": Path(word).read_text()}}
"""


@pytest.fixture
def unrendered(monkeypatch):
    monkeypatch.setattr("agentmodels.cli._render", lambda _: 0)


@pytest.fixture
def light(book, tmp_path, unrendered):
    add_chapter(book, "01_light", LIGHT % str(STORED), started=False)
    (signals := tmp_path / "signals").mkdir()
    return signals, ["sweep", "--model", tiny.save(tmp_path / "model"), "-p", "word", signals]


def starts(signals):
    return {path.name[-1]: len(path.read_text().split()) for path in signals.glob("started-*")}


def test_the_chapters_that_take_a_model_are_known():
    assert {chapter.name for chapter in select() if not chapter.takes_model} == {
        "bdi_world",
        "encyclopedia",
        "entity_states",
        "persona_arithmetic",
        "why_models_fail",
        "world_models_streets",
    }


def test_models_are_compared_and_a_chapter_stops_at_its_finding(book, tmp_path):
    add_chapter(book, "01_first", MEASURE, "raise ValueError('past the finding')")
    add_chapter(book, "02_light", LIGHT.replace("word", repr(str(tmp_path))) % str(STORED), started=False)
    Path("mine.txt").write_text("mine")
    big, small = (
        tiny.save(Path(name), num_hidden_layers=depth) for name, depth in [("$b$<i>", 3), ("small", 1)]
    )
    options = ["--model", big, "--model", small, "--precision", "bfloat16", "-p", "word", "mine.txt"]
    assert cli("sweep", "first:depth", "light", *options, "--strict") == 0
    runs = SweepRecord.load(RECORD).runs
    assert [(run.chapter, run.model) for run in runs] == [
        ("first", "$b$<i>"),
        ("first", "small"),
        ("light", None),
    ]
    assert runs[1].parameters == tiny.network("gpt2", num_hidden_layers=1).num_parameters()
    assert (runs[0].report.run.precision, runs[0].report.findings[0].unit) == ("bfloat16", "torch.bfloat16")
    (notebook,) = Path("_build/sweep/small").glob("mine.txt-*/seed-0/notebooks/01_first.ipynb")
    assert 'SystemExit",' not in notebook.read_text()

    page = BeautifulSoup(Path("_build/html/book/comparison.html").read_text(), "html.parser").article
    assert [cell.text for cell in page.table("th")] == ["Claim", "small", "$b$<i>"]
    claim, first, second = (cell.text for cell in page.table("td"))
    assert "<b>$5$</b>" in claim and "unsettled" in first and "3 torch" in second and "yes" in second
    assert (Path("_build/html/book") / page.img["src"]).exists()


def test_a_sweep_does_again_only_what_failed_or_changed(book, light, capfd):
    signals, command = light
    (signals / "fail-1").touch()
    assert cli(*command, "--seed", 1, "--seed", 2) == 1
    assert "FAILED light, seed 1: light, code cell 2" in capfd.readouterr().err
    (partial,) = Path("_build/sweep/_no_model").glob("*/seed-1/notebooks/01_light.partial.ipynb")
    (signals / "fail-1").unlink()
    assert cli(*command, "--seed", 1, "--seed", 2) == 0
    assert starts(signals) == {"1": 2, "2": 1} and not partial.exists()
    assert cli(*command, "--seed", 2, "--profile", "standard") == 0
    assert starts(signals) == {"1": 2, "2": 2} and len(SweepRecord.load(RECORD).runs) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--gpus", 1], "Give --ray too"),
        (["--ray", "auto", "--gpus", 1.5], "whole number"),
        (["--seed", -1], "The seed must be"),
        (["-p", "seed", 3], "its own option"),
        (["--model", "a=model", "--model", "A=elsewhere/model"], "a name of its own"),
        (["--model", "../x=model"], "Write --model NAME="),
        (["--model", "none-*"], "No folder matches"),
        (["--model", "./no/such/model"], "Cannot load"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_runs(light, capfd, options, cause):
    shutil.copytree("model", "elsewhere/model")
    assert cli(*light[1], *options) == 2 and cause in capfd.readouterr().err and not starts(light[0])


def test_format_1_opens_whole_and_is_shown(book, tmp_path):
    SweepRecord.load(STORED).save(RECORD)
    stored = json.loads(STORED.read_text()) | {"format": 3}
    for run in stored["runs"]:
        run["report"]["format"] = 3
    assert holds(json.loads(RECORD.read_text()), stored)
    shutil.copy(STORED, RECORD)
    assert "1,000,000 parameters" in _comparison.comparison(Path("_build"), tmp_path)


@pytest.mark.parametrize("format", [2, 3])
def test_later_formats_open_whole(tmp_path, format):
    stored = STORED.with_name(f"sweep-{format}.json")
    SweepRecord.load(stored).save(tmp_path / "again.json")
    assert holds(
        json.loads((tmp_path / "again.json").read_text()),
        json.loads(stored.read_text().replace('"format": 2', '"format": 3')),
    )


@pytest.fixture
def instant(book, monkeypatch, unrendered):
    """A chapter that takes a model or an endpoint, and runs that report what they were given."""
    add_chapter(book, "01_first", "run.load_chat('unused', endpoint, endpoint_model)")
    path = book / "notebooks" / "01_first.ipynb"
    path.write_text(path.read_text().replace("word:", "endpoint: str = ''; endpoint_model: str = ''; word:"))
    report = SweepRecord.load(STORED).runs[0].report

    def perform(task):
        given = task.given.get("endpoint_model") or task.settings.model
        return Outcome(replace(report, run=replace(report.run, model=given)), {})

    monkeypatch.setattr("agentmodels.book._sweep.planning.perform", perform)
    return lambda: {
        run.model: run.report.run.model.removeprefix(f"{Path.cwd()}/")
        for run in SweepRecord.load(RECORD).runs
    }


def test_folders_of_one_name_never_overwrite_each_other(instant):
    for name in ("a/ckpt", "b/ckpt", "c/lr=1/ckpt"):
        tiny.save(Path(name))
    for models in (["a/ckpt"], ["b/ckpt"], ["c/lr=1/ckpt", "a/ckpt", "best=b/ckpt", "./b/ckpt/"]):
        assert cli("sweep", *(f"--model={model}" for model in models)) == 0
    assert instant() == {"ckpt": "a/ckpt", "b/ckpt": "b/ckpt", "lr=1/ckpt": "c/lr=1/ckpt", "best": "b/ckpt"}
    assert cli("sweep", "--model", "best=a/ckpt") == 2


def test_an_endpoints_answers_are_kept_under_its_own_name(instant):
    endpoint = ["-p", "endpoint", "http://127.0.0.1:9/v1", "-p", "endpoint_model"]
    assert cli("sweep", "--model", tiny.save(Path("local")), *endpoint, "one") == 0
    assert cli("sweep", *endpoint, "two") == 0 and cli("sweep") == 2
    assert instant() == {"one (endpoint)": "one", "two (endpoint)": "two"}
    assert "one (endpoint)" in _comparison.comparison(Path("_build"), Path())


def test_a_training_run_is_one_command_and_is_drawn_by_step(instant):
    for step in (1000, 200, 50):
        tiny.save(Path(f"run/checkpoint-{step}"))
    assert cli("sweep", "--model", "run/checkpoint-*") == 0
    axis = Axis.of(SweepRecord.load(RECORD).runs)
    assert (axis.kind, axis.places) == ("step", {f"checkpoint-{step}": step for step in (50, 200, 1000)})
    assert "no clear change over training" in _comparison.comparison(Path("_build"), Path())
    assert (
        cli(
            "sweep",
            "--model",
            "late=run/checkpoint-200",
            "--model",
            "after=run/checkpoint-50",
            "--out",
            "named",
        )
        == 0
    )
    assert list(Axis.of(SweepRecord.load(Path("named/sweep/sweep.json")).runs).places) == ["late", "after"]


def test_a_damaged_record_is_kept_and_explained(light, capfd):
    RECORD.parent.mkdir(parents=True)
    RECORD.write_text('{"format": 1, "runs": [')
    assert cli(*light[1]) == 2 and "Cannot read the sweep" in capfd.readouterr().err
    assert RECORD.read_text().endswith("[")


@pytest.mark.server
def test_a_run_whose_node_dies_is_done_on_another(light, cluster):
    signals, command = light
    doomed = cluster.add_node(num_cpus=2, num_gpus=1)
    holds, seen = [signals / f"hold-{seed}" for seed in range(3)], []
    for hold in holds:
        hold.touch()

    def kill_a_node_midway():
        deadline = time.monotonic() + 120
        while len(starts(signals)) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        # There are CPUs for a third, and it would have started by now if it did not wait for a GPU.
        time.sleep(3)
        seen.append(len(starts(signals)))
        doomed.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
        time.sleep(3)
        for hold in holds:
            hold.unlink()

    (killer := threading.Thread(target=kill_a_node_midway)).start()
    status = cli(*command, "--seed", 0, "--seed", 1, "--seed", 2, "--ray", cluster.address)
    killer.join()
    assert status == 0 and seen == [2] and sorted(starts(signals).values()) == [1, 1, 2]
    assert sorted(run.report.run.seed for run in SweepRecord.load(RECORD).runs) == [0, 1, 2]
    assert len(list(Path("_build/sweep").rglob("01_light.ipynb"))) == 3


def test_an_outdated_sweep_is_labelled(book, tmp_path):
    add_chapter(book, f"01_{SweepRecord.load(STORED).runs[0].chapter}")
    SweepRecord.load(STORED).save(RECORD)
    assert "Outdated" in _comparison.comparison(Path("_build"), tmp_path)


@pytest.mark.parametrize(
    ("small", "large", "expected"),
    [
        ([20], [26], "no clear change"),
        ([20], [45], "higher in the largest"),
        ([45, 44], [20, 22], "lower in the largest"),
        ([20, 40], [45, 45], "no clear change"),
    ],
)
def test_a_change_with_size_is_named_only_if_the_intervals_show_it(tmp_path, small, large, expected):
    (stored, *_), runs = SweepRecord.load(STORED).runs, []
    for size, scores in [(10**6, small), (10**7, large)]:
        for seed, right in enumerate(scores):
            outcomes = [item < right for item in range(50)]
            found = am.finding("gain", "Up.", outcomes, kind="greater", against="c", controls={"c": 0.25})
            report = replace(
                stored.report, run=replace(stored.report.run, seed=seed), findings=[found._stored()]
            )
            runs.append(replace(stored, model=str(size), parameters=size, report=report))
    SweepRecord(runs).save(tmp_path / "sweep" / "sweep.json")
    assert f"Effect: {expected}" in _comparison.comparison(tmp_path, tmp_path)


def test_only_a_parameter_that_names_a_file_is_taken_for_a_path(instant):
    Path("a").mkdir(), Path("b").touch()
    for name in "ab":
        assert cli("sweep", "-p", "endpoint", "http://127.0.0.1:9/v1", "-p", "endpoint_model", name) == 0
    assert list(instant().values()) == ["a", "b"]
    given = {"judge_model": "a", "endpoint_model": "a"}
    for more, judge in [({}, str(Path("a").resolve())), ({"judge_endpoint": "http://127.0.0.1:9"}, "a")]:
        chapter = GENERATION
        task = planning._plan(chapter, None, Settings(), given | more, None, "").task
        assert (task.given["judge_model"], task.given["endpoint_model"]) == (judge, "a")


def test_every_file_that_a_chapter_reads_is_declared_as_one():
    for chapter in select():
        code = "".join(cell.source for cell in chapter.code_cells)
        assert set(re.findall(r"own_dataset\([^,]+,\s*(\w+)", code)) == chapter.parameters_naming("file")


def test_an_endpoint_is_asked_again_once_its_sweep_has_finished(instant, capsys):
    command = ["sweep", "-p", "endpoint", "http://127.0.0.1:9/v1", "-p", "endpoint_model", "m"]
    assert cli(*command) == cli(*command) == 0 and capsys.readouterr().err.count("0 are done") == 2


def test_sweeps_on_different_files_are_kept_apart_and_named(book, tmp_path, unrendered):
    add_chapter(
        book,
        "01_first",
        LIGHT.replace("word", repr(str(tmp_path))).replace("display({", OWN + "display({") % str(STORED),
        "# run.load_model(",
        started=False,
    )
    for folder, model in [("one", "a"), ("two", "a"), ("two", "b")]:
        (path := Path(folder, "mine.csv")).parent.mkdir(exist_ok=True)
        path.write_text(folder)
        assert cli("sweep", "--model", tiny.save(Path(model)), "-p", "word", path) == 0
    assert len(SweepRecord.load(RECORD).runs) == len(list(RECORD.parent.rglob("first.json"))) == 3
    page = BeautifulSoup(_comparison.comparison(Path("_build"), Path()), "html.parser")
    assert [[cell.text for cell in table("th")[1:]] for table in page("table")] == [["a"], ["a", "b"]]
    assert len(set(re.findall(r"On your data: mine.csv \(\w+\)", page.text))) == 2


def test_a_finding_that_only_a_users_file_gives_may_end_a_sweep():
    name = ["who_is_speaking:own_behaviour"]
    assert planning._last_findings(name, {"speakers"}) == {"who_is_speaking": "own_behaviour"}
    with pytest.raises(am.AgentModelsError, match="Unknown finding"):
        planning._last_findings(name, {"sizes", "stories"})
