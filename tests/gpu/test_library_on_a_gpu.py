"""The library's paths give on a GPU, or on the pretend device, what they give on the CPU."""

import numpy as np
import pytest
import tiny
import torch
from machines import Table

import agentmodels as am
from agentmodels import nets
from agentmodels.analysis import estimate, select_probe
from agentmodels.lm import EncoderDecoder, Entailment

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:In this precision")]
TEXTS, ENDS = ["the cat sat", "the cat ran"], ["!", "?!"]
V = np.random.default_rng(0).normal(size=(2, 32))
EDITS = (
    am.Steering.add("residual", 0, V[0])
    + am.Steering.remove("residual", 1, V, positions="all")
    + am.Steering.set("heads", 1, 0, head=1, positions=[1, -1])
    + am.Steering.clamp("neurons", 0, 3, 1.0)
)
LIFT = Table({0: {"up": 1}, 1: {"up": 2, "down": 0}, 2: {"down": 1}})
COUNTING = np.array([np.arange(start, start + 6) % 8 for start in range(8)])


def test_the_device_refuses_what_a_gpu_would(gpu):
    there = torch.ones(3, device=gpu)
    with pytest.raises(RuntimeError, match="device"):
        there + torch.ones(3)
    with pytest.raises((TypeError, RuntimeError)):
        there.numpy()
    if not gpu.startswith("cuda"):
        with pytest.raises(TypeError, match="float64"):
            there.double()


def numbers_of(lm):
    found = [lm.read(TEXTS, site) for site in ("residual", "heads", "attention", "neurons")]
    found += [
        lm.read(TEXTS, phrases=["cat"] * 2),
        lm.choose(TEXTS, ["A", "B"]),
        lm.untrained().score(TEXTS, ENDS),
    ]
    found += [lm.patch(TEXTS, TEXTS[::-1], ENDS, site, positions=[-2, -1]) for site in ("residual", "heads")]
    found += [lm.sweep(TEXTS, ENDS).score([am.Steering(), am.Steering.add("residual", 1, V[1]), EDITS])]
    by_phrase, span = (
        am.Steering.add("residual", 0, V[0], phrases="cat"),
        {"phrases": "cat", "source_phrases": "a"},
    )
    found += [lm.sweep(TEXTS, ENDS).score([by_phrase, 2 * by_phrase]), lm.lens(V)]
    found += [lm.patch(TEXTS, ["a dog"] * 2, ENDS, method=method, **span) for method in ("exact", "gradient")]
    basis = lm.learn_subspace(TEXTS, ["a dog"] * 2, ENDS, 0, steps=2, **span)
    with lm.steer(EDITS):
        found += [lm.score(TEXTS, ENDS), basis.T @ basis]
        ids = torch.tensor([lm.encode(TEXTS[0])], device=lm.model.device)
        found += [lm.model(ids).logits.detach().float().cpu()]
    # A prefix that is longer than a pack.
    return [*found, lm.score([f"{'so ' * 25}{text}" for text in TEXTS], ENDS)]


def texts_of(lm):
    with lm.remembering():
        written = [lm.generate(TEXTS, max_new_tokens=3), lm.reply(TEXTS, avoid=TEXTS, max_new_tokens=3)]
    with lm.steer(EDITS):
        return [*written, lm.trace(TEXTS, max_new_tokens=3, temperature=1, top_k=5).texts]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.5)])
@pytest.mark.parametrize("family", ["mistral", "gemma2", "gpt2", "bloom"])
def test_a_language_model_agrees_with_the_cpu(gpu, tmp_path, family, dtype, tolerance):
    folder = tiny.save(tmp_path / "model", family)
    here, there = (am.load(folder, device=device, dtype=dtype, pack_size=64) for device in ("cpu", gpu))
    for expected, actual in zip(numbers_of(here), numbers_of(there), strict=True):
        tiny.assert_close(actual, expected, tolerance)
    written = texts_of(there)
    assert written == texts_of(here) if dtype == "float32" else there.noise_floor() > 0
    assert there.model.device.type == torch.device(gpu).type


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tuning_teaches_and_comes_back_from_the_cache(gpu, tmp_path, dtype):
    lm = am.load(tiny.save(tmp_path / "model", "mistral"), device=gpu, dtype=dtype)
    first, again = (lm.tuned(TEXTS * 4, ENDS * 4, batch_size=2, learning_rate=0.02) for _ in "12")
    assert first.score(TEXTS, ENDS).sum() > lm.score(TEXTS, ENDS).sum() + 0.5
    tiny.assert_close(again.score(TEXTS, ENDS), first.score(TEXTS, ENDS))


def test_an_encoder_decoder_and_a_classifier_agree_with_the_cpu(gpu, tmp_path):
    folders, found = (tiny.save_t5(tmp_path / "t5"), tiny.save_entailment(tmp_path / "judge")), []
    for device in ("cpu", gpu):
        t5 = EncoderDecoder.load(folders[0], device=device).tuned(
            TEXTS, ENDS, batch_size=2, learning_rate=1e-4
        )
        found.append([
            t5.read(TEXTS, [["cat"]] * 2), t5.score(TEXTS, ENDS, splices=[("a cat", "cat")] * 2),
            t5.untrained().score(TEXTS, ENDS),
            list(map(len, t5.generate(TEXTS, max_new_tokens=3, temperature=1))),
            Entailment.load(folders[1], device=device).score(TEXTS, ENDS),
        ])  # fmt: skip
    for expected, actual in zip(*found, strict=True):
        tiny.assert_close(actual, expected, 0.02)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nets.LSTM(8, 8),
        lambda: nets.MLSTM(8),
        lambda: nets.Transformer(8, width=16, layers=1, heads=2),
    ],
)
def test_a_small_network_learns_and_is_judged_as_on_the_cpu(gpu, tmp_path, make):
    found = []
    for device in ("cpu", gpu):
        losses = nets.train(net := make().to(device), COUNTING, steps=6, batch_size=4, learning_rate=0.01)
        model = am.SequenceModel(net, {"up": 0, "down": 1, "go": 2}, start="go")
        scores = am.automata.evaluate(LIFT, model, trials=3)
        nets.save(net, tmp_path / "net", ["a"])
        found.append([losses, [score.value for score in scores.values()]])
        if not isinstance(net, nets.Transformer):
            found[-1] += [net.log_probs(COUNTING), net.sample(net.states(COUNTING)[:, 1], 3)]
    for expected, actual in zip(*found, strict=True):
        tiny.assert_close(actual, expected, 0.02)


def test_an_ensemble_learns_as_on_the_cpu(gpu):
    found, tokens = [], np.stack([COUNTING] * 2)
    for device in ("cpu", gpu):
        net = nets.Ensemble(8, seeds=[0, 1], width=8, layers=1, heads=2, context=6).to(device)
        net.fit(tokens, 2, steps=4, batch_size=4, learning_rate=0.01)
        found.append(np.concatenate([net.read(tokens).ravel(), net.log_probs(tokens, 2).ravel()]))
    tiny.assert_close(*found, 0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_on_the_device_serve_as_arrays(gpu, dtype):
    x = torch.randn(40, 2, 5, generator=torch.Generator().manual_seed(0)).to(dtype)
    labels, there = x[:, 0, 0] > 0, x.to(gpu).requires_grad_()
    expected = am.fit_probes(x.float().numpy(), labels.numpy())
    probes = am.fit_probes(there, labels.to(gpu), device=gpu)
    tiny.assert_close(probes.weight, expected.weight, 1e-6)
    assert (probes.predict(there) == expected.predict(x.float())).all()
    assert select_probe(there[:, 0], labels.to(gpu), there[:, 0], labels.to(gpu)).weight.argmax() == 0
    ours, control = there[:, 0, 0], there[:, 1, 0]
    how = {"kind": "greater", "against": "c", "unit": "nats", "groups": torch.arange(40, device=gpu)}
    found = am.finding("id", "", ours, controls={"c": control, "d": control[0]}, **how)
    assert found.value == estimate(list(ours)).value == pytest.approx(float(x[:, 0, 0].double().mean()))
    assert am.Steering.add("residual", 0, ours) == am.Steering.add("residual", 0, x[:, 0, 0].tolist())


@pytest.mark.parametrize("in_rows", [False, True])
def test_a_function_may_give_its_probabilities_on_the_device(gpu, in_rows):
    def model(prefixes):
        table = torch.full((len(prefixes), 2), 0.5, device=gpu)
        return list(table) if in_rows else table

    assert am.automata.next_token(LIFT, am.SequenceModel(model, ["up", "down"]), trials=5).used == 5
