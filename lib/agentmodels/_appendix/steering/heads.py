"""The paper's steering directions, which come from a probe in each attention head."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from agentmodels.analysis import fit_probes
from agentmodels.datasets import statements
from agentmodels.lm import LanguageModel, Steering


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


@dataclass
class Heads:
    vectors: np.ndarray
    """[layer, head, dim], each one standard deviation long."""
    accuracy: np.ndarray
    """[layer, head]"""
    layers: list[int]
    """Their numbers in the model."""

    def steering(self, count: int, strength: float) -> Steering:
        order = np.argsort(-self.accuracy, axis=None, kind="stable")[:count]
        places = zip(*np.unravel_index(order, self.accuracy.shape), strict=True)
        pushes = (
            Steering.add("heads", self.layers[n], self.vectors[n, head], head=head) for n, head in places
        )
        return strength * sum(pushes, Steering())

    def options(self, strengths: list[int]) -> dict[tuple[int, int], Steering]:
        """By number of heads and strength, the gentlest first."""
        return {(n, k): self.steering(n, k) for k, n in product(sorted(strengths), (4, 16))}


def read_statements(lm: LanguageModel, rows: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    labels = statements(rows)
    return lm.read(labels.story + " " + labels.statement, site="heads"), labels


def head_directions(lm: LanguageModel, parts: Mapping[str, pd.DataFrame], device: object) -> dict[str, Heads]:
    x, y = read_statements(lm, parts["train"])
    x_check, y_check = read_statements(lm, parts["validation"])
    weight, accuracy = {}, {}
    for label, C in {"protagonist": 10, "oracle": 10, "joint": 1}.items():
        probes = fit_probes(x, y[label], C=C, device=str(device))
        hits = probes.predict(x_check) == y_check[label].to_numpy()[:, None, None]
        row = list(probes.classes).index("TpFo") if label == "joint" else 0
        weight[label], accuracy[label] = probes.weight[:, :, row], hits.mean(0)

    def scaled(vectors: np.ndarray, label: str) -> Heads:
        spread = (x * unit(vectors)).sum(-1, keepdims=True).std(0)
        return Heads(unit(vectors) * spread, accuracy[label], lm.layers("heads"))

    difference = x[y.protagonist].mean(0) - x[~y.protagonist].mean(0)
    return {
        "+ protagonist": scaled(weight["protagonist"], "protagonist"),
        "− oracle": scaled(-weight["oracle"], "oracle"),
        "+ TpFo": scaled(weight["joint"], "joint"),
        "+ mean difference": scaled(difference, "protagonist"),
    }
