"""Edits to a model's activations, as values, and scoring under many of them."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError, require_list
from agentmodels.lm._control_vector import save_control_vector
from agentmodels.lm._engine.edits import Edit
from agentmodels.lm._engine.tails import Tails
from agentmodels.lm._phrases import Phrases, kept
from agentmodels.lm._steering_file import Origin, Stored, load_steering, save_steering

Positions = Literal["last", "all"] | Sequence[int]
# Well above the rounding of float32, in which activations come.
_INDEPENDENT = 1e-5


def _whole(kind: str, index: object) -> int:
    if not isinstance(index, Integral):
        raise AgentModelsError(f"{kind} must be a whole number, not {index!r}.")
    return int(index)


def _numbers(given: object) -> NDArray[np.float64]:
    try:
        return as_array(given, np.float64)
    except (TypeError, ValueError):
        raise AgentModelsError(
            "Steering needs numbers: an array, a tensor, or lists of equal length."
        ) from None


def _edit(
    site: str, layer: int, given: object, head: int | None, positions: Positions, phrases: Phrases, **how: Any
) -> Edit:
    array = _numbers(given).squeeze()
    if not isinstance(positions, str):
        listed = require_list(positions, "positions", 'indices, or else "last" or "all"')
        positions = tuple(_whole("Each position", position) for position in listed)
    if phrases is not None:
        how["phrases"] = kept(phrases)
        if not how["phrases"]:
            raise AgentModelsError("Give a phrase for each text, or one string for all.")
    return Edit(
        site,
        _whole("layer", layer),
        "phrases" if phrases is not None and positions == "last" else positions,
        tuple(array.ravel().tolist()),
        head=None if head is None else _whole("head", head),
        shape=array.shape if array.ndim > 1 else (),
        **how,
    )


def _span(directions: object) -> tuple[tuple[float, ...], ...]:
    """Orthonormal rows with the same span. A row that depends on the others adds none."""
    rows = np.atleast_2d(_numbers(directions))
    lengths = np.linalg.norm(rows := rows.reshape(len(rows), -1 if rows.size else 0), axis=1)
    if not (np.isfinite(lengths).all() and lengths.any()):
        raise AgentModelsError("Directions need finite numbers, and at least one must not be zero.")
    _, weights, axes = np.linalg.svd(rows[lengths > 0] / lengths[lengths > 0, None], full_matrices=False)
    return tuple(map(tuple, axes[weights > _INDEPENDENT * weights[0]].tolist()))


class Model(Protocol):
    """A `LanguageModel`."""

    def _origin(self) -> Origin: ...


def warn_of_others(named: Iterable[Origin], ours: Origin) -> None:
    for other in named:
        if other.revision != ours.revision:
            warnings.warn(
                f"This steering was made for {other.name} ({other.revision[:16]}), and this is {ours.name} "
                f"({ours.revision[:16]}). A direction of one model may mean nothing in another.",
                stacklevel=5,
            )


@dataclass(frozen=True, repr=False)
class Steering:
    """Edits to make while a model runs. Combine them with `+`, `-` and `*`. They are made in order.

    `positions="last"` edits a prompt's last token and every token after it, whether generated or scored.
    `positions="all"` edits the whole prompt as well, and a list of indices edits only those tokens of the
    prompt. `phrases`, one for each text or one string for all, edits the tokens of every mention of that
    phrase in the prompt. `Steering()` and `0 * steering` change nothing.
    """

    _edits: tuple[Edit, ...] = ()
    _origins: tuple[Origin, ...] = field(default=(), compare=False)
    # Makes a NumPy scalar on the left defer to __rmul__.
    __array_ufunc__ = None

    @classmethod
    def add(
        cls,
        site: str,
        layer: int,
        vector: ArrayLike,
        *,
        head: int | None = None,
        positions: Positions = "last",
        phrases: Phrases = None,
    ) -> "Steering":
        """Add `vector` to one head, or to all that `read` returns for this site and layer.

        With a list of positions, there may be a vector for each.
        """
        return cls((_edit(site, layer, vector, head, positions, phrases),))

    @classmethod
    def set(
        cls,
        site: str,
        layer: int,
        values: ArrayLike,
        *,
        head: int | None = None,
        positions: Positions = "last",
        basis: ArrayLike | None = None,
        phrases: Phrases = None,
    ) -> "Steering":
        """Replace the activation by `values`: as for `add`, or one number for every unit.

        With `basis` [k, dim], only its part in the span of those rows is replaced. Scaled by s, it moves the
        fraction s of the way.
        """
        span = () if basis is None else _span(basis)
        return cls((_edit(site, layer, values, head, positions, phrases, kind="set", basis=span),))

    @classmethod
    def remove(
        cls,
        site: str,
        layer: int,
        directions: ArrayLike,
        *,
        head: int | None = None,
        positions: Positions = "last",
        phrases: Phrases = None,
    ) -> "Steering":
        """Project one direction [dim], or several [k, dim], out of the activation."""
        return cls.set(
            site, layer, 0, head=head, positions=positions, phrases=phrases, basis=_numbers(directions)
        )

    @classmethod
    def clamp(
        cls,
        site: str,
        layer: int,
        unit: int,
        value: float,
        *,
        positions: Positions = "last",
        head: int | None = None,
        phrases: Phrases = None,
    ) -> "Steering":
        """Hold a unit of the site, or of a head, at `value`. Scaled by s, it moves s of the way there."""
        return cls((_edit(site, layer, value, head, positions, phrases, unit=_whole("unit", unit)),))

    def on(self, phrases: str | Iterable[str]) -> "Steering":
        """The same edits, moved onto these phrases: one for each text, or one string for all."""
        if not (aimed := kept(phrases)):
            raise AgentModelsError("Give a phrase for each text, or one string for all.")
        edits = tuple(replace(edit, positions="phrases", phrases=aimed) for edit in self._edits)
        return Steering(edits, self._origins)

    def save(self, path: str | os.PathLike[str], *, model: Model | None = None) -> None:
        """Write a JSON file that `load` reads back exactly, in this version and in later ones.

        It names `model`, the `LanguageModel` that it was made for, and any other then warns of that.
        """
        if model is not None and not hasattr(model, "_origin"):
            raise AgentModelsError(f"model takes the LanguageModel itself, not {model!r:.60}.")
        save_steering(Stored(self._edits, (model._origin(),) if model else self._origins), path)

    def to_gguf(self, path: str | os.PathLike[str], *, model_hint: str = "llama") -> None:
        """Write a control vector for llama.cpp, which can only add to the residual at all positions."""
        save_control_vector(self._edits, path, model_hint)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Steering":
        stored = load_steering(path)
        return cls(stored.edits, stored.models)

    def __add__(self, other: "Steering") -> "Steering":
        if not isinstance(other, Steering):
            return NotImplemented
        return Steering(self._edits + other._edits, tuple(dict.fromkeys(self._origins + other._origins)))

    def __radd__(self, other: int) -> "Steering":
        """Lets `sum` add up a list of steerings."""
        return self if other == 0 else NotImplemented

    def __mul__(self, factor: float) -> "Steering":
        if not isinstance(factor, Real):
            return NotImplemented
        edits = tuple(replace(edit, strength=edit.strength * float(factor)) for edit in self._edits)
        return Steering(edits, self._origins)

    __rmul__ = __mul__

    def __neg__(self) -> "Steering":
        return self * -1

    def __sub__(self, other: "Steering") -> "Steering":
        return self + -other

    def __repr__(self) -> str:
        places = sorted({(edit.site, edit.layer) for edit in self._edits})
        return f"<Steering of {', '.join(f'{site}[{layer}]' for site, layer in places) or 'nothing'}>"


class Sweep:
    """Pairs that are ready to be scored under any steering. Get it from `LanguageModel.sweep`."""

    def __init__(
        self,
        _tails: Tails,
        _edits_for: Callable[[Steering], list[Edit]],
        _check: Callable[[list[Steering]], None],
    ) -> None:
        self._tails, self._edits_for, self._check = _tails, _edits_for, _check

    def score(self, steerings: Iterable[Steering]) -> NDArray[np.float32]:
        """[steering, pair]: what `lm.score` gives under each. `Steering()` is the unsteered model."""
        steerings = list(steerings) if isinstance(steerings, Iterable) else []
        if not steerings or not all(isinstance(steering, Steering) for steering in steerings):
            raise AgentModelsError("Give a list of Steering values. For none, write [am.Steering()].")
        self._check(steerings)
        return self._tails.score(list(map(self._edits_for, steerings))).numpy()
