"""The chapters on beliefs must find what is planted, and nothing in random weights."""

import re
import zlib
from copy import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tiny
from chapters import execute, in_a_folder
from planting import replay, supported

import agentmodels as am
from agentmodels.analysis._wording import is_claim
from agentmodels.datasets import witness_questions

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It knows the stories' words whole, so that four solved stories are short."""
    tellings = [am.datasets.solved_stories(telling) for telling in ("stated", "present", "stays", "leaves")]
    letters, folder = tiny.tokenizer(), tmp_path_factory.mktemp("model")
    letters.add_tokens(
        [*tellings, " According to", " is now in the", " put the", " Then a visitor moves the"]
    )
    tiny.network(vocab_size=len(letters), max_position_embeddings=2048).save_pretrained(folder)
    letters.save_pretrained(folder)
    return str(folder)


def both_versions(count, **options):
    generate = partial(am.datasets.generated_stories, count=count, **options)
    return pd.concat([generate(condition="true_belief"), generate(condition="false_belief")])


def claims_in(found):
    return {id for id, finding in found.items() if is_claim(finding)}


def wobble(text):
    return zlib.crc32(text.encode()) % 101 / 100 - 0.5


def scores_of(leans):
    """For the new place or state after each text, and then for the old."""
    return -np.logaddexp(0, np.concatenate([-np.array(leans), leans]))


@pytest.fixture(scope="module")
def probing(tmp_path_factory, model):
    with in_a_folder(tmp_path_factory.mktemp("probing")):
        return execute("belief_probing", model=model, sizes={"stories": 48, "test_stories": 48})


def test_random_weights_hold_no_belief(probing, capsys):
    book, found = probing
    assert len(claims_in(found)) == 4 and not claims_in(found) & supported(found)
    assert found["inferred_seeing"].state == "not testable here"
    book["comment"]("Al naps.", "<b>Up.")
    assert re.search("thinks that the .*“<b>Up.”.*no better than a guess", capsys.readouterr().out, re.S)


def test_only_a_model_that_keeps_the_people_apart_answers_three_questions(probing):
    book, _ = probing

    def gained(moved):
        def ask(told, before):
            asked = witness_questions(told)
            said = asked.new.where(moved(asked) | (asked.about == "reality"), asked.old)
            return asked.assign(said=said, right=said == asked.answer)

        planted = {"ask": ask, "answers": ask(book["test"], "")}
        return replay(book, "asking", "inferring", **planted)

    def by_negation(asked):
        own = asked.clause.where(asked.about == "person", asked.other_clause)
        return ~own.str.contains(book["NEGATION"])

    assert gained(lambda asked: asked.moved) == {"three_questions", "inferred_seeing"}
    stated = gained(
        lambda asked: asked.moved & asked.story.str.match(r"[^.]*\. Then a visitor[^.]*\. (?!Then)")
    )
    assert stated == {"three_questions"}
    assert not gained(lambda asked: asked.saw) and not gained(by_negation)


def test_a_probe_is_credited_with_each_persons_seeing_and_not_with_someones(probing):
    book, _ = probing

    def gained(label):
        states = {part: x.copy() for part, x in book["states"].items()}
        for part, rows in book["people"].items():
            states[part][:, 1] = 0
            states[part][:, 1, 0] = 10 * label(rows)
        return replay(book, "seeing", states=states)

    assert gained(lambda rows: rows.moved) == {"awareness_probe"}
    assert not gained(lambda rows: rows.saw | rows.other_saw)


def test_a_head_is_chosen_blind_and_has_to_beat_the_words(probing):
    book, _ = probing
    heads, main = book["heads"].copy(), book["main"]
    heads[:, 1, 2] = 0
    heads[:, 1, 2, 0] = 10 * main.protagonist
    assert replay(book, "heads", heads=heads) == {"protagonist_probe"}
    leaky = main.assign(story=main.story + " " + main.condition, statement=main.oracle.astype(str))
    assert (book["two_bags"](leaky)["joint"] == main.joint).all()
    assert not replay(book, "heads", heads=heads, main=leaky)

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


def test_a_story_needs_its_statement():
    with pytest.raises(am.AgentModelsError, match="both a story and a statement"):
        execute("belief_probing", story="Al naps.")


@pytest.fixture(scope="module")
def steering(tmp_path_factory, model):
    """With enough test stories for each claim to be supported."""
    with in_a_folder(folder := tmp_path_factory.mktemp("steering")):
        book, found = execute(
            "belief_steering", model=model, sizes={"stories": 60, "test_stories": 24, "silent_stories": 12}
        )
        return book, found, am.Steering.load(folder / "generated" / "awareness.json")


def scoring(book, lean):
    """A model whose log-odds of the new place or state are lean(steering, text, the text's number)."""

    def sweep(contexts, continuations, **_):
        texts = contexts[: len(contexts) // 2]

        def row(steering):
            return scores_of([lean(steering, text, n) + wobble(text) for n, text in enumerate(texts)])

        return SimpleNamespace(score=lambda steerings: np.array([*map(row, steerings)]))

    planted = copy(book["lm"])
    planted.sweep = sweep
    return planted


def along(steering, direction):
    """Its strength if it is that direction, and otherwise 0."""
    edit = steering._edits[0] if steering._edits else None
    vector = edit and dict(zip(direction.layers, direction.vectors, strict=True)).get(edit.layer)
    return edit.strength if vector is not None and np.allclose(edit.values, vector) else 0


def test_random_weights_earn_no_claim_about_steering(steering):
    book, found, saved = steering
    assert len(claims_in(found)) == 4 and not claims_in(found) & supported(found)
    assert found["awareness_edit"].state == "not testable here"
    assert saved == book["edits"]["her clause"].on(book["test"].clause[0])


def test_an_edit_counts_only_if_it_turns_her_alone_and_no_other_edit_does(steering):
    book, *_ = steering
    told = [book[name] for name in ("validation", "test", "silent")]
    told.append(book["turned"](book["test"]).assign(story=book["test"].twin))
    asked = witness_questions(pd.concat(told), [*book["THREE"], "looks"], before=book["SOLVED"])
    rows, checks = {row.prompt: row for row in asked.itertuples()}, {"unedited_answers", "edit_parts_them"}

    def gained(effect):
        def lean(edit, text, number):
            row, total = rows[text], 0
            for each in (each for each in edit._edits if each.layer == edit._edits[0].layer):
                whose = {row.clause: "person", row.other_clause: "other"}.get(each.phrases[number])
                push = {"ours": along(SimpleNamespace(_edits=[each]), book["seeing"]), "any": each.strength}
                total += effect(push, whose, row.about.replace("looks", "person"))
            return (2 if row.moved else -2) + 9 * total

        return replay(book, "editing", lm=scoring(book, lean)) - checks

    assert gained(lambda push, whose, about: push["ours"] * (about == whose)) == {
        "awareness_edit",
        "silent_edit",
    }
    assert not gained(lambda push, whose, about: push["ours"] * (whose == "person") * (about != "reality"))
    assert not gained(lambda push, whose, about: push["any"] * (about == whose))
    assert not gained(lambda push, whose, about: push["ours"] * (about == "person"))


def test_a_late_push_is_about_belief_only_if_it_spares_reality(steering):
    book, *_ = steering

    def gained(on_reality):
        def lean(edit, text, _):
            return (
                along(edit, book["late"])
                * (1 + wobble(text) / 5)
                * (on_reality if "In reality" in text else 1)
            )

        return replay(book, "misleading", lm=scoring(book, lean))

    assert gained(0.1) == {"awareness_steering", "belief_not_reality"} and gained(0.9) == {
        "awareness_steering"
    }


def test_mending_a_bias_is_not_better_reasoning(steering):
    book, *_ = steering
    real = {each.steering(*setting) for each in book["heads"].values() for setting in book["SETTINGS"]}

    def gained(heed, effect):
        def lean(edit, _, number):
            aware = -1 if number % 2 else 1
            return 3 + heed * aware + (edit in real) * effect(aware)

        return replay(book, "reasoning", lm=scoring(book, lean))

    assert gained(0, lambda aware: 5 * aware) == {"reality_bias", "reasoning_gain"}
    assert gained(1, lambda aware: -3) == {"reality_bias"}


def test_the_steering_chapters_parts(steering):
    book, *_ = steering
    story = partial(SimpleNamespace, story="S.", question="Q?")
    shut = story(new="Al believes it is open.", old="Al believes it is shut tight.")
    assert book["begun"](shut) == ("S. Al believes it is", " open", " shut tight")
    assert book["about_reality"](shut) == ("S. In reality, it is", " open", " shut tight")
    assert book["begun"](story(new="the box lid", old="the box")) == ("S. Q? Answer: the", " box lid", " box")
    prompt, new, old = book["lettered"](shut, -1)
    assert f"{new[1]}. {shut.new}" in prompt and f"{old[1]}. {shut.old}" in prompt and new == " B"
    assert not book["Result"](np.zeros((3, 2))).right.any()

    for row in witness_questions(book["test"], ["person"]).itertuples():
        donor, (hers, twins, donors, other) = book["donor_of"](row, row.twin_clause)
        assert hers == f" {row.answer}" and {hers, twins} == {f" {row.old}", f" {row.new}"}
        told = donor.removeprefix(book["SOLVED"])
        first, second = re.findall(r" the( \w+)\.", told)[:2]
        assert row.twin_clause in told and (donors, other) == (
            (first, second) if row.saw else (second, first)
        )


@pytest.mark.parametrize("chapter", ["belief_probing", "belief_steering"])
@pytest.mark.parametrize("in_pairs", [True, False])
def test_a_users_stories_replace_bigtom(tmp_path, model, chapter, in_pairs):
    rows = both_versions(3)
    rows = rows.assign(pair="<b>" + rows.pair.astype(str)) if in_pairs else rows.drop(columns="pair")
    rows.to_csv(path := tmp_path / "mine.csv", sep=";")
    through = None if in_pairs else {"belief_probing": "heads", "belief_steering": "misleading"}[chapter]
    book, found = execute(chapter, model=model, stories=str(path), through=through)
    assert "behaviour_forward_action" not in found and "Forward action" not in book.get("forms", {})
    assert not any(f.published for f in found.values())
    assert bool(book["run"]._provenance().notes) != in_pairs
