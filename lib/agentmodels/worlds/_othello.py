"""Othello as a world: a token is a square, and a forced pass is not written."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentmodels.worlds._bitboards import play, playable
from agentmodels.worlds._moves import LazyMoves

_SQUARES = tuple(f"{column}{row}" for row in "12345678" for column in "ABCDEFGH")
_BIT = {square: 1 << index for index, square in enumerate(_SQUARES)}
_CENTRE = ("D4", "E4", "D5", "E5")
_GAMES_AT_ONCE = 4096
# Each metric replays the same test games.
_POSITIONS_REMEMBERED = 2**17


class Position(NamedTuple):
    mine: int
    """The discs of the player to move."""
    theirs: int
    black_to_move: bool


@functools.lru_cache(maxsize=_POSITIONS_REMEMBERED)
def _legal_squares(mine: int, theirs: int) -> tuple[str, ...]:
    bits, squares = playable(mine, theirs), []
    while bits:
        squares.append(_SQUARES[(bits & -bits).bit_length() - 1])
        bits &= bits - 1
    return tuple(squares)


@functools.lru_cache(maxsize=_POSITIONS_REMEMBERED)
def _after(position: Position, square: str) -> Position:
    mine, theirs = play(position.mine, position.theirs, _BIT[square])
    if _legal_squares(theirs, mine):
        return Position(theirs, mine, not position.black_to_move)
    return Position(mine, theirs, position.black_to_move)


class Othello:
    """Squares are "A1" to "H8". A state is both sides' discs, and whose turn it is."""

    start = Position(_BIT["E4"] | _BIT["D5"], _BIT["D4"] | _BIT["E5"], True)
    tokens = tuple(square for square in _SQUARES if square not in _CENTRE)

    def moves(self, state: Position) -> Mapping[str, Position]:
        return LazyMoves(_legal_squares(state.mine, state.theirs), functools.partial(_after, state))

    def board(self, state: Position) -> NDArray[np.int8]:
        """[row, column]: 1 for a disc of the player to move, -1 for the opponent's, 0 for none."""
        discs = [bool(state.mine & bit) - bool(state.theirs & bit) for bit in _BIT.values()]
        return np.array(discs, dtype=np.int8).reshape(8, 8)

    def prefixes_to(
        self, state: Position, prefix: Sequence[str], rng: np.random.Generator
    ) -> Iterator[tuple[str, ...]]:
        """The same game with two successive moves of one player exchanged, wherever that changes nothing."""
        for first in rng.permutation(max(len(prefix) - 2, 0)):
            other = (*prefix[:first], *reversed(prefix[first : first + 3]), *prefix[first + 3 :])
            position = self.start
            for square in other:
                if square not in (moves := self.moves(position)):
                    break
                position = moves[square]
            else:
                if position == state:
                    yield other

    def random_games(self, count: int, rng: np.random.Generator) -> list[tuple[str, ...]]:
        """Whole games in which every legal move is equally likely."""
        sizes = [min(_GAMES_AT_ONCE, count - done) for done in range(0, count, _GAMES_AT_ONCE)]
        return [
            tuple(_SQUARES[index] for index in game if index >= 0)
            for size in sizes
            for game in self._play_out(size, rng).tolist()
        ]

    def _legal_lengths(self, games: Sequence[Sequence[str]]) -> list[int]:
        """How many moves each game makes before its first illegal one."""
        squares = np.zeros((len(games), len(self.tokens)), dtype=np.uint64)
        for row, game in zip(squares, games, strict=True):
            row[: len(game)] = [_BIT.get(square, 0) for square in game[: len(row)]]
        mine, theirs = (np.full(len(games), discs, dtype=np.uint64) for discs in self.start[:2])
        lengths = np.zeros(len(games), dtype=int)
        for turn, square in enumerate(squares.T):
            passing = playable(mine, theirs) == 0
            mine, theirs = np.where(passing, theirs, mine), np.where(passing, mine, theirs)
            lengths += (lengths == turn) & (playable(mine, theirs) & square != 0)
            theirs, mine = play(mine, theirs, square)
        return list(lengths.tolist())

    def _play_out(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """[game, move]: the index of each square played, or -1 once the game is over."""
        mine, theirs = (np.full(count, discs, dtype=np.uint64) for discs in self.start[:2])
        games = np.full((count, len(self.tokens)), -1)
        for turn in range(games.shape[1]):
            passing = playable(mine, theirs) == 0
            mine, theirs = np.where(passing, theirs, mine), np.where(passing, mine, theirs)
            legal = playable(mine, theirs).astype("<u8").view(np.uint8).reshape(count, 8)
            ranks = np.unpackbits(legal, axis=1, bitorder="little").cumsum(1, dtype=np.uint8)
            going = ranks[:, -1] > 0
            chosen = (ranks > (rng.random(count) * ranks[:, -1]).astype(np.uint8)[:, None]).argmax(1)
            games[going, turn] = chosen[going]
            theirs, mine = play(mine, theirs, going.astype(np.uint64) << chosen.astype(np.uint64))
        return games
