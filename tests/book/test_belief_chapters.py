"""The chapters on beliefs must find what is planted, and nothing in random weights."""

import re
import zlib
from copy import copy
from functools import partial
from itertools import product
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import tiny
from chapters import execute, in_a_folder
from planting import replay, supported

import agentmodels as am
from agentmodels.analysis._wording import is_claim
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.fixture
def model(tmp_path):
    return str(tiny.save(tmp_path / "model", "llama", max_position_embeddings=1024))


def both_versions(count, **options):
    generate = partial(am.datasets.generated_stories, count=count, **options)
    return pd.concat([generate(condition="true_belief"), generate(condition="false_belief")])


def bag(text):
    return tuple(sorted(text.split()))


def with_labels(x, rows):
    """Activations [text, layer, head, dim], of which one head now spells out the labels."""
    x = x.copy()
    x[:, 1, 2] = 0
    x[:, 1, 2, :2] = 10 * rows[["oracle", "protagonist"]].to_numpy()
    return x


def test_belief_probing(model, capsys):
    sizes = {"stories": 48, "generated_stories": 32}
    book, found = execute("belief_probing", model=model, sizes=sizes, story="Al naps.", statement="<b>Up.")
    assert re.search("thinks that the .*“<b>Up.”.*no better than a guess", capsys.readouterr().out, re.S)
    claims = {id for id, finding in found.items() if is_claim(finding)}
    assert len(claims) == 6 and not claims & supported(found)
    assert len(found["protagonist_probe"].tests) == 4

    heads = with_labels(book["heads"], book["main"])
    gained = replay(book, "main", heads=heads)
    places = {name: with_labels(book["x_places"][name], rows) for name, rows in book["places"].items()}
    assert gained | replay(book, "balanced", x_places=places) == claims

    # Before the answer, a text is the same whichever answer follows, and only the order of names differs.
    before = book["places"]["before"]
    assert before.text.is_unique and not before.text.str.endswith(".").any()
    assert (before.groupby("pair").text.agg(lambda texts: len({*map(bag, texts)})) == 1).all()

    rows, rng = book["labelled"](both_versions(200), 200), np.random.default_rng(0)
    assert rows.groupby("pair").split.nunique().max() == 1
    x, believed = rng.normal(size=(len(rows), 3, 4, 2)), rows.protagonist.to_numpy()
    x[:, 2, 1, 0] += 3 * believed
    x[:, 0, 0, 0] += 100 * believed * (rows.split != "validation")  # only a search that peeks would take it
    result = book["search"](x, rows, "protagonist")
    assert result.best == (2, 1) and (result.guess(x) == believed)[rows.split == "test"].mean() > 0.85

    scrambled = book["scrambled"](rows, "joint", rng)
    assert (scrambled.groupby("pair").joint.nunique() == 4).all()
    assert (scrambled.joint == rows.joint).mean() == pytest.approx(0.25, abs=0.08)
    assert book["search"](x, book["scrambled"](rows, "protagonist", rng), "protagonist").accuracy.max() < 0.8

    # Two bags see through the kind of leak that one cannot, and find none where there is none.
    leaky = rows.assign(story=rows.story + " " + rows.condition, statement=rows.oracle.astype(str))
    assert (book["two_bags"](leaky) == rows.joint).all()
    assert book["joint_readers"](leaky, x)[1]["two bags combined"].all()
    assert book["joint_readers"](rows, x)[1]["two bags combined"].mean() == pytest.approx(0.5, abs=0.06)


def test_a_story_needs_its_statement():
    with pytest.raises(am.AgentModelsError, match="both a story and a statement"):
        execute("belief_probing", story="Al naps.")


def answering(book, effect, heed=1.0):
    """A model that heeds the ending by `heed`, and to whose log-odds a steering adds `effect`."""
    rows = pd.concat([*book["main"].values(), book["balanced"]])
    aware_stories, fluent = tuple(rows.story[rows.condition == "true_belief"]), " a b c d e f g"

    def sweep(contexts, _, keep_bytes):
        def odds(steering, text):
            aware = 1 if text.startswith(aware_stories) else -1
            taste = zlib.crc32(text[:70].encode()) % 401 / 100 - 2
            wobble = 1 + zlib.crc32(text.encode()) % 10 / 100
            return (heed * aware + taste + effect(steering, text, aware)) * wobble

        def score(steerings):
            new = np.array([[odds(each, text) for text in contexts[::2]] for each in steerings])
            return -np.logaddexp(0, np.stack([-new, new], -1)).reshape(len(steerings), -1)

        return SimpleNamespace(score=score)

    planted = copy(book["lm"])
    planted.sweep, planted.generate = sweep, lambda prompts, **_: [fluent] * len(prompts)
    planted.score = lambda _, texts: np.array([-1.0 if text == fluent else -50 for text in texts])
    return planted


def added(steering):
    return sum(edit.strength * np.asarray(edit.values) for edit in steering._edits)


@pytest.fixture(scope="module")
def steering_chapter(tmp_path_factory):
    """With sixteen test stories or more for each claim, so that it could be supported."""
    folder = tmp_path_factory.mktemp("steering")
    model = tiny.save(folder / "model", "llama", max_position_embeddings=1024)
    with in_a_folder(folder):
        sizes = {"stories": 80, "generated_stories": 16, "parsed_stories": 16}
        return execute("belief_steering", model=str(model), sizes=sizes)


def test_random_weights_earn_no_claim_about_steering(steering_chapter):
    book, found = steering_chapter
    claims = {id for id, finding in found.items() if is_claim(finding)}
    assert len(claims) == 6 and not claims & supported(found)
    assert found["awareness_steering"].state == "not testable here"
    assert sum(rows.pair.nunique() for rows in book["main"].values()) == 80


def test_a_direction_is_credited_only_with_what_others_do_not_do(steering_chapter):
    book, _ = steering_chapter

    def along(steering):
        layers = [edit.layer for edit in steering._edits]
        direction = book["direction"].vectors[layers[0]] if layers else 0
        return (layers and added(steering) @ direction / (direction @ direction) / 4) or 0

    def gained(effect):
        return replay(book, "moving", lm=answering(book, effect))

    steers = {"awareness_steering", "balanced_steering"}
    on_beliefs = gained(lambda steering, text, _: along(steering) * ("In reality" not in text))
    assert on_beliefs >= steers | {"ending_effect", "belief_not_reality"}
    on_anything = gained(lambda steering, *_: along(steering))
    assert on_anything >= steers and "belief_not_reality" not in on_anything
    by_any_push = gained(lambda steering, *_: bool(steering._edits))
    assert "ending_effect" in by_any_push and not by_any_push & steers


def test_mending_a_bias_is_not_better_reasoning(steering_chapter):
    book, _ = steering_chapter
    settings = list(product((4, 16), book["HEAD_STRENGTHS"]))
    real = {heads.steering(*setting) for heads in book["heads"].values() for setting in settings}

    def gained(effect):
        return replay(book, "moving", "reasoning", lm=answering(book, effect))

    assert "reasoning_gain" in gained(lambda steering, _, aware: 3 * aware * (steering in real))
    assert "reasoning_gain" not in gained(lambda steering, *_: 3 * (steering not in real))


def test_the_steering_chapters_parts(steering_chapter):
    book, _ = steering_chapter
    result, story = (
        book["Result"],
        partial(SimpleNamespace, story="S.", question="Q?", condition="false_belief"),
    )
    assert book["own_words"](
        story(correct="Al believes it is shut tight.", wrong="Al believes it is open.")
    ) == [("S. Al believes it is", " open", " shut tight")]
    assert book["own_words"](story(correct="the box", wrong="the box lid")) == [
        ("S. Q? Answer: the", " box lid", " box")
    ]
    assert book["about_reality"](
        story(correct="Al believes that it is up", wrong="Al believes that it is in")
    ) == [("S. In reality, it is", " in", " up")]
    assert not result(np.zeros((3, 2))).right.any()

    # Gibberish is not chosen, however well it scores.
    results = [
        result(np.full((1, 2), odds), surprise) for odds, surprise in [(0, 2), (1, 2), (2, 4), (9, 4.1)]
    ]
    exam = SimpleNamespace(results=lambda _: results)
    assert book["judged_on"](exam, lambda found: found.odds)("abc") == [1, 2, -np.inf]

    # The last layer's last token is all that an answer of one token depends on.
    aware, unaware = (story(story=text, correct="Al will a", wrong="Al will b") for text in ("S T.", "T S."))
    with mock.patch.dict(book, PLACES=[-1], own_words=lambda row: [(f"{row.story} Al will ", "a", "b")]):
        patched = book["patch_map"](aware, unaware)[-1, -1]
    assert patched == pytest.approx(
        np.subtract(*book["lm"].score(["S T. Al will "] * 2, ["a", "b"])), abs=1e-4
    )

    rows = book["short_stories"](np.random.default_rng(0))
    combination = rows.story.str.extract(r"(\w+ stores \w+)")[0]
    assert (
        rows.held_out.mean() == pytest.approx(1 / 3)
        and (rows.held_out.groupby(combination).nunique() == 1).all()
    )


@pytest.mark.parametrize(("by_chance", "repaired"), [(0.2, True), (0.9, False)])
def test_a_small_networks_repair_has_to_beat_random_ones(steering_chapter, by_chance, repaired):
    book, _ = steering_chapter

    def getting(fb):
        return book["Result"](np.stack([np.ones(50), np.arange(50) - 50 * fb + 0.5], 1))

    def study(seed):
        shares = dict.fromkeys(book["studies"][0], 0.1) | {"+ unaware": 0.8, book["RANDOM"]: by_chance}
        return {name: getting(share + seed / 100) for name, share in shares.items()}

    studies = [*map(study, range(8))]
    gained = replay(book, "repair", studies=studies)
    assert gained == {"small_bias"} | ({"small_unaware_steering"} if repaired else set())


@pytest.mark.parametrize("chapter", ["belief_probing", "belief_steering"])
@pytest.mark.parametrize("in_pairs", [True, False])
def test_a_users_stories_replace_bigtom(tmp_path, model, chapter, in_pairs):
    rows = both_versions(3)
    rows = rows.assign(pair="<b>" + rows.pair.astype(str)) if in_pairs else rows.drop(columns="pair")
    rows.to_csv(path := tmp_path / "mine.csv", sep=";")
    through = None if in_pairs else {"belief_probing": "main", "belief_steering": "moving"}[chapter]
    book, found = execute(chapter, model=model, stories=str(path), through=through)
    assert "behaviour_forward_action" not in found and "stated" not in book.get("on_form", {})
    assert not any(f.published for f in found.values())
    assert bool(book["run"]._provenance().notes) != in_pairs


@pytest.mark.parametrize("chapter", ["belief_probing", "belief_steering"])
def test_too_few_stories_are_explained_before_any_model_loads(tmp_path, chapter):
    both_versions(2).to_csv(path := tmp_path / "mine.csv")
    with pytest.raises(am.AgentModelsError, match="too few stories"):
        execute(chapter, model="no/such-model", stories=str(path))


def test_the_published_small_transformers_have_something_to_repair():
    (chapter,) = select(["belief_steering"])
    found = {finding.id: finding for finding in Report.load(chapter.edition_findings).findings}
    assert found["small_bias"].n == 8 and found["small_bias"].controls["FB"] < 0.5
    assert found["small_unaware_steering"].controls["the best constant"] > 0.5
