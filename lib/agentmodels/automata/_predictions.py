"""Next-token probabilities for a batch of prefixes, in one form whatever the model returned."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError
from agentmodels.automata._world import Prefix

_FORMS = "For each prefix, a model returns a dict from tokens to probabilities, or a row of an array."


class Predictions:
    def __init__(self, tokens: Sequence[str], probabilities: NDArray[np.float64]) -> None:
        self.tokens, self.probabilities = tokens, probabilities

    @classmethod
    def checked(cls, result: Any, rows: int, vocabulary: Sequence[str] | None) -> "Predictions":
        if hasattr(result, "columns"):
            result = result.to_dict("records")
        if isinstance(result, Mapping) or not isinstance(result, Iterable):
            raise AgentModelsError(
                f"The model returned a {type(result).__name__} for a list of prefixes. {_FORMS}"
            )
        result = as_array(result) if hasattr(result, "detach") else list(result)
        try:
            if all(isinstance(row, Mapping) for row in result):
                vocabulary = sorted({token for row in result for token in row}, key=str)
                column = {token: index for index, token in enumerate(vocabulary)}
                table = np.zeros((len(result), len(vocabulary)))
                for into, row in zip(table, result, strict=True):
                    into[[column[token] for token in row]] = list(row.values())
            else:
                table = as_array(result, np.float64)
        except (TypeError, ValueError) as error:
            raise AgentModelsError(f"Cannot read what the model returned ({error}). {_FORMS}") from error
        if vocabulary is None:
            raise AgentModelsError("To name the columns of an array, use SequenceModel(model, vocabulary).")
        if odd := [token for token in vocabulary if not isinstance(token, str)]:
            raise AgentModelsError(f"The model named the token {odd[0]!r}, but tokens are strings. {_FORMS}")
        if table.shape != (rows, len(vocabulary)):
            raise AgentModelsError(
                f"The model returned shape {table.shape} for {rows} prefixes and {len(vocabulary)} tokens."
            )
        # The slack allows for probabilities that were rounded to 16 bits.
        if not ((table >= 0).all() and (table.sum(1) <= 1.02).all()):
            raise AgentModelsError(
                "The model's probabilities are negative or NaN, or add up to more than 1. If they are "
                "logits, apply a softmax."
            )
        return cls(vocabulary, table)

    @functools.cached_property
    def _column(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def __getitem__(self, rows: slice | list[int]) -> "Predictions":
        return Predictions(self.tokens, self.probabilities[rows])

    def of(self, row: int, token: str) -> float:
        return float(self.probabilities[row, self._column[token]]) if token in self._column else 0.0

    def likeliest(self) -> list[str | None]:
        """None where the model gives no token any probability. A tie goes by order, not by what is legal."""
        return [self.tokens[row.argmax()] if row.any() else None for row in self.probabilities]

    def sample(self, draws: Sequence[float], epsilon: float = 0.0) -> list[str | None]:
        """One token a row, among those above `epsilon`. None where there is none."""
        if not self.tokens:
            return [None] * len(draws)
        cumulative = np.where(self.probabilities > epsilon, self.probabilities, 0).cumsum(1)
        chosen = (cumulative > np.asarray(draws)[:, None] * cumulative[:, -1:]).argmax(1)
        return [self.tokens[i] if total else None for i, total in zip(chosen, cumulative[:, -1], strict=True)]


Predict = Callable[[list[Prefix]], Predictions]


def token_list(ids: Mapping[str, int], size: int) -> list[str]:
    """An id with no token gets a name too, so that predicting it counts as a mistake."""
    named = {index: token for token, index in ids.items()}
    return [named.get(index, f"<id {index}>") for index in range(size)]
