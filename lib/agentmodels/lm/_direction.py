"""A direction in a model's activations, and the random ones that it has to beat."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError, require_texts
from agentmodels.lm._model import LanguageModel
from agentmodels.lm._phrases import Phrases, kept
from agentmodels.lm._steering import Positions, Steering

_Number = TypeVar("_Number", int, float)


def _listed(numbers: _Number | Iterable[_Number]) -> list[_Number]:
    return list(numbers) if isinstance(numbers, Iterable) else [numbers]


class Choice(NamedTuple):
    layer: int
    strength: float
    steering: Steering


@dataclass(frozen=True, eq=False)
class Direction:
    """A vector for each of some layers: `vectors` is [layer, dim], or [layer, head, dim] for heads.

    Get one from `direction`, or make it from vectors of your own. The `layers` are by default 0, 1, 2...
    """

    vectors: NDArray[np.floating]
    layers: tuple[int, ...] = ()
    site: str = "residual"
    signs: tuple[int, ...] = (1,)
    """The ways round that it may be used. A random direction has no right way, and so gets both."""

    def __post_init__(self) -> None:
        vectors = as_array(self.vectors)
        if vectors.ndim < 2 or not np.isfinite(vectors).all():
            raise AgentModelsError("Give finite vectors as [layer, dim].")
        layers = tuple(_listed(self.layers) or range(len(vectors)))
        if not len(vectors) == len(layers) == len(set(layers)):
            raise AgentModelsError(
                f"Give {len(vectors)} different layers, one for each vector, not {layers}."
            )
        object.__setattr__(self, "vectors", vectors)
        object.__setattr__(self, "layers", layers)

    def steering(
        self,
        strength: float = 1.0,
        *,
        layers: int | Iterable[int] | None = None,
        positions: Positions = "last",
        phrases: Phrases = None,
    ) -> Steering:
        """Add `strength` times the vector, at one layer or several. By default that is all of them."""
        phrases, vectors = kept(phrases), dict(zip(self.layers, self.vectors, strict=True))
        pushes = (
            Steering.add(self.site, layer, vectors[layer], positions=positions, phrases=phrases)
            for layer in self._among(layers)
        )
        return sum(pushes, Steering()) * strength

    def random(self, count: int = 20, *, seed: int | np.random.Generator = 0) -> list["Direction"]:
        """Twins that point anywhere, and whose vectors are as long, in each layer and head."""
        if not isinstance(count, Integral) or count < 1:
            raise AgentModelsError(f"count must be a whole number above 0, not {count!r}.")
        noise = np.random.default_rng(seed).normal(size=(count, *self.vectors.shape))
        noise *= np.linalg.norm(self.vectors, axis=-1, keepdims=True) / np.linalg.norm(
            noise, axis=-1, keepdims=True
        )
        return [replace(self, vectors=vectors, signs=(1, -1)) for vectors in noise]

    def choose(
        self,
        merit: Callable[[list[Steering]], ArrayLike],
        strengths: float | Iterable[float],
        *,
        layers: int | Iterable[int] | None = None,
        positions: Positions = "last",
        phrases: Phrases = None,
    ) -> Choice:
        """The one layer, strength and sign that do best. Of equals it is the gentlest.

        `merit` takes a list of steerings, and gives each a number or a row of outcomes, on validation items.
        """
        settings = itertools.product(sorted(_listed(strengths), key=abs), self.signs, self._among(layers))
        push = partial(self.steering, positions=positions, phrases=kept(phrases))
        choices = [
            Choice(layer, sign * strength, push(sign * strength, layers=layer))
            for strength, sign, layer in settings
        ]
        merits = as_array(merit([choice.steering for choice in choices]) if choices else [], float)
        if not merits.size or merits.shape[:1] != (len(choices),) or np.isnan(merits).any():
            raise AgentModelsError("Give at least one strength, and a merit with no NaN for each steering.")
        return choices[int(merits.reshape(len(choices), -1).mean(1).argmax())]

    def _among(self, layers: int | Iterable[int] | None) -> list[int]:
        wanted = _listed(self.layers if layers is None else layers)
        if not wanted or set(wanted) - set(self.layers) or len(set(wanted)) < len(wanted):
            raise AgentModelsError(f"Name each layer once, from {list(self.layers)}, and not {wanted}.")
        return wanted


def direction(
    lm: LanguageModel,
    having: Iterable[str],
    lacking: Iterable[str],
    *,
    site: str = "residual",
    layers: int | Iterable[int] | None = None,
    phrases: Phrases = None,
) -> Direction:
    """The mean activation at the last token of the texts that have a trait, less that of the others.

    With `phrases` it is the mean over each text's phrase: give those of `having` and then those of `lacking`,
    or one string for all. Its `layers` are numbered from 0, also where one was asked for from the end.
    """
    having, lacking = require_texts(having, "having"), require_texts(lacking, "lacking")
    phrases = kept(phrases)
    if not having or not lacking or (sorted(having) == sorted(lacking) and not isinstance(phrases, tuple)):
        raise AgentModelsError("Give at least one text that has the trait, and others that lack it.")
    chosen = lm._layers(site, layers if layers is None else _listed(layers))
    x = lm.read(having + lacking, site, layers=chosen, phrases=phrases)
    means = [part.mean(0, dtype=np.float64) for part in np.split(x, [len(having)])]
    return Direction((means[0] - means[1]).astype(np.float32), tuple(chosen), site)
