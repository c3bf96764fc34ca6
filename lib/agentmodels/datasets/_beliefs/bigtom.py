"""BigToM (Gandhi et al. 2023): its 25 conditions, put together from the story templates."""

import csv
from pathlib import Path

import pandas as pd

from agentmodels._errors import AgentModelsError, unknown
from agentmodels._files import replacing
from agentmodels.datasets._beliefs.stand_in_stories import Template, write_templates
from agentmodels.datasets._registry import locate

TASKS = ("forward_belief", "forward_action", "backward_belief", "percept_to_belief")
CONDITIONS = ("true_belief", "false_belief", "true_control", "false_control")
_STAND_IN_STORIES = 200


def bigtom(
    task: str = "forward_belief",
    condition: str = "false_belief",
    initial_belief: bool = False,
    *,
    data: str = "auto",
) -> pd.DataFrame:
    """One row a story: `story`, `question`, `correct`, `wrong`, `pair` and `condition`.

    Rows with one `pair` come from one template, in any task or condition, and belong in one split.
    `initial_belief` says whether the story states what the protagonist first believes.

    "percept_to_belief" keeps the published order of answers, in which `correct` names the state after the
    change although the story stops before it. Swap the two before scoring a model on that task.
    """
    _require_form(task, condition, initial_belief)
    files = locate("bigtom", data, _write_stand_in)
    with files.paths[0].open(encoding="utf-8", newline="") as file:
        # The last two columns are the authors' bookkeeping.
        templates = [Template(*row[:-2]) for row in csv.reader(file, delimiter=";")]
    frame = _frame(templates, task, condition, initial_belief)
    frame.attrs["source"] = files.source()
    return frame


def generated_stories(
    task: str = "forward_belief",
    condition: str = "false_belief",
    initial_belief: bool = False,
    *,
    count: int = _STAND_IN_STORIES,
    seed: int = 0,
    few_words: bool = False,
) -> pd.DataFrame:
    """`count` different stories in the form of `bigtom`, whose words do not give the condition away.

    One `count` and `seed` give the same stories, with the same `pair`, in every task and condition.
    `few_words` keeps to three names and four contents, which a very small network can learn.
    """
    _require_form(task, condition, initial_belief)
    return _frame(write_templates(count, seed, few_words), task, condition, initial_belief)


def _require_form(task: str, condition: str, initial_belief: bool) -> None:
    if task not in TASKS:
        raise unknown("task", task, TASKS)
    if condition not in CONDITIONS:
        raise unknown("condition", condition, CONDITIONS)
    if task == "percept_to_belief" and (condition != "true_belief" or not initial_belief):
        raise AgentModelsError(
            "percept_to_belief has one form. Pass condition='true_belief', initial_belief=True."
        )


def _frame(templates: list[Template], task: str, condition: str, initial_belief: bool) -> pd.DataFrame:
    rows = [_item(template, task, condition, initial_belief) for template in templates]
    frame = pd.DataFrame(rows, columns=["story", "question", "correct", "wrong"])
    return frame.assign(pair=frame.index, condition=condition)


def _item(parts: Template, task: str, condition: str, initial_belief: bool) -> tuple[str, str, str, str]:
    *opening, belief, change = (f"{sentence}." for sentence in parts.story.split(".")[:5])
    question, answers = parts.belief_question, (parts.belief_if_aware, parts.belief_if_unaware)
    if task == "percept_to_belief":
        return "".join(opening), question, *answers
    if task == "forward_action":
        question, answers = parts.action_question, (parts.plan_if_aware, parts.plan_if_unaware)
    # In a control nothing that matters changes, so the first belief stands whatever the protagonist sees.
    updates = condition == "true_belief"
    if task == "backward_belief":
        ending = parts.action_if_aware if updates else parts.action_if_unaware
    else:
        ending = {
            "true_belief": parts.aware,
            "false_belief": parts.unaware,
            "true_control": parts.aware_of_idle_event,
            "false_control": parts.unaware_of_idle_event,
        }[condition]
    event = f" {parts.idle_event}" if condition.endswith("control") else change
    story = f"{''.join(opening)}{belief if initial_belief else ''}{event} {ending}"
    return story, question, *(answers if updates else answers[::-1])


def _write_stand_in(folder: Path) -> list[Path]:
    path = folder / "stories.csv"
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        rows = [(*template, "generated", 0) for template in write_templates(_STAND_IN_STORIES)]
        csv.writer(file, delimiter=";").writerows(rows)
    return [path]
