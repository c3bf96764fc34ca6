"""Othello's rules on 64-bit boards. There are no branches, so an array of boards works as one board does."""

from typing import Any

_ALL, _INNER_COLUMNS = 2**64 - 1, 0x7E7E7E7E7E7E7E7E
# A disc in an outer column cannot be flanked sideways, and leaving it out stops a line wrapping round.
_LINES = ((1, _INNER_COLUMNS), (7, _INNER_COLUMNS), (8, _ALL), (9, _INNER_COLUMNS))


def _runs(origin: Any, discs: Any, step: int) -> tuple[Any, Any]:
    """The unbroken runs of `discs` that start beside `origin`, towards the high bits and the low."""
    up, down = (origin << step) & discs, (origin >> step) & discs
    for _ in range(5):
        up, down = up | (up << step) & discs, down | (down >> step) & discs
    return up, down


def playable(mine: Any, theirs: Any) -> Any:
    found = mine & 0
    for step, columns in _LINES:
        up, down = _runs(mine, theirs & columns, step)
        found = found | up << step | down >> step
    return found & ((mine | theirs) ^ _ALL) & _ALL


def play(mine: Any, theirs: Any, square: Any) -> tuple[Any, Any]:
    """Both sides' discs after mine is put on `square`, a single bit."""
    flipped = mine & 0
    for step, columns in _LINES:
        up, down = _runs(square, theirs & columns, step)
        flipped = flipped | up * ((up << step) & mine != 0) | down * ((down >> step) & mine != 0)
    return mine | flipped | square, theirs ^ flipped
