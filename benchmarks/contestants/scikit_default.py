import warnings
from functools import partial
from typing import Any

import numpy as np
from batching import Ways
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

warnings.simplefilter("ignore", ConvergenceWarning)


def probes(path: str, **settings: Any) -> Ways:
    x, y = np.load(path).values()

    def loop(threads: int | None) -> np.ndarray:
        with threadpool_limits(threads):
            fitted = [LogisticRegression(**settings).fit(x[:, probe], y) for probe in range(x.shape[1])]
        return np.array([np.append(probe.coef_, probe.intercept_) for probe in fitted])

    return {"all threads": partial(loop, None), "one thread": partial(loop, 1)}
