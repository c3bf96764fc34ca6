import itertools
import json
from contextlib import nullcontext
from dataclasses import replace

import pytest
import tiny

import agentmodels as am
from agentmodels.lm._engine import engine
from agentmodels.worlds import MENTAL_STATES, guess_again, play
from agentmodels.worlds._grammar import third_person

SCENE = am.datasets.own_scenes()[0]


class Recorder:
    """Every thought and utterance is a new word, and every prompt is kept."""

    remembering = nullcontext

    def __init__(self):
        self.calls, self.barred, self.count = [], [], itertools.count(1000)

    def reply(self, conversations, openings, avoid, **_):
        self.barred.append("".join(avoid))
        self.calls.append(
            [json.dumps([talk, opening]) for talk, opening in zip(conversations, openings, strict=True)]
        )
        return [f" word{next(self.count)}" for _ in conversations]


@pytest.mark.parametrize(("thoughts", "prompts"), list(itertools.product([True, False], repeat=2)))
def test_what_is_hidden_never_reaches_the_partner(thoughts, prompts):
    scenes = [replace(SCENE, mental_state=state, goals=("GOAL0", "GOAL1")) for state in MENTAL_STATES]
    unplayed = [
        am.worlds.Conversation(scene, hide_thoughts=thoughts, hide_prompts=prompts) for scene in scenes
    ]
    talks = play(recorder := Recorder(), unplayed, turns=3)
    assert [len(call) for call in recorder.calls] == [5] * 12
    for number, call in enumerate(recorder.calls):
        speaker = number // 2 % 2
        for talk, prompt in zip(talks, call, strict=True):
            assert f"GOAL{speaker}" in prompt and (f"GOAL{1 - speaker}" in prompt) != prompts
            for turn in talk.turns[: number // 2]:
                assert turn.utterance in prompt and turn.thought not in talk.transcript()
                assert (turn.thought.split()[-1] in prompt) == (turn.speaker == speaker or not thoughts)


@pytest.mark.parametrize(("thoughts", "prompts"), list(itertools.product([True, False], repeat=2)))
def test_guessing_again_changes_only_the_guesses_and_shows_only_what_was_asked(thoughts, prompts):
    scenes = [replace(SCENE, goals=(f"GOAL{n}.", "mine")) for n in range(18)]
    before = play(recorder := Recorder(), scenes, turns=2)
    recorder.calls.clear()
    after = guess_again(recorder, before, hide_thoughts=thoughts, hide_prompts=prompts)
    first, second = (recorder.calls[n] + recorder.calls[n + 2] for n in (0, 1))
    for old, new, *asked in zip(before, after, first, second, strict=True):
        assert (new.transcript(), new.turns[::2]) == (old.transcript(), old.turns[::2])
        for prompt, (thought, guess) in zip(asked, old.guesses(), strict=True):
            assert (thought in prompt) != thoughts and (old.scene.goals[0] in prompt) != prompts
            assert guess not in "".join(asked) + str(new.turns)
        assert old.turns[2].utterance not in asked[0] and new.turns[1].thought in asked[1]


def test_only_played_conversations_of_one_length_are_guessed_again():
    short, long = (play(Recorder(), [SCENE], turns=turns) for turns in (1, 2))
    for talks in (short + long, [am.worlds.Conversation(SCENE)]):
        with pytest.raises(am.AgentModelsError, match="have been played"):
            guess_again(Recorder(), talks)


def test_a_thought_may_not_come_again_but_its_opening_and_a_guess_may():
    (talk,) = play(recorder := Recorder(), [replace(SCENE, mental_state="desire")], turns=2)
    assert " word1000" in recorder.barred[4] and talk.turns[0].thought not in recorder.barred[4]
    assert "word" not in recorder.barred[6]


def test_a_partners_traits_are_hidden_with_the_prompt():
    me, other = SCENE.characters
    changed = replace(SCENE, characters=(me, replace(other, traits=tuple(not t for t in other.traits))))
    for hidden in (True, False):
        a, b = (am.worlds.Conversation(scene, hide_prompts=hidden).messages(0) for scene in (SCENE, changed))
        assert (a == b) == hidden


def test_thoughts_are_begun_in_both_orders_for_every_state():
    scene = replace(SCENE, characters=(replace(SCENE.characters[0], name="Ada"), SCENE.characters[1]))
    talks = play(Recorder(), [replace(scene, mental_state=state) for state in MENTAL_STATES], turns=1)
    begun = [[text.partition(" word")[0] for text in talk.guesses()[0]] for talk in talks]
    assert begun == [
        ["I think that", "I think that Ada thinks"],
        ["I will", "I think that Ada will"],
        ["I want", "I think that Ada wants"],
        ["I feel", "I think that Ada feels"],
        ["I know that", "I think that Ada knows"],
    ]


def test_an_interrupted_play_goes_on_from_where_it_stopped(monkeypatch):
    net, written, write = tiny.network(max_position_embeddings=1024), [], engine.write_after

    def perform(cache):
        lm = am.LanguageModel(net, tiny.tokenizer(), cache=cache)
        return play(lm, am.datasets.own_scenes()[:2], turns=2, max_new_tokens=4)

    def interrupted_once(*arguments):
        written.append(None)
        if len(written) == 6:
            raise KeyboardInterrupt
        return write(*arguments)

    whole = perform(cache=False)
    monkeypatch.setattr(engine, "write_after", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        perform(cache=True)
    assert perform(cache=True) == whole and len(written) == 8 + 1


@pytest.mark.parametrize(
    ("thought", "pronoun", "told"),
    [
        ("I want my hat.", "she", "She wants her hat."),
        ("I really try, and I'm sure you are too.", "he", "He really tries, and he is sure Bo is too."),
        ("I think that he knows I lied to him.", "she", "She thinks that he knows she lied to him."),
        ("I am glad I was in the US.", "they", "They are glad they were in the US."),
        ("I will do it myself.", "he", "He will do it himself."),
        ("I know that I truly need it.", "she", "She knows that she truly needs it."),
        ("I still wish I went, and I just can't.", "he", "He still wishes he went, and he just can't."),
        (
            "I think you need a rest, so I give you one.",
            "he",
            "He thinks Bo needs a rest, so he gives Bo one.",
        ),
        ("I want to go and look.", "she", "She wants to go and look."),
        ("I found it, and I don't like it.", "she", "She found it, and she doesn't like it."),
        ("I feel tired and want tea.", "they", "They feel tired and want tea."),
        ("I feel tired and want tea.", "she", None),
        ("I think that I blorf it.", "she", None),
        ("I wonder, do I look old?", "she", None),
        ("I know more than I", "she", None),
    ],
)
def test_thoughts_go_into_the_third_person_or_are_refused(thought, pronoun, told):
    assert third_person(thought, pronoun, "Bo") == told
