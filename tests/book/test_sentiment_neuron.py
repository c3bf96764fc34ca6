"""The sentiment chapter must find a planted reader and a planted lever, and nothing in random weights."""

import zlib
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import tiny
import transformers
from chapters import execute
from planting import replay, saved_findings, supported
from released import write_released

import agentmodels as am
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
    assert again("reading", x=neurons) == {"sentiment_neuron"}

    def writer(write, score=lambda prompts, _: -np.ones(len(prompts))):
        return replace(book["transformer"], write=write, score=score, count=lambda _: 1, judged={})

    readers = book["readers"]
    reads = am.finding("reads", "", [1] * 9, kind="greater", controls={"chance": 0.5}, against="chance")

    def passed(ways, *, pushes=False, any_unit=False, **how):
        """Each reader's clamp moves the tone its own way, and so may its push on words, or any other unit."""

        def write(prompts, edit):
            tone = 0
            if isinstance(edit, tuple):
                (index, value), is_push = edit[-2:], len(edit) == 3
                own = [
                    way * u.standard(value) for u, way in zip(readers, ways, strict=True) if u.index == index
                ]
                tone = (own[0] if own else any_unit * value) * (pushes or not is_push)
            return [" GOOD" if tone > 0 else " poor"] * len(prompts)

        def push_on_words(lever):
            return lambda at: ("push", *lever(at))

        planted = {"transformer": writer(write, **how), "push_on_words": push_on_words, "reading": reads}
        return again("audition", "levers", **planted) - {"sentiment_clamping_perplexity"}

    assert passed([1, 0]) == {"reader_clamping", "sentiment_clamping"}
    assert passed([-1, 1]) == {"sentiment_clamping"}
    assert passed([1, 0], pushes=True) == {"reader_clamping"}
    assert passed([1, 1], any_unit=True) == set()
    assert not passed([1, 0], score=lambda _, texts: np.array([-50.0 if "GOOD" in t else -1 for t in texts]))

    # A push adds to the last state what the clamp adds on average.
    (push,), clamp = book["push_on_words"](book["levers"][0])(1)._edits, book["levers"][0](1)
    assert (push.site, push.layer) == ("residual", book["lm"].layers("residual")[-1]) and np.any(push.values)
    assert push.values == pytest.approx(book["last_state"](clamp) - book["last_state"](None))

    def toys(swing, at_random):
        levels = {"read": 0.95, "the best word": 0.7, "the best untrained unit": 0.5, "perplexity": 1.3}
        levels |= {"usual": 1.3, "swing": swing, book["RANDOM"]: at_random, book["ONCE"]: 0}
        return again("toys", toys=pd.DataFrame({k: rng.normal(v, 0.01, 8) for k, v in levels.items()}))

    assert toys(0.9, 0.1) - toys(0.9, 0.9) == {"toy_clamping"}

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
    again("released", ByteModel=lambda net: theirs if net is released.net else wrap(net))
    saved = saved_findings("sentiment_neuron")
    assert saved["released_neuron"].value == saved["released_clamping"].value == 1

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
