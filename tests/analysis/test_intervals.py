"""Intervals against SciPy's, on the cases that matter, and in a seeded simulation."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from agentmodels.analysis import Estimate, estimate, finding, paired_difference
from agentmodels.analysis._estimates import difference
from agentmodels.analysis._findings import decide

RUNS, POWER_RUNS = 1000, 150
FEW, MANY, UNEQUAL = [20] * 8, [5] * 30, [1, 2, 2, 3, 5, 8, 12, 20, 30, 60]


def members(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def hits(rng, rate, sizes, alike):
    """Right-or-wrong outcomes with a correlation of `alike` within groups."""
    if alike == 1:
        return np.repeat(rng.random(len(sizes)) < rate, sizes)
    rates = rng.beta(rate * (1 / alike - 1), (1 - rate) * (1 / alike - 1), len(sizes))
    return rng.random(sum(sizes)) < np.repeat(rates, sizes)


# Each scenario gives an interval whose true value is `effect`.


def grouped(rate, sizes, alike, rng, effect):
    return paired_difference(hits(rng, rate + effect, sizes, alike), rate, members(sizes))


def paired(rate, sizes, alike, rng, effect):
    ours, control = hits(rng, rate + effect, sizes, alike), hits(rng, rate, sizes, alike)
    return paired_difference(ours, control, members(sizes))


def unpaired(rate, sizes, alike, rng, effect):
    ours = estimate(hits(rng, rate + effect, sizes, alike), members(sizes))
    return difference(ours, estimate(rng.random(40) < rate))


def larger_groups_do_better(n, rng, effect):
    rates = rng.uniform(0, 0.6, n)
    groups = members(1 + rng.poisson(30 * rates))
    level = (0.3 + 30 * 0.12) / (1 + 30 * 0.3)
    return paired_difference(rng.random(len(groups)) < rates[groups] + effect, level, groups)


def group_shares(n, rng, effect):
    return paired_difference(hits(rng, 0.95 + effect, [20] * n, 0.3).reshape(n, 20).mean(1), 0.95)


def hits_against_shares(n, rng, effect):
    return paired_difference(rng.random(n) < 0.9 + effect, rng.beta(90, 10, n))


def normal(sizes, rng, effect):
    outcomes = np.repeat(rng.normal(effect, 1, len(sizes)), sizes) + rng.normal(0, 0.3, sum(sizes))
    return estimate(outcomes, members(sizes))


def lognormal(n, rng, effect):
    return paired_difference(rng.lognormal(size=n) * (1 + effect / np.exp(0.5)), np.exp(0.5))


def lognormal_against_steady(n, rng, effect):
    return paired_difference(rng.lognormal(size=n) + effect, rng.normal(np.exp(0.5), 0.2, n))


def paired_lognormal(n, rng, effect):
    return paired_difference(rng.lognormal(size=n) + effect, rng.lognormal(size=n))


def lognormal_gain(n, rng, effect):
    control = rng.normal(0, 3, n)
    return paired_difference(control + rng.lognormal(size=n) - np.exp(0.5) + effect, control)


def seeds(n, rng, effect):
    control = rng.normal(0.93, 0.01, n)
    return paired_difference(control + rng.normal(effect, 0.01, n), control)


def seeds_near_one(n, rng, effect):
    return paired_difference(rng.beta(50 * (0.97 + effect), 50 * (0.03 - effect), n), 0.97)


def unpaired_seeds(n, rng, effect):
    ours, control = rng.normal(0.9 + effect, 0.02, n), rng.normal(0.9, 0.01, n)
    return difference(estimate(ours), estimate(control))


# A scenario, and an effect that it finds about four times in five, as much wider intervals would not.
SCENARIOS = {
    "few groups of copies": (partial(grouped, 0.3, FEW, 1), 0.6),
    "few groups": (partial(grouped, 0.5, FEW, 0.2), 0.3),
    "few groups, hardly alike": (partial(grouped, 0.5, FEW, 0.01), 0.17),
    "few groups near 1": (partial(grouped, 0.95, FEW, 0.5), -0.35),
    "unequal groups": (partial(grouped, 0.4, UNEQUAL, 0.2), 0.5),
    "unequal groups near 0": (partial(grouped, 0.03, UNEQUAL, 0.5), 0.5),
    "many groups near 0": (partial(grouped, 0.02, MANY, 0.3), 0.11),
    "many groups near 1": (partial(grouped, 0.9, MANY, 0.5), -0.17),
    "larger groups do better": (partial(larger_groups_do_better, 12), 0.25),
    "shares of groups near 1": (partial(group_shares, 10), -0.22),
    "paired items": (partial(paired, 0.5, [1] * 40, 1), 0.32),
    "paired copies": (partial(paired, 0.15, FEW, 1), 0.7),
    "paired, few groups": (partial(paired, 0.3, FEW, 0.3), 0.52),
    "paired, unequal groups": (partial(paired, 0.2, UNEQUAL, 0.2), 0.72),
    "paired near 1": (partial(paired, 0.97, MANY, 0.3), -0.18),
    "hits against shares": (partial(hits_against_shares, 20), -0.3),
    "normal, unequal groups": (partial(normal, UNEQUAL), 3),
    "10 lognormal": (partial(lognormal, 10), 4),
    "30 lognormal": (partial(lognormal, 30), 1.2),
    "100 lognormal": (partial(lognormal, 100), 0.65),
    "lognormal against steady": (partial(lognormal_against_steady, 15), 1.4),
    "paired lognormal": (partial(paired_lognormal, 30), 1.8),
    "lognormal gain": (partial(lognormal_gain, 30), 0.95),
    "8 seeds": (partial(seeds, 8), 0.015),
    "8 seeds near 1": (partial(seeds_near_one, 8), -0.05),
    "unpaired shares": (partial(unpaired, 0.9, MANY, 0.3), -0.28),
    "unpaired seeds": (partial(unpaired_seeds, 8), 0.033),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_coverage_false_support_and_power(name):
    (scenario, effect), rng = SCENARIOS[name], np.random.default_rng(0)
    _, low, high, _ = np.array([scenario(rng, 0) for _ in range(RUNS)]).T
    greater, less = np.mean(low > 0), np.mean(high < 0)
    _, low, high, _ = np.array([scenario(rng, effect) for _ in range(POWER_RUNS)]).T
    power = np.mean(low > 0 if effect > 0 else high < 0)
    print(f"{name}: covers {1 - greater - less:.1%}, false {max(greater, less):.1%}, power {power:.0%}")
    assert greater + less <= 0.08 and max(greater, less) <= 0.05
    assert power >= 0.7


@pytest.mark.parametrize("n", [1, 8, 9, 10, 13, 20, 50, 200])
def test_independent_hits_are_covered_at_every_rate(n):
    _, low, high, _ = np.array([estimate(np.arange(n) < k) for k in range(n + 1)]).T
    rates = np.linspace(0, 1, 1001)[:, None]
    chance = stats.binom.pmf(np.arange(n + 1), n, rates)
    assert (chance * (low > rates)).sum(1).max() <= 0.04 and (chance * (high < rates)).sum(1).max() <= 0.04


@pytest.mark.parametrize("n", [8, 12, 30])
def test_independent_pairs_are_covered_at_every_rate(n):
    counts = np.array(
        [(wins, losses, n - wins - losses) for wins in range(n + 1) for losses in range(n + 1 - wins)]
    )
    found = [paired_difference(np.repeat([1, 0, 0], row), np.repeat([0, 1, 0], row)) for row in counts]
    _, low, high, _ = np.array(found).T
    for rate in np.arange(1, 50) / 100:
        chance = stats.multinomial.pmf(counts, n, [rate, rate, 1 - 2 * rate])
        assert (
            chance[low > 0].sum() == pytest.approx(chance[high < 0].sum()) and chance[low > 0].sum() <= 0.04
        )


@pytest.mark.parametrize(
    ("scenario", "floor"),
    [
        (partial(seeds, 8), 0.85),
        (lambda rng, lost: paired_difference(rng.random(200) >= lost, np.ones(200)), 1),
        (
            lambda rng, lost: paired_difference(
                np.repeat(rng.random(200) >= lost, 5), np.ones(1000), members([5] * 200)
            ),
            1,
        ),
    ],
)
def test_equivalence_is_found_where_it_holds_and_rarely_at_the_margin(scenario, floor):
    rng = np.random.default_rng(0)

    def supported(effect):
        found = (scenario(rng, effect) for _ in range(400))
        return np.mean([decide("equivalent", one, margin=0.02) == "supported" for one in found])

    assert supported(0) >= floor and supported(0.02) <= 0.05


@pytest.mark.parametrize(("right", "n"), [(10, 10), (0, 10), (1, 10), (5, 10), (39, 40), (700, 1000)])
def test_hits_get_the_wider_of_scipys_wilson_and_exact_intervals(right, n):
    test = stats.binomtest(right, n)
    wilson, exact = test.proportion_ci(0.95, "wilson"), test.proportion_ci(0.92, "exact")
    expected = (right / n, min(wilson.low, exact.low), max(wilson.high, exact.high), n)
    assert estimate(np.arange(n) < right) == pytest.approx(expected)


def test_seeds_with_no_skew_get_scipys_t_interval():
    control = np.linspace(0.95, 0.97, 8)
    ours = control + np.array([1, -2, 4, 0, 2, -1, 3, 1]) / 1000
    assert paired_difference(ours, control)[1:3] == pytest.approx(
        stats.ttest_rel(ours, control).confidence_interval(), abs=1e-5
    )
    assert estimate(control)[1:3] == pytest.approx(
        stats.ttest_1samp(control, 0).confidence_interval(), abs=1e-4
    )


def test_seeds_at_a_ceiling_can_be_equivalent():
    ours = np.array([1] * 7 + [0.995])
    for control in (1, np.ones(8), ours, ours[::-1]):
        found = finding("id", "", ours, kind="equivalent", margin=0.02, controls={"c": control}, against="c")
        assert found.verdict == "supported"


KINDS = {
    "all right": lambda rng, n: np.ones(n),
    "all wrong": lambda rng, n: np.zeros(n),
    "hits": lambda rng, n: rng.random(n) < 0.8,
    "wins and losses": lambda rng, n: rng.integers(-1, 2, n),
    "part marks": lambda rng, n: rng.choice([0, 0.5, 1], n),
    "shares": lambda rng, n: rng.beta(5, 0.3, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
}


@pytest.mark.parametrize("sizes", [[1] * 10, UNEQUAL, [3], [1, 9]])
@pytest.mark.parametrize("kind", KINDS)
def test_copying_items_within_groups_changes_nothing(kind, sizes):
    rng, groups = np.random.default_rng(0), members(sizes)
    ours, copies = KINDS[kind](rng, len(groups)), rng.permutation(np.tile(np.arange(len(groups)), 4))
    found = estimate(ours, groups)
    assert estimate(ours[copies], groups[copies].astype(str)) == pytest.approx(found, nan_ok=True)
    assert found.value == pytest.approx(ours.mean()) and (
        found.low <= found.value <= found.high or found.n < 3
    )
    for control in (draw(rng, len(groups)) for draw in KINDS.values()):
        found = paired_difference(ours, control, groups)
        assert paired_difference(ours[copies], control[copies], groups[copies]) == pytest.approx(
            found, nan_ok=True
        )
        assert found.low <= found.value <= found.high or found.n < 3


def test_ten_groups_of_copies_are_ten_items():
    assert estimate(np.ones(40), members([4] * 10)) == pytest.approx((1, 0.7225, 1, 10), abs=1e-4)


def test_right_or_wrong_outcomes_that_agree_are_still_uncertain():
    ones, with_a_tie = np.ones(20), np.array([0, 0.5] + [1] * 18)
    for ours, control in [
        (ones, 0.25),
        (ones, ones / 4),
        (ones, ones),
        (ones, 0 * ones),
        (with_a_tie, with_a_tie),
    ]:
        found = paired_difference(ours, control)
        assert found.value - found.low > 0.15
    balanced = estimate(np.tile([0, 1], 20), members([2] * 20))
    assert balanced.low < 0.5 < balanced.high


def test_a_share_stays_between_0_and_1():
    shares = np.array([0.3, 0.9, 0.99, 0.999])
    assert estimate(shares).high == 1 and estimate(1 - shares).low == 0
    assert paired_difference(shares, shares / 100).high == 1


def test_a_rounding_error_is_no_difference():
    for control in (0.3, np.full(10, 0.3)):
        assert paired_difference(np.full(10, 0.1 + 0.2), control) == pytest.approx(
            (0, np.nan, np.nan, 10), abs=0, nan_ok=True
        )


def test_an_unpaired_difference_is_newcombes():
    a, b = (
        Estimate(k / n, *stats.binomtest(k, n).proportion_ci(method="wilson"), n)
        for k, n in [(56, 70), (48, 80)]
    )
    assert difference(a, b) == pytest.approx((0.2, 0.0524, 0.3339, 70), abs=1e-4)
