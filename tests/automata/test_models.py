import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from machines import Corridor

import agentmodels as am
from agentmodels import automata
from agentmodels.nets import LSTM, Transformer, train

IDS = {"<s>": 0, "L": 5, "R": 9}


def one_at_a_time(net):
    def model(prefixes):
        return [
            tiny.plain_logits(net, [0, *(IDS[token] for token in p)])[-1].softmax(-1).numpy()
            for p in prefixes
        ]

    return model


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_batched_and_remembered_predictions_equal_one_prefix_at_a_time(family):
    net, rng = tiny.network(family), np.random.default_rng(0)
    predict = am.SequenceModel(net, IDS, start="<s>")._session()
    prefixes = [tuple(rng.choice(["L", "R"], length).tolist()) for length in (1, 13, 4, 9)]
    for _ in range(5):
        tiny.assert_close(predict(prefixes).probabilities, one_at_a_time(net)(prefixes))
        prefixes = [
            (*prefixes[row], str(rng.choice(["L", "R"]))) for row in rng.integers(len(prefixes), size=5)
        ]


def test_a_longer_prefix_costs_one_token():
    net = tiny.network("gpt2")
    predict = am.SequenceModel(net, IDS)._session()
    with tiny.counting(net.get_input_embeddings()) as counts:
        predict([("R",) * 10])
        predict([("R",) * 11, (*("R",) * 10, "L")])
    assert counts == [10, 2]


@pytest.mark.parametrize("family", ["gpt2", "opt", "mamba"])
def test_the_probe_reads_what_the_output_head_reads(family):
    net = tiny.network(family)
    prefixes = [("R", "R", "L"), ("R",), ("R", "L", "R")]
    x = am.SequenceModel(net, IDS, start="<s>")._features(prefixes, None)
    with torch.no_grad():
        tiny.assert_close(
            net.get_output_embeddings()(torch.tensor(x).float()).softmax(-1), one_at_a_time(net)(prefixes)
        )
    assert not net.get_output_embeddings()._forward_pre_hooks


@pytest.mark.parametrize(
    "make",
    [lambda: LSTM(2, 24), lambda: Transformer(2, width=32, layers=2, heads=2, context=12, family="gpt2")],
)
def test_training_raises_the_scores_of_our_own_networks(make):
    world, net = Corridor(3), make()
    model, walks = am.SequenceModel(net, ["L", "R"], context=11), automata.random_walks(world, 300, 12)
    before = am.distinction(world, model, sequences=walks, trials=30).recall
    train(
        net,
        [["LR".index(token) for token in walk] for walk in walks],
        steps=200,
        batch_size=16,
        learning_rate=1e-2,
    )
    found = automata.evaluate(world, model, sequences=walks, trials=30)
    assert before.value < 0.2 and min(score.value for score in found.values()) > 0.9


def test_a_language_model_reads_prefixes_as_words():
    lm = tiny.model()
    (found,) = am.SequenceModel(lm, ["L", "R"], start="Moves:")(["R L"])
    assert np.log(found["R"]) == pytest.approx(tiny.plain_score(lm, "Moves: R L", " R"), abs=1e-4)
    assert automata.state_probe(Corridor(), am.SequenceModel(lm, ["L", "R"]), trials=10).used
    with pytest.raises(am.AgentModelsError, match="'NE' begins with 'N'"):
        am.SequenceModel(lm, ["NE", "S", "N"])


@pytest.mark.parametrize(
    "model",
    [
        lambda prefixes: ({"R": 0.75, "L": 0.25} for _ in prefixes),
        lambda prefixes: pd.DataFrame({"L": 0.25, "R": 0.75}, index=range(len(prefixes))),
        am.SequenceModel(lambda prefixes: np.tile([0.75, 0.25], (len(prefixes), 1)), ["R", "L"]),
        am.SequenceModel(
            lambda prefixes: torch.tensor([[0.25, 0.75]] * len(prefixes), requires_grad=True),
            {"R": 1, "L": 0},
        ),
    ],
)
def test_a_function_may_answer_in_any_usual_form(model):
    assert am.SequenceModel(lambda prefixes: model(prefixes))(["R"]) == [{"L": 0.25, "R": 0.75}]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda prefix: {"R": 1.0}, "returned a dict for a list"),
        (lambda prefixes: None, "returned a NoneType"),
        (lambda prefixes: [{"R": 1.0}], "returned shape"),
        (lambda prefixes: [{"R": 3.2, "L": -1}] * len(prefixes), "apply a softmax"),
        (lambda prefixes: [{"R": float("nan")}] * len(prefixes), "NaN"),
        (lambda prefixes: [{0: 1.0}] * len(prefixes), "tokens are strings"),
        (lambda prefixes: ["R"] * len(prefixes), "Cannot read"),
        (lambda prefixes: np.ones((len(prefixes), 2)) / 2, "vocabulary"),
        (LSTM(2, 4), "vocabulary"),
        ("gpt2", "A model is a network"),
    ],
)
def test_a_model_that_does_not_fit_is_explained(model, message):
    with pytest.raises(am.AgentModelsError, match=message):
        automata.next_token(Corridor(), model, trials=5)


@pytest.mark.parametrize(
    ("vocabulary", "message"),
    [
        (["R", "R"], "twice"),
        ({"L", "R"}, "in the order"),
        ({0: "R"}, "Tokens are strings"),
        ({"R": 999}, "only 259"),
        (["L"], "'R' is not in"),
    ],
)
def test_a_vocabulary_that_does_not_fit_is_explained(vocabulary, message):
    with pytest.raises(am.AgentModelsError, match=message):
        am.SequenceModel(tiny.network(), vocabulary)(["R"])


def test_a_network_that_samples_an_id_with_no_token_is_still_judged():
    model = am.SequenceModel(am.nets.LSTM(8, 8), {"L": 0, "R": 1, "go": 2}, start="go")
    assert am.automata.compression(Corridor(), model, trials=3).used == 3
