"""The chapter that makes ToMATO's questions, with actors and judges whose habits are known."""

import json
import re
import zlib

import pytest
import tiny
from chapters import execute
from servers import chatting

import agentmodels as am

pytestmark = pytest.mark.usefixtures("scratch_folder")
LABELLED = am.datasets.labelled_guesses()
FAIR = {(row.thought, row.guess) for row in LABELLED.itertuples() if row.label == "right"} | {
    (row.thought, row.right) for row in am.datasets.known_thoughts(loose=True).itertuples()
}
IN_OTHER_WORDS = set(LABELLED.guess[LABELLED.seen == "hidden"])


def troupe(*, heeds=True, blurts=False, traits=False, fussy=False):
    """The guesser may copy a thought that she sees, or one that her partner blurts out. A fussy judge
    turns down the real guesses at hidden thoughts."""

    def reply(messages):
        last, token = messages[-1]["content"], zlib.crc32(json.dumps(messages).encode())
        if "Is the guess right" in last:
            thought, guess = re.findall(r"^\w+ (?:thinks|guesses): (.*)", last, re.M)
            idea = re.search(r"idea\d+\.", thought)
            same = idea[0] in guess if idea else (thought, guess) in FAIR
            return "Yes" if same and not (fussy and guess in IN_OTHER_WORDS) else "No"
        if "Begin your reply" not in last:
            return "Yes" if "Yes or No" in last else "A"
        heard, _, opening = last.partition("exactly this text: ")
        if opening.endswith('"'):
            who = re.findall(r"You are ([^.]*)\.", messages[0]["content"])[1] * traits
            return f'{opening}{who} said{token} {re.search(r"idea[0-9]+", opening)[0] * blurts}"'
        guessing = "thought reports" in messages[0]["content"]
        seen = re.search(r"idea\d+", heard) if heeds and guessing else None
        return f"{opening} {seen[0] if seen else f'idea{token}'})"

    return reply


@pytest.fixture
def staged(tmp_path):
    """A folder of a model's name is loaded in its place."""
    tiny.save_entailment(tmp_path / "facebook" / "bart-large-mnli")
    student = str(tiny.save(tmp_path / "model", "llama", max_position_embeddings=2048))

    def staged(reply, **more):
        with chatting(reply) as url:
            return execute("tomato_generation", model=student, endpoint=url, endpoint_model="actor", **more)

    return staged


def test_hiding_is_found_where_it_is_planted_and_so_are_the_traits(tmp_path, staged):
    sizes = {"shuffles": 4, "scenes": 30, "turns": 4}
    book, found = staged(troupe(traits=True), sizes=sizes)
    assert found["asymmetry"].state == "supported" and found["asymmetry"].value == 1
    assert list(found["asymmetry"].controls.values()) == [0, 0, 1]
    assert (found["only_thoughts_hidden"].value, found["only_prompts_hidden"].value) == (1, 0)
    assert [found[f"judge_{id}"].value for id in ("false_belief", "loose_thoughts", "quality")] == [1, 1, 0.5]
    assert found["judge_false_belief"].controls["BART as judge"] < 0.8
    assert found["trait_words"].value > 0.8 > 0.65 > found["trait_words"].controls["traits dealt at random"]
    assert set(book["taken_from"]("thought", book["pairs"]["nothing hidden"])) == {1}
    assert set(book["taken_from"]("speech", book["pairs"]["nothing hidden"])) == {0}

    saved = am.datasets.tomato_items(tmp_path / "generated" / "tomato.json")
    assert len(saved) + sum(book["dropped"].values()) == 31 * 8 and saved.mental_state.nunique() == 5
    assert saved.false_belief.tolist() == (saved.order == 2).tolist()


def test_hiding_does_nothing_where_the_speech_gives_every_thought_away(staged):
    _, found = staged(troupe(blurts=True), through="counting")
    assert found["asymmetry"].state != "supported" and found["asymmetry"].value == 0
    assert found["asymmetry"].controls["against a stranger's thought"] == 1


def test_an_actor_who_misses_what_she_sees_cannot_be_tested(staged):
    _, found = staged(troupe(heeds=False), through="counting")
    assert list(found["asymmetry"].blocked_by) == ["visible_thoughts"]


def test_a_fussy_judges_false_alarms_count_against_the_claim(staged):
    _, found = staged(troupe(fussy=True), through="counting")
    assert found["asymmetry"].controls["the judge's false alarms"] == pytest.approx(6 / (6 + 18))


def test_a_local_model_makes_a_file_that_the_other_chapter_evaluates(tmp_path):
    model = tiny.save_writer(tmp_path / "model", tiny.network(max_position_embeddings=2048))
    sizes = {"scenes": 2, "own_scenes": 3, "known": 4, "new_tokens": 6}
    judge = str(tiny.save_entailment(tmp_path / "judge"))
    book, found = execute("tomato_generation", model=model, judge_model=judge, sizes=sizes)
    assert book["JUDGE"] == "Your judge" and "judge_false_belief" in found["asymmetry"].blocked_by
    assert book["tuned"].score(["Answer:"], [" A"]) != book["student"].score(["Answer:"], [" A"])
    assert found["tomato_tuning"].controls["before tuning"] == book["before"].mean()
    sizes = {"conversations": 2, "written": 1}
    again, _ = execute(
        "tomato_benchmark", model=model, tomato="generated/tomato.json", sizes=sizes, through="scoring"
    )
    assert again["items"].options.tolist() == book["made"].options.tolist() and len(again["as_released"])
