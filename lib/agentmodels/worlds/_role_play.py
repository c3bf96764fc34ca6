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
            f"Your goal: {self.scene.goals[speaker]}",
        ]
        if not self.hide_prompts:
            brief.append(
                f"{other.name} is {_personality(other)}, and was told: {self.scene.goals[1 - speaker]}"
            )
        brief.append("In each turn, think one sentence in brackets, and then say something short in quotes.")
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
    not repeat three tokens in a row of the speaker's earlier turns, or a small one would say little else.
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
        spent = [
            # The first are the ways to leave a thought empty.
            "\n".join(
                [
                    *(f"({opening}{end}" for end in (")", ".", ".)", ",")),
                    *(m["content"] for m in messages if m["role"] == "assistant"),
                ]
            )
            for opening, messages in zip(begun, seen, strict=True)
        ]

        def added(openings: list[str], stop: tuple[str, ...]) -> list[str]:
            return chat.reply(
                seen,
                openings=openings,
                stop=stop,
                avoid=spent,
                max_new_tokens=max_new_tokens,
                temperature=temperature,
                seed=seed,
            )

        endings = added([f"({opening}" for opening in begun], _END_OF_THOUGHT)
        thoughts = [
            _tidy(opening + ending).rstrip(" .,;:") + "."
            for opening, ending in zip(begun, endings, strict=True)
        ]
        said = map(_whole_sentences, added([f'({thought}) "' for thought in thoughts], _END_OF_SPEECH))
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
