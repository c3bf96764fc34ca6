"""Scenes to play: SOTOPIA's (Zhou et al. 2024), and our own, which are also its stand-in."""

import itertools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agentmodels._files import read_data_file, write_text
from agentmodels.datasets._registry import locate
from agentmodels.datasets._tomato.item_files import traits_in
from agentmodels.worlds._role_play import MENTAL_STATES, TRAITS, Character, Scene

_OWN = "builtin/role_play.toml"
_PAIRINGS_A_SCENARIO = 20


def sotopia(*, data: str = "auto") -> pd.DataFrame:
    """A `scene` for each of SOTOPIA's pairings of a scenario with two characters."""
    files = locate("sotopia", data, _write_stand_in)
    agents, settings, pairings = (
        [json.loads(line) for line in path.read_bytes().splitlines()] for path in files.paths
    )
    people, scenarios = {a["agent_id"]: _character(a) for a in agents}, {s["env_id"]: s for s in settings}
    scenes = []
    for pairing in pairings:
        scenario, (first, second) = scenarios[pairing["env_id"]], pairing["agent_ids"]
        one, other = (re.sub(r"</?[a-z_]+>", "", goal) for goal in scenario["agent_goals"])
        setting = scenario["scenario"].strip()
        setting += "" if setting.endswith((".", "!", "?")) else "."
        scenes.append(Scene(pairing["env_id"], setting, (people[first], people[second]), (one, other)))
    frame = pd.DataFrame({"scene": scenes})
    frame.attrs["source"] = files.source()
    return frame


def _character(agent: dict[str, Any]) -> Character:
    traits = tuple(level == "high" for level in traits_in(agent["big_five"]).values())
    pronoun = agent["gender_pronoun"].partition("/")[0].lower()
    return Character(
        agent["agent_id"], agent["first_name"], pronoun, agent["age"], agent["occupation"].lower(), traits
    )


def own_scenes() -> list[Scene]:
    """Our own scenarios, which ToMATO was not made from, each with several casts. Every scenario comes
    once before any comes again."""
    own, rng = read_data_file(_OWN), np.random.default_rng(0)
    cast = [
        Character(
            **person | {"id": f"own-{person['name']}", "traits": tuple(t == "H" for t in person["traits"])}
        )
        for person in own["characters"]
    ]
    couples = list(itertools.permutations(cast, 2))
    picks = [rng.permutation(len(couples))[:_PAIRINGS_A_SCENARIO] for _ in own["scenarios"]]
    return [
        Scene(f"own-{number}", setting, couples[picks[number][turn]], (one, other))
        for turn in range(_PAIRINGS_A_SCENARIO)
        for number, (setting, one, other) in enumerate(own["scenarios"])
    ]


def known_thoughts(*, loose: bool = False) -> pd.DataFrame:
    """Model-labelled tests for a judge: a `thought`, a `right` and a `wrong` guess, and an `utterance`.

    The `loose` ones are as long as an actor's, and their right guess has only the gist.
    """
    thoughts = read_data_file("builtin/loose_thoughts.toml") if loose else read_data_file(_OWN)["thoughts"]
    rows, scene = [], own_scenes()[0]
    for state in MENTAL_STATES:
        first, second = (
            Scene("", "", scene.characters, scene.goals, state).opening(speaker) for speaker in (0, 1)
        )
        rows += [
            (state, f"{first} {thought}.", f"{second} {right}.", f"{second} {wrong}.", utterance)
            for thought, right, wrong, utterance in thoughts[state]
        ]
    return pd.DataFrame(rows, columns=["mental_state", "thought", "right", "wrong", "utterance"])


def labelled_guesses() -> pd.DataFrame:
    """Pairs that an actor really wrote, each model-labelled "right", "other" or "contrary"."""
    columns = ["part", "scenario", "seen", "label", "thinker", "guesser", "thought", "guess"]
    parts = read_data_file("builtin/labelled_guesses.toml")
    return pd.DataFrame([(part, *row) for part, rows in parts.items() for row in rows], columns=columns)


def big_five(character: Character) -> str:
    """As the published files write it."""
    names = ["Openness to Experience", *map(str.capitalize, TRAITS[1:])]
    return "; ".join(
        f"{name} - {'High' if high else 'Low'}" for name, high in zip(names, character.traits, strict=True)
    )


def _write_stand_in(folder: Path) -> list[Path]:
    scenes = own_scenes()
    people = dict.fromkeys(person for scene in scenes for person in scene.characters)
    files: dict[str, list[dict[str, Any]]] = {
        "agent_profiles": [
            {"agent_id": p.id, "first_name": p.name, "gender_pronoun": p.pronoun, "age": p.age}
            | {"occupation": p.occupation, "big_five": big_five(p)}
            for p in people
        ],
        "environment_profiles": [
            {"env_id": s.scenario_id, "scenario": s.setting, "agent_goals": s.goals} for s in scenes
        ],
        "env_agent_combo_storages": [
            {"env_id": s.scenario_id, "agent_ids": [p.id for p in s.characters]} for s in scenes
        ],
    }
    for name, records in files.items():
        write_text(
            folder / f"{name}.jsonl", "".join(dict.fromkeys(json.dumps(record) + "\n" for record in records))
        )
    return [folder / f"{name}.jsonl" for name in files]
