"""The report, on the real chapters' cells and models with random weights."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import peft
import pytest
import tiny
import transformers
from bs4 import BeautifulSoup
from chapters import in_a_folder
from stored import holds
from toybook import cli

import agentmodels as am
from agentmodels import _cache
from agentmodels._files import sources_root
from agentmodels.analysis._items import load_items
from agentmodels.book import ModelReport
from agentmodels.book._chapter.settings import Settings
from agentmodels.book._report import command, examining, lm_eval_task, shipped
from agentmodels.book._report.shifts import shifts
from agentmodels.book._report.stimuli import STIMULI
from agentmodels.book._report.syllabus import syllabus
from agentmodels.book._site.published_models import published_models
from agentmodels.book._sweep.subjects import Subject

pytestmark = pytest.mark.usefixtures("scratch_folder")
STORED = Path(__file__).parents[1] / "formats" / "report-1.json"
PLAN, LONG = syllabus(), {"max_position_embeddings": 2048}
IDS = [question.id for question in PLAN.question]
SMALL = {
    "sentiment_neuron": {"train_sentences": 24, "validation_sentences": 12, "test_sentences": 24},
    "belief_probing": {"test_stories": 8, "fitting_stories": 8},
    "belief_steering": {"fitting_stories": 2, "validation_stories": 2, "test_stories": 4},
    "who_is_speaking": {"train_cases": 2, "test_cases": 2, "patched_cases": 3, "patched_layers": 1},
    "persona_truthfulness": {"prompted": 8},
}


def small(*ids, gated=True):
    asked = [replace(each, sizes={}) for each in PLAN.question if not ids or each.id in ids]
    return replace(
        PLAN,
        sizes={name: sizes | SMALL[name] for name, sizes in PLAN.sizes.items()},
        question=asked if gated else [replace(each, after=None, needs={}) for each in asked],
    )


@pytest.fixture
def asking(monkeypatch):
    return lambda *ids, **how: monkeypatch.setattr(command, "syllabus", lambda: small(*ids, **how))


def page_at(path):
    return BeautifulSoup(Path(path).read_bytes(), "html.parser")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """At the real sizes."""
    with in_a_folder(folder := tmp_path_factory.mktemp("whole")):
        model = tiny.save(folder / "<b>$x$ & co", **LONG)
        return am.report(model, out=folder / "out" / "mine.html", data="builtin"), folder / "out"


def test_random_weights_get_no_yes_and_an_edit_is_asked_only_of_a_model_that_can_do_the_task(whole):
    states = {answer.id: answer.state for answer in whole[0].questions}
    assert list(states) == IDS and "reproduced" not in states.values()
    assert states["three_questions"] == states["other_beliefs"] == "not reproduced"
    blocked = {answer.id: answer.reason for answer in whole[0].questions if answer.value is None}
    assert list(blocked) == ["awareness_edit", "outlook_edit", "desire_swap"]
    assert "the answer is no" in blocked["awareness_edit"] and "67% of stories" in blocked["desire_swap"]


def test_it_leaves_a_page_its_json_and_its_items_and_no_path(whole):
    report, out = whole
    assert sorted(path.name for path in out.iterdir()) == ["mine.html", "mine.items.parquet", "mine.json"]
    stored = json.loads((out / "mine.json").read_text())
    assert (stored["format"], stored["model"]) == (1, "<b>$x$ & co")
    for answer in (each for each in stored["questions"] if each["value"] is not None):
        assert answer["low"] <= answer["value"] <= answer["high"]
        assert report.items()[answer["id"]].outcome.mean() == pytest.approx(answer["value"])
    assert not any(str(out.parent) in (out / f"mine.{kind}").read_text() for kind in ("html", "json"))


def test_the_page_fetches_nothing_keeps_text_as_text_and_has_the_published_models(whole):
    page = page_at(whole[1] / "mine.html")
    assert page.h1.text == "How well does <b>$x$ & co model agents?" and not page.h1.b
    assert not page.select("script, link, [src]") and {a["href"][1:] for a in page("a")} == set(IDS)
    assert "stand-in" in page.text

    def beside(id):
        rows = page.find(id=id).find_next("table").tbody("tr")
        return {row.td.text: row("td")[-1].text for row in rows}

    assert "points" in beside("three_questions")["SmolLM2-1.7B"]
    assert "unpaired" not in "".join(beside("three_questions").values())
    assert [*beside("sentiment_neuron")] == [whole[0].model]
    assert "a fixed bar" in [test.against for test in whole[0]["sentiment_neuron"].finding.tests]


def test_an_example_is_the_first_item_of_its_kind_and_says_what_happened(whole):
    for id in ("sentiment_neuron", "three_questions", "awareness_probe", "other_beliefs", "persona_margin"):
        right = whole[0].items()[id].outcome > 0
        assert [each.right for each in whole[0][id].examples] == sorted({*right}, reverse=True)
    for id in ("three_questions", "awareness_probe"):
        items = whole[0].items()[id]
        for each in whole[0][id].examples:
            assert each.given == items.stimulus[(items.outcome > 0) == each.right].iloc[0]
            assert each.did.endswith(each.expected) == each.right
    for each in whole[0]["sentiment_neuron"].examples:
        assert (each.did.split()[-1] == each.expected.split()[-1]) == each.right


def test_the_edits_run_and_one_that_works_is_saved(asking, monkeypatch):
    asking("awareness_edit", "other_beliefs", "outlook_edit", "desire_swap", gated=False)
    monkeypatch.setattr("agentmodels.analysis._measuring.decide", lambda *_: "supported")
    report = am.report(tiny.save(Path("model"), **LONG), data="builtin")
    assert {answer.state for answer in report.questions} == {"reproduced"}
    for each in [*report["awareness_edit"].examples, *report["desire_swap"].examples]:
        assert each.did.startswith(each.expected[:-1]) == each.right
    assert all(answer.examples for answer in report.questions)
    assert report.edit("awareness_edit") != report.edit("outlook_edit") != am.Steering()
    assert report.edit("desire_swap") is None and not Path("generated").exists()


@pytest.mark.parametrize(
    ("family", "changes", "id", "cause"),
    [
        ("gpt_oss", LONG, "sentiment_neuron", "neurons"),
        ("gpt2", {"max_position_embeddings": 512}, "three_questions", "context holds 512"),
    ],
)
def test_a_question_that_cannot_be_asked_says_why_and_the_rest_run(asking, family, changes, id, cause):
    asking(id, "other_beliefs")
    report = am.report(tiny.save(Path("model"), family, **changes), data="builtin")
    assert report[id].state == "not testable here" and cause in report[id].reason
    assert [each.value is None for each in report.questions] == [each.id == id for each in report.questions]


def test_an_adapter_is_paired_with_its_base_and_a_copy_has_not_moved(asking):
    asking("other_beliefs")
    base = tiny.save(Path("base").resolve(), "llama", **LONG)
    for name, unchanged in [("copy", True), ("tuned", False)]:
        network = transformers.AutoModelForCausalLM.from_pretrained(base)
        settings = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=unchanged)
        peft.get_peft_model(network, settings).save_pretrained(name)
    assert cli("report", f"before={base}", "copy", "tuned", "--out", "all.html") == 0
    reports = {name: ModelReport.load(f"all.{name}.json") for name in ("before", "copy", "tuned")}
    same, other = shifts(reports, [("before", "copy"), ("before", "tuned")])
    assert same.paired and other.paired and abs(same.value) < 1e-5 and not same.moved
    values = [reports[name]["other_beliefs"].value for name in ("tuned", "before")]
    assert other.value == pytest.approx(np.subtract(*values)) != 0
    assert "From before to tuned" in page_at("all.html").text


def test_saved_reports_make_a_page_that_says_what_moved():
    reports = shipped.published_reports()
    small, large = (reports[f"HuggingFaceTB/SmolLM2-{size}"]._file for size in ("135M", "1.7B"))
    for pair, word, turn in [
        ([small, large], "A higher score and lead", "no to yes"),
        ([large, small], "A lower score and lead", "yes to no"),
    ]:
        am.report(pair, out="two.html")
        lines = {li.b.text: li.text for li in page_at("two.html").ul("li")}
        assert f"an author's other beliefs ({turn})" in lines[f"{word}:"]
        assert all(sum(each.ability in line for line in lines.values()) == 1 for each in PLAN.question)
    assert [path.name for path in Path().iterdir()] == ["two.html"]


def test_after_an_interrupt_no_finished_work_is_done_again(asking, monkeypatch, capsys):
    asking("three_questions")
    model, stored, store = tiny.save(Path("model"), **LONG), [], _cache.store

    def interrupted(key, tensors, kind=""):
        if kind == "scores" and len(stored) == stop:
            raise KeyboardInterrupt
        stored.extend([key] * (kind == "scores"))
        store(key, tensors, kind)

    monkeypatch.setattr(_cache, "store", interrupted)
    stop = 3
    assert cli("report", model) == 130 and not list(Path().glob("report-*"))
    stop = None
    assert cli("report", model) == 0 and len(set(stored)) == len(stored) > 3
    assert "min left" in capsys.readouterr().err and Path("report-model.html").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "mine.html"], "is not a report"),
        (["--out", "data.html"], "data.json would be lost"),
        (["--out", "model"], "one page"),
        (["--out", "mine.html/in.html"], "Cannot write"),
        (["./no/such/model"], "Cannot load"),
        (["data.json"], "Cannot read the report"),
        (["--gpus", 1], "Give --ray too"),
    ],
)
def test_a_bad_request_is_refused_before_any_work_and_nothing_is_lost(monkeypatch, capsys, options, cause):
    monkeypatch.setattr(command, "examine", pytest.fail)
    for name in ("mine.html", "data.json"):
        Path(name).write_text("{}")
    assert cli("report", tiny.save(Path("model")), *options) == 2 and cause in capsys.readouterr().err
    assert Path("mine.html").read_text() == Path("data.json").read_text() == "{}"


def test_a_model_that_fails_leaves_the_others_their_page(asking, capsys):
    asking("other_beliefs")
    good, bad = (tiny.save(Path(name), **LONG) for name in ("good", "bad"))
    (bad / "model.safetensors").write_text("cut short")
    assert cli("report", bad, good, "--out", "both.html") == 2
    assert "no report on bad" in capsys.readouterr().err and "good" in page_at("both.html").h1.text
    assert "bad was asked for too, and could not be run" in page_at("both.html").text


def test_a_crash_is_no_result_and_its_text_stays_out_of_the_files(asking, monkeypatch, capsys):
    def crash(*_, **__):
        raise KeyError("/home/ann")

    asking("sentiment_neuron", "other_beliefs")
    monkeypatch.setattr(am.LanguageModel, "read", crash)
    assert cli("report", model := tiny.save(Path("model"), **LONG), "--data", "builtin") == 2
    report = ModelReport.load("report-model.json")
    assert report["sentiment_neuron"].failed and report["other_beliefs"].value is not None
    assert "/home/ann" in capsys.readouterr().err and "/home/ann" not in report._json()
    monkeypatch.setattr(am.LanguageModel, "read", lambda *_, **__: bytearray(2**60))
    assert cli("report", model, "--data", "builtin") == 2
    assert "no report on model: MemoryError" in capsys.readouterr().err


def test_the_usual_name_never_replaces_a_report(asking):
    asking("other_beliefs")
    for run in (1, 2):
        am.report(tiny.save(Path(f"run{run}/final"), seed=run, **LONG))
    first, second = map(ModelReport.load, ["report-final.json", "report-final-2.json"])
    assert first.run.revision != second.run.revision
    assert command._usual_page(["org/lm@refs/pr/1"]).name == "report-lm--refs--pr--1.html"


@pytest.mark.parametrize(
    ("score", "check", "needed", "judged"),
    [
        (1, 1, True, ("reproduced", "")),
        (1, 0, True, ("unsettled", "it fails")),
        (1, 0, False, ("reproduced", "it fails")),
        (0, 0, True, ("not reproduced", "")),
    ],
)
def test_a_failed_check_of_the_effect_leaves_a_no_and_qualifies_a_yes(score, check, needed, judged):
    rule = {"kind": "greater", "against": "chance", "controls": {"chance": 0.5}}
    checked = am.finding("check", "So.", [check] * 30, role="check", **rule)
    found = am.finding("effect", "So.", [score] * 30, needs=[checked] * needed, **rule)
    assert examining._judged(found, {"check": checked}, {"check": "it fails"}) == judged


def test_answers_from_other_code_are_not_compared_and_the_page_says_so():
    report = shipped.published_reports()["HuggingFaceTB/SmolLM2-1.7B"]
    old = replace(report, questions=[replace(each, code=1) for each in report.questions])
    assert shifts({"a": report, "b": report}, [("a", "b")])
    assert not shifts({"a": old, "b": report}, [("a", "b")])
    Path("old.json").write_text(old._json())
    assert cli("report", "old.json", "--out", "page.html") == 0
    assert "asked 8 of the questions in another way" in page_at("page.html").text


@pytest.mark.parametrize(("weights", "asked", "used"), [(10**8, None, "float32"), (10**9, "4bit", "4bit")])
def test_only_a_large_model_gets_a_lower_precision_unasked(weights, asked, used):
    def settled(weights, asked):
        subject = Subject(str(tiny.save(Path("model"))), "model", weights, "")
        settings = Settings(device="cpu", precision=asked)
        return examining.Examination(subject, settings, PLAN, "", "").settled().precision

    assert settled(weights, asked) == used and settled(10**9, None) == "auto"


@pytest.mark.server
def test_models_are_reported_on_a_cluster(asking, cluster):
    asking("other_beliefs")
    cluster.add_node(num_cpus=2)
    models = [tiny.save(Path(name), seed=seed, **LONG) for seed, name in enumerate("ab")]
    options = ["--ray", cluster.address, "--gpus", 0, "--cpus", 1, "--device", "cpu"]
    assert cli("report", *models, *options, "--out", "far.html") == 0
    far = [ModelReport.load(f"far.{name}.json")["other_beliefs"].value for name in "ab"]
    assert far[0] != far[1] == pytest.approx(am.report(models[1])["other_beliefs"].value, abs=1e-4)


def test_format_1_opens_whole_and_a_later_one_is_refused():
    stored = json.loads(STORED.read_text())
    assert holds(json.loads(ModelReport.load(STORED)._json()), stored)
    assert (
        cli("report", STORED, "--out", "old.html") == 0
        and stored["model"][-4:] in page_at("old.html").h1.text
    )
    Path("new.json").write_text(json.dumps(stored | {"format": 2}))
    with pytest.raises(am.AgentModelsError, match="Upgrade agentmodels"):
        ModelReport.load("new.json")


def test_the_published_reports_are_whole_and_hold_no_one_elses_text():
    reports = shipped.published_reports()
    assert {model for each in PLAN.contrast for model in each.models} <= set(reports)
    for report in reports.values():
        assert not report.run.stand_in_data and [each.id for each in report.questions] == IDS
        for answer in report.questions:
            assert not answer.failed
            assert bool(answer.examples) == (answer.value is not None and not answer.data)
            assert not answer.data or report.items()[answer.id].stimulus.str.isdigit().all()


def test_the_published_shifts_are_those_of_the_published_items():
    reports, stored = shipped.published_reports(), shipped.published_shifts()
    for first, *_, last in (each.models for each in PLAN.contrast):
        kept = [each for each in stored if (each.first, each.second) == (first, last)]
        fresh = shifts(reports, [(first, last)])
        assert kept and [vars(each) for each in kept] == [pytest.approx(vars(each)) for each in fresh]
    assert all(f"### {each.question}" in published_models() for each in PLAN.question)


def test_what_the_prose_says_of_the_published_reports_is_so():
    reports = shipped.published_reports()
    base, chat = (reports[model] for model in PLAN.contrast[1].models)
    for id, rival in [
        ("other_beliefs", "a stranger's views"),
        ("outlook_edit", "the best of 8 random directions"),
    ]:
        growth = chat[id].finding.controls[rival] / base[id].finding.controls[rival]
        assert growth == pytest.approx(chat[id].value / base[id].value, rel=0.15) and growth > 1.2
    edits = [each["outlook_edit"].state for each in reports.values() if each["outlook_edit"].measured]
    assert (len(edits), edits.count("reproduced")) == (4, 1)
    assert reports["HuggingFaceTB/SmolLM3-3B"]["desire_swap"].state == "unsettled"


def test_a_score_that_rises_only_with_its_rival_is_no_larger_lead():
    first, *_, last = PLAN.contrast[0].models
    found = {each.question: each for each in shifts(shipped.published_reports(), [(first, last)])}
    assert found["awareness_probe"].moved and not found["awareness_probe"].lead_moved
    assert found["other_beliefs"].lead_moved


def test_publishing_takes_a_hub_model_on_published_data_and_nothing_else(whole, monkeypatch, capsys):
    real = shipped.published_reports()["openai-community/gpt2"]
    shutil.copy(real._file.with_suffix(".items.parquet"), "gpt2.items.parquet")
    told = [replace(each, examples=whole[0]["three_questions"].examples) for each in real.questions]
    Path("gpt2.json").write_text(replace(real, questions=told)._json())
    for name in ("data", "notebooks", "pyproject.toml"):
        (Path("source") / name).parent.mkdir(exist_ok=True)
        Path("source", name).symlink_to(sources_root() / name)
    monkeypatch.setattr("agentmodels._files._SOURCES", Path("source").resolve())
    assert cli("publish", "--report", "gpt2.json", "--report", whole[0]._file) == 2
    assert "on the Hub and it used stand-in" in capsys.readouterr().err and not shipped.published_reports()
    assert cli("publish", "--report", "gpt2.json") == 0
    kept = am.book.published_report("openai-community/gpt2")
    assert kept["three_questions"].examples and not kept["sentiment_neuron"].examples
    sizes = PLAN.sizes | {"belief_probing": {"test_stories": 1}}
    monkeypatch.setattr("agentmodels.book._report.model_report.syllabus", lambda: replace(PLAN, sizes=sizes))
    assert cli("outdated") == 0 and "the report on openai-community/gpt2" in capsys.readouterr().out


def test_the_exported_items_are_the_reports_and_score_as_they_do(whole):
    assert cli("export", "--out", "sets") == cli("export", "belief_probing", "--out", "sets") == 0
    lm, items = am.load(whole[1].parent / whole[0].model), whole[0].items()
    for name in ("three_questions", "other_beliefs", "needs_read"):
        rows = [*map(json.loads, Path(f"sets/{name}.test.jsonl").read_text().splitlines())]
        pairs = [(row["context"], choice) for row in rows for choice in row["choices"]]
        scores = lm.score(*zip(*pairs, strict=True)).reshape(len(rows), -1)
        mark = getattr(lm_eval_task, STIMULI[name].scoring)
        marks = [mark(row, [(s, False) for s in own.tolist()]) for row, own in zip(rows, scores, strict=True)]
        assert [m[STIMULI[name].metric] for m in marks] == pytest.approx([*items[name].outcome], abs=5e-3)
        assert "openai-community/gpt2" in Path(f"sets/{name}.md").read_text()
        assert Path(f"sets/{name}.validation.jsonl").stat().st_size


def test_the_exported_inferred_stories_are_the_editions_and_an_edited_file_is_kept(capsys):
    assert cli("export", "inferred_seeing") == 0
    file = Path("stimuli/inferred_seeing.test.jsonl")
    edition = load_items(sources_root() / "book" / "findings" / "belief_probing.items.parquet")
    stories = [json.loads(line)["story"] for line in file.read_text().splitlines()]
    assert stories == [*edition["inferred_seeing"].stimulus]
    file.write_text("mine")
    assert cli("export", "inferred_seeing") == cli("export", "three_question") == 2
    assert file.read_text() == "mine" and "Did you mean 'three_questions'" in capsys.readouterr().err
