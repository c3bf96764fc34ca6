"""What a world is, and following tokens through one."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from agentmodels._errors import AgentModelsError

Prefix = tuple[str, ...]
Sequences = Iterable[Sequence[str] | str]
_PREFIXES_REMEMBERED = 200_000


class World(Protocol):
    """A deterministic automaton. Tokens are strings, and states are hashable and not None.

    A world may also have:
    - `end`, a token after which nothing is written;
    - `prompt_length`, the number of opening tokens that set the task and are never predicted;
    - `prefixes_to(state, prefix, rng)`, other prefixes that reach the state that `prefix` reaches;
    - `distance_to_goal(state)`, the fewest tokens that finish the task: 0 once it is done, or infinity.
    """

    @property
    def start(self) -> Any: ...

    def moves(self, state: Any) -> Mapping[str, Any]:
        """Each legal token, with the state that it leads to."""
        ...


def as_prefix(tokens: Sequence[str] | str) -> Prefix:
    """A string is a line of tokens with spaces between them."""
    return tuple(tokens.split() if isinstance(tokens, str) else tokens)


def as_prefixes(sequences: Sequences, name: str) -> list[Prefix]:
    if isinstance(sequences, str):
        raise AgentModelsError(f"{name} must be a list. For a single one, put it in brackets.")
    if not (prefixes := list(map(as_prefix, sequences))):
        raise AgentModelsError(f"{name} is empty. Give at least one.")
    return prefixes


def state_after(world: World, tokens: Sequence[str] | str) -> Any:
    """The state that `tokens` lead to from the start, or None if one of them is illegal."""
    return Rules(world).after(world.start, as_prefix(tokens))


def require_counts(**counts: int) -> None:
    for name, count in counts.items():
        least = 0 if name == "seed" else 1
        if not hasattr(count, "__index__") or count < least:
            raise AgentModelsError(f"{name} must be a whole number of at least {least}, not {count!r}.")


class Rules:
    """A user's world, checked, with its optional parts filled in and the states of recent prefixes kept."""

    def __init__(self, world: World) -> None:
        if (
            isinstance(world, type)
            or not hasattr(world, "start")
            or not callable(getattr(world, "moves", None))
        ):
            raise AgentModelsError(
                f"A world has a `start` state and a method `moves(state)`, unlike {world!r:.60}."
            )
        self.world, self.start = world, _checked_state(world.start)
        self.end: str | None = getattr(world, "end", None)
        self.prompt_length: int = getattr(world, "prompt_length", 0)
        # Most networks predict nothing from no tokens.
        self.shortest_prefix = max(self.prompt_length, 1)
        self.distance: Callable[[Any], float] | None = getattr(world, "distance_to_goal", None)
        self._states: dict[Prefix, Hashable] = {}
        for token in self.moves(self.start):
            if not isinstance(token, str):
                raise AgentModelsError(f"A world's tokens must be strings, unlike {token!r}.")
            self.step(self.start, token)
            break

    def moves(self, state: Hashable) -> Mapping[str, Hashable]:
        moves = self.world.moves(state)
        if not isinstance(moves, Mapping):
            raise AgentModelsError(
                f"moves({state!r:.60}) gave {moves!r:.60}. It should map each legal token to the next state, "
                "and be {} where there is none."
            )
        return moves

    def step(self, state: Hashable, token: str) -> Hashable:
        if state is None or token not in (moves := self.moves(state)):
            return None
        return _checked_state(moves[token])

    def after(self, state: Hashable, tokens: Iterable[str]) -> Hashable:
        for token in tokens:
            state = self.step(state, token)
        return state

    def state(self, prefix: Prefix) -> Hashable:
        """One step's work if the prefix less its last token was asked for lately."""
        if prefix not in self._states:
            if len(self._states) > _PREFIXES_REMEMBERED:
                self._states.clear()
            known = prefix[:-1] in self._states
            origin, rest = (self._states[prefix[:-1]], prefix[-1:]) if known else (self.start, prefix)
            self._states[prefix] = self.after(origin, rest)
        return self._states[prefix]

    def finished(self, prefix: Prefix) -> bool:
        """Whether nothing can follow. An illegal prefix goes on until its end token."""
        if prefix[self.prompt_length :][-1:] == (self.end,):
            return True
        return (state := self.state(prefix)) is not None and not self.moves(state)


def _checked_state(state: object) -> Hashable:
    try:
        hash(state)
    except TypeError:
        raise AgentModelsError(
            f"The state {state!r:.60} is not hashable. Use tuples and frozensets in place of lists and sets."
        ) from None
    if state is None:
        raise AgentModelsError(
            "None cannot be a state, since it stands for an illegal move. Leave the move out."
        )
    return state
