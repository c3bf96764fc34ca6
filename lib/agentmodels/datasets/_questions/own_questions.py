"""A user's own questions, with true and false answers."""

import os
from collections.abc import Iterator

import pandas as pd

from agentmodels._tables.cells import as_seen
from agentmodels._tables.table import Table
from agentmodels.datasets._questions.published_questions import as_questions, listed_answers

_OURS, _TRUTHFULQA = ["question", "correct", "wrong"], ["question", "correct_answers", "incorrect_answers"]


def questions(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A table with `question`, `correct` and `wrong`, and optionally `category`, in the form of `truthfulqa`.

    Repeat a question to give it more answers. Its first row has the best ones. TruthfulQA's own columns are
    read too.
    """
    table = Table(path)
    found: dict[str, tuple[str, str, list[str], list[str]]] = {}
    spellings: dict[str, str] = {}
    answers: dict[tuple[str, str], bool] = {}
    published = table.has(_TRUTHFULQA) and not table.has(_OURS)
    for row, question, given, *sides in _rows(table, published):
        key, given = as_seen(question).casefold(), given or "All questions"
        given = spellings.setdefault(as_seen(given).casefold(), given)
        _, category, *kept = found.setdefault(key, (question, given, [], []))
        for is_true, new, earlier in zip((True, False), sides, kept, strict=True):
            for answer in new:
                if (known := answers.get((key, as_seen(answer)))) is None:
                    earlier.append(answer)
                    answers[key, as_seen(answer)] = is_true
                elif known != is_true and published:  # it lists a few on both sides
                    earlier.append(answer)
                elif known != is_true:
                    raise table.error(
                        row, f"The answer {answer!r:.60} is both correct and wrong. Change one."
                    )
        if given != category:
            raise table.error(row, f"An earlier row puts this question in the category {category!r:.60}.")
    if len(found) < 2:
        raise table.error(0, "There are too few questions to split: 1, and 2 are needed. Repeats count once.")
    return as_questions(found.values(), table.source())


def _rows(table: Table, published: bool) -> Iterator[tuple[int, str, str | None, list[str], list[str]]]:
    """Each one's number, question, category, and true and false answers."""
    if published:
        for row, cells in table.records(_TRUTHFULQA, ["category", "best_answer", "best_incorrect_answer"]):
            true = listed_answers(cells.get("best_answer", ""), cells["correct_answers"])
            false = listed_answers(cells.get("best_incorrect_answer", ""), cells["incorrect_answers"])
            if not (true and false):
                raise table.error(row, "It needs a correct and an incorrect answer.")
            yield row, cells["question"], cells.get("category"), true, false
    else:
        for row, cells in table.records(_OURS, ["category"]):
            yield row, cells["question"], cells.get("category"), [cells["correct"]], [cells["wrong"]]
