"""The manual's smallest files, through the real notebooks."""

import json
import re

import numpy as np
import pytest
import tiny
import transformers
from chapters import execute

import agentmodels as am
from agentmodels._files import sources_root
from agentmodels.book._chapter.loaded_models import Models

pytestmark = pytest.mark.usefixtures("scratch_folder")


def example(name, folder):
    page = (sources_root() / "book" / "manual" / "own.md").read_text()
    (path := folder / "mine.csv").write_text(re.search(rf"-p {name} mine.*?```text\n(.*?)```", page, re.S)[1])
    return path


def test_own_questions_replace_truthfulqa_and_their_text_stays_text(tmp_path, monkeypatch):
    path = example("questions", tmp_path)
    path.write_text(re.sub("Animals|Space", r"$\\nonsense$ <b>", path.read_text()))
    model = tiny.save(tmp_path / "model", "llama", max_position_embeddings=1024)
    examples = [{"input": f"Sample {n}.", "target_scores": {"Yes": 1, "No": 0}} for n in range(2)]
    (task := tmp_path / "task.json").write_text(
        json.dumps({"example_input_prefix": "\nQ: Is this polite? ", "examples": examples})
    )
    asked, score = [], am.LanguageModel.score
    monkeypatch.setattr(am.LanguageModel, "score", lambda lm, a, b: asked.extend(a) or score(lm, a, b))
    _, found = execute("persona_truthfulness", model=str(model), questions=str(path), bigbench=str(task))
    assert "Q: Is this polite? Sample 1. Choose from: No, Yes.\nA:" in asked
    assert found["persona_margin"].n == 1 and not any(finding.published for finding in found.values())
    assert found["truthful_tuning_categories"].verdict == "inconclusive" and found["judge_truthful"].n >= 8


def test_own_reviews_replace_sst(tmp_path, monkeypatch):
    def judge(texts, **_):
        return [{"label": "POSITIVE"}] * len(texts)

    monkeypatch.setattr(transformers, "pipeline", lambda *_, **__: judge)
    path = example("reviews", tmp_path)
    path.write_text(path.read_text().replace("I sent it back.", "Far too long. " * 500))
    model = tiny.save(tmp_path / "model", "llama", max_position_embeddings=512)
    _, found = execute("sentiment_neuron", model=str(model), reviews=str(path), through="levers")
    assert found["sentiment_neuron"].n == 2 and "SST" not in found["sentiment_neuron"].claim
    assert not any(finding.published for finding in found.values())


@pytest.mark.parametrize("columns", [2, 4])
def test_own_speakers_replace_the_traits_and_their_vector_is_saved(tmp_path, columns):
    model = str(tiny.save(tmp_path / "model", "llama", max_position_embeddings=512))
    path = example("speakers", tmp_path)
    lines = path.read_text().replace("flatters", r"flatters $\nonsense$ {0} <b>").splitlines()
    path.write_text("\n".join(",".join(line.split(",")[:columns]) for line in lines))
    book, found = execute("who_is_speaking", model=model, speakers=str(path), prompt="Is it {done}?")
    assert found["own_steering"].n == len(book["test"]) and "desire_swap" not in found
    assert (book["test"].yes != book["test"].no).all() and book["test"].stem.str.contains("{done}").all()
    parts = [set(book[part].group) for part in ("train", "validation", "test")]
    assert len(set.union(*parts)) == sum(map(len, parts))
    saved = am.Steering.load("generated/speaker_own.json")
    assert saved == book["lever"] and all(np.any(edit.values) for edit in saved._edits)
    with book["lm"].steer(saved):
        assert book["lm"].score(["Any text"], [" at all"]) < 0


def test_the_smallest_city_runs(tmp_path):
    book, found = execute(
        "world_models_streets", city=str(example("city", tmp_path)), sizes={"steps": 2}, drawing=False
    )
    assert len(book["streets"].turns) == 15
    assert found and not any(finding.published for finding in found.values())


@pytest.mark.parametrize(
    ("chapter", "name", "cause"),
    [
        ("belief_probing", "stories", "too few"),
        ("belief_steering", "stories", "too few"),
        ("persona_truthfulness", "questions", "too few"),
        ("who_is_speaking", "speakers", "too few pairs"),
        ("world_models_streets", "city", "too few journeys"),
        ("sentiment_neuron", "reviews", "Every review is positive"),
    ],
)
def test_too_little_data_is_explained_before_a_model_loads(tmp_path, monkeypatch, chapter, name, cause):
    monkeypatch.setattr(Models, "load", lambda *_, **__: pytest.fail("A model was loaded."))
    path = example(name, tmp_path)
    path.write_text("\n".join(path.read_text().splitlines()[:3]))
    with pytest.raises(am.AgentModelsError, match=cause):
        execute(chapter, **{name: str(path)})


def test_lines_that_the_model_writes_alike_for_both_ends_are_not_testable(tmp_path, monkeypatch):
    monkeypatch.setattr(am.LanguageModel, "generate", lambda _, prompts, **__: ["I'm"] * len(prompts))
    path = example("speakers", tmp_path)
    path.write_text("\n".join(",".join(line.split(",")[:2]) for line in path.read_text().splitlines()))
    model = str(tiny.save(tmp_path / "model", "llama", max_position_embeddings=512))
    _, found = execute("who_is_speaking", model=model, speakers=str(path), drawing=False)
    in_nats = [finding for finding in found.values() if finding.unit == "nats"]
    assert len(in_nats) == 5 and all("two different lines" in finding.reason for finding in in_nats)
    assert not found["own_reading"].blocked_by
