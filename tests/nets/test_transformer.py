import numpy as np
import pytest

import agentmodels as am
from agentmodels.nets import Transformer, train, word_tokenizer

TEXTS = ["Cats purr. yes", "Cats bark. no", "Dogs purr. no", "Dogs bark. yes"]


def trained(scored):
    words = word_tokenizer(TEXTS)
    net = Transformer(len(words), width=32, layers=2, heads=2)
    train(net, words(TEXTS).input_ids, scored=[scored] * 4, steps=120, batch_size=4, learning_rate=1e-2)
    return am.LanguageModel(net.model, words)


def test_only_the_scored_tokens_are_learned_and_the_engine_takes_the_result():
    prompts = [text.rsplit(" ", 1)[0] for text in TEXTS]
    answers, stops = trained([0, 0, 0, 1]), trained([0, 0, 1, 0])
    assert answers.generate(prompts, max_new_tokens=1) == [" yes", " no", " no", " yes"]
    assert answers.score(["cats purr"], ["."]) < -3 and stops.score(["cats purr"], ["."]) > -0.1
    assert answers.read(prompts, site="heads").shape == (4, 2, 2, 16)


def test_networks_that_differ_only_in_heads_do_not_share_a_cache_entry():
    tokens = np.random.default_rng(0).integers(9, size=(8, 6))
    nets = [Transformer(9, width=16, layers=1, heads=heads) for heads in (1, 4)]
    one, four = (train(net, tokens, steps=2, batch_size=4, learning_rate=1e-2) for net in nets)
    assert one[0] != four[0]


def test_words_and_marks_are_tokens_in_any_case():
    words = word_tokenizer(TEXTS)
    assert words.tokenize("DOGS fly.") == ["dogs", "<unknown>", "."]


@pytest.mark.parametrize("scored", [[[1, 1]], [[1, 0, 0]]])
def test_a_mask_that_scores_nothing_or_does_not_fit_is_refused(scored):
    net = Transformer(3, width=4, layers=1, heads=1)
    with pytest.raises(am.AgentModelsError, match="scored needs"):
        train(net, [[0, 1, 2]], scored=scored, steps=1, batch_size=1, learning_rate=1)


def test_a_width_that_the_heads_cannot_share_is_refused():
    with pytest.raises(am.AgentModelsError, match="multiple of twice the heads"):
        Transformer(3, width=12, layers=1, heads=4)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_rows_of_different_lengths_train_as_padded_rows_would(family):
    rng = np.random.default_rng(0)
    rows = [rng.integers(9, size=length).tolist() for length in (2, 3, 5, 9, 20, 19)]
    padded, scored = (
        [[*row, *[0] * (20 - len(row))] for row in some] for some in (rows, [[1] * len(r) for r in rows])
    )
    one, other = (Transformer(9, width=16, layers=1, heads=2, family=family) for _ in range(2))
    settings = {"steps": 5, "batch_size": 4, "learning_rate": 1e-3}
    np.testing.assert_allclose(
        train(one, rows, **settings), train(other, padded, scored=scored, **settings), atol=1e-4
    )
    with pytest.raises(am.AgentModelsError, match="two tokens each"):
        train(one, [[1], [1, 2]], **settings)
