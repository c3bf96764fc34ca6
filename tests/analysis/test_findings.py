from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import agentmodels as am
from agentmodels.analysis import Estimate, estimate, paired_difference, split_groups
from agentmodels.analysis._findings import BLOCKED, decide
from agentmodels.analysis._wording import finding_card


def verdict(ours, control, kind="greater", **options):
    return am.finding(
        "id", "Claim.", ours, kind=kind, controls={"c": control}, against="c", **options
    ).verdict


@pytest.mark.parametrize(
    ("kind", "low", "high", "expected"),
    [
        ("greater", 0.01, 0.2, "supported"),
        ("greater", 0.0, 0.2, "inconclusive"),
        ("greater", 0.0, 0.0, "inconclusive"),
        ("greater", -0.2, -0.01, "contradicted"),
        ("less", -0.2, -0.01, "supported"),
        ("less", 0.01, 0.2, "contradicted"),
        ("equivalent", -0.01, 0.02, "supported"),
        ("equivalent", -0.01, 0.03, "inconclusive"),
        ("equivalent", 0.03, 0.05, "contradicted"),
        ("equivalent", -0.05, -0.03, "contradicted"),
        ("at_least", -0.01, 0.02, "supported"),
        ("at_least", 0.3, 0.5, "supported"),
        ("at_least", -0.03, 0.5, "inconclusive"),
        ("at_least", -0.05, -0.03, "contradicted"),
    ],
)
def test_the_verdict_follows_from_the_interval(kind, low, high, expected):
    gap, margin = Estimate((low + high) / 2, low, high, 8), 0.02 * (kind in ("equivalent", "at_least"))
    assert decide(kind, gap, margin) == expected
    assert decide(kind, gap._replace(n=7), margin) == "inconclusive"


@pytest.mark.parametrize(
    ("mean", "width", "expected"),
    [
        (0.3, 0.05, "supported"),
        (0.1, 0.05, "supported"),
        (0.09, 0.05, "inconclusive"),
        (0.12, 0.4, "inconclusive"),
        (0.05, 0.02, "contradicted"),
        (0.0, 0.02, "contradicted"),
        (-0.3, 0.02, "contradicted"),
    ],
)
@pytest.mark.parametrize(("kind", "sign"), [("greater", 1), ("less", -1)])
def test_with_a_margin_a_precise_null_is_a_no(mean, width, expected, kind, sign):
    gaps = sign * (mean + np.linspace(-width, width, 9))
    assert verdict(gaps, 0, kind, margin=0.1, unit="nats") == expected


def test_a_card_says_what_n_counts_and_keeps_text_as_text():
    how = {"kind": "greater", "controls": {"<c>": 0.5}, "against": "<c>", "margin": 0.1}
    found = am.finding("id", "Up.", [1, 0] * 9, groups=np.arange(18) // 2, counts="<b>stories", **how)
    assert "n = 9 &lt;b&gt;stories" in (card := finding_card(found)) and "<c>" not in card
    assert "at least 10.0 points" in card and "n = 18 items" in repr(am.finding("id", "", [1, 0] * 9, **how))


def test_a_planted_effect_is_found_and_no_effect_rarely_is():
    rng = np.random.default_rng(0)
    assert verdict(rng.random(300) < 0.75, rng.random(300) < 0.5) == "supported"
    assert verdict(rng.random(300) < 0.25, 0.5) == "contradicted"
    null = Counter(verdict(rng.random(40) < 0.6, rng.random(40) < 0.6) for _ in range(150))
    assert null["inconclusive"] >= 138


def test_intervals_cover_the_truth_with_few_correlated_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(8), 20)
    found = [estimate(rng.normal(size=8)[groups] + 0.1 * rng.normal(size=160), groups) for _ in range(300)]
    assert 0.91 <= np.mean([low <= 0 <= high for _, low, high, _ in found]) <= 0.99
    assert found[0].n == 8


def test_pairing_finds_a_small_shift_under_large_noise():
    noise = np.random.default_rng(0).normal(size=50) * 100
    assert verdict(noise + 0.5, noise, unit="nats") == "supported"


def test_many_items_in_few_groups_decide_nothing():
    assert verdict(np.ones(700), np.zeros(700), groups=np.arange(700) % 7) == "inconclusive"


def test_a_perfect_score_still_has_an_interval():
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert estimate(np.ones(20))[:3] == pytest.approx((1, wilson.low, 1))


def test_a_difference_of_zero_is_uncertain_on_both_sides():
    found = am.finding("id", "", np.zeros(8), kind="greater", controls={"c": 0}, against="c", unit="points")
    assert found.low == -found.high < 0 and found.test.low == -found.test.high < 0


def test_agreement_on_a_handful_of_items_is_not_equivalence():
    assert verdict(np.ones(20), np.ones(20), "equivalent", margin=0.02) == "inconclusive"
    assert verdict(np.ones(500), np.ones(500), "equivalent", margin=0.02) == "supported"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outcomes": [1, np.nan]}, "NaN"),
        ({"outcomes": []}, "one outcome for each"),
        ({"controls": {"c": [0, 1], "other": np.inf}}, "NaN"),
        ({"controls": {"c": [0, 1, 1]}}, "Pair them"),
        ({"controls": {}}, "at least one control"),
        ({"against": "d"}, "deciding control"),
        ({"kind": "bigger"}, "Unknown kind"),
        ({"kind": "equivalent"}, "margin"),
        ({"kind": "at_least"}, "margin"),
        ({"margin": -0.1}, "margin"),
        ({"margin": 5}, "write 0.05"),
        ({"counts": 5}, "names what is counted"),
        ({"stimuli": [["a", "b"]]}, r"shape \(1, 2\)"),
        ({"kind": "descriptive", "margin": 0.1}, "margin"),
        ({"stimuli": ["a"]}, "one stimulus, a text or an id, for each of the 2 items"),
        ({"outcomes": pd.Series([1, 0]), "stimuli": pd.Series(["a", "b"])[::-1]}, "may not match"),
        ({"outcomes": [2.2, 2.32]}, 'unit="nats"'),
        ({"outcomes": [1.5, 0.1]}, "unit='%' is for values from 0 to 1"),
        ({"outcomes": [-0.2, 0.4]}, 'unit="points"'),
        ({"controls": {"c": [0, 1], "chance": 25}}, "control 'chance'"),
        ({"outcomes": [-12, 3], "unit": "points"}, "unit='points' is for values from -1 to 1"),
        ({"groups": [1]}, "groups has shape"),
        ({"groups": [1, np.nan]}, "groups are missing"),
        ({"groups": ["a", np.nan]}, "groups are missing"),
        ({"groups": pd.Series(["a", None])}, "groups are missing"),
        ({"floor": np.nan}, "floor must"),
        ({"id": "Not an id"}, "lower-case"),
    ],
)
def test_an_unsound_finding_is_refused(changes, message):
    sound = {
        "id": "id",
        "claim": "",
        "outcomes": [1, 0],
        "kind": "greater",
        "controls": {"c": [0, 1]},
        "against": "c",
    }
    with pytest.raises(am.AgentModelsError, match=message):
        am.finding(**sound | changes)


def test_a_share_may_pass_1_by_a_rounding_error_and_a_named_unit_by_anything():
    assert verdict(np.linspace(0.9, 1 + 1e-6, 8), 0.5) == "supported"
    assert verdict(np.linspace(2.2, 2.3, 8), 2, unit="nats") == "supported"


def test_no_change_in_a_few_items_does_not_rule_out_a_small_level():
    assert verdict(np.zeros(8), 0.05, "less", unit="points") == "inconclusive"


SCORES = np.linspace(0.6, 0.7, 10)
RIVALS = {"weak": SCORES - 0.3, "near": SCORES - 0.1, "level": SCORES[::-1], "strong": SCORES + 0.1}


def against(*names, **options):
    return am.finding(
        "id", "It wins.", SCORES, **{"kind": "greater"} | options, controls=RIVALS, against=names
    )


@pytest.mark.parametrize(
    ("names", "expected", "weakest"),
    [
        (["weak", "near"], "supported", "near"),
        (["level", "weak"], "inconclusive", "level"),
        (["weak", "strong", "level"], "contradicted", "strong"),
    ],
)
def test_a_claim_must_pass_every_deciding_control(names, expected, weakest):
    found = against(*names)
    assert (found.verdict, found.test.against) == (expected, weakest)
    assert [test.against for test in found.tests] == names and found.test in found.tests
    assert all(f"from {name} is" in repr(found) for name in names)


def test_a_precondition_that_fails_blocks_a_claim_and_all_that_need_it():
    held, failed = against("weak"), against("level")
    assert against("weak", needs=[held]).state == "supported"
    for name in ("weak", "strong"):
        blocked = against(name, needs=[failed])
        assert (blocked.verdict, blocked.state, blocked.blocked_by) == ("inconclusive", BLOCKED, ["id"])
        assert "not testable here: it needs “It wins”, which was inconclusive" in repr(blocked)
        assert against("weak", needs=[(blocked, 0.1)]).state == BLOCKED


@pytest.mark.parametrize(
    ("kind", "level", "blocked"),
    [("descriptive", 0.65, False), ("greater", 0.651, True), ("less", 0.66, False), ("less", 0.64, True)],
)
def test_a_level_is_met_by_the_point_estimate(kind, level, blocked):
    found = against("weak", needs=[(against("level", kind=kind, quantity="legal turns"), level)])
    assert bool(found.blocked_by) == blocked == ("for legal turns, and this run had 65.0%" in found.reason)


def test_needs_are_findings():
    for needs, message in [
        (["id"], "earlier findings"),
        ([against(kind="descriptive")], "give it a level"),
        ([(against("weak"), 95)], "from 0 to 1"),
    ]:
        with pytest.raises(am.AgentModelsError, match=message):
            against("weak", needs=needs)


DRAWS = [
    lambda rng: rng.beta(0.5, 3, 10),
    lambda rng: rng.uniform(0.7, 1, 10),
    lambda rng: rng.integers(0, 2, 10),
    lambda rng: rng.integers(-1, 2, 10),
    lambda rng: rng.lognormal(size=10),
]


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("rival", [*DRAWS, lambda rng: 0.3])
def test_rescaling_a_named_unit_rescales_its_intervals_and_keeps_its_verdict(draw, rival):
    rng = np.random.default_rng(0)
    ours, control = draw(rng), rival(rng)
    found = [
        am.finding("id", "", k * ours, kind="greater", controls={"c": k * control}, against="c", unit="nats")
        for k in (1, 10, 0.01)
    ]
    ends = np.array([[each.low, each.high, each.test.low, each.test.high] for each in found])
    np.testing.assert_allclose(ends, np.outer([1, 10, 0.01], ends[0]), rtol=1e-6)
    assert len({each.verdict for each in found}) == 1


@pytest.mark.parametrize(
    ("outcomes", "groups", "unit", "said"),
    [
        ([0.75], None, "%", "75.0% (no interval, n = 1 "),
        ([0.5, 1], None, "%", "75.0% (no interval, n = 2 "),
        ([0.75] * 12, None, "%", "75.0% (no interval, n = 12 "),
        ([0.1, 0.2] * 9, np.arange(18) // 2, "nats", "0.15 nats (no interval, n = 9 "),
        ([24] * 12, None, "texts", ": 24 texts (no interval, n = 12 "),
    ],
)
def test_there_is_no_interval_where_none_can_be_had(outcomes, groups, unit, said):
    found = am.finding(
        "id", "", outcomes, kind="greater", controls={"c": 0}, against="c", groups=groups, unit=unit
    )
    assert said in repr(found) and np.isnan([found.low, found.high, found.test.low]).all()
    assert "nan" not in repr(found) and (found.verdict == "supported") == (found.n >= 8)


@pytest.mark.parametrize("index", [range(10), list("abcdefghij")])
def test_series_in_another_order_are_not_paired_by_place(index):
    ours = pd.Series(SCORES, index)
    control, groups = ours - np.linspace(0.01, 0.02, 10), pd.Series(range(10), index)
    for job in (
        lambda: verdict(ours, control[::-1]),
        lambda: verdict(ours, control, groups=groups[::-1]),
        lambda: verdict(SCORES, control[::-1], groups=groups),
        lambda: paired_difference(ours, control[::-1]),
        lambda: estimate(ours, groups[::-1]),
    ):
        with pytest.raises(am.AgentModelsError, match="may not match"):
            job()
    assert verdict(ours, control, groups=groups) == verdict(pd.Series(SCORES), control) == "supported"


def test_rows_with_no_group_are_not_split_as_one():
    with pytest.raises(am.AgentModelsError, match="groups are missing"):
        split_groups([1, 2, np.nan], np.random.default_rng(0), train=1, test=1)


def test_float32s_rounding_is_no_difference():
    assert verdict(np.float32([0.3] * 9), 0.3, unit="nats") == "inconclusive"


def test_probes_do_not_pair_a_table_with_labels_in_another_order():
    x = pd.DataFrame({"a": [0.0, 1, 2, 3]})
    with pytest.raises(am.AgentModelsError, match="may not match"):
        am.fit_probes(x, (x.a > 1)[::-1])


def test_a_small_number_is_not_shown_as_zero():
    how = {"kind": "greater", "unit": "nats", "controls": {"c": 0}, "against": "c", "margin": 0.002}
    said = str(am.finding("small", "It is there.", np.linspace(0.003, 0.005, 20), **how))
    assert "0.0040 nats" in said and "0.0020 nats" in said
