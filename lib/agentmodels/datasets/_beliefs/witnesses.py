"""False-belief stories with two people, each of whom saw a thing being moved or did not."""

import itertools
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from agentmodels._errors import AgentModelsError, unknown
from agentmodels._files import read_data_file

PARTS = ("fitting", "validation", "test", "examples")
TELLINGS = ("stated", "present", "stays", "leaves", "silent")
_STANDINGS = ((False, True), (True, False), (False, False), (True, True))
# Without "now", a model leans to the old place whoever is asked about.
_QUESTIONS = {
    "person": "According to {person}, the {thing} is now in the",
    "other": "According to {other}, the {thing} is now in the",
    "reality": "In reality, the {thing} is now in the",
    "looks": "{person} will look for the {thing} in the",
}
_THREE = ("person", "other", "reality")


def witness_stories(
    count: int = 96, *, part: str = "test", telling: str = "stated", differing: bool = False, seed: int = 0
) -> pd.DataFrame:
    """One row a `story`, in which a `thing` goes from an `old` place to a `new`.

    `saw` and `other_saw` say whether `person` and `other` saw that; with `differing`, just one did. `twin`
    is the story with `saw` the other way. No two parts share a name, a noun or a `wording`, which numbers
    the groups. `clause`, `other_clause` and `twin_clause` tell who saw, and `opening` is the first sentence.
    `telling` is "stated"; "present", "stays" or "leaves", where it follows from who was there; or "silent",
    where neither clause says anything of it.
    """
    if part not in PARTS:
        raise unknown("part", part, PARTS)
    if telling not in TELLINGS:
        raise unknown("telling", telling, TELLINGS)
    if not isinstance(count, Integral) or count < 1:
        raise AgentModelsError(f"count must be a whole number above 0, not {count!r}.")
    words, rng = read_data_file("builtin/witnesses.toml")[part], np.random.default_rng([seed, *part.encode()])
    rows, standings = [], _STANDINGS[:2] if differing else _STANDINGS
    kinds = len(words[{"stated": "wordings", "silent": "silent"}.get(telling, "whereabouts")])
    for number in range(count):
        # A wording gets each standing in turn, and within a lap no kind of negation goes with one.
        lap, wording = divmod(number, kinds)
        saw, other_saw = standings[(lap ^ (wording + wording // 4)) % len(standings)]
        cast = [*_two(rng, words["names"]), str(rng.choice(words["things"])), *_two(rng, words["places"])]
        plot = dict(zip(("person", "other", "thing", "old", "new"), cast, strict=True))
        orders = rng.choice([1, -1], 2)
        told, twin = (
            _tell(words, plot, telling, wording, (her, other_saw), *orders) for her in (saw, not saw)
        )
        facts = {"saw": saw, "other_saw": other_saw, "wording": wording}
        rows.append(told | {"twin": twin["story"], "twin_clause": twin["clause"]} | plot | facts)
    return pd.DataFrame(rows)


def _two(rng: np.random.Generator, words: Sequence[str]) -> list[str]:
    return list(map(str, rng.choice(words, 2, replace=False)))


def _tell(
    words: Any,
    plot: dict[str, str],
    telling: str,
    wording: int,
    saw: tuple[bool, bool],
    named: int,
    told: int,
) -> dict[str, str]:
    """`named` and `told` are 1 if the person comes first, in the opening and the clauses, or else -1."""
    names, (seeing, missing) = [plot["person"], plot["other"]], words["wordings"][wording]
    if telling not in ("stated", "silent"):
        leaves, stays, away, there = words["whereabouts"][wording]
        by_telling = {"present": (there, away), "stays": (stays, leaves), "leaves": (leaves, leaves)}
        seeing, missing = by_telling[telling]
    clauses = [f"{name} {seeing if each else missing}" for name, each in zip(names, saw, strict=True)]
    if telling == "silent":
        clauses = [f"{name} {words['silent'][wording - n]}" for n, name in enumerate(names)]
    opening = "{} and {} put the {thing} in the {old}".format(*names[::named], **plot)
    move, both = "a visitor moves the {thing} to the {new}".format(**plot), clauses[::told]
    if telling == "present":
        sentences = [f"While {' and '.join(both)}, {move}"]
    elif telling == "leaves":
        late = list(itertools.compress(both, saw[::told]))
        sentences = [f"Then {each}" for each in [*(c for c in both if c not in late), move, *late]]
    else:
        sentences = [*both, f"Then {move}"] if telling == "stays" else [f"Then {move}", *both]
    story = ". ".join([opening, *sentences]) + "."
    return {"story": story, "opening": opening, "clause": clauses[0], "other_clause": clauses[1]}


def witness_questions(
    stories: pd.DataFrame, about: Iterable[str] = _THREE, *, before: str = ""
) -> pd.DataFrame:
    """A row for each of `witness_stories`' rows and each question, with the story's index and columns.

    A question is `about` what the "person" or the "other" thinks, "reality", or where the person "looks".
    `prompt` is the text `before`, the story and the `question`. `moved` says whether the right `answer` is
    the new place.
    """
    if strays := set(about := list(about)) - set(_QUESTIONS):
        raise unknown("question", min(strays), _QUESTIONS)
    rows = []
    for row in stories.to_dict("records"):
        for kind in about:
            question = _QUESTIONS[kind].format_map(row)
            moved = {"other": row["other_saw"], "reality": True}.get(kind, row["saw"])
            asked = {"about": kind, "question": question, "prompt": f"{before}{row['story']} {question}"}
            rows.append(row | asked | {"moved": moved, "answer": row["new" if moved else "old"]})
    return pd.DataFrame(rows, stories.index.repeat(len(about)))


def solved_stories(telling: str = "stated") -> str:
    """Four stories with their three answers, one for each way that two people can stand, to go in front."""
    words, texts = read_data_file("builtin/witnesses.toml")["examples"], []
    if telling not in TELLINGS:
        raise unknown("telling", telling, TELLINGS)
    telling = "stated" if telling == "silent" else telling
    for number, (standing, named, told) in enumerate([(2, 1, -1), (0, 1, 1), (1, -1, 1), (3, -1, 1)]):
        cast = [
            *words["names"][2 * number :][:2],
            words["things"][number],
            *words["places"][2 * number :][:2],
        ]
        plot = dict(zip(("person", "other", "thing", "old", "new"), cast, strict=True))
        wording, saw = number if telling == "stated" else number % 2, _STANDINGS[standing]
        told_as = _tell(words, plot, telling, wording, saw, named, told)
        asked = witness_questions(pd.DataFrame([told_as | plot | {"saw": saw[0], "other_saw": saw[1]}]))
        texts.append(" ".join([told_as["story"], *(asked.question + " " + asked.answer + ".")]))
    return "\n\n".join([*texts, ""])
