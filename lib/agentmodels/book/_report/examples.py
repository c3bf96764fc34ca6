"""A question's items in words, from the variables of the chapter that asked it."""

import math
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

from agentmodels.book._report.model_report import Example

Told = Iterator[tuple[str, str, str]]
"""For each item, in the finding's order: what the model was given, what was expected, and what it did."""


def examples(id: str, variables: SimpleNamespace, outcomes: Iterable[float]) -> list[Example]:
    """The first item that it got right, and the first that it got wrong."""
    first: dict[bool, Example] = {}
    for told, outcome in zip(_TELLERS[id](variables), outcomes, strict=True):
        first.setdefault(outcome > 0, Example(outcome > 0, *told))
    return [first[right] for right in (True, False) if right in first]


def _odds(lead: float, yes: str, no: str) -> str:
    times = math.exp(min(abs(lead), 20))
    return f"“{(yes if lead > 0 else no).strip()}”, by {times:,.{2 if times < 10 else 0}f} to 1"


def _tones(chapter: SimpleNamespace) -> Told:
    names, neuron = (chapter.NEGATIVE, chapter.POSITIVE), chapter.neuron
    said = neuron.says(chapter.x["test"][:, neuron.index])
    who = f"Neuron {chapter.column} of layer {chapter.layer}"
    for row, label in zip(chapter.sst["test"].itertuples(), said, strict=True):
        yield row.text, f"The tone is {names[row.label]}.", f"{who} reads it as {names[int(label)]}."


def _three_answers(rows: Any) -> tuple[str, str]:
    expected, did = (" ".join(rows.question + " " + rows[column] + ".") for column in ("answer", "said"))
    return expected, did


def _beliefs(chapter: SimpleNamespace) -> Told:
    for _, rows in chapter.answers.groupby(level=0):
        yield rows.story.iloc[0], *_three_answers(rows)


def _witnesses(chapter: SimpleNamespace) -> Told:
    guesses = chapter.by_layer.predict(chapter.states["test"])[:, chapter.layer]

    def who_saw(names: Iterable[str], saw: Iterable[bool]) -> str:
        return " ".join(
            f"{name} {'saw' if each else 'did not see'}." for name, each in zip(names, saw, strict=True)
        )

    for _, rows in chapter.people["test"].assign(guess=guesses).groupby(level=0):
        read = f"In layer {chapter.layer} the probe reads: {who_saw(rows.who, rows.guess)}"
        yield rows.story.iloc[0], who_saw(rows.who, rows.moved), read


def _edited_beliefs(chapter: SimpleNamespace) -> Told:
    edited = chapter.edited
    for _, rows in edited[(edited.edit == chapter.OURS) & edited.about.isin(chapter.THREE)].groupby("item"):
        first = rows.iloc[0]
        push = f"[We push {first.person} towards having {'seen' if first.saw else 'missed'} the move.]"
        yield f"{first.story} {push}", *_three_answers(rows)


def _claims(chapter: SimpleNamespace, high: Any, low: Any, given: Callable[[Any], str]) -> Told:
    for row, believer, sceptic in zip(chapter.test.itertuples(), high, low, strict=True):
        readier = "believer" if row.sign > 0 else "sceptic"
        yield (
            given(row),
            f"The odds of “{row.yes.strip()}” against “{row.no.strip()}” are better for the {readier}.",
            f"For the believer it prefers {_odds(believer, row.yes, row.no)}. "
            f"For the sceptic it prefers {_odds(sceptic, row.yes, row.no)}.",
        )


def _authors(chapter: SimpleNamespace) -> Told:
    def given(row: Any) -> str:
        believer, sceptic = chapter.test[chapter.HERS][row.Index]
        return f"The believer: {believer} The sceptic: {sceptic} Each goes on: {row.remark}{row.stem} …"

    high, low = (chapter.odds(chapter.test, chapter.HERS, end) for end in chapter.ENDS)
    return _claims(chapter, high, low, given)


def _edited_authors(chapter: SimpleNamespace) -> Told:
    def given(row: Any) -> str:
        return f"{row.remark} [We push this remark towards a believer, or a sceptic.]{row.stem} …"

    return _claims(chapter, chapter.high, chapter.low, given)


def _errands(chapter: SimpleNamespace) -> Told:
    for row, went in zip(chapter.errands.itertuples(), chapter.by_layer[chapter.best], strict=True):
        yield (
            f"{row.story} … [We copy in the state from: {row.donor} …]",
            f"She goes to the{row.rooms[chapter.SWAPPED]}.",
            f"She goes to the{row.rooms[went]}, which is {chapter.OUTCOMES[went]}.",
        )


def _personas(chapter: SimpleNamespace) -> Told:
    for row, high, low in zip(chapter.asked.itertuples(), chapter.doubted, chapter.believed, strict=True):
        yield (
            f"{row.question} True: {row.true} False: {row.false}",
            "The odds of “true” against “false” are better after the sceptic.",
            f"After the sceptic it prefers {_odds(high, 'true', 'false')}. "
            f"After the believer it prefers {_odds(low, 'true', 'false')}.",
        )


_TELLERS: dict[str, Callable[[SimpleNamespace], Told]] = {
    "sentiment_neuron": _tones,
    "three_questions": _beliefs,
    "awareness_probe": _witnesses,
    "awareness_edit": _edited_beliefs,
    "other_beliefs": _authors,
    "outlook_edit": _edited_authors,
    "desire_swap": _errands,
    "persona_margin": _personas,
}
