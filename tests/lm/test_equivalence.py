"""Any batch, order or packing gives the one-at-a-time result, in any family."""

import functools

import numpy as np
import pytest
import tiny
from hypothesis import given, settings, strategies as st

import agentmodels as am
from agentmodels.lm._engine.families import TREE_FAMILIES

pytestmark = pytest.mark.filterwarnings("error:The (prefix tree|key-value cache)")
families = pytest.mark.parametrize("family", tiny.FAMILIES)
network = functools.cache(tiny.network)
TOKENIZER = tiny.tokenizer()

# Joined from a few pieces, so that prompts often share a start, contain one another, or repeat.
pieces = st.sampled_from(["a", "b", "the cat ", "sat down. ", "é"])
prompt_sets = st.lists(st.lists(pieces, min_size=1, max_size=4).map("".join), min_size=1, max_size=6)
pack_sizes = st.sampled_from([1, 20, 512])
STORY = "one day the cat sat down and "
PROMPTS = [STORY + "slept", "hm", STORY, STORY + "ate", "one day a dog", STORY + "slept", "one day a cow"]


def test_every_tree_family_is_tested():
    assert {kind for kind, *_ in tiny.FAMILIES.values()} >= TREE_FAMILIES


@families
@settings(max_examples=8)
@given(texts=prompt_sets, pack_size=pack_sizes, data=st.data())
def test_any_prompt_set(family, texts, pack_size, data):
    lm = am.LanguageModel(network(family), TOKENIZER, pack_size=pack_size)
    site = data.draw(st.sampled_from(tiny.sites_of(family)))
    expected = np.array([tiny.plain_read(lm, family, text, site)[-1] for text in texts])
    tiny.assert_close(lm.read(texts, site).reshape(expected.shape), expected)
    endings = [data.draw(pieces) for _ in texts]
    expected = [tiny.plain_score(lm, *pair) for pair in zip(texts, endings, strict=True)]
    tiny.assert_close(lm.score(texts, endings), expected)


@families
def test_every_site_at_every_token(family):
    lm = tiny.model(family)
    for site in tiny.sites_of(family):
        for text, actual in zip(PROMPTS, lm.read(PROMPTS, site, positions="all"), strict=True):
            expected = tiny.plain_read(lm, family, text, site)
            tiny.assert_close(actual.reshape(expected.shape), expected)


@families
def test_greedy_generation(family):
    lm = tiny.model(family)
    expected = [tiny.plain_generate(lm, prompt, 8) for prompt in PROMPTS]
    assert lm.generate(PROMPTS, max_new_tokens=8) == expected
    assert any(expected)


@pytest.mark.parametrize("family", ["gpt2", "mistral", "gemma2"])
def test_eager_attention(family):
    lm = am.LanguageModel(tiny.network(family, attention="eager"), TOKENIZER)
    tiny.assert_close(lm.score(PROMPTS, ["ok"] * 7), [tiny.plain_score(lm, p, "ok") for p in PROMPTS])


def test_longrope_on_either_side_of_its_switch():
    lm = tiny.model("phi3_longrope")
    contexts = ["a" * length for length in range(10, 18)]
    tiny.assert_close(lm.score(contexts, ["bc"] * 8), [tiny.plain_score(lm, c, "bc") for c in contexts])


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_a_sample_does_not_depend_on_its_batch(family):
    options = {"max_new_tokens": 6, "temperature": 1.0, "top_k": 50, "seed": 3}
    lm, prompts = tiny.model(family), ["ab", "cd", STORY]
    together = lm.generate(prompts, **options)
    assert together == [lm.generate([prompt], **options)[0] for prompt in prompts]
    assert together == tiny.model(family, pack_size=4).generate(prompts[::-1], **options)[::-1]
    assert together != lm.generate(prompts, **options | {"seed": 4})
    assert len(set(lm.generate(["ab"] * 5, **options))) == 5


@pytest.mark.parametrize("family", ["gpt_neo", "bloom"])
def test_a_family_wrongly_trusted_is_caught_at_real_length(family, monkeypatch):
    monkeypatch.setattr("agentmodels.lm._engine.planner.takes_tree", lambda model: True)
    lm = tiny.model(family)
    with pytest.warns(UserWarning, match="prefix tree does not reproduce"):
        lm.score(["a"], ["b"])
        scores = lm.score(PROMPTS, ["ok"] * 7)
    tiny.assert_close(scores, [tiny.plain_score(lm, prompt, "ok") for prompt in PROMPTS])


def test_a_forgotten_window_is_caught_when_prompts_outgrow_it(monkeypatch):
    monkeypatch.setattr("agentmodels.lm._engine.families._ONE_WINDOW_FAMILIES", frozenset())
    lm = tiny.model("mistral")
    lm.score(["ab"], ["c"])
    with pytest.warns(UserWarning, match="prefix tree does not reproduce"):
        tiny.assert_close(lm.score([STORY], ["ok"]), [tiny.plain_score(lm, STORY, "ok")])


def test_an_ignored_cache_keyword_is_caught(monkeypatch):
    monkeypatch.setattr("agentmodels.lm._engine.passes.cache_keyword", lambda model: "no_such_keyword")
    lm = tiny.model("llama")
    with pytest.warns(UserWarning, match="prefix tree does not reproduce"):
        assert lm.generate([STORY], max_new_tokens=5) == [tiny.plain_generate(lm, STORY, 5)]


@pytest.mark.filterwarnings("error:The (prefix tree|key-value cache)")
def test_a_model_that_magnifies_rounding_keeps_its_shortcuts():
    net = tiny.network("gpt_neox", num_hidden_layers=6, initializer_range=0.3)
    # As in Pythia: large scores, of which only the small differences count.
    for block in net.gpt_neox.layers:
        block.attention.query_key_value.bias.data.view(4, 3, 8)[:, 1, -1] = 3000
    lm, text = am.LanguageModel(net, tiny.tokenizer()), "Mara put the biscuits in the tin"
    assert lm.generate([text], max_new_tokens=3) == [tiny.plain_generate(lm, text, 3)]
    assert abs(lm.score([text, "Mara"], ["!"] * 2)[0] - tiny.plain_score(lm, text, "!")) < 0.1
