"""A sweep gives what scoring under each steering gives, for a small share of the tokens."""

import numpy as np
import pytest
import tiny

import agentmodels as am

CONTEXTS = ["a long shared opening, one", "a long shared opening, two", "a long shared", "z", ""] * 2
CONTINUATIONS = ["a", "bcd efgh ij", " opening, one", "z", "first"] + ["b"] * 5


def settings(lm, site="residual"):
    rng, shape = np.random.default_rng(0), lm.read(["a"], site).shape[2:]
    one, other = (am.Steering.add(site, layer, rng.normal(size=shape)) for layer in (0, 1))
    everywhere = am.Steering.add(site, 0, rng.normal(size=shape), positions="all")
    return [one, am.Steering(), everywhere, 3 * one - other, am.Steering.clamp(site, 0, 3, 9.0) + one]


def one_by_one(lm, steerings):
    rows = []
    for steering in steerings:
        with lm.steer(steering):
            rows.append(lm.score(CONTEXTS, CONTINUATIONS))
    return np.array(rows)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_equals_scoring_under_each_steering(family):
    lm = tiny.model(family, pack_size=48)
    steerings = [steering for site in tiny.sites_of(family)[:3] for steering in settings(lm, site)]
    expected, sweep = one_by_one(lm, steerings), lm.sweep(CONTEXTS, CONTINUATIONS)
    assert np.abs(expected[0] - expected[1]).max() > 0.01
    tiny.assert_close(sweep.score(steerings), expected, 3e-4)
    tiny.assert_close(sweep.score(steerings[::-1]), expected[::-1], 3e-4)


def test_a_pack_with_no_unsteered_token():
    lm = tiny.model()
    steering = settings(lm)[0]
    with lm.steer(steering):
        expected = lm.score([""], ["abc"])
    tiny.assert_close(lm.sweep([""], ["abc"]).score([steering])[0], expected)


def test_an_enclosing_steer_adds_to_each_setting():
    lm = tiny.model()
    first, *rest = settings(lm)
    expected = one_by_one(lm, [first + steering for steering in rest])
    with lm.steer(first):
        tiny.assert_close(lm.sweep(CONTEXTS, CONTINUATIONS).score(rest), expected, 3e-4)


def story_sweep(**options):
    """The steering chapter's prompts, with one token a word as a real tokenizer roughly has."""
    from agentmodels.nets import Transformer, word_tokenizer

    contexts = [
        f"{row.story} {row.question} A. {a} B. {b} Answer:"
        for condition in ("true_belief", "false_belief")
        for row in am.datasets.generated_stories(condition=condition, count=8).itertuples()
        for a, b in [(row.correct, row.wrong), (row.wrong, row.correct)]
    ]
    words = word_tokenizer(contexts)
    lm = am.LanguageModel(Transformer(len(words), width=16, layers=2, heads=2).model, words)
    pairs = (np.repeat(contexts, 2).tolist(), [" A", " B"] * len(contexts))
    lm.score(*pairs)  # the engine's one-off check

    def tokens(count, sweep=lm.sweep(*pairs, **options)):  # noqa: B008
        with tiny.counting(lm.model.get_input_embeddings()) as counts:
            sweep.score([k * am.Steering.add("heads", 0, np.ones(8), head=1) for k in range(count)])
        return sum(counts)

    return tokens, len(contexts)


def test_one_more_setting_costs_under_a_twentieth_of_the_first_pass():
    tokens, prompts = story_sweep()
    first, later = tokens(1), tokens(1)
    assert later == prompts < 0.05 * first
    assert tokens(30) == 30 * prompts


def test_prefixes_that_do_not_fit_are_still_shared_within_a_call():
    tokens, prompts = story_sweep(keep_bytes=0)
    first = tokens(1)
    assert (tokens(1), tokens(30)) == (first, first + 29 * prompts)


@pytest.mark.parametrize("change", ["weights", "hook"])
def test_kept_prefixes_do_not_outlive_a_change_to_the_model(change):
    lm = tiny.model()
    sweep, steerings = lm.sweep(CONTEXTS, CONTINUATIONS), settings(lm)
    sweep.score(steerings)
    values = lm.model.model.layers[0].self_attn.v_proj
    if change == "weights":
        values.weight.data *= 2
    else:
        values.register_forward_hook(lambda _, __, output: 2 * output)
    tiny.assert_close(sweep.score(steerings), one_by_one(lm, steerings), 3e-4)


def test_a_repeated_sweep_comes_from_the_disk_and_a_changed_one_does_not():
    lm = tiny.model(cache=True)
    steerings = settings(lm)[:2]
    first = lm.sweep(CONTEXTS, CONTINUATIONS).score(steerings)
    with tiny.counting(lm.model.get_input_embeddings()) as counts:
        np.testing.assert_array_equal(lm.sweep(CONTEXTS, CONTINUATIONS).score(steerings), first)
    assert not counts
    steerings[0] *= 2
    tiny.assert_close(lm.sweep(CONTEXTS, CONTINUATIONS).score(steerings), one_by_one(lm, steerings), 3e-4)


@pytest.mark.parametrize("steerings", [am.Steering(), [], [None], 3])
def test_only_a_list_of_steerings_is_taken(steerings):
    with pytest.raises(am.AgentModelsError, match="list of Steering"):
        tiny.model().sweep(["a"], ["b"]).score(steerings)


def test_blocks_before_an_edit_run_once_however_many_settings_there_are():
    lm = am.LanguageModel(tiny.network("llama", num_hidden_layers=4), tiny.tokenizer())
    vector = np.random.default_rng(0).normal(size=lm.read(["a"]).shape[-1])
    late = [k * am.Steering.add("residual", layer, vector) for k in range(20) for layer in (-1, 2)]
    sweep = lm.sweep(CONTEXTS, CONTINUATIONS)
    tiny.assert_close(sweep.score(late), one_by_one(lm, late), 3e-4)

    def tokens(steerings):
        with tiny.counting(lm.model.model.layers[1].mlp) as counts:
            sweep.score(steerings)
        return sum(counts)

    assert tokens(late) == tokens(late[:10]) > 0


@pytest.mark.parametrize("tokens", [16, 17, 18])
def test_a_sweep_equals_plain_passes_around_longropes_switch(tokens):
    lm, text = tiny.model("phi3_longrope"), "a" * (tokens - 2)
    tiny.assert_close(lm.sweep([text], ["!"]).score([am.Steering()])[0, 0], tiny.plain_score(lm, text, "!"))
