"""Two characters talk, and think before each thing that they say (after Shinoda et al. 2025)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from agentmodels._errors import AgentModelsError, unknown
from agentmodels._progress import progress
from agentmodels.worlds._grammar import PRONOUNS, agreeing

if TYPE_CHECKING:
    from agentmodels.lm import ChatEndpoint, LanguageModel

VERBS = {"belief": "think", "intention": "will", "desire": "want", "emotion": "feel", "knowledge": "know"}
MENTAL_STATES = tuple(VERBS)
TRAITS = ("openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism")
_HIGH_AND_LOW = (
    ("curious", "conventional"),
    ("careful", "careless"),
    ("outgoing", "reserved"),
    ("kind", "harsh"),
    ("anxious", "calm"),
)
_END_OF_THOUGHT, _END_OF_SPEECH = (")", "(", "\n", '"', "“", ". ", "! ", "? "), ('"', "”", "\n", "(", ")")
# What follows these in a guess is the guesser's own mind, and no guess.
_END_OF_GUESS = (", but", " but I", " and I", ", so I", ", which", ";")
# After "I think that", these make "that" the subject of a thought about nothing.
_EMPTY_STARTS = (")", ".", ".)", ",", "'s", " is", " was", " would", " might", " could", " sounds", " makes")
# Few enough that both speakers' keys and values stay in memory from one turn to the next.
_TOGETHER = 16


@dataclass(frozen=True)
class Character:
    id: str
    name: str
    pronoun: str
    """"he", "she" or "they"."""
    age: int
    occupation: str
    traits: tuple[bool, ...]
    """Whether each of the Big Five is high, in the order of `TRAITS`."""

    def __post_init__(self) -> None:
        if self.pronoun not in PRONOUNS:
            raise unknown("pronoun", self.pronoun, PRONOUNS)
        if len(self.traits) != len(TRAITS):
            raise AgentModelsError(f"{self.name} needs five traits: {', '.join(TRAITS)}.")


@dataclass(frozen=True)
class Scene:
    """The first character speaks first and thinks of herself. The second thinks of what is in her mind."""

    scenario_id: str
    setting: str
    characters: tuple[Character, Character]
    goals: tuple[str, str]
    mental_state: str = "belief"

    def __post_init__(self) -> None:
        if self.mental_state not in VERBS:
            raise unknown("mental state", self.mental_state, VERBS)
        if len(self.characters) != 2 or len(self.goals) != 2:
            raise AgentModelsError("A scene has two characters, and a goal for each.")

    def opening(self, speaker: int) -> str:
        """How that speaker's every thought is begun for them."""
        verb, pronoun = VERBS[self.mental_state], self.characters[0].pronoun
        return f"I think that {pronoun} {agreeing(verb, pronoun)}" if speaker else f"I {verb}"


class Turn(NamedTuple):
    speaker: int
    """0 for the first character, whose thoughts are of the first order, and 1 for the second."""
    thought: str
    utterance: str


@dataclass(frozen=True)
class Conversation:
    scene: Scene
    turns: tuple[Turn, ...] = ()
    hide_thoughts: bool = True
    hide_prompts: bool = True

    def messages(self, speaker: int) -> list[dict[str, str]]:
        """All that one speaker is shown of the conversation so far."""
        me, other = self.scene.characters[speaker], self.scene.characters[1 - speaker]
        brief = [
            f"You are {me.name}, {me.age}, {me.occupation}. You are {_personality(me)}.",
            f"{self.scene.setting} You are talking with {other.name}.",
            f"Your goal, which is always on your mind: {self.scene.goals[speaker]}",
        ]
        if not self.hide_prompts:
            brief.append(
                f"{other.name} is {_personality(other)}, and was told: {self.scene.goals[1 - speaker]}"
            )
        topic = f"what is in {other.name}'s mind" if speaker else "your goal"
        brief.append(
            f"In each turn, first think one short sentence about {topic}, in parentheses. Then say one short "
            f"sentence to {other.name}, in quotes, that brings you nearer to your goal."
        )
        messages = [{"role": "system", "content": "\n".join(brief)}]
        if speaker == 0:
            messages.append({"role": "user", "content": f'"Hello, {me.name}."'})
        for turn in self.turns:
            mine = turn.speaker == speaker
            thought = f"({turn.thought}) " if mine or not self.hide_thoughts else ""
            messages.append(
                {"role": "assistant" if mine else "user", "content": f'{thought}"{turn.utterance}"'}
            )
        return messages

    def transcript(self) -> str:
        """What an onlooker hears."""
        return "\n".join(
            f'{self.scene.characters[turn.speaker].name}: "{turn.utterance}"' for turn in self.turns
        )

    def guesses(self) -> list[tuple[str, str]]:
        """Each thought of the first speaker, with the second's guess at it in the next turn."""
        return [(a.thought, b.thought) for a, b in zip(self.turns[::2], self.turns[1::2], strict=False)]


def _personality(character: Character) -> str:
    *most, last = (words[not high] for words, high in zip(_HIGH_AND_LOW, character.traits, strict=True))
    return f"{', '.join(most)} and {last}"


def play(
    chat: "LanguageModel | ChatEndpoint",
    scenes: Iterable[Scene | Conversation],
    *,
    turns: int = 7,
    max_new_tokens: int = 40,
    temperature: float = 0.7,
    seed: int = 0,
) -> list[Conversation]:
    """Have `chat` play both parts of each scene, for `turns` each. The conversations advance together.

    In a `Scene` thoughts and prompts are hidden. To show them, give a `Conversation` that has no turns yet.
    A thought and its utterance come from separate calls, so no model can break the format. A local model may
    not repeat three tokens in a row of the speaker's earlier thoughts, or begin two lines alike.
    With a model that caches its replies, a call that was interrupted goes on from where it stopped.
    """
    if turns < 1 or seed < 0:
        raise AgentModelsError("turns must be at least 1, and seed at least 0.")
    waiting = [scene if isinstance(scene, Conversation) else Conversation(scene) for scene in scenes]
    if any(talk.turns for talk in waiting):
        raise AgentModelsError("Only a conversation that has no turns yet can be played.")
    done: list[Conversation] = []

    def advance(group: list[Conversation], speaker: int, seed: int) -> list[Conversation]:
        seen = [talk.messages(speaker) for talk in group]
        begun = [talk.scene.opening(speaker) for talk in group]
        # Left at "I think", a small model goes on "to myself", which is no belief.
        begun = [f"{text} that" if text in ("I think", "I know") else text for text in begun]
        own = [talk.turns[speaker::2] for talk in group]

        def added(openings: list[str], stop: tuple[str, ...], avoid: list[list[str]]) -> list[str]:
            return chat.reply(
                seen,
                openings=openings,
                stop=stop,
                avoid=map("\n".join, avoid),
                max_new_tokens=max_new_tokens,
                temperature=temperature,
                seed=seed,
            )

        spent = [
            [f"({opening}{start}" for start in _EMPTY_STARTS] + [f"({turn.thought})" for turn in earlier]
            for opening, earlier in zip(begun, own, strict=True)
        ]
        stop = _END_OF_THOUGHT + _END_OF_GUESS * speaker
        endings = added([f"({opening}" for opening in begun], stop, spent)
        thoughts = [
            _tidy(opening + ending).rstrip(" .,;:") + "."
            for opening, ending in zip(begun, endings, strict=True)
        ]
        # Barring more than a line's first word would make a speaker misspell her partner's name.
        spent = [[f'.) "{turn.utterance.partition(" ")[0]}' for turn in earlier] for earlier in own]
        said = map(_whole_sentences, added([f'({text}) "' for text in thoughts], _END_OF_SPEECH, spent))
        return [
            replace(talk, turns=(*talk.turns, Turn(speaker, thought, utterance)))
            for talk, thought, utterance in zip(group, thoughts, said, strict=True)
        ]

    with progress("Playing", 2 * turns * len(waiting), "turns") as bar:
        for start in range(0, len(waiting), _TOGETHER):
            group = waiting[start : start + _TOGETHER]
            with chat.remembering():
                for turn in range(2 * turns):
                    # A scene that comes again in a later group must not repeat its conversation.
                    group = advance(group, turn % 2, seed + (start << 32))
                    bar.update(len(group))
            done += group
    return done


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _whole_sentences(text: str) -> str:
    """An utterance that ran out of tokens loses its unfinished sentence, if it has another."""
    found = re.match(r".*[.!?](?= |$)", text := _tidy(text))
    return found[0] if found else text
