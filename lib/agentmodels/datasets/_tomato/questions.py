"""From conversations with their thoughts to ToMATO's items."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from agentmodels._cache import digest
from agentmodels._errors import AgentModelsError
from agentmodels.datasets._tomato.item_files import FORMAT, FORMAT_KEY, OPTIONS, as_items
from agentmodels.datasets._tomato.scenes import big_five
from agentmodels.worlds._grammar import third_person
from agentmodels.worlds._role_play import VERBS, Conversation

# A thought that ends on one of these was cut short.
_DANGLING = {"a", "an", "the", "and", "but", "or", "of", "to", "my", "your", "our", "their", "if", "because"}


def tomato_questions(
    conversations: Sequence[Conversation],
    false_beliefs: ArrayLike,
    rng: np.random.Generator,
    *,
    fitting: ArrayLike | None = None,
) -> tuple[pd.DataFrame, dict[str, int]]:
    """An item for each turn that can give one, and the other turns counted by cause.

    `false_beliefs` has a label for each of the conversations' `guesses()`, and `fitting` one for each turn:
    whether its thought goes with its utterance. The answer is the thought, and the other options are other
    thoughts of the same speaker.
    """
    guesses, turns = (
        sum(len(talk.guesses()) for talk in conversations),
        sum(len(talk.turns) for talk in conversations),
    )
    missed = np.asarray(false_beliefs, dtype=bool).ravel()
    fits = np.ones(turns, dtype=bool) if fitting is None else np.asarray(fitting, dtype=bool).ravel()
    if (len(missed), len(fits)) != (guesses, turns):
        raise AgentModelsError(
            f"Give {guesses} labels of false belief and {turns} of fit, not {len(missed)} and {len(fits)}."
        )
    labels, verdicts = iter(missed.tolist()), iter(fits.tolist())
    records, dropped = [], Counter[str]()
    for talk in conversations:
        for index, turn in enumerate(talk.turns):
            false_belief, fit = bool(turn.speaker and next(labels)), next(verdicts)
            others = _distractors(talk, index)
            if cause := _flaw(talk, index, len(others)) or (
                "" if fit else "the judge finds that it does not fit"
            ):
                dropped[cause] += 1
            else:
                chosen = [others[pick] for pick in rng.permutation(len(others))[:3]]
                records.append(_record(talk, index, chosen, int(rng.integers(4)), false_belief))
    if not records:
        causes = "; ".join(f"{count} since {cause}" for cause, count in dropped.most_common())
        raise AgentModelsError(
            f"No turn gave a question ({causes}). Play more conversations, of four turns each or more."
        )
    return as_items(records, "The generated items"), dict(dropped.most_common())


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def _content(talk: Conversation, index: int) -> str:
    """What the model added to the opening."""
    turn = talk.turns[index]
    return _words(turn.thought.removeprefix(talk.scene.opening(turn.speaker)).removeprefix(" that"))


def _makes_sense(talk: Conversation, index: int) -> bool:
    """Both speakers' thoughts are about the first. One that names him again has mixed the two up."""
    words = _content(talk, index).split()
    named = f" {_words(talk.scene.characters[0].name)} " in f" {' '.join(words)} "
    # In a guess, "you" would become his name too.
    named |= talk.turns[index].speaker == 1 and not {"you", "your"}.isdisjoint(words)
    return bool(words) and words[-1] not in _DANGLING and not named


def _option(talk: Conversation, index: int) -> str:
    """Empty if the thought cannot be rewritten."""
    speaker, people = talk.turns[index].speaker, talk.scene.characters
    return third_person(talk.turns[index].thought, people[speaker].pronoun, people[1 - speaker].name) or ""


def _alike(one: str, other: str) -> bool:
    """Half of the words that matter in either are in both."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    a, b = (set(text.split()) - ENGLISH_STOP_WORDS or {text} for text in (one, other))
    return 2 * len(a & b) >= len(a | b)


def _distractors(talk: Conversation, index: int) -> list[str]:
    """None is much like the answer, which would make two right, or like another."""
    kept = [index]
    for n, turn in enumerate(talk.turns):
        new = not any(_alike(_content(talk, n), _content(talk, other)) for other in kept)
        if turn.speaker == talk.turns[index].speaker and new and _makes_sense(talk, n) and _option(talk, n):
            kept.append(n)
    return [_option(talk, n) for n in kept[1:]]


def _flaw(talk: Conversation, index: int, distractors: int) -> str:
    turn, content = talk.turns[index], _content(talk, index)
    said = [_words(other.utterance) for other in talk.turns if other.speaker == turn.speaker]
    flaws = {
        "the thought or the utterance is empty": not content or not _words(turn.utterance),
        "the thought breaks off, or mixes up the two people": not _makes_sense(talk, index),
        "the thought cannot be put into the third person": not _option(talk, index),
        "the thought is said aloud": any(f" {content} " in f" {words} " for words in said),
        "the speaker says the same in another turn": said.count(_words(turn.utterance)) > 1,
        "the speaker has too few other thoughts": distractors < 3,
    }
    return next((cause for cause, holds in flaws.items() if holds), "")


def _record(
    talk: Conversation, index: int, others: list[str], place: int, false_belief: bool
) -> dict[str, Any]:
    scene, turn = talk.scene, talk.turns[index]
    speaker, verb = scene.characters[turn.speaker], VERBS[scene.mental_state]
    how, subject = "how" if verb == "feel" else "what", scene.characters[0].name
    if turn.speaker:
        asked = (
            f"{how} does {speaker.name} think that {subject} {'will do' if verb == 'will' else verb + 's'}"
        )
    else:
        asked = f"what will {subject} do" if verb == "will" else f"{how} does {subject} {verb}"
    options = [*others[:place], _option(talk, index), *others[place:]]
    return {
        **dict(zip(OPTIONS, options, strict=True)),
        "a_idx": place,
        "a_str": options[place],
        "big_five": big_five(speaker),
        "conversation": talk.transcript(),
        "false_belief": false_belief,
        "mental_state": scene.mental_state,
        "order": turn.speaker + 1,
        "q": f'When {speaker.name} says "{turn.utterance}", {asked}?',
        "q_id": f"{scene.mental_state}_{digest(talk.turns)[:8]}_{index}",
        "sotopia_agents": [person.id for person in scene.characters],
        "sotopia_environment": scene.scenario_id,
        "u_id": str(index),
        "labels": "model-labelled",
        FORMAT_KEY: FORMAT,
    }
