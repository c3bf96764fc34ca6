"""95% intervals that respect groups.

No formula counts the items within a group, so copying them adds no evidence. SciPy's own intervals take
neither weights nor fractional counts, so these are built on its quantiles, and tested against them.
"""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError
from agentmodels.analysis._estimates import Estimate, difference
from agentmodels.analysis._pairing import group_names, require_same_order

Array = NDArray[np.float64]

_Z = float(special.ndtri(0.975))
_WORST_TAIL = 0.04  # The most that a share's interval may miss on one side, so it covers at least 92%.
_FEWEST_FOR_A_SPREAD = 3
SHARES = {"%": 0, "points": -1}
"""The units that have bounds, each with its lowest value. The highest is 1."""
_ROUNDING = 1e-4  # How far float32 arithmetic may carry a share past 0 or 1.


def as_outcomes(values: ArrayLike) -> Array:
    outcomes = as_array(values, np.float64)
    if outcomes.ndim != 1 or not outcomes.size:
        raise AgentModelsError(f"Give one outcome for each item, not an array of shape {outcomes.shape}.")
    if not np.isfinite(outcomes).all():
        raise AgentModelsError("Some outcomes are NaN or infinite. Find out why before averaging them.")
    return outcomes


def within(values: Array, low: float, high: float) -> bool:
    return bool(low - _ROUNDING <= values.min() and values.max() <= high + _ROUNDING)


def _whole(values: Array) -> bool:
    """Whether each is right or wrong, or a difference of two such: 1, 0 or -1."""
    return bool(((values == 0) | (abs(values) == 1)).all())


class _Groups:
    def __init__(self, groups: ArrayLike | None, items: int) -> None:
        names = np.arange(items) if groups is None else group_names(groups)
        if names.shape != (items,):
            raise AgentModelsError(f"There are {items} outcomes, but groups has shape {names.shape}.")
        self.member = names if groups is None else pd.factorize(names)[0]
        self.sizes = np.bincount(self.member)
        self.n, self.weights = len(self.sizes), self.sizes / items
        # Kish's count: unequal groups are worth fewer equal ones.
        self.worth = float(1 / (self.weights @ self.weights))
        self.t = float(special.stdtrit(max(self.worth - 1, 1), 0.975))

    def means(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.member, values) / self.sizes)

    def errors(self, values: Array) -> Array:
        """Each group's part in the error of the mean. Their squares sum to its variance."""
        if self.n == 1 or not np.ptp(values):
            return np.zeros(self.n)
        # A large group pulls the mean towards itself, and so hides some of its own error.
        seen = 1 - 2 * self.weights + 1 / self.worth
        return np.asarray(self.weights * self.means(values - values.mean()) / np.sqrt(seen))

    def correlation(self, first: Array, second: Array) -> float:
        a, b = self.errors(first), self.errors(second)
        return float(a @ b / scale) if (scale := np.linalg.norm(a) * np.linalg.norm(b)) else 0.0

    def trials(self, values: Array) -> float:
        """How many independent trials whole outcomes are worth: Korn and Graubard's effective sample size."""
        means = self.means(values)
        mixed = np.count_nonzero(np.bincount(self.member, values != means[self.member]))
        if not np.ptp(values) or self.n == 1:
            return self.worth
        as_copies, errors = values.var() / self.worth, self.errors(values)
        measured = errors @ errors * (self.t / _Z) ** 2
        # Only a group of mixed outcomes shows that items are more than copies. Half a group of copies is
        # set against those, or a lone error would pass for proof that errors never come together.
        variance = min((mixed * measured + as_copies / 2) / (mixed + 1 / 2), as_copies)
        return float(values.var() / max(variance, np.sum((self.weights * (means - values.mean())) ** 2)))


def _share(share: float, trials: float, n: int) -> Estimate:
    """Wilson's interval. Where it would miss too often on one side, as near 0 and 1, the exact one."""
    right, wrong = share * trials, (1 - share) * trials
    centre, half = right + _Z**2 / 2, _Z * math.sqrt(right * wrong / trials + _Z**2 / 4)
    low, high = (centre - half) / (trials + _Z**2), (centre + half) / (trials + _Z**2)
    low = min(low, float(special.betaincinv(right, wrong + 1, _WORST_TAIL))) if right else 0.0
    high = max(high, float(special.betaincinv(right + 1, wrong, 1 - _WORST_TAIL))) if wrong else 1.0
    return Estimate(share, low, high, n)


def _wins_less_losses(values: Array, groups: _Groups) -> Estimate:
    wins, losses, trials = float(np.mean(values > 0)), float(np.mean(values < 0)), groups.trials(values)
    correlation = -math.sqrt(wins * losses / ((1 - wins) * (1 - losses))) if wins and losses else 0.0
    found = difference(_share(wins, trials, groups.n), _share(losses, trials, groups.n), correlation)
    return _clipped(found, -1, 1)


def _likely_skew(values: Array, groups: _Groups, shares: bool) -> float:
    """The skew to expect of outcomes that spread widely beside a bound, as a lognormal's do.

    A small sample misses the mean just when it lacks the long tail, so its own skew is no warning.
    """
    mean, spread = values.mean(), np.linalg.norm(groups.errors(values)) * math.sqrt(groups.worth)
    if not spread or values.min() < 0 < values.max():
        return 0.0
    room, side = (
        (mean * (1 - mean), 1 - 2 * mean) if shares and within(values, 0, 1) else (abs(mean), np.sign(mean))
    )
    ratio = spread / max(room, spread / math.sqrt(groups.worth))
    # Fitted by simulation: enough for ten lognormal outcomes, and next to nothing if they agree closely.
    return float(side * 6 * min(1.5 * ratio, 1) ** 4 * max(ratio, 1))


def _student(values: Array, groups: _Groups, likely_skew: float, *, bounded: bool) -> Estimate:
    """Student's interval, with Johnson's term for skew."""
    errors, n, t = groups.errors(values), groups.n, groups.t
    if n < _FEWEST_FOR_A_SPREAD:
        return Estimate(float(values.mean()), math.nan, math.nan, n)
    mean, error = float(np.clip(values.mean(), values.min(), values.max())), float(np.linalg.norm(errors))
    skew = float(np.sum((errors / error) ** 3)) * math.sqrt(n * (n - 1)) / (n - 2) if error else 0.0
    term = (2 * t**2 + 1) / 6
    seen, likely = skew * term, likely_skew * term / math.sqrt(groups.worth)

    def margin(side: int) -> float:
        # A sample shows about a third of a long tail's skew. The cap tames a single outlier.
        longer = max(min(3 * side * seen, 1.5 * t), side * likely, 0)
        # The short side gives way only as far as the sample and the bound agree that it is short.
        shorter = max(min(-side * seen, -side * likely), 0) if bounded else 0
        return error * (t + longer) / (1 + shorter / t)

    return Estimate(mean, mean - margin(-1), mean + margin(1), n)


def _clipped(found: Estimate, low: float, high: float) -> Estimate:
    low, high = min(low, found.value), max(high, found.value)
    return found._replace(low=float(max(found.low, low)), high=float(min(found.high, high)))


def _estimate(values: Array, groups: _Groups, shares: bool) -> Estimate:
    is_share = shares and within(values, 0, 1)
    if shares and _whole(values):
        right = float(values.mean())
        return (
            _share(right, groups.trials(values), groups.n) if is_share else _wins_less_losses(values, groups)
        )
    found = _student(values, groups, _likely_skew(values, groups, shares), bounded=True)
    return _clipped(found, 0, 1) if is_share else found


def _paired(values: Array, others: Array, groups: _Groups, shares: bool) -> Estimate:
    gaps = values - others
    # Part marks for a few ties leave the rest right or wrong. Shares that happen to agree are not so.
    if shares and _whole(gaps) and (_whole(values) or values.min() == 0 == values.max() - 1):
        return _wins_less_losses(gaps, groups)
    if shares and (_whole(values) or (_whole(others) and np.ptp(others))):
        # Right-or-wrong outcomes are uncertain even if they are all alike, which the gaps would not show.
        correlation = groups.correlation(values, others)
        found = difference(_estimate(values, groups, True), _estimate(others, groups, True), correlation)
    else:
        # Gaps take their likely skew from the side that varies more.
        wider = max(values, others, key=np.var)
        skew = groups.correlation(gaps, wider) ** 3 * _likely_skew(wider, groups, shares)
        found = _student(gaps, groups, skew, bounded=not np.ptp(others))
    return _clipped(found, -1, 1) if shares and within(values, 0, 1) and within(others, 0, 1) else found


def _of_one_series(values: Array, groups: _Groups, unit: str | None) -> Estimate:
    # A difference of shares may fall on either side of zero, though these did not.
    if unit == "points":
        return _paired(values, 0 * values, groups, shares=True)
    return _estimate(values, groups, unit in (None, *SHARES))


def _settled(found: Estimate, values: Array) -> Estimate:
    """Groups that all agree show nothing of how far others might not, so they give no interval."""
    # Outcomes with no spread must not beat their control by a rounding error.
    noise = float(np.finfo(np.float32).eps) * abs(values).max()
    value, low, high = (0.0 if abs(number) < noise else number for number in found[:3])
    if not high - low > noise + 1e-6 * abs(value):
        low = high = math.nan
    return Estimate(value, low, high, found.n)


def estimate(outcomes: ArrayLike, groups: ArrayLike | None = None, *, unit: str | None = None) -> Estimate:
    """The mean over items, with an interval whose evidence is the groups. By default each item is a group.

    Right-or-wrong outcomes get Wilson's interval, and others a t interval that allows for skew. `unit` is as
    for `finding`. With none, outcomes that all lie between 0 and 1 are taken for shares.
    """
    require_same_order({"the outcomes": outcomes, "groups": groups})
    values = as_outcomes(outcomes)
    return _settled(_of_one_series(values, _Groups(groups, len(values)), unit), values)


def paired_difference(
    outcomes: ArrayLike, control: ArrayLike, groups: ArrayLike | None = None, *, unit: str | None = None
) -> Estimate:
    """The mean of outcome minus control, item by item. A single number is a control known exactly."""
    require_same_order({"the outcomes": outcomes, "the control": control, "groups": groups})
    values, control = as_outcomes(outcomes), as_array(control)
    others, members = as_outcomes(np.atleast_1d(control)), _Groups(groups, len(values))
    if control.ndim == 0:
        level, found = float(others[0]), _of_one_series(values, members, unit)
        found = Estimate(found.value - level, found.low - level, found.high - level, found.n)
    elif others.shape == values.shape:
        found = _paired(values, others, members, unit in (None, *SHARES))
    else:
        raise AgentModelsError(
            f"There are {len(values)} outcomes and {len(others)} controls. Pair them one to one."
        )
    return _settled(found, values)


def degrees_of_freedom(groups: ArrayLike) -> float:
    """Those of an interval on these groups."""
    return max(_Groups(groups, len(np.asarray(groups))).worth - 1, 1)


def p_value(found: Estimate, freedom: float) -> float:
    """Two-sided, for a mean of zero, from how far the interval reaches on that side."""
    reach = found.value - found.low if found.value > 0 else found.high - found.value
    t = special.stdtrit(freedom, 0.975) * abs(found.value) / reach if reach > 0 else math.inf
    return float(2 * special.stdtr(freedom, -t)) if found.value else 1.0
