"""How a model answered both versions of some stories."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Result:
    odds: np.ndarray
    """[story, version]: the log-odds of the new answer. The true-belief version is first."""
    surprise: float = 0.0
    """In nats, that either of the two answers is given at all."""

    @property
    def right(self) -> np.ndarray:
        """[story, version]. A tie is wrong."""
        return np.asarray(self.odds * [1, -1] > 0)

    @property
    def both(self) -> np.ndarray:
        return np.asarray(self.right.all(1))
