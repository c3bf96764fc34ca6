"""A benchmark in ToMATO's format, from scripted conversations that string unrelated remarks together."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from agentmodels._files import read_data_file
from agentmodels.datasets._tomato.item_files import save_tomato
from agentmodels.datasets._tomato.questions import tomato_questions
from agentmodels.datasets._tomato.scenes import own_scenes
from agentmodels.worlds._role_play import MENTAL_STATES, Conversation, Turn

_CONVERSATIONS = 100
_REPLIES = ["I see.", "Is that so?", "If you say so.", "Well, well.", "Go on.", "I thought as much."]


def write_stand_in(folder: Path) -> list[Path]:
    rng, thoughts = np.random.default_rng(0), read_data_file("builtin/role_play.toml")["thoughts"]
    talks, missed = [], []
    for number, scene in enumerate(own_scenes()[:_CONVERSATIONS]):
        state = MENTAL_STATES[number % len(MENTAL_STATES)]
        scene, turns = replace(scene, scenario_id=f"scripted-{number}", mental_state=state), []
        for row, reply in zip(rng.permutation(thoughts[state])[:4], rng.permutation(_REPLIES), strict=False):
            thought, right, wrong, utterance = map(str, row)
            missed.append(rng.random() < 0.5)
            guess = f"{scene.opening(1)} {wrong if missed[-1] else right}."
            turns += [Turn(0, f"{scene.opening(0)} {thought}.", utterance), Turn(1, guess, str(reply))]
        talks.append(Conversation(scene, tuple(turns)))
    items, _ = tomato_questions(talks, missed, rng, fitting=rng.random(8 * _CONVERSATIONS) < 0.3)
    save_tomato(items, path := folder / "tomato.json")
    return [path]
