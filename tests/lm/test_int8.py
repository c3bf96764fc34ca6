import numpy as np
import pytest
import tiny
import torch

import agentmodels as am
from agentmodels.book import start_chapter
from agentmodels.lm import _int8, _precision
from agentmodels.lm._int8 import Int8Linear, is_int8

TEXTS = ["the cat sat down by the fire", "the cat ran", "a dog", "the cat sat up"]
WIDE = {"hidden_size": 128, "initializer_range": 0.05}
pytestmark = pytest.mark.filterwarnings("ignore:This processor")


@pytest.mark.filterwarnings("error:The (prefix tree|key-value cache)", "ignore:Layers whose")
@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3", "opt", "bloom", "mixtral", "qwen3_5", "mamba"])
def test_int8_is_close_to_float32_at_every_site(tmp_path, family):
    folder = tiny.save(tmp_path / "model", family, **WIDE)
    exact, lm = am.load(folder), am.load(folder, dtype="int8")
    assert is_int8(lm.model) == is_int8(lm.untrained().model) == (family != "mamba")
    for site in ["residual", "heads"][: 1 + (family != "mamba")]:
        expected = exact.read(TEXTS, site)
        assert np.linalg.norm(lm.read(TEXTS, site) - expected) < 0.1 * np.linalg.norm(expected)
    tiny.assert_close(lm.score(TEXTS, ["!"] * 4), exact.score(TEXTS, ["!"] * 4), 0.2)
    assert len(lm.generate(TEXTS, max_new_tokens=3)) == 4


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3"])
def test_in_int8_a_result_does_not_depend_on_its_pack_and_equals_plain_passes(tmp_path, family):
    lm = am.load(tiny.save(tmp_path / "model", family, **WIDE), dtype="int8")
    texts = [f"{n} {text}" for n in range(8) for text in TEXTS]
    tiny.assert_close(
        lm.score(texts, ["!?"] * 32), [tiny.plain_score(lm, text, "!?") for text in texts], 1e-5
    )
    assert lm.generate(TEXTS, max_new_tokens=5) == [tiny.plain_generate(lm, text, 5) for text in TEXTS]
    with lm.steer(am.Steering.set("residual", 0, lm.read(["a cat"], positions=3)[0, 0], positions=[3])):
        steered = lm.score(["a dog"], ["!"])
    tiny.assert_close(lm.patch(["a dog"], ["a cat"], ["!"])[:, 0, 3], steered, 1e-5)


@pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="needs AVX2")
@pytest.mark.parametrize("tokens", [1, 5, 70])
def test_sums_with_narrow_weights_are_exact_even_at_the_extremes(tokens):
    torch.manual_seed(0)
    codes, weights = torch.randint(-127, 128, (tokens, 256)), torch.randint(-64, 65, (48, 256))
    codes[0], weights[0], weights[1] = 127, 64, -64
    found = _int8._product(codes.to(torch.int8), (weights + 64).to(torch.uint8))
    assert torch.equal(found, (codes @ weights.T).float())


def test_an_outlying_channel_does_not_drown_the_rest():
    torch.manual_seed(0)
    weight, x = torch.randn(64, 256), torch.randn(50, 256)
    x[:, 7], weight[:, 7] = 500 * x[:, 7], weight[:, 7] / 500
    error = Int8Linear(weight, None, x[:25])(x) - x @ weight.T
    assert error.norm() < 0.02 * (x @ weight.T).norm()


@pytest.mark.parametrize(
    ("fast", "limit", "picked"),
    [
        (["int8", "bfloat16"], 1, "int8"),
        (["bfloat16"], 1, "bfloat16"),
        (["int8", "bfloat16"], -1, "float32"),
        ([], 1, "float32"),
    ],
)
def test_auto_takes_the_fastest_that_is_close_and_the_run_records_it(
    tmp_path, monkeypatch, fast, limit, picked
):
    monkeypatch.setattr(_precision, "fast_here", lambda: fast)
    monkeypatch.setattr(_precision, "LARGEST_DIVERGENCE", limit)
    folder = str(tiny.save(tmp_path / "model", "llama", hidden_size=512, initializer_range=0.02))
    run = start_chapter("first", profile="standard", device="cpu", model=folder)
    lm, exact = run.load_model("unused"), am.load(folder)
    assert run._provenance().precision == picked
    assert (lm._identity.current() == exact._identity.current()) == (picked == "float32")
    tiny.assert_close(lm.score(TEXTS, ["!"] * 4), exact.score(TEXTS, ["!"] * 4), 0.1)


def test_tuning_never_runs_in_int8(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTMODELS_PRECISION", "int8")
    run = start_chapter("first", device="cpu", model=str(tiny.save(tmp_path / "model", "llama")))
    with pytest.raises(am.AgentModelsError, match="no gradients"):
        run.load_model("unused").tuned(["a"], ["b"])
    assert run.load_model("unused", for_tuning=True).tuned(["a"], ["b"])
    assert run._provenance().precision == "int8 and float32"
