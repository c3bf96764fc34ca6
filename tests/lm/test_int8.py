import os
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers

import agentmodels as am
from agentmodels.book import start_chapter
from agentmodels.book._chapter.settings import Settings
from agentmodels.lm import _precision
from agentmodels.lm._int8 import conversion, layer
from agentmodels.lm._int8.layer import Int8Linear, is_int8, quantised

TEXTS = ["the cat sat down by the fire", "the cat ran", "a dog", "the cat sat up"]
WIDE = {"hidden_size": 128, "initializer_range": 0.05}
pytestmark = pytest.mark.filterwarnings("ignore:This processor", "ignore:In this precision")


@pytest.mark.filterwarnings("error:The (prefix tree|key-value cache)", "ignore:Layers whose")
@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3", "opt", "bloom", "falcon", "qwen3_5"])
def test_int8_is_close_to_float32_at_every_site(tmp_path, family):
    folder = tiny.save(tmp_path / "model", family, **WIDE)
    exact, lm = am.load(folder), am.load(folder, dtype="int8")
    assert is_int8(lm.model) and is_int8(lm.untrained().model)
    for site in ["residual", "heads"]:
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
    found = layer.product(codes.to(torch.int8), (weights + 64).to(torch.uint8))
    assert torch.equal(found, (codes @ weights.T).float())


def test_an_outlying_channel_does_not_drown_the_rest():
    torch.manual_seed(0)
    weight, x = torch.randn(64, 256), torch.randn(50, 256)
    x[:, 7], weight[:, 7] = 500 * x[:, 7], weight[:, 7] / 500
    error = Int8Linear(*quantised([(weight, None)], x[:25]))(x) - x @ weight.T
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


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss", "mamba"])
def test_a_model_that_would_stay_in_float32_is_refused_before_its_weights_are_read(tmp_path, family):
    tiny.network(family).config.save_pretrained(tmp_path / "shape")
    with pytest.raises(am.AgentModelsError, match=r"would leave \d+% .* in float32"):
        am.load(tmp_path / "shape", dtype="int8")


def test_what_is_recorded_of_fused_experts_is_what_ran(tmp_path, monkeypatch):
    monkeypatch.setattr(_precision, "fast_here", lambda: ["int8"])
    monkeypatch.setattr(_precision, "LARGEST_DIVERGENCE", 9)
    folder = str(tiny.save(tmp_path / "model", "mixtral", hidden_size=512, intermediate_size=64))
    for asked, ran in [("auto", "float32"), ("4bit", "bfloat16 with some layers in 4bit")]:
        monkeypatch.setenv("AGENTMODELS_PRECISION", asked)
        (run := start_chapter("first", device="cpu", model=folder)).load_model("unused")
        assert run._provenance().precision == ran


def test_a_layer_that_does_more_than_multiply_is_not_converted():
    class Doubling(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    net = tiny.network(**WIDE, num_hidden_layers=4)
    net.model.layers[0].mlp.up_proj.__class__ = Doubling
    conversion.to_int8(net, range(2, 40), range(2, 9))
    assert [type(block.mlp.up_proj) for block in net.model.layers[:2]] == [Doubling, Int8Linear]


@pytest.mark.parametrize(
    ("asked", "four_bits"), [(None, True), ("auto", True), ("float32", False), ("bfloat16", False)]
)
def test_tuning_on_cuda_takes_four_bits_only_if_no_precision_was_asked_for(asked, four_bits):
    assert Settings(precision=asked).tunes_in_four_bits("cuda") == four_bits
    assert not Settings(precision=asked).tunes_in_four_bits("cpu")


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_the_noise_floor_is_the_size_of_a_false_effect(tmp_path, dtype):
    folder = tiny.save(
        tmp_path / "model", "llama", hidden_size=128, num_hidden_layers=4, initializer_range=0.1
    )
    exact, lm = am.load(folder), am.load(folder, dtype=dtype)
    pairs, edit = (
        ([f"{n} {text}" for n in range(10) for text in TEXTS], ["!"] * 40),
        0.02 * am.Steering.set("heads", 0, 0, head=1, positions="all"),
    )
    with pytest.warns(UserWarning, match=rf"up to {lm.noise_floor():.2g} nats"):
        seen, true = (np.subtract(*each.sweep(*pairs).score([edit, 0 * edit])) for each in (lm, exact))
    error = np.quantile(abs(seen - true), 0.95)
    assert exact.noise_floor() == 0 and all(
        error / 3 < f < 3 * error for f in (lm.noise_floor(), lm.noise_floor(*pairs))
    )


def test_a_chapter_supports_no_claim_under_the_noise_floor(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTMODELS_PRECISION", "int8")
    run = start_chapter("first", device="cpu", model=str(tiny.save(tmp_path / "model", "llama", **WIDE)))
    floor = run.load_model("unused").noise_floor()
    small, large = (
        run.finding(
            "id",
            "",
            floor * np.linspace(k, 1.1 * k, 9),
            kind="greater",
            against="c",
            controls={"c": 0},
            unit="nats",
        )
        for k in (0.5, 2)
    )
    assert (small.verdict, large.verdict, large.floor) == ("inconclusive", "supported", floor)
    assert "takes float32" in repr(small) and "Rounding alone moves" in repr(large)


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3"])
def test_the_gradient_tools_and_the_lens_agree_with_float32(tmp_path, family):
    folder, found = tiny.save(tmp_path / "model", family, **WIDE), []
    pairs = ["a cat sat", "my ox ran"], ["a dog sat", "my ax ran"], ["!", "?"]
    for lm in (am.load(folder), am.load(folder, dtype="int8")):
        moved = lm.patch(*pairs, method="gradient") - lm.score(*pairs[::2])[:, None, None]
        basis, shown = lm.learn_subspace(*pairs, 0, positions=[4], steps=3), lm.lens(lm.read(TEXTS))
        found.append([moved, basis.T @ basis, shown - shown.mean(-1, keepdims=True)])
    for expected, actual in zip(*found, strict=True):
        assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)


@pytest.fixture
def conversions(monkeypatch):
    made = []
    monkeypatch.setattr(_precision, "to_int8", lambda *given: made.append(1) or conversion.to_int8(*given))
    return made


def scores_in_int8(folder, **options):
    lm = am.load(folder, dtype="int8", **options)
    return am.LanguageModel(lm.model, lm.tokenizer).score(TEXTS, ["!"] * 4).tolist()


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3"])
def test_a_file_in_sixteen_bits_converts_as_its_float32_copy_does_and_only_once(
    tmp_path, conversions, family
):
    net = tiny.network(family, **WIDE).bfloat16()
    for name, dtype in [("narrow", torch.bfloat16), ("wide", torch.float32)]:
        net.to(dtype).save_pretrained(tmp_path / name), tiny.tokenizer().save_pretrained(tmp_path / name)
    first = scores_in_int8(tmp_path / "narrow")
    assert scores_in_int8(tmp_path / "narrow") == first and len(conversions) == 1
    assert scores_in_int8(tmp_path / "wide", cache=False) == first


def test_a_damaged_conversion_or_changed_weights_are_converted_again(tmp_path, conversions):
    folder = tiny.save(tmp_path / "model", "llama", **WIDE)
    first = scores_in_int8(folder)
    entries = Path(os.environ["AGENTMODELS_CACHE"]).rglob("*.safetensors")
    max(entries, key=lambda path: path.stat().st_size).write_bytes(b"cut")
    assert scores_in_int8(folder) == first and len(conversions) == 2
    net = tiny.network("llama", **WIDE)
    net.model.layers[1].mlp.up_proj.weight.data *= 2
    net.save_pretrained(folder)
    assert scores_in_int8(folder) == scores_in_int8(folder, cache=False) != first


@pytest.mark.parametrize("fast", ["int8", "bfloat16"])
def test_auto_never_holds_more_than_one_block_in_float32(tmp_path, monkeypatch, fast):
    monkeypatch.setattr(_precision, "fast_here", lambda: [fast])
    monkeypatch.setattr(_precision, "LARGEST_DIVERGENCE", 9)
    tiny.network(hidden_size=512, num_hidden_layers=4).bfloat16().save_pretrained(tmp_path / "model")
    tiny.tokenizer().save_pretrained(tmp_path / "model")
    blocks, widened = [], []

    def count(module, *_):
        if isinstance(module, transformers.LlamaModel):
            blocks[:] = module.layers
        weights = [getattr(block.mlp.up_proj, "weight", torch.ones(1, device="meta")) for block in blocks]
        widened.append(sum(each.dtype == torch.float32 and not each.is_meta for each in weights))

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        am.load(tmp_path / "model", dtype="auto", device="cpu")
    assert max(widened) == 1


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_copying_a_checkpoint_over_its_file_does_not_change_a_loaded_model(tmp_path, dtype):
    lm = am.load(folder := tiny.save(tmp_path / "old", "llama", **WIDE), dtype=dtype, cache=False)
    before, other = lm.read(TEXTS), tiny.save(tmp_path / "new", "llama", **WIDE | {"initializer_range": 0.1})
    (folder / "model.safetensors").write_bytes((other / "model.safetensors").read_bytes())
    assert np.array_equal(lm.read(TEXTS), before)


def test_a_tower_for_images_is_not_taken_for_the_layers(tmp_path):
    shape = {"hidden_size": 64, "num_hidden_layers": 2, "layer_types": ["full_attention"] * 2}
    folder = tiny.save(tmp_path / "model", "gemma3_images", **shape)
    assert am.load(folder, dtype="int8").site_names("residual") == am.load(folder).site_names("residual")
