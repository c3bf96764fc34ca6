import numpy as np
import pytest
import tiny

import agentmodels as am

HAVING, LACKING = ["the cats", "some dogs", "all birds"], ["the cat", "a dog"]


@pytest.mark.parametrize("site", ["residual", "heads", "neurons"])
def test_a_direction_is_the_difference_of_means_that_plain_hooks_give(site):
    lm = tiny.model()
    found = am.direction(lm, HAVING, LACKING, site=site, layers=[-1, 0])
    having, lacking = (
        np.mean([tiny.plain_read(lm, "llama", text, site)[-1] for text in texts], 0)
        for texts in (HAVING, LACKING)
    )
    assert found.layers == (1, 0)
    tiny.assert_close(found.vectors.reshape(2, -1), (having - lacking)[::-1].reshape(2, -1))

    before = lm.read(["a"], site, layers=[1])
    with lm.steer(found.steering(2, layers=1)):
        tiny.assert_close(lm.read(["a"], site, layers=[1]) - before, 2 * found.vectors[None, :1])
    assert found.steering(2) == found.steering(2, layers=[1]) + found.steering(2, layers=0)


def test_twins_are_as_long_in_each_layer_and_head_and_follow_their_seed():
    ours = am.direction(tiny.model(), HAVING, LACKING, site="heads")
    twins = ours.random(20, seed=3)
    lengths = np.linalg.norm([twin.vectors for twin in twins], axis=-1)
    np.testing.assert_allclose(lengths, [np.linalg.norm(ours.vectors, axis=-1)] * 20, rtol=1e-5)
    assert len({twin.steering() for twin in [ours, *twins, *ours.random(20, seed=3), *ours.random(1)]}) == 22


def along(axis, layer):
    def merit(steerings):
        edits = [each._edits[0] for each in steerings]
        return [[(edit.layer == layer) * min(edit.strength * (axis @ edit.values), 3)] * 2 for edit in edits]

    return merit


def test_a_twin_gets_the_same_choice_and_either_sign_and_ours_keeps_its_own():
    ours = am.Direction(np.eye(4)[[0, 0]], layers=(2, 5))
    assert ours.choose(along(np.eye(4)[0], 5), [8, 1, 4]) == (5, 4, ours.steering(4, layers=5))
    assert ours.choose(along(-np.eye(4)[0], 5), [8, 1, 4], layers=5).strength == 1
    for twin in ours.random(20):
        layer, strength, _ = twin.choose(along(np.eye(4)[0], 5), [1, 2])
        assert (layer, strength) == (5, 2 * np.sign(twin.vectors[1, 0]))


def test_a_direction_that_is_itself_random_rarely_beats_the_best_of_twenty():
    rng, wins = np.random.default_rng(0), 0
    for _ in range(100):
        ours, merit = am.Direction(rng.normal(size=(1, 16))), along(rng.normal(size=16) / 100, 0)
        chosen = [each.choose(merit, [1]).steering for each in [ours, *ours.random(20, seed=rng)]]
        wins += np.argmax(np.mean(merit(chosen), 1)) == 0
    assert wins <= 7


ONE = am.Direction(np.ones((2, 3)), layers=(4, 6))


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: am.direction(None, [], LACKING), "at least one text"),
        (lambda: am.direction(None, HAVING, HAVING[::-1]), "others that lack it"),
        (lambda: am.direction(None, "a text", LACKING), "must be a list"),
        (lambda: am.Direction(np.ones(3)), "as .layer, dim"),
        (lambda: am.Direction(np.ones((2, 3)), layers=1), "one for each vector"),
        (lambda: am.Direction(np.ones((2, 3)), layers=(1, 1)), "2 different layers"),
        (lambda: ONE.steering(layers=0), r"from \[4, 6\]"),
        (lambda: ONE.steering(layers=[4, 4]), "each layer once"),
        (lambda: ONE.random(0), "above 0"),
        (lambda: ONE.choose(lambda _: [1], [1, 2]), "for each steering"),
        (lambda: ONE.choose(lambda _: [1, np.nan], 1), "no NaN"),
        (lambda: ONE.choose(len, []), "at least one strength"),
    ],
)
def test_bad_input_is_explained(job, cause):
    with pytest.raises(am.AgentModelsError, match=cause):
        job()
