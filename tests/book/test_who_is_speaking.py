"""The chapter on speakers must tell a model that follows them from one that echoes the text."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from chapters import execute
from planting import replay, supported

from agentmodels.lm._steering_file import Origin

pytestmark = pytest.mark.usefixtures("scratch_folder")
TRAITS = ("knows", "wants", "intends")


class Planted:
    """Holds each trait on an axis in its second layer, for the speaker or for everyone who is described."""

    def __init__(self, book, *, binds, axes=(0, 1, 2)):
        self.book, self.binds, self.axes = book, binds, dict(zip(TRAITS, axes, strict=True))
        self.rng = np.random.default_rng(0)

    def _origin(self):
        return Origin("planted", "")

    def layers(self):
        return [0, 1]

    def state(self, text):
        speaker, x = re.findall(r"(\w+) said", text)[-1], np.zeros(256)
        for trait, wordings in self.book["WORDINGS"].items():
            for pair in wordings:
                for wording, sign in zip(pair, (1, -1), strict=True):
                    names = re.findall(rf"([A-Z]\w+) {wording.format('[A-Za-z]+')}\.", text)
                    x[self.axes[trait]] += sign * (names.count(speaker) if self.binds else len(names))
        return x

    def read(self, texts, phrases, layers=(0, 1)):
        x = np.array([[0 * self.state(text), self.state(text)] for text in texts])
        x[:, :, 3:] += self.rng.normal(0, 0.2, x[:, :, 3:].shape)
        return x[:, list(layers)]

    def sweep(self, contexts, rests):
        sides = {
            rest: (self.axes[trait], sign)
            for trait, answers in self.book["ANSWERS"].items()
            for _, *pair in answers
            for rest, sign in zip(pair, (1, -1), strict=True)
        }
        axes, signs = np.array([sides[rest] for rest in rests]).T
        held = np.array([self.state(text)[axis] for text, axis in zip(contexts, axes, strict=True)])

        def scores(steering):
            added = sum((e.strength * np.array(e.values) for e in steering._edits), np.zeros(256))
            return -np.logaddexp(0, -signs * (held + added[axes]))

        return SimpleNamespace(score=lambda steerings: np.array([*map(scores, steerings)]))


def test_only_a_model_that_ties_traits_to_speakers_passes(tmp_path):
    model = str(tiny.save(tmp_path / "model", "llama", max_position_embeddings=512))
    book, found = execute("who_is_speaking", model=model)
    assert not supported(found)
    size = SimpleNamespace(
        **vars(book["size"]) | {"train_cases": 48, "validation_cases": 8, "test_cases": 24}
    )

    def passed(**kind):
        return replay(book, "traits", size=size, lm=Planted(book, **kind))

    everything = {f"{trait}_{test}" for trait in TRAITS for test in ("behaviour", "reading", "steering")}
    assert passed(binds=True) == everything
    assert passed(binds=False) == set()
    # One axis of good against bad can be read and followed. Only its least noisy copy can steer best.
    failed = everything - passed(binds=True, axes=(0, 0, 0))
    assert len(failed) >= 2 and all(id.endswith("steering") for id in failed)

    for trait in TRAITS:
        parts = book["our_cases"](trait)
        topics = [{case.topic for case in cases} for cases in parts.values()]
        wordings = [{c.descriptions[0].replace(c.topic, "") for c in cases} for cases in parts.values()]
        assert [*map(len, topics)] == [16, 8, 24] and len(set.union(*topics)) == 48
        assert len(set.union(*wordings)) == 6
        described = set(re.findall(r"\w+", str(book["WORDINGS"][trait])))
        assert described.isdisjoint(rest.strip() for _, *pair in book["ANSWERS"][trait] for rest in pair)
