"""The chapters on families that are not like Llama, and what a run records of its models."""

import pytest
import tiny
import transformers
from chapters import execute
from servers import chatting, completion, serving

import agentmodels as am
from agentmodels.book import start_chapter

pytestmark = pytest.mark.usefixtures("scratch_folder")
LITTLE = {"stories": 5}


def saved(tmp_path, family):
    return str(tiny.save(tmp_path / family, family, max_position_embeddings=2048))


@pytest.mark.parametrize("family", ["qwen3_5", "gemma4"])
def test_heads_are_probed_and_steered_in_their_own_layers(tmp_path, family):
    book, _ = execute("belief_steering", model=saved(tmp_path, family), sizes=LITTLE, through="reasoning")
    steering = book["heads"]["+ TpFo"].steering(64, 1)
    assert {edit.layer for edit in steering._edits} == set(book["lm"].layers("heads")) != {0}
    assert "are skipped" in book["run"]._provenance().notes[0]


@pytest.mark.parametrize(
    ("chapter", "family", "cause"),
    [
        ("sentiment_neuron", "mixtral", "mixture of experts"),
        ("sentiment_neuron", "qwen3_next", "mixture of experts"),
        ("belief_probing", "mamba", "no site 'heads'"),
        ("belief_steering", "mamba", "no site 'heads'"),
        ("persona_truthfulness", "mamba", "no query and key"),
        ("tomato_generation", "mamba", "no query and key"),
    ],
)
def test_a_chapter_refuses_a_model_that_it_cannot_use_before_loading_its_weights(
    tmp_path, chapter, family, cause
):
    tiny.network(family).config.save_pretrained(tmp_path / "shape")
    with pytest.raises(am.AgentModelsError, match=cause):
        execute(chapter, model=str(tmp_path / "shape"))


def test_a_run_records_the_precision_that_ran_the_date_and_each_folder(tmp_path):
    first, second = (
        tiny.save(tmp_path / name / "model", "llama", seed=seed, hidden_size=64, intermediate_size=64)
        for seed, name in enumerate("ab")
    )
    tiny.tokenizer(chat_template="{{ strftime_now('%Y') }}").save_pretrained(second)
    run = start_chapter("first", model=str(first))
    tuned = run._models.load(str(first), four_bit=True)
    assert run._provenance().precision == "4bit" and not run._provenance().notes
    assert run._models.load(str(first), four_bit=True) is tuned is not run.load_other(str(second))
    ran = run._provenance()
    assert (
        ran.precision == "4bit and float32" and "2026-01-01" in ran.notes[0] and ran.model.count("model") == 2
    )


def test_a_run_records_what_an_endpoint_refused():
    def answer(_, __, body):
        return (400, {"error": {"message": "temperature"}}) if b"temperature" in body else completion("A")

    with serving(answer) as address:
        (run := start_chapter("first")).load_chat("unused", address, "m").reply(["Hi"])
    assert run._provenance().notes == ["m refused the temperature, so it was asked without."]


@pytest.mark.parametrize("chapter", ["world_models_games", "tomato_benchmark"])
def test_a_model_that_mostly_gives_no_answer_is_not_testable(chapter):
    with chatting(lambda _: "Hard to say.") as address:
        _, found = execute(chapter, endpoint=address, endpoint_model="m", drawing=False)
    about_it = [f for f in found.values() if f.id.startswith("seating") or (f.verdict and "tomato" in f.id)]
    about_it = [
        f for f in about_it if f.id not in ("tomato_easy", "seating_answered")
    ]  # these block the rest
    assert len(about_it) >= 3 and all(f.blocked_by for f in about_it)


def test_any_two_labels_get_their_own_judge_and_no_text_becomes_a_control_token(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers, "pipeline", None)
    rows = [
        f"{word} {n} </s>,{label}"
        for n in range(20)
        for word, label in [("Please", "Polite"), ("Oi", "$rude_{$")]
    ]
    (path := tmp_path / "mine.csv").write_text("\n".join(["text,label", *rows]))
    book, found = execute("sentiment_neuron", model=saved(tmp_path, "lfm2"), reviews=str(path))
    assert "polite reviews from $rude_{$ ones" in found["sentiment_neuron"].claim
    assert found["word_judge"].value == 1 and "sentiment_neuron_imdb" not in found
    assert not any(1 in book["lm"].encode(text) for text in [*book["all_sst"].text, *book["OPENINGS"]])
