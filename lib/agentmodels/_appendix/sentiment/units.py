"""One unit of a network, with a threshold that turns its value into a label."""

from dataclasses import dataclass

import numpy as np

from agentmodels.analysis import Probes, fit_probes


@dataclass
class Unit:
    index: int
    mean: float
    spread: float
    sign: float
    """1 if it is higher on positive texts, and -1 if lower."""
    threshold: Probes

    def says(self, values: np.ndarray) -> np.ndarray:
        return self.threshold.predict(self.standard(values)[:, None])

    def standard(self, values: np.ndarray) -> np.ndarray:
        """In standard deviations from the mean, with positive texts above."""
        return np.asarray(self.sign * (values - self.mean) / self.spread)


def fit_unit(index: int, values: np.ndarray, labels: np.ndarray) -> Unit:
    mean, spread = float(values.mean()), float(values.std()) or 1.0
    sign = 1.0 if values[labels == 1].mean() >= values[labels == 0].mean() else -1.0
    threshold = fit_probes(sign * (values[:, None] - mean) / spread, labels, C=100)
    return Unit(int(index), mean, spread, sign, threshold)


def ranked(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Unit indices, from the most correlated with the label to the least."""
    centred = (labels - labels.mean()).astype(np.float32)
    blocks = np.array_split(values, 1 + values.shape[1] // 4096, axis=1)  # saves memory
    strength = [np.abs(centred @ (b - b.mean(0))) / (b.std(0) + 1e-9) for b in blocks]
    return np.argsort(-np.concatenate(strength), kind="stable")
