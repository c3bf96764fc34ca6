"""The sentiment chapter must find a planted reader and a planted lever, and nothing in random weights."""

import zlib
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tiny
import transformers
from chapters import execute
from planting import replay, supported
from released import write_released

from agentmodels.analysis._wording import is_claim

pytestmark = pytest.mark.usefixtures("scratch_folder")


def judge(texts, **_):
    # A coin for any other text, so that the nulls face noise and not a constant.
    liked = ["GOOD" in text or ("poor" not in text and zlib.crc32(text.encode()) % 2) for text in texts]
    return [{"label": "POSITIVE" if positive else "NEGATIVE"} for positive in liked]


def test_sentiment_neuron_finds_planted_effects_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers, "pipeline", lambda *_, **__: judge)
    write_released(tmp_path / "released")
    model = tiny.save(tmp_path / "model", "llama", max_position_embeddings=512)
    book, found = execute(
        "sentiment_neuron",
        model=str(model),
        released_weights=str(tmp_path / "released"),
        sizes={"openings": 16},
    )
    again, y = partial(replay, book), book["y"]
    assert not {id for id, finding in found.items() if is_claim(finding)} & supported(found)
    assert found["mlstm_bits_per_byte"].verdict == "contradicted"
    assert found["mlstm_clamping"].state == "not testable here"

    rng = np.random.default_rng(0)
    x = {split: rng.normal(size=(len(labels), 500)) for split, labels in y.items()}
    for split, labels in y.items():
        x[split][:, 77] -= 6 * labels
        x[split][:, 88] += 100 * labels * (split == "test")  # only a search that peeks would choose it
    units = book["search"](x, y)
    assert (units[0].index, units[0].sign) == (77, -1) and book["hits"](units[0], x, y).mean() > 0.95
    neurons = {split: values.copy() for split, values in book["x"].items()}
    for split, values in neurons.items():
        values[:, 7] = x[split][:, 77]
    untrained = book["lm"].untrained()
    assert again("reading", x=neurons, untrained_lm=untrained) == {"sentiment_neuron"}

    def writer(write, score=lambda prompts, _: -np.ones(len(prompts))):
        return replace(
            book["transformer"], write=write, clamp=lambda *clamp: clamp, score=score, count=lambda _: 1
        )

    def backwards_reader(prompts, clamp):
        """The best reader steers the wrong way, and the runner-up the right way."""
        tone = 0
        for unit, way in zip(units, (-1, 1), strict=False):
            tone += way * unit.standard(clamp[1]) if clamp and clamp[0] == unit.index else 0
        return [" GOOD" if tone > 0 else " poor"] * len(prompts)

    _, swings, winner = book["audition"](writer(backwards_reader), units, 1)
    assert [swing.mean() for swing in swings] == [-1, 1] and winner == 1
    lever = book["clamp_cells"](writer(backwards_reader), x, y, units)
    assert (lever.swing == 1).all() and (lever.random == 0).all()
    assert again("levers", by_neuron=lever) >= {"sentiment_clamping"}
    assert again("levers", by_direction=lever) >= {"direction_steering"}
    assert "sentiment_clamping" not in again("levers", by_neuron=lever.assign(perplexity=99))

    # Where any unit does as much, in either direction, the chosen one has shown nothing.
    def any_unit(prompts, clamp):
        return [" GOOD" if clamp and clamp[1] < -1 else " poor"] * len(prompts)

    rivals = [lambda setting: (0, 5 * setting)]
    level = book["tested"](writer(any_unit), lambda setting: (1, -5 * setting), rivals)
    assert (level.swing == 1).all() and "sentiment_clamping" not in again("levers", by_neuron=level)

    # The same for the released mLSTM, with a unit that holds the label and sets the tone.
    labels = {row.text: row.label for rows in book["sst"].values() for row in rows.itertuples()}
    wrap = book["ByteModel"]
    released = wrap(book["released"])
    theirs = copy(released)

    def read(texts):
        cells = released.read(texts).copy()
        cells[:, 3] = [labels.get(text, 0) for text in texts]
        return cells

    def generate(prompts, clamp, **_):
        return [" GOOD" if clamp and clamp[0] == 3 and clamp[1] > 0.5 else " poor"] * len(prompts)

    theirs.read, theirs.generate, theirs.score = read, generate, lambda prompts, _: -np.ones(len(prompts))
    gained = again("released", ByteModel=lambda net: theirs if net is released.net else wrap(net))
    assert gained >= {"released_neuron", "released_clamping"}

    # A strength that turns the text to gibberish is not used, however well it would score.
    def babble(prompts, strength):
        return [" zzzz" if strength and strength < -2 else " fine"] * len(prompts)

    book["size"].strengths = 4
    babbler = writer(babble, lambda _, texts: np.array([-50.0 if "z" in text else -5 for text in texts]))
    assert book["fluent_lever"](babbler, lambda strength: strength)(1) == 2

    # A generated review is read after a remark, and its opinions mostly follow its tone.
    reviews = [book["toy_review"](tone, rng) for tone in [0, 1] * 100]
    assert book["toy_review"](0, rng, whole=False).endswith(tuple(book["REMARKS"]))
    assert np.mean(np.equal(book["toy_judge"](reviews), [0, 1] * 100)) > 0.95
