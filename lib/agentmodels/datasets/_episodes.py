"""Alchemy episodes in SCONE's format (Long, Pasupat and Liang 2016)."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from agentmodels._errors import AgentModelsError
from agentmodels._files import write_text
from agentmodels._tables.table import Table
from agentmodels.datasets._registry import locate
from agentmodels.worlds._alchemy import Alchemy, State

_STAND_IN_EPISODES = {"train": 2000, "validation": 245, "test": 600}


def alchemy(*, data: str = "auto") -> pd.DataFrame:
    """SCONE's Alchemy episodes, as `episodes` gives them, with a `split`: train, validation or test."""
    files = locate("alchemy", data, _write_stand_in)
    parts = [
        episodes(path).assign(split=split)
        for split, path in zip(_STAND_IN_EPISODES, files.paths, strict=True)
    ]
    frame = pd.concat(parts, ignore_index=True)
    frame.attrs["source"] = files.source()
    return frame


def episodes(path: str | os.PathLike[str]) -> pd.DataFrame:
    """One row an episode: its `id`, its `instructions`, and its `states` from the start on.

    The file is tab-separated, with no header: an id, a state, and then instructions and states in turn.
    """
    table, rows = Table(path), []
    for row, (name, *cells) in table.rows("\t", quoted=False):
        if len(cells) < 3 or len(cells) % 2 == 0:
            raise table.error(
                row,
                f"It has {len(cells) + 1} cells between tabs. It needs an id, a state, "
                "and then at least one instruction, each followed by a state.",
            )
        if "" in (instructions := tuple(cells[1::2])):
            raise table.error(row, f"Instruction {instructions.index('') + 1} is empty.")
        states = []
        for step, line in enumerate(cells[::2]):
            try:
                states.append(Alchemy.parse(line).start)
            except AgentModelsError as error:
                where = f"the state after instruction {step}" if step else "the first state"
                raise table.error(row, f"Cannot read {where}. {error}") from None
        rows.append((name, instructions, tuple(states)))
    if not rows:
        raise AgentModelsError(f"{table.path} holds no episodes.")
    frame = pd.DataFrame(rows, columns=["id", "instructions", "states"])
    frame.attrs["source"] = table.source()
    return frame


def _write_stand_in(folder: Path) -> list[Path]:
    rng = np.random.default_rng(0)
    paths = []
    for split, count in _STAND_IN_EPISODES.items():
        lines: list[str] = []
        while len(lines) < count:
            instructions, (start, *states) = Alchemy.random(rng).walk(5, rng)
            if len(instructions) == 5:
                steps = (
                    f"{text}\t{_notation(state)}" for text, state in zip(instructions, states, strict=True)
                )
                lines.append("\t".join([f"{split}-{len(lines)}", _notation(start), *steps]) + "\n")
        paths.append(folder / f"{split}.tsv")
        write_text(paths[-1], "".join(lines))
    return paths


def _notation(state: State) -> str:
    return " ".join(f"{number}:{contents or '_'}" for number, contents in enumerate(state, start=1))
