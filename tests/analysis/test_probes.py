import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import agentmodels as am
from agentmodels.analysis import select_probe


def problem(rows, shape, classes, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rows) % classes)
    return rng.normal(size=(rows, *shape)) + 0.5 * rng.normal(size=(classes, *shape))[labels] + 1, labels


def assert_like_sklearn(x, labels, C):
    probes = am.fit_probes(x, labels, C=C)
    for index in np.ndindex(x.shape[1:-1]):
        features = x[:, *index]
        peer = LogisticRegression(C=C, tol=1e-12, solver="newton-cholesky", max_iter=500).fit(
            features, labels
        )
        np.testing.assert_allclose(probes.weight[index], peer.coef_, atol=1e-5)
        np.testing.assert_allclose(
            probes.predict_proba(x)[:, *index], peer.predict_proba(features), atol=1e-6
        )
        np.testing.assert_array_equal(probes.predict(x)[:, *index], peer.predict(features))


@pytest.mark.parametrize("C", [0.01, 10])
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("rows", "shape"), [(90, (2, 3, 8)), (90, (1,)), (24, (2, 60))])
def test_equals_scikit_learn(rows, shape, classes, C):
    assert_like_sklearn(*problem(rows, shape, classes), C)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_solver_for_large_systems_equals_scikit_learn(classes, monkeypatch):
    monkeypatch.setattr("agentmodels.analysis._newton._LARGEST_EXACT_SYSTEM", 0)
    assert_like_sklearn(*problem(80, (2, 12), classes), C=1)


def test_chunks_keep_their_order(monkeypatch):
    monkeypatch.setattr("agentmodels.analysis._probes._NUMBERS_PER_CHUNK", 1000)
    assert_like_sklearn(*problem(40, (3, 3, 4), 2), C=1)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
@pytest.mark.parametrize("width", [3, 80])
def test_separable_constant_and_repeated_features_converge(scale, width):
    labels = np.array(["no", "yes"] * 20)
    x = np.ones((40, 2, width))
    x[:, 0, :2] = (labels == "yes")[:, None]
    probes = am.fit_probes(x * scale, labels, C=1e4)
    np.testing.assert_array_equal(probes.predict(x * scale)[:, 0], labels)
    np.testing.assert_allclose(probes.predict_proba(x * scale)[:, 1], 0.5)


def test_a_planted_head_is_found_and_the_rest_stay_at_chance():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(1000, 3, 4, 8)).astype(np.float32), rng.integers(2, size=1000)
    x[:, 1, 2, 0] += 4 * labels
    accuracy = (am.fit_probes(x[:500], labels[:500]).predict(x[500:]) == labels[500:, None, None]).mean(0)
    assert accuracy[1, 2] > 0.95
    assert np.abs(np.delete(accuracy, 6) - 0.5).max() < 0.08


def test_select_probe_ignores_scale_and_fits_on_training_rows_only():
    x, labels = problem(200, (6,), 3)
    probe = select_probe(x[:100], labels[:100], x[100:], labels[100:], Cs=[1])
    shrunk = select_probe(x[:100] / 1e4, labels[:100], x[100:] * 50 + 9, labels[100:], Cs=[1])
    np.testing.assert_allclose(shrunk.predict_proba(x / 1e4), probe.predict_proba(x), atol=1e-8)


def test_select_probe_chooses_on_the_validation_rows():
    x, labels = np.arange(10.0)[:, None], np.array([0] * 8 + [1] * 2)
    for wanted in (labels, np.zeros(10, int)):
        np.testing.assert_array_equal(select_probe(x, labels, x, wanted, Cs=[1e-4, 1e4]).predict(x), wanted)


@pytest.mark.parametrize(
    ("x", "labels", "options", "message"),
    [
        (np.ones((4, 2)), [1, 1, 1, 1], {}, "two classes"),
        (np.ones((4, 2)), [0, 1], {}, "one label a row"),
        (np.ones(4), [0, 1, 0, 1], {}, "one label a row"),
        (np.full((2, 2), np.nan), [0, 1], {}, "NaN"),
        (np.ones((3, 2)), [0, 1, np.nan], {}, "missing"),
        (np.ones((2, 2)), [0, 1], {"C": 0}, "positive"),
    ],
)
def test_bad_input_is_explained(x, labels, options, message):
    with pytest.raises(am.AgentModelsError, match=message):
        am.fit_probes(x, labels, **options)


def test_predicting_from_the_wrong_shape_is_explained():
    x, labels = problem(20, (2, 3), 2)
    with pytest.raises(am.AgentModelsError, match=r"rows of shape \(2, 3\)"):
        am.fit_probes(x, labels).predict(x[:, :1])


BAD_LABELS = [
    (np.arange(60)[:, None] % 2, "one label a row"),
    ([0, 1], "one label a row"),
    ([0, 1, np.nan] * 20, "missing"),
    (["a", "b", np.nan] * 20, "missing"),
    (["a", "b", None] * 20, "missing"),
    (pd.array([True, False, None] * 20), "missing"),
    (np.array(["a", 1] * 30, dtype=object), "mix"),
    ([0, 1, np.inf] * 20, "continuous"),
    (np.linspace(0, 1, 60, dtype=np.float32), "continuous"),
    (np.linspace(0, 1, 60).astype(object), "continuous"),
]


@pytest.mark.parametrize(("bad", "message"), BAD_LABELS)
def test_labels_that_are_not_classes_are_refused(bad, message):
    x, labels = problem(60, (3,), 2)
    for call in (
        lambda: am.fit_probes(x, bad),
        lambda: select_probe(x, bad, x, labels),
        lambda: select_probe(x, labels, x, bad),
    ):
        with pytest.raises(am.AgentModelsError, match=message):
            call()


def test_ids_and_labels_written_in_two_ways_are_refused():
    x, labels = problem(60, (3,), 2)
    with pytest.raises(am.AgentModelsError, match="like ids"):
        am.fit_probes(x, np.arange(60))
    with pytest.raises(am.AgentModelsError, match="None of the validation_labels"):
        select_probe(x, labels, x, labels.astype(str))
    select_probe(x, labels.astype(float), x, labels.astype(bool))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("signal", [0.1, 5])
def test_a_large_job_stops_early_only_where_the_answers_are_the_tight_ones(classes, signal):
    rng = np.random.default_rng(0)
    y = np.arange(600) % classes
    x = rng.normal(size=(600, 90, 40)) + signal * rng.normal(size=(classes, 90, 40))[y] + 30
    quick, tight = (am.fit_probes(x[:300].astype(np.float32), y[:300], tight=each) for each in (False, True))
    assert (quick.predict(x[300:]) == tight.predict(x[300:])).mean() > 0.995
    assert np.array_equal(quick.weight, tight.weight) == (signal > 1)
