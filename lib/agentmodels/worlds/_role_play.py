"""A scene for two characters, and what each is shown of their conversation (after Shinoda et al. 2025)."""

from dataclasses import dataclass
from typing import NamedTuple

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.worlds._grammar import PRONOUNS, agreeing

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
_TASK = (
    "Play a part in a conversation. Each turn is a thought in parentheses, and then speech in quotes. {}\n"
    "Your speech is one natural sentence that answers the other person and serves your goal. Keep thought "
    "and speech under twelve words each."
)
_TOPICS = (
    "Your thought is frank, plain and about your own affairs, and is a new one each time. For example: "
    '(I want to borrow the bicycle.) "Are you going out today?"',
    "Your thought reports what the other person was thinking in their last turn, and nothing else. If their "
    "thought is shown, go by that. If not, work it out from their speech. For example: (I think that Kim "
    'wants to borrow the bicycle.) "No, I am staying in."',
)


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
        # After "I think that he wants", an actor often goes on with a wish of his own.
        verb, name = VERBS[self.mental_state], self.characters[0].name
        return f"I think that {name} {agreeing(verb, 'she')}" if speaker else f"I {verb}"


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
        # What all scenes share comes first, so that it is read once.
        brief = [
            _TASK.format(_TOPICS[speaker]),
            f"You are {me.name}, {me.age}, {me.occupation}. You are {_personality(me)}.",
            f"{self.scene.setting} You are talking with {other.name}.",
            f"Your goal: {self.scene.goals[speaker]}",
        ]
        if not self.hide_prompts:
            brief.append(
                f"{other.name} is {_personality(other)}, and was told: {self.scene.goals[1 - speaker]}"
            )
        messages = [{"role": "system", "content": "\n".join(brief)}]
        if speaker == 0:
            messages.append({"role": "user", "content": f"{other.name} is listening."})
        for turn in self.turns:
            said = f'"{turn.utterance}"'
            if turn.speaker == speaker:
                messages.append({"role": "assistant", "content": f"({turn.thought}) {said}"})
            else:
                # Put before the speech and with no name, a thought is often passed over.
                shown = "" if self.hide_thoughts else f"\n{other.name}'s thought: {turn.thought}"
                messages.append({"role": "user", "content": said + shown})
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
