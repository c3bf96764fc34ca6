"""Edits and patches on a text's own words, against plain hooks on one prompt at a time."""

import numpy as np
import pytest
import tiny
import torch

import agentmodels as am

V, W = np.random.default_rng(0).normal(size=(2, 32))
TEXTS = ["Al sees it. Al", "Al sees it. Al", "Al sees it. Bo", "Al is out, is out"]
PHRASES = ["sees", "sees it", "sees", "is out"]
SOME = ["llama", "gpt2", "gemma3", "opt", "bloom", "mamba", "phi3_longrope"]


def span(text, phrase):
    """A token is a letter, and the one before a text is its start token."""
    starts = [at for at in range(len(text)) if text.startswith(phrase, at)]
    return [1 + at + n for at in starts for n in range(len(phrase))]


def steering(phrases=PHRASES):
    return (
        2 * am.Steering.add("residual", 0, V, phrases=phrases)
        + am.Steering.remove("residual", 0, W, phrases="Al")
        + am.Steering.clamp("residual", 1, 3, 5, phrases=phrases)
        + am.Steering.add("residual", 0, W)
    )


def by_hand(lm, family, text, phrase):
    unit = torch.tensor(W / np.linalg.norm(W)).float()

    def first(x):
        x[span(text, phrase)] += 2 * torch.tensor(V).float()
        x[span(text, "Al")] -= x[span(text, "Al")] @ unit[:, None] * unit
        x[len(text) :] += torch.tensor(W).float()

    def second(x):
        x[span(text, phrase), 3] = 5

    return tiny.hooked(lm, family, ("residual", 0, first), ("residual", 1, second))


@pytest.mark.parametrize("family", SOME)
@pytest.mark.parametrize("options", [{}, {"pack_size": 25, "cache": True}])
def test_edits_on_phrases_equal_plain_hooks(family, options):
    lm = tiny.model(family, **options)
    for phrases in (PHRASES, ["it", "sees", "Bo", "out"]):
        scores, states, written = [], [], []
        for text, phrase in zip(TEXTS, phrases, strict=True):
            with by_hand(lm, family, text, phrase):
                scores.append(tiny.plain_score(lm, text, " Al?"))
                states.append(tiny.plain_read(lm, family, text, "residual"))
                written.append(tiny.plain_generate(lm, text, 3))
        tiny.assert_close(lm.sweep(TEXTS, [" Al?"] * 4).score([steering(phrases)])[0], scores)
        with lm.steer(steering(phrases)):
            tiny.assert_close(lm.score(TEXTS, [" Al?"] * 4), scores)
            tiny.assert_close(np.concatenate(lm.read(TEXTS, positions="all")), np.concatenate(states), 3e-4)
            assert lm.generate(TEXTS, max_new_tokens=3) == lm.trace(TEXTS, max_new_tokens=3).texts == written


def test_a_sweep_of_settings_on_different_tokens_equals_each_alone():
    lm = tiny.model("smollm3")
    places = [{"phrases": PHRASES}, {"phrases": "Al"}, {"positions": [4, -2]}, {"positions": "all"}, {}]
    settings = [
        k * am.Steering.add("residual", n, V, **at) for k in (0, 1, 2) for at in places for n in (0, 1)
    ]
    sweep, expected = lm.sweep(TEXTS, ["!?"] * 4), []
    for setting in settings:
        with lm.steer(setting):
            expected.append(lm.score(TEXTS, ["!?"] * 4))
    tiny.assert_close(sweep.score(settings), expected)
    tiny.assert_close(sweep.score(settings[::-1]), expected[::-1])


def test_a_sweep_repeats_nothing_before_the_first_edited_token_or_layer():
    net = tiny.network(num_hidden_layers=4)
    lm, text = am.LanguageModel(net, tiny.tokenizer()), "Long ago and far away, Al sees it."
    lm.score([text], ["!"])
    push, first, last = am.Steering.add("residual", 1, V, phrases="sees"), *net.model.layers[::3]
    with tiny.counting(first.mlp.up_proj) as early, tiny.counting(last.mlp.up_proj) as late:
        lm.sweep([text], ["!"]).score([k * push for k in range(1, 11)])
    assert sum(early) == 1 + len(text)
    assert sum(late) == 1 + text.index("sees") + 10 * len("sees it.")


def test_each_conversation_of_choose_has_its_own_phrase():
    lm, expected = tiny.model(), []
    for text, phrase in zip(TEXTS, PHRASES, strict=True):
        with lm.steer(steering(phrase)):
            expected += list(lm.choose([text], ["A", "B", "C"]))
    with lm.steer(steering()):
        tiny.assert_close(lm.choose(TEXTS, ["A", "B", "C"]), expected)


CONTEXTS, SOURCES = (
    ["Al sees it", "Bo sees, sees", "Al sees it"],
    ["Al is out now", "I hear, Al", "Al hear it"],
)
TAKEN, ANSWERS = ["is out", "hear", "hear"], ["!", " on", "?"]


@pytest.mark.parametrize(("family", "site"), [(f, s) for f in SOME for s in tiny.sites_of(f)[:2]])
def test_a_phrase_is_patched_whole_from_a_source_of_any_length(family, site):
    lm, parts = tiny.model(family, cache=True), 4 if site == "heads" else 1
    expected = np.empty((3, 2, parts))
    for pair, layer, head in np.ndindex(expected.shape):
        ours = span(CONTEXTS[pair], "sees")
        given = tiny.plain_read(lm, family, SOURCES[pair], site)[span(SOURCES[pair], TAKEN[pair]), layer]
        given = torch.tensor(given if pair == 2 else given.mean(0, keepdims=True))

        def change(x, ours=ours, given=given, head=head):
            x.view(len(x), parts, -1)[ours, head] = given.view(len(given), parts, -1)[:, head]

        with tiny.hooked(lm, family, (site, layer, change)):
            expected[pair, layer, head] = tiny.plain_score(lm, CONTEXTS[pair], ANSWERS[pair])
    found = lm.patch(CONTEXTS, SOURCES, ANSWERS, site, phrases="sees", source_phrases=TAKEN)
    assert found.ndim == 2 + (site == "heads")
    tiny.assert_close(found.reshape(expected.shape), expected)


def test_a_patch_under_a_steering_finds_its_phrase_in_the_source_too():
    lm, texts = tiny.model(), (["Al sees it"], ["So Al sees"])
    with lm.steer(am.Steering.add("residual", 0, V, phrases=["Al"])):
        given = lm.read(texts[1], layers=[0], positions=-1)[0, 0]
        with lm.steer(am.Steering.set("residual", 0, given, positions=[-1])):
            expected = lm.score(texts[0], ["!"])
        tiny.assert_close(lm.patch(*texts, ["!"], positions=[-1])[:, 0, 0], expected)
        with pytest.raises(am.AgentModelsError, match="'Al' is not in the text 'Bo'"):
            lm.patch(texts[0], ["Bo"], ["!"], positions=[-1])


def test_a_direction_is_taken_from_phrases_and_pushes_on_phrases(tmp_path):
    lm = tiny.model()
    seeing = am.direction(lm, CONTEXTS[:1], SOURCES[:1], phrases=["sees", "is out"])
    having, lacking = (
        tiny.plain_read(lm, "llama", text, "residual")[span(text, phrase)].mean(0)
        for text, phrase in [(CONTEXTS[0], "sees"), (SOURCES[0], "is out")]
    )
    tiny.assert_close(seeing.vectors, having - lacking)
    push = seeing.steering(phrases=iter(PHRASES))
    assert push == sum(am.Steering.add("residual", n, seeing.vectors[n], phrases=PHRASES) for n in (0, 1))
    assert seeing.choose(lambda _: [0, 1], [1], phrases="Al").steering == seeing.steering(
        layers=1, phrases="Al"
    )
    steering().save(tmp_path / "mine.json")
    assert am.Steering.load(tmp_path / "mine.json") == steering()


def push(phrases, **more):
    return am.Steering.add("residual", 0, V, phrases=phrases, **more)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda lm: push("Al", positions="all"), "not both"),
        (lambda lm: push([]), "a phrase for each"),
        (lambda lm: push([3]), "phrases"),
        (lambda lm: push("Al").to_gguf("unused.gguf"), "every token"),
        (lambda lm: lm.sweep(TEXTS, ["!"] * 4).score([push(["Al"])]), "4 texts and 1 phrases"),
        (lambda lm: lm.sweep(["Al"], [" sees"]).score([push("sees")]), "not in the text"),
        (lambda lm: lm.sweep(["a x"], ["y"]).score([push("x")]), "runs on into the continuation"),
        (lambda lm: lm.patch(["Al"], ["Bo"], ["!"], phrases="Al"), "not in the text 'Bo'"),
        (lambda lm: lm.patch(["Al"], ["Bo"], ["!"], source_phrases="Bo"), "Give phrases too"),
        (lambda lm: lm.patch(["Al"], ["Al"], ["!"], phrases="Al", positions=[1]), "not both"),
    ],
)
def test_a_phrase_that_cannot_be_meant_is_refused(job, cause):
    with pytest.raises(am.AgentModelsError, match=cause):
        job(tiny.model())


def test_a_direction_can_part_two_phrases_of_the_same_texts():
    lm, text = tiny.model(), ["Al sees Bo"]
    expected = lm.read(text, phrases="Al") - lm.read(text, phrases="Bo")
    tiny.assert_close(am.direction(lm, text, text, phrases=["Al", "Bo"]).vectors, expected[0])


def test_a_saved_steering_can_be_moved_onto_other_phrases(tmp_path):
    lm, first = tiny.model(), 2 * push("sees")
    first.save(tmp_path / "push.json", model=lm)
    moved = am.Steering.load(tmp_path / "push.json").on(iter(["Al", "Bo"]))
    assert moved == 2 * push(["Al", "Bo"]) and moved._origins == (lm._origin(),)
    with pytest.raises(am.AgentModelsError, match="a phrase for each"):
        first.on([])
