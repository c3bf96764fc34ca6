"""A chat model plays both characters of a scene, and thinks before each thing that they say."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from agentmodels._errors import AgentModelsError
from agentmodels._progress import progress
from agentmodels.worlds._role_play import Conversation, Scene, Turn

if TYPE_CHECKING:
    from agentmodels.lm import ChatEndpoint, LanguageModel

_END_OF_THOUGHT, _END_OF_SPEECH = (")", "(", "\n", '"', "“", ". ", "! ", "? "), ('"', "”", "\n", "(", ")")
# What follows these in a guess is the guesser's own mind, and no guess.
_END_OF_GUESS = (", but", " but I", " and I", ", so I", ", which", ";")
# After "I think that", these make "that" the subject of a thought about nothing.
_EMPTY_STARTS = (
    ")", ".", ".)", ",", "'s", " is", " was", " will", " would", " might", " could", " sounds", " makes",
)  # fmt: skip
# Few enough that both speakers' keys and values stay in memory from one turn to the next.
_TOGETHER = 16


@dataclass(frozen=True)
class _Actor:
    chat: "LanguageModel | ChatEndpoint"
    max_new_tokens: int
    temperature: float
    seed: int

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise AgentModelsError("seed must be at least 0.")

    def think(self, group: list[Conversation], speaker: int) -> list[str]:
        begun = [talk.scene.opening(speaker) for talk in group]
        # Left at "I think", a small model goes on "to myself", which is no belief.
        begun = [f"{text} that" if text in ("I think", "I know") else text for text in begun]
        spent = [[f"({opening}{start}" for start in _EMPTY_STARTS] for opening in begun]
        # A guess may come again: to bar it would make a false belief of a thought that has come again.
        if speaker == 0:
            for barred, opening, talk in zip(spent, begun, group, strict=True):
                barred += [f"{turn.thought.removeprefix(opening)})" for turn in talk.turns[::2]]
        stop = _END_OF_THOUGHT + _END_OF_GUESS * speaker
        endings = self._added(group, speaker, [f"({opening}" for opening in begun], stop, spent)
        return [
            _tidy(opening + ending).rstrip(" .,;:!?") + "."
            for opening, ending in zip(begun, endings, strict=True)
        ]

    def speak(self, group: list[Conversation], speaker: int, thoughts: list[str]) -> list[str]:
        # Barring more than a line's first word would make a speaker misspell her partner's name.
        spent = [
            [f'.) "{turn.utterance.partition(" ")[0]}' for turn in talk.turns[speaker::2]] for talk in group
        ]
        openings = [f'({text}) "' for text in thoughts]
        return list(map(_whole_sentences, self._added(group, speaker, openings, _END_OF_SPEECH, spent)))

    def _added(
        self,
        group: list[Conversation],
        speaker: int,
        openings: list[str],
        stop: tuple[str, ...],
        avoid: list[list[str]],
    ) -> list[str]:
        return self.chat.reply(
            [talk.messages(speaker) for talk in group],
            openings=openings,
            stop=stop,
            # With no space, ")" and the line's end could be one token, and ")" alone would not be barred.
            avoid=map(" \n".join, avoid),
            max_new_tokens=self.max_new_tokens,
            temperature=self.temperature,
            seed=self.seed,
        )


_NextTurns = Callable[[_Actor, list[Conversation], slice, int], Iterable[Turn]]


def _in_groups(
    actor: _Actor, waiting: list[Conversation], count: int, next_turns: _NextTurns, title: str
) -> list[Conversation]:
    done: list[Conversation] = []
    with progress(title, count * len(waiting), "turns") as bar:
        for start in range(0, len(waiting), _TOGETHER):
            group = waiting[members := slice(start, start + _TOGETHER)]
            # A scene that comes again in a later group must not repeat its conversation.
            fresh = replace(actor, seed=actor.seed + (start << 32))
            with actor.chat.remembering():
                for number in range(count):
                    added = zip(group, next_turns(fresh, group, members, number), strict=True)
                    group = [replace(talk, turns=(*talk.turns, turn)) for talk, turn in added]
                    bar.update(len(group))
            done += group
    return done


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
    not repeat three tokens in a row of the first speaker's earlier thoughts, or begin two lines alike.
    With a model that caches its replies, a call that was interrupted goes on from where it stopped.
    """
    if turns < 1:
        raise AgentModelsError("turns must be at least 1.")
    waiting = [scene if isinstance(scene, Conversation) else Conversation(scene) for scene in scenes]
    if any(talk.turns for talk in waiting):
        raise AgentModelsError("Only a conversation that has no turns yet can be played.")

    def next_turns(actor: _Actor, group: list[Conversation], _: slice, number: int) -> Iterable[Turn]:
        thoughts = actor.think(group, speaker := number % 2)
        return map(Turn, [speaker] * len(group), thoughts, actor.speak(group, speaker, thoughts))

    actor = _Actor(chat, max_new_tokens, temperature, seed)
    return _in_groups(actor, waiting, 2 * turns, next_turns, "Playing")


def guess_again(
    chat: "LanguageModel | ChatEndpoint",
    conversations: Iterable[Conversation],
    *,
    hide_thoughts: bool = False,
    hide_prompts: bool = False,
    max_new_tokens: int = 40,
    temperature: float = 0.7,
    seed: int = 0,
) -> list[Conversation]:
    """The same conversations with new guesses, by a second speaker from whom only this much is hidden.

    All the speech and the first speaker's thoughts stay as they were.
    """
    played = list(conversations)
    if len(lengths := {len(talk.turns) for talk in played}) > 1 or 0 in lengths:
        raise AgentModelsError("Give conversations that have been played, all for the same number of turns.")

    def next_turns(actor: _Actor, group: list[Conversation], members: slice, number: int) -> Iterable[Turn]:
        turns = [talk.turns[number] for talk in played[members]]
        if number % 2 == 0:
            return turns
        return (turn._replace(thought=new) for turn, new in zip(turns, actor.think(group, 1), strict=True))

    waiting = [Conversation(talk.scene, (), hide_thoughts, hide_prompts) for talk in played]
    actor = _Actor(chat, max_new_tokens, temperature, seed)
    return _in_groups(actor, waiting, max(lengths, default=0), next_turns, "Guessing again")


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _whole_sentences(text: str) -> str:
    """An utterance that ran out of tokens loses its unfinished sentence, if it has another."""
    found = re.match(r".*[.!?](?= |$)", text := _tidy(text))
    return found[0] if found else text
