"""Authors with a belief, a desire and an intention (Andreas 2022, section 3), a listener and an observer."""

from collections.abc import Iterable
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from agentmodels._errors import AgentModelsError

_THINGS, _ROOMS = ("tea", "lamp", "book"), ("attic", "kitchen", "shed")
_PHRASES = (
    "<start>",
    *(f"The {thing} is in the {room}." for thing in _THINGS for room in _ROOMS),
    *(f"I would love the {thing}." for thing in _THINGS),
    "Please",
    *(f"go to the {room}." for room in _ROOMS),
)
_START, _PLACED, _WANTED, _PLEASE, _ASKED = 0, 1, 10, 13, 14
_WISHES = 0.4


class Household:
    """An author believes that three things are in three different rooms, and desires one of the things.

    She makes `remarks` about either, each true to her mind with probability `reliability`. Then she acts on
    her intention, which is to send the listener to the room where she believes that thing to be.
    A remark is one token. The request is two: "Please", and where to go.
    """

    things, rooms, vocabulary = _THINGS, _ROOMS, _PHRASES

    def __init__(self, *, remarks: int = 10, reliability: float = 0.9) -> None:
        if not isinstance(remarks, int | np.integer) or remarks < 1:
            raise AgentModelsError(f"remarks must be a whole number above 0, not {remarks!r}.")
        if not 0 < reliability < 1:
            raise AgentModelsError(f"reliability must lie between 0 and 1, not {reliability!r}.")
        self.remarks, self.reliability = remarks, reliability
        self.intentions: NDArray[np.int64] = np.array(list(permutations(range(len(_ROOMS)))))
        """[belief, desire]: the room in which that belief puts that thing."""

    def write(self, beliefs: ArrayLike, desires: ArrayLike, rng: np.random.Generator) -> NDArray[np.int64]:
        """[document, token]: one document for each belief and the desire beside it."""
        beliefs, desires = np.asarray(beliefs), np.asarray(desires)
        known = np.isin(beliefs, range(6)).all() and np.isin(desires, range(3)).all()
        if beliefs.ndim != 1 or beliefs.shape != desires.shape or not known:
            raise AgentModelsError("Give a list of beliefs from 0 to 5, and as many desires from 0 to 2.")
        beliefs, desires = beliefs.astype(int)[:, None], desires.astype(int)[:, None]
        shape = (len(beliefs), self.remarks)
        wishes, about = rng.random(shape) < _WISHES, rng.integers(3, size=shape)
        meant = np.where(wishes, desires, self.intentions[beliefs, about])
        slips = (rng.random(shape) >= self.reliability) * rng.integers(1, 3, size=shape)
        documents = np.full((len(beliefs), self.remarks + 3), _START)
        documents[:, 1:-2] = np.where(wishes, _WANTED, _PLACED + 3 * about) + (meant + slips) % 3
        documents[:, -2] = _PLEASE
        documents[:, -1:] = _ASKED + self.intentions[beliefs, desires]
        return documents

    def posterior(self, documents: ArrayLike) -> NDArray[np.float64]:
        """The exact probability of each mind after each token: [document, position, belief, desire]."""
        tokens = np.asarray(documents)
        if (
            tokens.ndim != 2
            or tokens.dtype.kind not in "iu"
            or not np.isin(tokens, range(len(_PHRASES))).all()
        ):
            raise AgentModelsError(f"Give tokens as [document, position], from 0 to {len(_PHRASES) - 1}.")
        evidence = self._evidence()[tokens].cumsum(1)
        if np.isinf(evidence).all((-2, -1)).any():
            raise AgentModelsError("No author asks for two different rooms in one document.")
        return np.asarray(softmax(evidence, axis=(-2, -1)))

    def _evidence(self) -> NDArray[np.float64]:
        """[token, belief, desire]: the log-likelihood, less what all minds have in common."""
        table = np.zeros((len(_PHRASES), *self.intentions.shape))
        weight = np.log(2 * self.reliability / (1 - self.reliability))
        for said in range(3):
            table[_WANTED + said, :, said] = weight
            table[_ASKED + said, self.intentions != said] = -np.inf
            for thing in range(3):
                table[_PLACED + 3 * thing + said, self.intentions[:, thing] == said] = weight
        return table

    def listen(self, tokens: Iterable[int]) -> int | None:
        """The room that the listener goes to: that of the first request, if it is well formed."""
        heard = [*map(int, tokens), _PLEASE, _START]
        asked = heard[heard.index(_PLEASE) + 1]
        return asked - _ASKED if asked >= _ASKED else None

    def text(self, tokens: Iterable[int]) -> str:
        return " ".join(_PHRASES[token] for token in tokens if token != _START)
