"""The moves of a state, where working out every successor in advance would be wasteful."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

State = TypeVar("State")


class LazyMoves(Mapping[str, State]):
    def __init__(self, tokens: Collection[str], successor: Callable[[str], State]) -> None:
        self._tokens, self._successor = tokens, successor

    def __getitem__(self, token: str) -> State:
        if token not in self._tokens:
            raise KeyError(token)
        return self._successor(token)

    def __contains__(self, token: object) -> bool:
        return token in self._tokens

    def __iter__(self) -> Iterator[str]:
        return iter(self._tokens)

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return repr(dict(self))
