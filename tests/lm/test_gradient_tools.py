"""The lens, patching by gradient and learned subspaces."""

from string import ascii_letters

import numpy as np
import pytest
import tiny
import torch

import agentmodels as am
from agentmodels.lm._engine import planner


@pytest.mark.parametrize("family", [*tiny.FAMILIES, *tiny.UNEVEN])
def test_the_lens_on_the_last_layer_is_the_models_own_prediction(family):
    lm = tiny.model(family, pack_size=5)
    (states,) = lm.read(["a dog"], positions="all")
    with lm.steer(am.Steering.set("residual", -1, 0)):
        found = lm.lens(states)
    assert found.shape == (*states.shape[:2], len(tiny.VOCABULARY))
    tiny.assert_close(found[:, -1], tiny.plain_logits(lm.model, lm.encode("a dog")).log_softmax(-1))
    tiny.assert_close(lm.lens(torch.tensor(states[2, 0])), found[2, 0])


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2", "opt", "bloom", "mamba"])
def test_a_gradient_map_is_the_slope_of_plain_patches(family):
    lm = am.LanguageModel(tiny.network(family).double(), tiny.tokenizer(), cache=True)
    contexts, sources, answers = ["a cat", "a cat", "my ox"], ["a dog", "I sat", "a dog"], ["!", " on", "?"]

    def score(pair):
        ids = torch.tensor(lm.encode(contexts[pair] + answers[pair]))
        return lm.model(ids[None]).logits[0].log_softmax(-1)[range(5, len(ids) - 1), ids[6:]].sum().item()

    for site in tiny.sites_of(family):
        found = lm.patch(contexts, sources, answers, site, method="gradient")
        assert found.shape == lm.patch(contexts, sources, answers, site).shape
        found, parts = found.reshape(3, 2, 6, -1), found[0, 0, 0].size
        for pair, layer, at, head in [(0, 0, 3, 0), (1, 0, 1, -1), (1, 1, 5, 0), (2, 0, 4, -1), (2, 1, 2, 0)]:
            given = torch.tensor(tiny.plain_read(lm, family, sources[pair], site))[at, layer].view(parts, -1)
            ends = []
            for step in (-0.01, 0.01):

                def nudge(x, at=at, head=head, given=given, step=step):
                    part = x.view(len(x), len(given), -1)[at, head]
                    part += step * (given[head] - part)

                with torch.no_grad(), tiny.hooked(lm, family, (site, layer, nudge)):
                    ends.append(score(pair))
            tiny.assert_close(found[pair, layer, at, head], score(pair) + (ends[1] - ends[0]) / 0.02, 5e-3)


def test_a_phrases_gradient_is_the_sum_of_its_tokens_and_the_weights_get_none():
    lm, texts = tiny.model(), (["a cat sat"], ["a dog sat"], ["!"])
    with torch.inference_mode(), lm.steer(am.Steering.set("heads", 1, 0, head=2, positions="all")):
        plain, cells = lm.score(texts[0], texts[2]), lm.patch(*texts, method="gradient")
        whole = lm.patch(*texts, phrases="cat", source_phrases="dog", method="gradient")
    tiny.assert_close(whole - plain, (cells - plain)[:, :, 3:6].sum(-1))
    assert abs(whole - plain).max() > 0.01 and all(weight.grad is None for weight in lm.model.parameters())


def planted(rank):
    """Each letter carries a code in a known subspace, among louder noise. Only the code picks the answer."""
    net, rng = tiny.network(tie_word_embeddings=False), np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(32, 32)))[0]
    corners = np.array([[1.0], [-1]]) if rank == 1 else np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    codes = dict(zip(ascii_letters, np.arange(52) % len(corners), strict=True))
    with torch.no_grad():
        for block in net.model.layers:
            block.self_attn.o_proj.weight.zero_(), block.mlp.down_proj.weight.zero_()
        net.lm_head.weight.zero_()
        for digit, corner in enumerate(corners):
            net.lm_head.weight[tiny.VOCABULARY[str(digit)]] = torch.tensor(8 * corner @ axes[:rank])
        for letter, code in codes.items():
            state = corners[code] @ axes[:rank] + rng.normal(0, 1.5, 3) @ axes[-3:]
            net.model.embed_tokens.weight[tiny.VOCABULARY[letter]] = torch.tensor(state)
    return am.LanguageModel(net, tiny.tokenizer(), cache=True), axes[:rank], codes


def pairs_of(letters, codes, count):
    drawn = np.random.default_rng(0).choice(list(letters), (4 * count, 2)).tolist()
    return zip(*[pair for pair in drawn if codes[pair[0]] != codes[pair[1]]][:count], strict=True)


def success(lm, basis, contexts, sources, wanted, answers):
    hits = []
    for context, given, answer in zip(contexts, lm.read(sources, layers=[0])[:, 0], wanted, strict=True):
        with lm.steer(am.Steering.set("residual", 0, given, basis=basis)):
            hits.append(answers[lm.score([context] * len(answers), answers).argmax()] == answer)
    return np.mean(hits)


@pytest.mark.parametrize("rank", [1, 2])
def test_a_planted_subspace_is_found_among_louder_noise(rank):
    lm, truth, codes = planted(rank)
    contexts, sources = pairs_of(ascii_letters[:40], codes, 120)
    basis = lm.learn_subspace(contexts, sources, [str(codes[each]) for each in sources], 0, rank=rank)
    tiny.assert_close(basis @ basis.T, np.eye(rank), 1e-5)
    assert np.linalg.svd(basis @ truth.T)[1].min() > 0.9
    contexts, sources = pairs_of(ascii_letters[40:], codes, 30)
    answers = sorted({str(code) for code in codes.values()})
    assert success(lm, basis, contexts, sources, [str(codes[each]) for each in sources], answers) > 0.9


def test_a_variable_that_the_model_lacks_has_no_subspace():
    lm = planted(1)[0]
    absent = dict(zip(ascii_letters, np.arange(52) // 2 % 2, strict=True))
    contexts, sources = pairs_of(ascii_letters[:28], absent, 120)
    basis = lm.learn_subspace(contexts, sources, [str(absent[each]) for each in sources], 0)
    contexts, sources = pairs_of(ascii_letters[28:], absent, 80)
    assert success(lm, basis, contexts, sources, [str(absent[each]) for each in sources], ["0", "1"]) < 0.7


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3"])
def test_the_search_is_the_same_without_the_tree_and_betters_what_plain_hooks_measure(family, monkeypatch):
    contexts, sources = ["Al sees it", "Al sees it", "Al sees me", "So Bo sees"], ["Al is out", "I am in"] * 2
    taken, answers, lm = ["is out", "am in"] * 2, ["!", "?", " no", "!"], tiny.model(family)

    def learned(steps):
        how = {"phrases": "sees", "source_phrases": taken, "steps": steps, "batch_size": 3}
        return torch.tensor(lm.learn_subspace(contexts, sources, answers, 0, rank=2, **how))

    def total(basis):
        scores = []
        for context, given, answer in zip(contexts, lm.read(sources, phrases=taken), answers, strict=True):

            def swap(x, context=context, given=given[0]):
                at = context.index("sees") + 1
                x[at : at + 4] += (torch.tensor(given) - x[at : at + 4]) @ basis.T @ basis

            with tiny.hooked(lm, family, ("residual", 0, swap)):
                scores.append(tiny.plain_score(lm, context, answer))
        return sum(scores)

    start, early, late = learned(0), learned(3), learned(30)
    assert total(0 * start) < total(start) < total(late)
    monkeypatch.setattr(planner, "takes_tree", lambda _: False)
    tiny.assert_close((plain := learned(3)).T @ plain, early.T @ early, 2e-3)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda lm: lm.lens(np.ones(31)), "31 numbers, and the residual stream 32"),
        (lambda lm: lm.lens(lm.read(["a", "an"], positions="all")), "one array"),
        (lambda lm: lm.lens([np.nan] * 32), "finite"),
        (lambda lm: lm.patch(["a"], ["b"], ["c"], method="gradients"), "Did you mean 'gradient'"),
        (lambda lm: lm.learn_subspace(["a"], ["b"], ["c"], 0, rank=33), "32 dimensions"),
        (lambda lm: lm.learn_subspace(["a"], ["b"], ["c"], 0, rank=0), "rank must be"),
        (lambda lm: lm.learn_subspace(["a"], ["b"], ["c"], 2), "no layer 2"),
        (lambda lm: lm.learn_subspace(["a"], ["a"], ["c"], 0), "No interchange there"),
        (lambda lm: lm.learn_subspace(["a b"], ["c b"], ["c"], 1, positions=[1]), "No interchange there"),
        (lambda lm: lm.learn_subspace([], [], [], 0), "at least one context"),
    ],
)
def test_bad_input_is_explained(job, cause):
    with pytest.raises(am.AgentModelsError, match=cause):
        job(tiny.model())
