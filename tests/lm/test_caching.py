"""The disk cache never gives a stale or damaged answer, and saves the work that it should."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch

import agentmodels as am
from agentmodels import _cache

TEXTS = [f"{letter} is a text" for letter in "abcdef"]
ENDINGS = ["!"] * 6


def entries(tmp_path):
    return sorted((tmp_path / "cache").rglob("*.safetensors"))


def swap_rows(table, letters):
    rows = [tiny.VOCABULARY[letter] for letter in letters]
    table[rows] = table[rows[::-1]]


class Squaring(torch.nn.Module):
    def forward(self, x):
        return x * x


def passes(lm, call):
    with tiny.counting(lm.model.get_input_embeddings()) as counts:
        return call(), len(counts)


@pytest.mark.parametrize(
    "call",
    [
        lambda lm: lm.read(TEXTS, "heads"),
        lambda lm: lm.score(TEXTS, ENDINGS),
        lambda lm: lm.generate(TEXTS, max_new_tokens=3, temperature=1),
    ],
)
def test_a_repeated_call_computes_nothing(call):
    lm = tiny.model(cache=True)
    first = call(lm)
    second, count = passes(lm, lambda: call(lm))
    np.testing.assert_array_equal(second, first)
    assert count == 0


def test_every_argument_is_part_of_the_key():
    def steered(lm, *arguments, **options):
        with lm.steer(am.Steering.clamp("neurons", *arguments, **options)):
            return lm.read(TEXTS)

    calls = [
        *(lambda lm, site=site: lm.read(TEXTS, site) for site in tiny.sites_of("llama")),
        lambda lm: lm.read(TEXTS[::-1]),
        lambda lm: lm.read(TEXTS, layers=[1]),
        lambda lm: lm.read(TEXTS, positions=0),
        lambda lm: lm.score(["a"], ["bc"]),
        lambda lm: lm.score(["a"], ["bd"]),
        lambda lm: lm.score(["ab"], ["c"]),
        lambda lm: steered(lm, 0, 1, 5.0),
        lambda lm: steered(lm, 0, 2, 5.0),
        lambda lm: steered(lm, 0, 1, 6.0),
        lambda lm: steered(lm, 0, 1, 5.0, positions="all"),
        *(
            lambda lm, options=options: lm.generate(
                TEXTS, **{"max_new_tokens": 3, "temperature": 1} | options
            )
            for options in ({}, {"seed": 1}, {"top_k": 2}, {"temperature": 2}, {"max_new_tokens": 4})
        ),
    ]
    remembering, fresh = tiny.model(cache=True), tiny.model()
    for call in calls:
        np.testing.assert_array_equal(call(remembering), call(fresh))


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.model.norm.weight.data.mul_(2),
        lambda net: net.load_state_dict(tiny.network("mistral", seed=1).state_dict()),
        lambda net: net.to(torch.bfloat16),
        lambda net: setattr(net.config, "sliding_window", 2),
        lambda net: net.model.norm.register_forward_hook(lambda _, __, output: 2 * output),
        lambda net: setattr(net.model.norm, "forward", lambda x: x),
        lambda net: setattr(net.model.layers[0].mlp, "act_fn", torch.nn.Tanh()),
        lambda net: swap_rows(net.model.embed_tokens.weight.data, "st"),
        lambda net: net.model.layers[0].mlp.down_proj.weight.data[:, 5].neg_(),
        lambda net: net.model.rotary_emb.inv_freq.mul_(3),
        lambda net: setattr(net.model.layers[0].self_attn, "scaling", 2.0),
        lambda net: setattr(net.model.norm, "variance_epsilon", 9.0),
        lambda net: setattr(net.model.layers[0].mlp.act_fn, "__class__", Squaring),
    ],
)
@pytest.mark.parametrize("loaded", [False, True])
def test_a_changed_model_is_not_answered_from_the_cache(tmp_path, change, loaded):
    lm = am.load(tiny.save(tmp_path / "model", "mistral")) if loaded else tiny.model("mistral", cache=True)
    before = lm.score(TEXTS, ENDINGS)
    change(lm.model)
    after = lm.score(TEXTS, ENDINGS)
    assert not np.array_equal(after, before)
    np.testing.assert_array_equal(after, am.LanguageModel(lm.model, lm.tokenizer).score(TEXTS, ENDINGS))


def test_changed_library_code_is_not_answered_from_the_cache(monkeypatch):
    lm = tiny.model(cache=True)
    lm.read(TEXTS)
    monkeypatch.setattr("agentmodels.lm._engine.identity.code_version", lambda name: "edited")
    assert passes(lm, lambda: lm.read(TEXTS))[1] == 1


@pytest.mark.parametrize(
    "damage", [lambda raw: b"", lambda raw: raw[:-9], lambda raw: raw[:-9] + bytes([raw[-9] ^ 1]) + raw[-8:]]
)
def test_only_a_damaged_entry_is_recomputed(tmp_path, damage):
    lm = tiny.model(cache=True, pack_size=16)
    expected = lm.read(TEXTS)
    entry = max(entries(tmp_path), key=lambda path: path.stat().st_size)  # not the check of the tree
    entry.write_bytes(damage(entry.read_bytes()))
    actual, count = passes(lm, lambda: lm.read(TEXTS))
    np.testing.assert_array_equal(actual, expected)
    assert count == 1


def test_an_interrupted_call_resumes(monkeypatch):
    lm, store, stored = tiny.model(cache=True, pack_size=16), _cache.store, []

    def store_four(key, tensors, kind):
        if len(stored) == 4:
            raise KeyboardInterrupt
        stored.extend(["pack"] if "values" in tensors else [])
        store(key, tensors, kind)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_cache, "store", store_four)
        lm.read(TEXTS)
    assert passes(lm, lambda: lm.read(TEXTS))[1] == 2


def test_writers_can_share_an_entry(tmp_path):
    key, value = _cache.digest("shared"), torch.arange(50_000)

    def write_then_read(_):
        _cache.store(key, {"value": value})
        return torch.equal(_cache.fetch(key)["value"], value)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_then_read, range(40)))
    assert [file for file in (tmp_path / "cache").rglob("*") if file.is_file()] == entries(tmp_path)


def test_an_unusable_cache_folder_is_explained(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(am.AgentModelsError, match="AGENTMODELS_CACHE"):
        tiny.model(cache=True).read(TEXTS)


@pytest.mark.parametrize("edit", [lambda w: 2 * w, lambda w: -w, lambda w: w.flip(0)])
def test_an_edit_that_keeps_the_sum_of_the_weights_bits_is_noticed(edit):
    lm = tiny.model(cache=True)
    before = lm.score(["a story"], [" ends"])
    weight = lm.model.model.layers[0].self_attn.v_proj.weight
    weight.data.copy_(edit(weight.data))
    expected = tiny.plain_score(lm, "a story", " ends")
    tiny.assert_close(lm.score(["a story"], [" ends"]), [expected])
    assert abs(before[0] - expected) > 0.01


def test_a_second_run_does_not_check_the_tree_again():
    tiny.model(cache=True).read(TEXTS)
    again = tiny.model(cache=True)
    with tiny.counting(again.model.model.embed_tokens) as seen:
        again.read(TEXTS)
    assert sum(seen) == 8  # the two rows of four tokens that show it to be causal


def test_code_in_a_subfolder_is_part_of_the_key(tmp_path, monkeypatch):
    (deep := tmp_path / "lm" / "_engine" / "deep.py").parent.mkdir(parents=True)
    (tmp_path / "_sampling.py").touch()
    monkeypatch.setattr(_cache, "__file__", str(tmp_path / "_cache.py"))
    versions = set()
    for text in ("scale = 1", "scale = 2"):
        deep.write_text(text)
        versions.add(_cache.code_version.__wrapped__("lm"))
    assert len(versions) == 2


def test_a_loaded_model_is_cached_until_it_or_its_tuned_copy_is_handed_out(tmp_path):
    folder = tiny.save(tmp_path / "model", "llama")
    (lm := am.load(folder)).score(TEXTS, ENDINGS)
    tuned = lm.tuned(TEXTS, ENDINGS)
    before, kept = (lm.score(TEXTS, ENDINGS), tuned.score(TEXTS, ENDINGS)), entries(tmp_path)
    again = am.load(folder)
    with tiny.counting(again._engine.model.lm_head) as seen:
        again.score(TEXTS, ENDINGS)
    assert sum(seen) == 6 and entries(tmp_path) == kept  # only what shows it to be causal
    swap_rows(tuned.model.model.embed_tokens.weight.data, "st")
    assert all(
        abs(each.score(TEXTS, ENDINGS) - old).max() > 0.01
        for each, old in zip((lm, tuned), before, strict=True)
    )
    assert entries(tmp_path) == kept


@pytest.mark.parametrize("loaded", [False, True])
def test_kept_keys_and_values_do_not_outlast_a_change(tmp_path, loaded):
    lm = am.load(tiny.save(tmp_path / "model", "llama")) if loaded else tiny.model()
    sweep = lm.sweep(TEXTS, ENDINGS)
    with lm.remembering():
        for _ in "12":
            tiny.assert_close(sweep.score([am.Steering()])[0], [tiny.plain_score(lm, t, "!") for t in TEXTS])
            assert lm.generate(TEXTS, max_new_tokens=4) == [tiny.plain_generate(lm, t, 4) for t in TEXTS]
            lm.model.model.layers[0].self_attn.scaling *= 3


def test_a_loaded_models_weights_are_hashed_once_until_it_is_handed_out(tmp_path, monkeypatch):
    lm = am.load(tiny.save(tmp_path / "model", "llama"))
    before = lm._origin()
    with monkeypatch.context() as patch:
        patch.setattr("agentmodels.lm._engine.identity.digest", pytest.fail)
        assert lm._origin() == before
    swap_rows(lm.model.model.embed_tokens.weight.data, "st")
    assert lm._origin() != before


def test_which_layers_are_shared_is_part_of_the_key():
    lm = am.LanguageModel(tiny.network(num_hidden_layers=3), tiny.tokenizer(), cache=True)
    layers, lm.model.labels = lm.model.model.layers, np.array(["a", "b"])
    for repeated in (0, 1):
        layers[2].mlp = layers[repeated].mlp
        tiny.assert_close(lm.score(["a cat"], ["!"]), [tiny.plain_score(lm, "a cat", "!")])


def test_results_under_autocast_are_kept_apart():
    lm = tiny.model(cache=True)
    exact = lm.score(TEXTS, ENDINGS)
    with torch.autocast("cpu", torch.bfloat16):
        assert not np.array_equal(lm.score(TEXTS, ENDINGS), exact)


def test_a_changed_encoder_decoder_or_small_network_is_not_answered_from_the_cache(tmp_path):
    t5 = am.lm.EncoderDecoder.load(tiny.save_t5(tmp_path / "t5"))
    before = t5.score(TEXTS, ENDINGS)
    swap_rows(t5.model.shared.weight.data, "ax")
    assert not np.array_equal(t5.score(TEXTS, ENDINGS), before)
    losses = []
    for factor in (1, 3):
        net = am.nets.Transformer(4, width=8, layers=1, heads=2)
        net.model.model.rotary_emb.inv_freq.mul_(factor)
        losses.append(am.nets.train(net, [[0, 1, 2, 3]], steps=1, batch_size=1, learning_rate=0.1)[0])
    assert losses[0] != losses[1]
