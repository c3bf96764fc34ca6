import numpy as np
import pytest
import torch

import agentmodels as am
from agentmodels.nets import LSTM, MLSTM, Transformer, _training, train

COUNTING = (np.arange(8)[:, None] + np.arange(6)) % 8
SETTINGS = {"steps": 12, "batch_size": 3, "learning_rate": 0.05}
nets = pytest.mark.parametrize("make", [lambda: LSTM(8, 16), lambda: MLSTM(16)], ids=["lstm", "mlstm"])


@pytest.fixture
def steps_taken(monkeypatch):
    taken, schedule = [], _training._schedule
    monkeypatch.setattr(
        _training, "_schedule", lambda step, steps: taken.append(step) or schedule(step, steps)
    )
    return taken


@nets
def test_a_network_learns_to_count_and_writes_from_a_given_state(make):
    net = make()
    losses = train(net, COUNTING, steps=150, batch_size=8, learning_rate=0.05)
    assert losses[0] > 1.5 and losses[-1] < 0.02
    assert net.log_probs(COUNTING).mean() > -0.02
    start = net.states(COUNTING)[:, 1]
    np.testing.assert_array_equal(net.sample(start, 3), COUNTING[:, 2:5])
    assert 3 not in net.sample(start, 3, banned=[3])


@nets
def test_an_interrupted_run_resumes_to_the_same_weights(make, monkeypatch, tmp_path, steps_taken):
    whole = make()
    expected = train(whole, COUNTING, **SETTINGS)
    monkeypatch.setenv("AGENTMODELS_CACHE", str(tmp_path / "second"))
    monkeypatch.setattr(_training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    schedule = _training._schedule
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            _training, "_schedule", lambda step, steps: schedule(step, steps) if step < 7 else 1 / 0
        )
        train(make(), COUNTING, **SETTINGS)
    steps_taken.clear()
    resumed = make()
    np.testing.assert_array_equal(train(resumed, COUNTING, **SETTINGS), expected)
    assert steps_taken == [7, 8, 9, 10, 11]
    assert all(map(torch.equal, resumed.parameters(), whole.parameters()))


def test_only_the_very_same_training_comes_from_the_cache(steps_taken):
    class Mine(LSTM):
        pass

    def retrains(net, tokens=COUNTING, **changes):
        steps_taken.clear()
        train(net, tokens, **SETTINGS | changes)
        return bool(steps_taken)

    assert retrains(LSTM(8, 16)) and not retrains(LSTM(8, 16))
    assert retrains(LSTM(8, 16, seed=1)) and retrains(LSTM(8, 16), COUNTING[::-1])
    for change in ({"steps": 13}, {"batch_size": 4}, {"learning_rate": 0.01}, {"seed": 1}):
        assert retrains(LSTM(8, 16), **change)
    assert retrains(Mine(8, 16)) and retrains(Mine(8, 16))


def test_a_loss_that_is_not_finite_stops_training():
    net = LSTM(8, 4)
    net.head.bias.data[0] = torch.nan
    with pytest.raises(am.AgentModelsError, match="not finite"):
        train(net, COUNTING, **SETTINGS)


@pytest.mark.parametrize("ragged", [False, True])
def test_a_batch_in_parts_and_rows_of_bytes_teach_the_same(monkeypatch, ragged):
    rng = np.random.default_rng(0)
    rows = [rng.integers(9, size=rng.integers(3, 12) if ragged else 8).tolist() for _ in range(40)]

    def losses(given):
        net = Transformer(9, width=16, layers=1, heads=2)
        return train(net, given, steps=6, batch_size=10, learning_rate=1e-2)

    whole = losses(rows)
    monkeypatch.setattr("agentmodels.nets._training.TOKENS_AT_ONCE", 25)
    monkeypatch.setattr("agentmodels.nets._training.fetch", lambda _: None)
    np.testing.assert_allclose(losses(list(map(bytes, rows))), whole, atol=1e-4)


def test_a_wide_transformer_learns_alike_with_products_in_bfloat16(monkeypatch):
    def losses():
        net = Transformer(9, width=512, layers=1, heads=2)
        return train(net, np.arange(64).reshape(8, 8) % 9, steps=8, batch_size=8, learning_rate=1e-3)

    exact = losses()
    monkeypatch.setattr("agentmodels.nets._transformer._has_fast_bfloat16", lambda _: True)
    monkeypatch.setattr("agentmodels.nets._training.fetch", lambda _: None)
    assert 0 < abs(losses() - exact).max() < 0.05
