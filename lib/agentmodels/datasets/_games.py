"""Games of Othello: the tournament games of the WTHOR database, and users' own."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from agentmodels._errors import AgentModelsError
from agentmodels._files import write_text
from agentmodels._tables.own_file import OwnFile
from agentmodels.datasets._registry import locate
from agentmodels.worlds._othello import Othello

_NOT_A_MOVE = re.compile(r"\{[^}]*\}|\b\d+\.+|\b\d+-\d+\b|\*|\b(?:PASS|PA)\b|--")
_STAND_IN_GAMES = 600


def othello(*, data: str = "auto") -> pd.DataFrame:
    """The tournament games of 2019 to 2024, as `games` gives them."""
    files = locate("othello", data, _write_stand_in)
    frame = pd.concat(map(games, files.paths), ignore_index=True)
    frame.attrs["source"] = files.source()
    return frame


def games(path: str | os.PathLike[str]) -> pd.DataFrame:
    """One row a game: its `file`, its first `line`, its `moves`, and its `fault`, "" if it is legal.

    The file is PGN, or has one game a line. Tags, with the players' names, are not read.
    """
    file, rows = OwnFile(path), []
    for line, text in _records(file):
        words = re.split(r"[\s,;]+", _NOT_A_MOVE.sub(" ", text.upper()))
        moves = tuple(
            move
            for word in words
            for move in (re.findall("..", word) if re.fullmatch(r"([A-H]\d)*", word) else [word])
        )
        rows.append((file.path.name, line, moves))
    if not rows:
        raise AgentModelsError(f"{file.path} holds no games.")
    frame = pd.DataFrame(rows, columns=["file", "line", "moves"])
    frame["fault"] = list(map(_fault, frame.moves, Othello()._legal_lengths(list(frame.moves))))
    frame.attrs["source"] = file.source()
    return frame


def _records(file: OwnFile) -> Iterator[tuple[int, str]]:
    """In PGN, a game begins with the first tag after a move or after a tag of the same name, or with "1."."""
    lines = [(number, line.strip()) for number, line in file.lines() if line.strip()]
    if not any(re.match(r"\[|1\.", line) for _, line in lines):
        yield from lines
        return
    begun, tags, moves = lines[0][0], set[str](), list[str]()
    for number, line in lines:
        tag = found[1] if (found := re.match(r"\[\s*(\w*)", line)) else None
        if tag in tags or (moves and (tag is not None or re.match(r"1\.(?!\.)", line))):
            yield begun, " ".join(moves)
            begun, tags, moves = number, set(), []
        if tag is None:
            moves.append(line)
        else:
            tags.add(tag)
    yield begun, " ".join(moves)


def _fault(moves: tuple[str, ...], legal: int) -> str:
    if legal == len(moves):
        return "" if moves else "it has no moves"
    wanted = "legal" if re.fullmatch("[A-H][1-8]", moves[legal]) else "a square"
    return f"move {legal + 1}, {moves[legal][:12]}, is not {wanted}"


def _write_stand_in(folder: Path) -> list[Path]:
    """Players with habits: each has the same favourite squares, and now and then strays from them."""
    path = folder / f"games-{_STAND_IN_GAMES}.txt"
    world, rng, lines = Othello(), np.random.default_rng(0), []
    liking = dict(zip(world.tokens, rng.normal(size=len(world.tokens)), strict=True))
    for _ in range(_STAND_IN_GAMES):
        state, game = world.start, []
        while moves := world.moves(state):
            game.append(max(moves, key=lambda square: liking[square] + 0.4 * rng.gumbel()))
            state = moves[game[-1]]
        lines.append(" ".join(game) + "\n")
    write_text(path, "".join(lines))
    return [path]
