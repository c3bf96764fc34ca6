import numpy as np
import pytest

import agentmodels as am
from agentmodels.datasets._registry import published_files

PGN = """\
[Event "One"]
[Black "A name"]
1. F5 D6 {a remark}
2. C3 33-31

[Event "Illegal"]
1. F5 F5

[Event "No moves"]
[Event "Misspelt"]
1. f5 z9
1. F5 F6
"""


def games(folder, text, encoding="utf-8"):
    (folder / "games.pgn").write_text(text, encoding)
    return am.datasets.games(folder / "games.pgn")


def test_every_game_is_kept_with_its_line_and_fault(tmp_path):
    found = games(tmp_path, PGN, "utf-16")
    assert found.line.tolist() == [1, 6, 9, 10, 12] and found.moves[0] == ("F5", "D6", "C3")
    assert found.fault.tolist() == [
        "",
        "move 2, F5, is not legal",
        "it has no moves",
        "move 2, Z9, is not a square",
        "",
    ]
    assert "name" not in found.to_string()


def test_a_game_may_be_one_line(tmp_path):
    found = games(tmp_path, "f5d6c3\n\nF5, D6, pass, C3\nf5d6c\n")
    assert found.line.tolist() == [1, 3, 4] and found.moves[0] == found.moves[1] == ("F5", "D6", "C3")
    assert found.fault.astype(bool).tolist() == [False, False, True]


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(am.AgentModelsError, match="holds no games"):
        games(tmp_path, "\n")


def test_real_games_are_legal_and_none_is_lost(mirror):
    path = published_files("othello").paths[2]
    found = am.datasets.games(path)
    assert len(found) == path.read_text().count("[Event") == 320 and not found.fault.any()


def test_checking_games_together_agrees_with_playing_each(tmp_path):
    world, rng = am.Othello(), np.random.default_rng(0)
    played = [list(game) for game in world.random_games(200, rng)]
    for game in played[20:]:
        game.insert(rng.integers(len(game) + 1), rng.choice([*world.tokens, "D4"]))
    played.append(played[0] + ["A1"] * 70)
    found = games(tmp_path, "\n".join(map(" ".join, played)))
    for game, fault in zip(played, found.fault, strict=True):
        legal = next((n for n in range(len(game)) if am.state_after(world, game[: n + 1]) is None), None)
        assert fault == ("" if legal is None else f"move {legal + 1}, {game[legal]}, is not legal")
