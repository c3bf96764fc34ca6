import numpy as np
import pytest

from agentmodels.analysis import word_z


def test_a_planted_word_passes_the_line_and_no_other_does():
    rng, labels = np.random.default_rng(0), np.arange(800) % 4 == 0
    texts = [" ".join(f"w{n}" for n in rng.integers(50, size=8)) for _ in labels]
    table = word_z([text + " Tell, tell" * (n % 40 == 0) for n, text in enumerate(texts)], labels)
    assert table.index[table.z.abs() > table.attrs["line"]].tolist() == ["tell"]
    assert table.z["tell"] == pytest.approx((1 - 1 / 4) / np.sqrt(3 / 16 / 20))
    assert table.attrs["line"] == pytest.approx(3.296, abs=1e-3)
