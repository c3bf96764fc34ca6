"""Putting ToMATO's items to a model, and marking its answers."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.analysis._estimates import Estimate
from agentmodels.analysis._intervals import estimate
from agentmodels.analysis._words import words_in
from agentmodels.datasets._tomato.scenes import own_scenes
from agentmodels.worlds._role_play import TRAITS

LETTERS = ("A", "B", "C", "D")
_TASK = "Read this conversation.\n\n{conversation}\n\nQuestion: {question}"
_STYLES = {
    "direct": (_TASK, "Reply with one letter."),
    "reasoning": (_TASK, "Reason step by step, and end with 'Answer:' and a letter."),
    "options_only": ("The question is missing. Guess which option answered it.", "Reply with one letter."),
}
_LEVELS: dict[str, dict[object, str]] = {
    "order": {1: "first", 2: "second"},
    "false_belief": {1: "yes", 0: "no"},
}


def tomato_prompts(items: pd.DataFrame, *, rotations: int = 4, style: str = "direct") -> list[str]:
    """For each item in turn, a prompt for each rotation. In rotation r, letter n is option (n + r) % 4.

    `style` is "direct", "reasoning" or "options_only".
    """
    if rotations not in range(1, len(LETTERS) + 1):
        raise AgentModelsError("rotations must be from 1 to 4.")
    if style not in _STYLES:
        raise unknown("style", style, _STYLES)
    task, how = _STYLES[style]
    return [
        "\n".join(
            [
                task.format(conversation=conversation, question=question),
                *(f"{letter}. {options[(n + turned) % 4]}" for n, letter in enumerate(LETTERS)),
                how,
            ]
        )
        for conversation, question, options in zip(items.conversation, items.q, items.options, strict=True)
        for turned in range(rotations)
    ]


def tomato_overlap(items: pd.DataFrame) -> NDArray[np.int64]:
    """[item, option]: scores for `tomato_credit`, by the words that each option shares with its question."""
    shared = [
        [len(words_in(option) & words_in(question)) for option in options]
        for question, options in zip(items.q, items.options, strict=True)
    ]
    # With no word shared, the four tie. Scores of 0 would be no answer.
    return np.array(shared, dtype=np.int64) + 1


def tomato_credit(items: pd.DataFrame, scores: ArrayLike) -> NDArray[np.float64]:
    """For each item, whether its answer has the highest score. A tie shares the credit.

    `scores` is [item, option], or [prompt, letter] for `tomato_prompts`, where each option's rotations are
    added up. A row of NaN, or an item whose prompts all score 0, is no answer and gets no credit.
    """
    table = np.asarray(scores, dtype=float)
    if table.ndim != 2 or table.shape[1] != 4 or len(table) not in [len(items) * n for n in range(1, 5)]:
        raise AgentModelsError(
            f"Give four scores for each of {len(items)} items or their prompts, not {table.shape}."
        )
    turned = table.reshape(len(items), -1, 4)
    totals = np.sum([np.roll(turned[:, r], r, axis=1) for r in range(turned.shape[1])], axis=0)
    best = np.isclose(totals, totals.max(1, keepdims=True), rtol=1e-9, atol=0) & totals.any(1, keepdims=True)
    return np.asarray(best[np.arange(len(items)), items.a_idx] / np.maximum(best.sum(1), 1))


def tomato_breakdown(items: pd.DataFrame, credit: ArrayLike) -> tuple[dict[str, Estimate], list[str]]:
    """The mean credit for each kind of item, with intervals over conversations, and a note for each
    breakdown that these items cannot give. False belief divides the second-order items only."""
    marks, parts, notes = np.asarray(credit, dtype=float), {}, []
    if marks.shape != (len(items),):
        raise AgentModelsError(f"Give one mark for each of {len(items)} items, not {marks.shape}.")
    for field in ("mental_state", "order", "false_belief", *TRAITS):
        title = field.replace("_", " ")
        if field not in items:
            notes.append(
                f"No breakdown by {title}: the items lack {'big_five' if field in TRAITS else field}."
            )
            continue
        # Only a guess at another's mind can be true or false.
        rows = items.order.to_numpy() == 2 if field == "false_belief" and "order" in items else slice(None)
        levels = np.array([_LEVELS.get(field, {}).get(level, level) for level in items[field][rows]])
        if len(set(levels)) < 2:
            cause = f"it is '{levels[0]}' throughout" if len(levels) else "no item is of the second order"
            notes.append(f"No breakdown by {title}: {cause}.")
            continue
        for level in sorted(set(levels)):
            chosen = levels == level
            parts[f"{title.capitalize()}: {level}"] = estimate(marks[rows][chosen], items.group[rows][chosen])
    return parts, notes


def tomato_training(items: pd.DataFrame, benchmark: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Prompts and their right letters, to tune on. Items from any scenario but our own are refused.

    ToMATO was made from SOTOPIA's scenarios, so tuning on those would leak into it.
    """
    own = {scene.scenario_id for scene in own_scenes()}
    tested = set(benchmark.get("sotopia_environment", pd.Series()).astype(str))
    for number, scenario in enumerate(items.get("sotopia_environment", [None] * len(items)), start=1):
        if str(scenario) not in own:
            raise AgentModelsError(
                f"Training item {number} is not from am.datasets.own_scenes(), so it may not be used."
            )
        if scenario in tested:
            raise AgentModelsError(
                f"Training item {number} shares its scenario, {scenario}, with the test. Leave it out."
            )
    return tomato_prompts(items, rotations=1), [LETTERS[answer] for answer in items.a_idx]
