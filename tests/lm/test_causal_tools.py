"""Edits at positions, patching, phrases and traces, against plain hooks on one prompt at a time."""

from unicodedata import normalize

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, strategies as st
from tiny import hooked

import agentmodels as am
from agentmodels.analysis import words_in
from agentmodels.lm import literal, parse_answer
from agentmodels.lm._phrases import overlapping

RNG = np.random.default_rng(0)
V, ROWS, BASIS = RNG.normal(size=32), RNG.normal(size=(2, 32)), RNG.normal(size=(2, 32))
TEXTS = ["the cat sat", "the cat", "the cat ran", "the"]
SOME = ["llama", "gpt2", "gemma3", "opt", "bloom", "gpt_neo", "phi3_longrope"]


def by_hand(lm, family, text):
    n, onto = len(lm.encode(text)), torch.tensor(np.linalg.pinv(BASIS) @ BASIS).float()

    def first(x):
        x[sorted({1, n - 3})] += 2 * torch.tensor(V).float()
        x[[0, n - 1]] += (torch.tensor(ROWS).float() - x[[0, n - 1]]) @ onto

    def heads(x):
        x.view(len(x), 4, -1)[n - 2, 1] = 0
        x.view(len(x), 4, -1)[n - 1 :, 2, 3] = 5

    def second(x):
        x[2] -= 0.5 * x[2] @ onto

    return hooked(lm, family, ("residual", 0, first), ("heads", 1, heads), ("residual", 1, second))


STEERING = (
    2 * am.Steering.add("residual", 0, V, positions=[1, -3])
    + am.Steering.set("residual", 0, ROWS, positions=np.array([0, -1]), basis=[*BASIS, BASIS.sum(0), 0 * V])
    + am.Steering.set("heads", 1, 0, head=1, positions=[-2])
    + am.Steering.clamp("heads", 1, 3, 5, head=2)
    + 0.5 * am.Steering.remove("residual", -1, BASIS, positions=[2])
)


@pytest.mark.parametrize("family", SOME)
@pytest.mark.parametrize("options", [{}, {"pack_size": 13, "cache": True}])
def test_edits_at_positions_equal_plain_hooks(family, options):
    lm, scores, states, written = tiny.model(family, **options), [], [], []
    for text in TEXTS:
        with by_hand(lm, family, text):
            scores.append(tiny.plain_score(lm, text, "!?"))
            states.append(tiny.plain_read(lm, family, text, "residual"))
            written.append(tiny.plain_generate(lm, text, 4))
    for _ in "12":
        tiny.assert_close(lm.sweep(TEXTS, ["!?"] * 4).score([am.Steering(), STEERING])[1], scores)
        with lm.steer(STEERING):
            tiny.assert_close(np.concatenate(lm.read(TEXTS, positions="all")), np.concatenate(states), 3e-4)
            assert lm.generate(TEXTS, max_new_tokens=4) == written


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: am.Steering.add("residual", 0, V, positions=[4]), "position 4, but prompt 3 has only 4"),
        (lambda: am.Steering.add("residual", 0, V, positions=[-5]), "position -5"),
        (lambda: am.Steering.add("residual", 0, V, positions=[]), "at least one index"),
        (lambda: am.Steering.add("residual", 0, V, positions=1), "must be a list"),
        (lambda: am.Steering.add("residual", 0, V, positions=[1.5]), "whole number"),
        (lambda: am.Steering.set("residual", 0, ROWS.T, positions=[0, 1]), "transposed"),
        (lambda: am.Steering.set("residual", 0, ROWS), "64 numbers"),
        (lambda: am.Steering.remove("residual", 0, 0 * V), "must not be zero"),
        (lambda: am.Steering.remove("residual", 0, None), "finite"),
        (lambda: am.Steering.remove("residual", 0, BASIS.T), "Each direction has 2"),
    ],
)
def test_an_edit_that_cannot_be_meant_is_refused(make, message):
    lm = tiny.model()
    with pytest.raises(am.AgentModelsError, match=message), lm.steer(make()):
        lm.score(TEXTS, ["a long continuation"] * 4)


def plain_patch(lm, family, context, source, continuation, site, positions):
    donated, length = torch.tensor(tiny.plain_read(lm, family, source, site)), len(lm.encode(context))
    parts = 4 if site in ("heads", "attention") else 1
    found = np.empty((2, len(positions), parts))
    for layer, place, head in np.ndindex(found.shape):

        def change(x, layer=layer, at=positions[place], head=head):
            x.view(len(x), parts, -1)[at % length, head] = donated[at, layer].view(parts, -1)[head]

        with hooked(lm, family, (site, layer, change)):
            found[layer, place, head] = tiny.plain_score(lm, context, continuation)
    return found if parts > 1 else found[..., 0]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_patching_map_equals_plain_hooks(family):
    lm = tiny.model(family, pack_size=20, cache=True)
    contexts, sources, answers = (
        ["a cat sat"] * 3,
        ["a dog sat", "a dog sat", "I sat, so"],
        ["!", "?", " on it"],
    )
    for site in tiny.sites_of(family):
        expected = [
            plain_patch(lm, family, *case, site, range(10))
            for case in zip(contexts, sources, answers, strict=True)
        ]
        for _ in "12":
            tiny.assert_close(lm.patch(contexts, sources, answers, site), expected)
    assert np.ptp(expected) > 0.01 and not any("forward" in vars(module) for module in lm.model.modules())
    uneven = plain_patch(lm, family, "a cat", "a cat sat", "!", "residual", [-1, 2, -4])
    tiny.assert_close(
        lm.patch(["a cat"], ["a cat sat"], ["!"], layers=[-1, 0], positions=[-1, 2, -4])[0], uneven[::-1]
    )


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("site", ["residual", "heads"])
def test_patching_under_steering_equals_setting_under_it(family, site):
    lm, head = tiny.model(family), {"head": 1} if site == "heads" else {}
    with lm.steer(STEERING):
        found, donated = (
            lm.patch(["a cat"], ["a dog"], ["!?"], site),
            lm.read(["a dog"], site, positions="all")[0],
        )
        for layer, at in np.ndindex(2, 6):
            with lm.steer(
                am.Steering.set(site, layer, donated[at, layer, *head.values()], positions=[at], **head)
            ):
                tiny.assert_close(found[0, layer, at, *head.values()], lm.score(["a cat"], ["!?"])[0])


def test_patching_computes_only_later_layers_and_tokens_in_bounded_packs():
    lm = am.LanguageModel(tiny.network(num_hidden_layers=4), tiny.tokenizer("$A"), pack_size=50)
    lm.patch(["a" * 20], ["b" * 20], ["!"])
    with (
        tiny.counting(lm.model.model.layers[1].mlp) as early,
        tiny.counting(lm.model.model.layers[3].mlp) as late,
    ):
        lm.patch(["a" * 20], ["b" * 20], ["!"])
    assert (sum(early), sum(late), max(late)) <= (40 + 210, 40 + 3 * 210, 50) and sum(late) == 670


@pytest.mark.parametrize(
    ("contexts", "sources", "positions", "message"),
    [
        (
            ["a cat sat"],
            ["a lion sat"],
            None,
            r"10 tokens and its source 11.* token 3, after 'a ': \['c', .* \['l', ",
        ),
        (["ab", "abc"], ["ba", "bac"], None, r"contexts\[1\] has 4"),
        (["abc"], ["a"], [2], "no position 2"),
        (["abc"], [], None, "one source for each"),
    ],
)
def test_texts_that_cannot_be_aligned_are_explained(contexts, sources, positions, message):
    with pytest.raises(am.AgentModelsError, match=message):
        tiny.model().patch(contexts, sources, ["!"] * len(contexts), positions=positions)


def test_a_phrase_is_the_mean_over_its_mentions():
    lm, texts = tiny.model(), ["Ann, Anna and Ann", "<s>é said: yes.", literal("so </s> it"), "他说好的"]
    every = lm.read(texts, "heads", positions="all")
    tokens = [[1, 2, 3, 15, 16, 17], [10, 11, 12, 13], [4, 5, 6, 7], [7, 8, 9]]
    expected = [x[own].mean(0) for x, own in zip(every, tokens, strict=True)]
    tiny.assert_close(lm.read(texts, "heads", phrases=["Ann", " yes.", "</s>", "好"]), expected)
    for options, message in [
        ({"phrases": ["An"]}, "not in the text"),
        ({"phrases": [""]}, "not in the text"),
        ({"phrases": ["Ann"], "positions": 2}, "not both"),
    ]:
        with pytest.raises(am.AgentModelsError, match=message):
            lm.read(texts[:1], **options)


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_a_trace_has_the_activations_that_generating_made(family):
    lm = tiny.model(family)
    with lm.steer(STEERING):
        texts, activations = trace = lm.trace(TEXTS, "heads", max_new_tokens=5)
        assert texts == lm.generate(TEXTS, max_new_tokens=5) and list(map(len, trace.tokens)) == list(
            map(len, activations)
        )
    for text, found in zip(TEXTS, activations, strict=True):
        ids, seen = lm.encode(text), []
        with (
            by_hand(lm, family, text),
            hooked(lm, family, ("heads", 1, lambda x, seen=seen: seen.append(x[-1]))),
        ):
            for _ in range(len(found) + 1):
                ids.append(int(tiny.plain_logits(lm.model, ids)[-1].argmax()))
        tiny.assert_close(found[:, 1].reshape(len(found), -1), torch.stack(seen[1:]))


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("positions", [None, [-1], [-2, 1]])
def test_patching_takes_the_same_token_where_one_spans_the_join(family, positions):
    lm = tiny.model(family)
    found = lm.patch(["a box"] * 2, ["a box", "a fox"], ["y!"] * 2, positions=positions)
    tiny.assert_close(found[0], lm.score(["a box"], ["y!"])[0])
    tiny.assert_close(found[1], lm.patch(["a bo"], ["a fo"], ["xy!"], positions=positions)[0])


@pytest.mark.parametrize("text_form", ["NFC", "NFD"])
@pytest.mark.parametrize("phrase_form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("part", "word"),
    [
        ("Jose", "José"),
        ("राम", "रामायण"),
        ("राम", "आराम"),
        ("Viê", "Việt"),
        ("כל", "כלָב"),
        ("мои", "мой"),
        ("하", "한"),
    ],
)
def test_a_phrase_is_whole_words_in_any_script_and_normal_form(part, word, text_form, phrase_form):
    lm, text = tiny.model(), normalize(text_form, f"{word}, {part}.")
    states, middle = lm.read([text], positions="all")[0], len(lm.encode(normalize(text_form, word)))
    found = lm.read([text] * 2, phrases=[normalize(phrase_form, each) for each in (word, part)])
    tiny.assert_close(found, [states[1:middle].mean(0), states[middle + 2 : -1].mean(0)])
    assert words_in(text) == {normalize("NFC", each).lower() for each in (word, part)}
    assert parse_answer(normalize(text_form, word), [normalize(phrase_form, part), "other"]) is None


@pytest.mark.parametrize(
    ("written", "stop", "tokens"),
    [
        ("ab.c", ".", "a b"),
        ("ab--c", "--", "a b"),
        ("axy", "y", "a x"),
        (".a", ".", ""),
        ("ab", ".", "a b"),
        ("a<s>b", "<s>", "a"),
    ],
)
def test_a_trace_that_stops_has_the_tokens_of_its_text(written, stop, tokens):
    lm = tiny.model()
    lm._engine.write = lambda *_: torch.tensor([lm.encode(f"so {written}")[4:]])
    trace = lm.trace(["so "], stop=[stop])
    assert trace.tokens == [tokens.split()] and trace.texts == ["".join(tokens.split())]
    tiny.assert_close(
        trace.activations[0], lm.read([f"so {written}"], positions="all")[0][4:][: len(tokens.split())]
    )


@given(st.text(st.sampled_from("ab é日😀\N{REPLACEMENT CHARACTER}xy"), max_size=60))
def test_tokens_join_up_to_the_text(text):
    assert "".join(tiny.model().tokens(text)) == f"<s>{text}"


@pytest.mark.parametrize("word", ["word ", "日本", "\N{REPLACEMENT CHARACTER}"])
def test_naming_tokens_decodes_each_a_bounded_number_of_times(monkeypatch, word):
    lm, decoded = tiny.model(), []
    decode = lm._encoder.decode
    monkeypatch.setattr(
        lm._encoder, "decode", lambda ids, **how: decoded.append(len(ids)) or decode(ids, **how)
    )
    assert len(lm.tokens(word * 800)) > sum(decoded) / 60


def test_finding_many_mentions_looks_at_each_token_once():
    class Counted(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    offsets = Counted((start, start + 1) for start in range(60_000))
    assert len(overlapping(offsets, "a b " * 15_000, "a")) == 15_000 and offsets.passes == 1
