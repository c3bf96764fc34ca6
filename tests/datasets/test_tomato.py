import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import agentmodels as am
from agentmodels import datasets
from agentmodels.worlds import Conversation, Turn

ITEM = {"conversation": "Hello.", "q": "Why?", "a0": "w", "a1": "None", "a2": "y", "a3": "z", "a_idx": "1"}
ITEM["agentmodels_format"] = "1"
STORED = Path(__file__).parents[1] / "formats" / "tomato-1.json"


@pytest.fixture
def read(tmp_path):
    def read(*items):
        (tmp_path / "mine.json").write_text(json.dumps(items))
        return datasets.tomato_items(tmp_path / "mine.json")

    return read


def conversation(scene=None, thoughts="tea jam rest fame", said="one two three four"):
    scene, turns = replace(scene or datasets.own_scenes()[0], mental_state="desire"), []
    for thought, word in zip(thoughts.split(), said.split(), strict=True):
        turns += [
            Turn(0, f"I want {thought}.", word),
            Turn(1, f"{scene.opening(1)} no {thought}.", f"{word}!"),
        ]
    return Conversation(scene, tuple(turns))


def questions(talk, **options):
    return datasets.tomato_questions([talk], [True, False, False, True], np.random.default_rng(0), **options)


def test_the_published_split_and_scenes(mirror):
    items, scenes = datasets.tomato(data="published"), datasets.sotopia(data="published").scene
    assert (len(items), items.group.nunique()) == (806, 422)
    assert items.false_belief.all() and set(items.order) == {2}
    parts, notes = datasets.tomato_breakdown(items, np.ones(806))
    assert len(parts) == 15 and [note.split(":")[0][16:] for note in notes] == ["order", "false belief"]
    assert (len(scenes), len({scene.scenario_id for scene in scenes})) == (450, 90)
    assert not any("<" in goal for scene in scenes for goal in scene.goals)
    with pytest.raises(am.AgentModelsError, match="item 1 is not from"):
        datasets.tomato_training(items, items.head(0))
    with pytest.raises(am.AgentModelsError, match="item 1 is not from"):
        datasets.tomato_training(questions(conversation(scenes[0]))[0], items)


def test_training_takes_only_our_own_scenarios_and_none_that_is_tested(read):
    own, benchmark = questions(conversation())[0], datasets.tomato(data="builtin")
    prompts, letters = datasets.tomato_training(own, benchmark)
    assert all(f"\n{a}. {b}\n" in prompt for prompt, a, b in zip(prompts, letters, own.a_str, strict=True))
    for items, tested, cause in [
        (read(ITEM), own, "not from"),
        (benchmark, own, "not from"),
        (own, own, "shares"),
    ]:
        with pytest.raises(am.AgentModelsError, match=cause):
            datasets.tomato_training(items, tested)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"a2": None}, "The field a2 is missing"),
        ({"a_idx": 4}, "a_idx is 4. It should be a whole number from 0 to 3"),
        ({"a_idx": -1}, "a_idx is -1"),
        ({"a_idx": True}, "a_idx is True"),
        ({"q": " "}, "q is ' '"),
        ({"a0": "None"}, "Another option is the same as the answer"),
        ({"a_str": "y"}, "a_str is not the option a1"),
        ({"order": None}, "The field order is missing, and others have it"),
        ({"order": 3}, "order is 3"),
        ({"agentmodels_format": 2}, "It is in format 2"),
    ],
)
def test_a_bad_item_is_refused_with_its_number_and_cause(read, change, cause):
    with pytest.raises(am.AgentModelsError, match=rf"mine.json, item 2 \(q7\): {cause}"):
        read(ITEM | {"order": 1}, ITEM | {"order": 1, "q_id": "q7"} | change)


@pytest.mark.parametrize("text", ["", "[]", "[1]", "{", "[" * 100_000, '{"items": []}'])
def test_a_file_of_another_shape_is_refused(tmp_path, text):
    (tmp_path / "odd.json").write_text(text)
    with pytest.raises(am.AgentModelsError, match=r"odd\.json"):
        datasets.tomato_items(tmp_path / "odd.json")


def test_json_lines_in_utf_16_are_the_same_items(tmp_path, read):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(ITEM)}\r\n\r\n" * 2, encoding="utf-16")
    assert datasets.tomato_items(tmp_path / "a.jsonl").equals(read(ITEM, ITEM))


def test_format_1_opens_whole_and_is_saved_unchanged(tmp_path):
    items = datasets.tomato_items(STORED)
    assert items.order.tolist() == [1, 2] and items.false_belief.tolist() == [False, True]
    datasets.save_tomato(items, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(STORED.read_text())
    with pytest.raises(am.AgentModelsError, match="a_idx is 9"):
        datasets.save_tomato(items.assign(a_idx=9), tmp_path / "again.json")
    assert datasets.tomato_items(tmp_path / "again.json").equals(items)


def test_a_question_quotes_a_turn_and_its_options_are_that_speakers_thoughts():
    items, dropped = questions(conversation())
    assert not dropped and items.order.tolist() == [1, 2] * 4
    assert items.false_belief.tolist() == [False, True, False, False, False, False, False, True]
    assert '"three"' in items.q[4] and items.options[4][items.a_idx[4]].endswith(" rest.")
    assert set(items.options[0]) == set(items.a_str[::2]) and set(items.options[1]) == set(items.a_str[1::2])
    assert "rest" not in items.conversation[0]


def test_every_turn_is_kept_or_counted():
    items, dropped = questions(conversation(said="one one rest four"), fitting=[True] * 7 + [False])
    assert items.u_id.tolist() == ["5", "6"]
    assert dropped == {
        "the speaker says the same in another turn": 4,
        "the thought is said aloud": 1,
        "the judge finds that it does not fit": 1,
    }
    with pytest.raises(am.AgentModelsError, match="8 since the speaker has too few other thoughts"):
        questions(conversation(thoughts="tea tea jam rest"))


@pytest.mark.parametrize(
    ("speaker", "nonsense"),
    [
        (0, "I want a word with the."),
        (0, "I want advice from Tomas."),
        (1, "I think that Tomas wants your phone."),
    ],
)
def test_a_thought_that_is_no_sense_is_neither_answer_nor_option(speaker, nonsense):
    talk = conversation(thoughts="tea jam rest fame soup", said="one two three four five")
    assert talk.scene.characters[0].name == "Tomas"
    turns = list(talk.turns)
    turns[speaker] = turns[speaker]._replace(thought=nonsense)
    talks, rng = [replace(talk, turns=tuple(turns))], np.random.default_rng(0)
    items, dropped = datasets.tomato_questions(talks, [False] * 5, rng)
    assert dropped == {"the thought breaks off, or mixes up the two people": 1}
    assert {text for options in items.options for text in options} == set(items.a_str)


def test_no_option_says_much_the_same_as_another():
    talk = conversation()
    items, _ = questions(replace(talk, turns=(*talk.turns, Turn(0, "I want some hot tea.", "five"))))
    assert [sum("tea" in text for text in options) for options in items.options] == [1] * 9


def test_the_labelled_guesses_are_tested_on_scenarios_of_their_own():
    pairs = datasets.labelled_guesses()
    assert pairs.groupby("scenario").part.nunique().max() == 1
    assert set(pairs.label) == {"right", "other", "contrary"}
    assert all(row.guess.startswith(f"I think that {row.thinker} ") for row in pairs.itertuples())


def test_rotation_is_undone_and_no_tie_favours_the_answer(read):
    items = read(*(ITEM | {"a_idx": n} for n in range(4)))
    says_y = [[f"{letter}. y" in prompt for letter in "ABCD"] for prompt in datasets.tomato_prompts(items)]
    assert datasets.tomato_credit(items, says_y).tolist() == [0, 0, 1, 0]
    assert datasets.tomato_credit(items, [[0.7, 0.1, 0.1, 0.1]] * 16).tolist() == [0.25] * 4
    assert datasets.tomato_credit(items, [[0] * 4, [np.nan] * 4] * 2).tolist() == [0] * 4
    assert not any(
        text in datasets.tomato_prompts(items, style="options_only")[0] for text in ("Hello", "Why")
    )


def test_a_breakdown_counts_conversations_and_sets_false_beliefs_beside_true_ones():
    items = questions(conversation())[0]
    parts, notes = datasets.tomato_breakdown(items, (items.order == 1) | items.false_belief)
    values = [
        parts[name].value
        for name in ("Order: first", "Order: second", "False belief: yes", "False belief: no")
    ]
    assert values == [1, 0.5, 1, 0] and {found.n for found in parts.values()} == {1}
    assert notes[0] == "No breakdown by mental state: it is 'desire' throughout."
