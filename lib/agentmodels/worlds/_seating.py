"""Seating puzzles as a world: a token is a statement, and a state is the seatings that are still possible."""

from collections.abc import Mapping, Sequence
from itertools import combinations, permutations

from agentmodels._errors import AgentModelsError, require_texts

State = frozenset[tuple[str, ...]]
_MOST_PEOPLE = 7


class Seating:
    """People in a row of as many seats. A seating lists them from seat 1 on.

    A statement is legal if some seating that is still possible makes it true.
    """

    def __init__(self, people: Sequence[str] = ("Ann", "Bob", "Cat")) -> None:
        self.people = tuple(require_texts(people, "people"))
        if not 2 <= len(set(self.people)) == len(self.people) <= _MOST_PEOPLE:
            raise AgentModelsError(f"Give from 2 to {_MOST_PEOPLE} people, each with a different name.")
        self.start: State = frozenset(permutations(self.people))
        seats = range(len(self.people))
        self._true_of = {
            f"{person} is in seat {seat + 1}.": frozenset(row for row in self.start if row[seat] == person)
            for person in self.people
            for seat in seats
        } | {
            f"{one} is {gap} seat{'s' * (gap > 1)} away from {other}.": frozenset(
                row for row in self.start if abs(row.index(one) - row.index(other)) == gap
            )
            for one, other in combinations(self.people, 2)
            for gap in seats[1:]
        }

    @property
    def tokens(self) -> list[str]:
        return list(self._true_of)

    def moves(self, state: State) -> Mapping[str, State]:
        return {statement: left for statement, rows in self._true_of.items() if (left := state & rows)}
