"""Means with intervals, and their differences. Rendering uses these, so they need no SciPy."""

import math
from typing import NamedTuple


class Estimate(NamedTuple):
    """A mean, its 95% interval, and the number of independent groups behind it.

    `low` and `high` are NaN where the outcomes give no interval.
    """

    value: float
    low: float
    high: float
    n: int


def difference(a: Estimate, b: Estimate, correlation: float = 0.0) -> Estimate:
    """Newcombe's interval, also called MOVER: each end adds the two margins on its side as errors add."""

    def margin(x: float, y: float) -> float:
        return math.sqrt(max(x**2 + y**2 - 2 * correlation * x * y, 0))

    value = a.value - b.value
    below, above = margin(a.value - a.low, b.high - b.value), margin(a.high - a.value, b.value - b.low)
    return Estimate(value, value - below, value + above, min(a.n, b.n))
