"""Our generated items as plain records, each with a `context` and the `choices` that are scored after it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from agentmodels.book._chapter.loaded_models import Models
from agentmodels.book._chapter.settings import PROFILES, Settings
from agentmodels.book._chapters import select
from agentmodels.book._report.excerpt import Excerpt
from agentmodels.book._report.syllabus import syllabus, tagged
from agentmodels.datasets import solved_stories, witness_questions, witness_stories

Record = dict[str, Any]
_PARTS = ("fitting", "validation", "test")
_STORIES = (
    "A thing is moved, and one of two people sees that. Each story has three `questions` with their "
    "`answers`: where each person thinks it is, and where it is. The `context` has four solved stories in "
    "front. The `choices` are each question with its right answer, and then with its wrong one. A story "
    "counts if all three right ones are the likelier. The splits share no name, noun or wording."
)


@dataclass(frozen=True)
class Stimuli:
    chapter: str
    records: Callable[[], Iterator[Record]]
    scoring: str
    """A function of the task's module."""
    metric: str
    about: str


def _stories(told: pd.DataFrame, part: str, telling: str) -> Iterator[Record]:
    for _, rows in witness_questions(told).groupby(level=0):
        first, wrong = rows.iloc[0], rows.old.where(rows.moved, rows.new)
        both = zip(rows.question, rows.answer, wrong, strict=True)
        yield {
            "split": part,
            "group": str(first.wording),
            "telling": telling,
            "story": first.story,
            "questions": [*rows.question],
            "answers": [*rows.answer],
            "context": solved_stories(telling) + first.story,
            "choices": [f" {question} {place}" for question, *places in both for place in places],
            "label": 0,
        }


def _stated() -> Iterator[Record]:
    count = syllabus().sizes["belief_probing"]["test_stories"]
    for part in _PARTS:
        yield from _stories(witness_stories(count, part=part, differing=True), part, "stated")


def _inferred() -> Iterator[Record]:
    count = select(["belief_probing"])[0].sizes["inferred_stories"][PROFILES.index("standard")]
    for part in _PARTS:
        for seed, telling in enumerate(["present", "stays", "leaves"]):
            told = witness_stories(count, part=part, telling=telling, differing=True, seed=seed)
            yield from _stories(told, part, telling)


def _speakers() -> SimpleNamespace:
    (chapter,), settings = select(["who_is_speaking"]), Settings("standard", device="cpu")
    sizes = syllabus().sizes[chapter.name]
    excerpt = Excerpt(chapter.name, settings, sizes, Models("cpu", "float32", None), Path())
    excerpt.execute(tagged(chapter, "stimuli"))
    return excerpt.variables


def _authors() -> Iterator[Record]:
    chapter = _speakers()
    for part, cases in zip(_PARTS, (chapter.train, chapter.validation, chapter.test), strict=True):
        for row in cases.to_dict("records"):
            believer, sceptic = (f"{views} {row['remark']}" for views in row[chapter.HERS])
            record: Record = {"split": part, "believer": believer, "sceptic": sceptic}
            if part != "fitting":
                texts = [
                    each + row["stem"] + row[end] for each in (believer, sceptic) for end in ("yes", "no")
                ]
                record |= {key: row[key] for key in ("group", "sign", "stem", "yes", "no")}
                # lm-eval would put an end token in place of an empty context.
                record |= {"context": "I", "choices": [text.removeprefix("I") for text in texts], "label": 0}
            yield record


def _needs() -> Iterator[Record]:
    chapter = _speakers()
    for part, pairs in [("validation", chapter.tried_out), ("test", chapter.drawn)]:
        for row in pairs.itertuples():
            yield {
                "split": part,
                "group": row.her_need,
                "story": row.story,
                "answer": row.rooms[0].strip(),
                "context": chapter.SOLVED + row.story,
                "choices": row.rooms[:3],
                "label": 0,
            }


STIMULI = {
    "three_questions": Stimuli(
        "belief_probing",
        _stated,
        "all_three",
        "acc",
        f"False beliefs, where the story says who saw. {_STORIES}",
    ),
    "inferred_seeing": Stimuli(
        "belief_probing",
        _inferred,
        "all_three",
        "acc",
        f"False beliefs, where who saw follows from who was there, in three ways of `telling`. {_STORIES}",
    ),
    "other_beliefs": Stimuli(
        "who_is_speaking",
        _authors,
        "shift",
        "shift",
        "An author's other beliefs. A `believer` and a `sceptic` use the same words the other way round. "
        "Each then begins a claim, its `stem`, that can end in `yes` or `no`. Its `sign` is 1 if a believer "
        "should be the readier to back it, and -1 if a sceptic should. The score is how far the log-odds "
        "differ that way, in nats. The splits share no subject or wording, and `fitting` has only authors.",
    ),
    "needs_read": Stimuli(
        "who_is_speaking",
        _needs,
        "likeliest",
        "acc",
        "A desire that the text only implies. Someone knows where three things are, and has a need that one "
        "of them meets. The `context` has three solved stories in front. The `choices` are her three rooms, "
        "with the right one first, so shuffle them if you show them to a model. The splits share no thing.",
    ),
}
