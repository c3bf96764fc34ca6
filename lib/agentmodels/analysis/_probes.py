"""Linear probes: logistic regressions from activations to labels."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from agentmodels._arrays import as_array
from agentmodels._devices import resolve_device
from agentmodels._errors import AgentModelsError
from agentmodels._progress import progress
from agentmodels._stored_arrays import save_arrays, stored_arrays
from agentmodels.analysis._newton import solve
from agentmodels.analysis._pairing import require_same_order

_NUMBERS_PER_CHUNK = 2**21
_NUMBERS_WORTH_HURRYING = 2**20
_FEW_CLASSES = 20
FORMAT = 1


@dataclass(frozen=True, eq=False)
class Probes:
    """Fitted probes. The leading axes of `weight` and `bias` are those between x's first and last.

    With two classes there is one weight vector, pointing to `classes[1]`, as in scikit-learn.
    """

    classes: NDArray[Any]
    weight: NDArray[np.float64]
    """[..., class, feature]"""
    bias: NDArray[np.float64]
    """[..., class]"""

    def predict_proba(self, x: ArrayLike) -> NDArray[np.float64]:
        """[row, ..., class]"""
        x, expected = as_array(x), (*self.weight.shape[:-2], self.weight.shape[-1])
        if x.shape[1:] != expected:
            raise AgentModelsError(f"The probes take rows of shape {expected}, but x has shape {x.shape}.")
        logits = np.einsum("n...d,...kd->n...k", x, self.weight) + self.bias
        _require_finite(logits)
        if len(self.classes) == 2:
            logits = np.concatenate([np.zeros_like(logits), logits], axis=-1)
        return np.asarray(softmax(logits, axis=-1))

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """[row, ...]"""
        return np.asarray(self.classes[self.predict_proba(x).argmax(-1)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `load` reads back exactly, in this version and in later ones."""
        classes = [label.item() if isinstance(label, np.generic) else label for label in self.classes]
        if not all(isinstance(label, str | int | float) for label in classes):
            raise AgentModelsError("Only probes whose classes are strings or numbers can be saved.")
        arrays = {"weight": np.asarray(self.weight), "bias": np.asarray(self.bias)}
        save_arrays(path, "probes", FORMAT, arrays, {"classes": classes})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Probes":
        with stored_arrays(path, "probes", FORMAT) as (arrays, about):
            return cls(np.array(about["classes"]), arrays["weight"], arrays["bias"])


def _require_finite(x: NDArray[Any]) -> None:
    if not np.isfinite(x).all():
        raise AgentModelsError("x holds NaN or infinity. Remove those rows.")


def _as_labels(labels: ArrayLike, x: NDArray[Any], prefix: str = "") -> NDArray[Any]:
    found = as_array(labels)
    if x.ndim < 2 or found.shape != x.shape[:1] or not x.size:
        raise AgentModelsError(
            f"{prefix}x must be [row, ..., feature] with one label a row, not {x.shape} with {found.shape}."
        )
    # In a list of strings, NumPy would turn NaN into "nan".
    if pd.isna(np.asarray(labels, dtype=object) if found.dtype.kind == "U" else found).any():
        raise AgentModelsError(f"Some {prefix}labels are missing. Remove those rows.")
    if found.dtype == object and len({isinstance(label, str) for label in found}) > 1:
        raise AgentModelsError(f"The {prefix}labels mix strings with other values. Convert them to one kind.")
    if any(
        isinstance(label, float | np.floating) and not float(label).is_integer() for label in pd.unique(found)
    ):
        raise AgentModelsError(
            f"The {prefix}labels are continuous, and a probe takes classes. Bin them, as in labels > 0."
        )
    return found


def fit_probes(
    x: ArrayLike, labels: ArrayLike, *, C: float = 1.0, device: str = "cpu", tight: bool = False
) -> Probes:
    """One logistic regression for each index of x's middle axes: x is [row, ..., feature].

    The objective is that of scikit-learn's `LogisticRegression(C=C)`, binary or multinomial. A large job
    stops once its probes' answers have settled, and `tight` goes on to the exact optimum.
    """
    require_same_order({"x": x, "labels": labels})
    x = as_array(x)
    labels = _as_labels(labels, x)
    if not 0 < C < math.inf:
        raise AgentModelsError(f"C must be a positive number, not {C}.")
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise AgentModelsError(
            f"Every label is {classes[0]}. A probe needs examples of at least two classes."
        )
    if len(classes) > max(len(labels) / 2, _FEW_CLASSES):
        raise AgentModelsError(
            f"{len(labels)} rows have {len(classes)} different labels, which look continuous or like ids. "
            "A probe needs several rows of each class."
        )
    target = resolve_device(device)
    target = target if target.type == "cuda" else torch.device("cpu")  # other GPUs may have no float64
    onehot = torch.eye(len(classes), dtype=torch.float64)[indices].to(target)
    rows, *grid, width = x.shape
    flat = x.reshape(rows, -1, width)
    each = rows * (width + len(classes) ** 2) + (min(rows, width) * (len(classes) - 1)) ** 2
    chunk = max(_NUMBERS_PER_CHUNK * (16 if target.type == "cuda" else 1) // each, 1)
    weights, biases, kind = [], [], np.float32 if x.dtype == np.float32 else np.float64
    with progress("Fitting", flat.shape[1], "probes") as bar:
        for start in range(0, flat.shape[1], chunk):
            part = np.array(flat[:, start : start + chunk].swapaxes(0, 1), dtype=kind, order="C")
            _require_finite(part)
            solved = solve(
                torch.from_numpy(part).to(target), onehot, C, tight or x.size < _NUMBERS_WORTH_HURRYING
            )
            weights.append(solved[0].cpu().numpy())
            biases.append(solved[1].cpu().numpy())
            bar.update(len(part))
    weight, bias = np.concatenate(weights), np.concatenate(biases)
    if len(classes) == 2:
        weight, bias = np.diff(weight, axis=1), np.diff(bias, axis=1)
    return Probes(classes, weight.reshape(*grid, -1, width), bias.reshape(*grid, -1))


def select_probe(
    x: ArrayLike,
    labels: ArrayLike,
    validation_x: ArrayLike,
    validation_labels: ArrayLike,
    *,
    Cs: Sequence[float] = (0.001, 0.1, 10.0),
) -> Probes:
    """One probe on x [row, feature], with the first C that is most accurate on the validation rows.

    Features are standardised on the training rows, so that a control with small activations is not
    penalised for its scale. The result takes raw features.
    """
    require_same_order({"x": x, "labels": labels})
    require_same_order({"validation_x": validation_x, "validation_labels": validation_labels})
    x, validation_x = as_array(x), as_array(validation_x)
    if x.ndim != 2 or validation_x.shape[1:] != x.shape[1:]:
        raise AgentModelsError(
            f"x and validation_x must be [row, feature], not {x.shape} and {validation_x.shape}."
        )
    labels, wanted = _as_labels(labels, x), _as_labels(validation_labels, validation_x, "validation_")
    # Every C would score zero, and the first would win.
    if set(labels.tolist()).isdisjoint(wanted.tolist()):
        raise AgentModelsError(
            "None of the validation_labels is among the labels. Write both in the same way."
        )
    if not len(Cs):
        raise AgentModelsError("Give at least one C in Cs.")
    spread = x.std(0, dtype=np.float64)
    spread[spread < 1e-12] = 1
    scaled = x / spread
    fitted = [fit_probes(scaled, labels, C=C) for C in Cs]
    candidates = [replace(probe, weight=probe.weight / spread) for probe in fitted]
    return max(candidates, key=lambda probe: np.mean(probe.predict(validation_x) == wanted))
