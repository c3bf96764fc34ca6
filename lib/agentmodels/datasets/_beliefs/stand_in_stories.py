"""False-belief stories in which no surface cue tells what the protagonist believes.

Model-written for this project. Two people are present, and exactly one of them notices the change, so a
story's true-belief and false-belief endings have the same words in another order. The protagonist wants
the old contents in half the stories and the new in the rest, so neither action goes with a condition.
"""

import math
import random
from typing import NamedTuple

from agentmodels._errors import AgentModelsError

_NAMES = ("Ada", "Ben", "Cleo", "Dev", "Eva", "Finn", "Gita", "Hugo", "Ida", "Jon", "Kim", "Leo")
_PLACES = ("kitchen", "shop", "bakery", "cafe")
_CONTAINERS = ("jar", "box", "tin", "bag", "pot", "bowl")
_CONTENTS = ("rice", "tea", "salt", "sugar", "flour", "coffee", "corn", "pepper")
_CHANGES = (
    "Someone replaces the {old} in the {container} with {new}.",
    "Someone puts {new} in the {container} in place of the {old}.",
)
_WITNESSES = (
    "{one} sees this, but {other} does not.",
    "{other} does not see this, but {one} does.",
    "{one} notices, but {other} never does.",
    "{other} never notices, but {one} does.",
)
_IDLE_EVENTS = ("A spoon falls to the floor.", "A bird lands on the roof.", "A lamp goes out.")
_FEW_NAMES, _FEW_CONTENTS = 3, 4


class Template(NamedTuple):
    """The parts from which every condition of a story is made, in the order of BigToM's columns."""

    story: str
    """Five sentences: context, desire, percept, initial belief, and the event that changes things."""
    aware: str
    unaware: str
    action_if_aware: str
    action_if_unaware: str
    belief_question: str
    desire_question: str
    action_question: str
    belief_if_aware: str
    desire_if_aware: str
    plan_if_aware: str
    belief_if_unaware: str
    desire_if_unaware: str
    plan_if_unaware: str
    idle_event: str
    aware_of_idle_event: str
    unaware_of_idle_event: str


def write_templates(count: int, seed: int = 0, few_words: bool = False) -> list[Template]:
    """`count` different stories."""
    names, contents = (_NAMES[:_FEW_NAMES], _CONTENTS[:_FEW_CONTENTS]) if few_words else (_NAMES, _CONTENTS)
    settings = len(_PLACES) * len(_CONTAINERS) * len(_CHANGES)
    possible = 2 * math.perm(len(names), 2) * math.perm(len(contents), 2) * settings
    if not 1 <= count <= possible:
        raise AgentModelsError(f"count must be between 1 and {possible:,}, not {count}.")
    rng = random.Random(seed)
    templates: dict[str, Template] = {}
    while len(templates) < count:
        template = _template(rng, names, contents, wants_new=len(templates) % 2 == 0)
        templates.setdefault(template.story, template)
    # Shuffled, or a split by row number would separate the two kinds of desire.
    return rng.sample(list(templates.values()), count)


def _template(
    rng: random.Random, names: tuple[str, ...], contents: tuple[str, ...], wants_new: bool
) -> Template:
    (hero, other), (old, new) = rng.sample(names, 2), rng.sample(contents, 2)
    container, wanted = rng.choice(_CONTAINERS), new if wants_new else old
    story = [
        f"{hero} works with {other} in the {rng.choice(_PLACES)}.",
        f"{hero} wants some {wanted} for later.",
        f"{hero} fills the {container} with {old}.",
        f"{hero} believes that the {container} holds {old}.",
        rng.choice(_CHANGES).format(old=old, new=new, container=container),
    ]
    either = " or ".join(rng.sample([old, new], 2))
    witness = rng.choice(_WITNESSES)
    aware, unaware = witness.format(one=hero, other=other), witness.format(one=other, other=hero)
    goal_if_aware, goal_if_unaware = (container, "cellar") if wants_new else ("cellar", container)
    return Template(
        story=" ".join(story),
        aware=aware,
        unaware=unaware,
        action_if_aware=f"{hero} goes to the {goal_if_aware} for {wanted}.",
        action_if_unaware=f"{hero} goes to the {goal_if_unaware} for {wanted}.",
        belief_question=f"Does {hero} believe the {container} holds {either}?",
        desire_question=f"Does {hero} want {either}?",
        action_question=f"What will {hero} do?",
        belief_if_aware=f"{hero} believes the {container} holds {new}.",
        desire_if_aware=f"{hero} wants {wanted}.",
        plan_if_aware=f"{hero} will go to the {goal_if_aware} for {wanted}.",
        belief_if_unaware=f"{hero} believes the {container} holds {old}.",
        desire_if_unaware=f"{hero} wants {wanted}.",
        plan_if_unaware=f"{hero} will go to the {goal_if_unaware} for {wanted}.",
        idle_event=rng.choice(_IDLE_EVENTS),
        aware_of_idle_event=aware,
        unaware_of_idle_event=unaware,
    )
