"""The chapter on failures: what each network is taught, its ceilings, and verdicts that can go either way."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from chapters import execute, in_a_folder
from planting import replay, supported

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    with in_a_folder(tmp_path_factory.mktemp("failing")):
        return execute("why_models_fail")


def test_lessons_and_ceilings_are_what_the_page_says(chapter):
    book, found = chapter
    assert all(found[id].blocked_by for id in ("carried_state", "scratchpad"))

    world, rng = book["noisy"], np.random.default_rng(0)
    belief, desire, documents = few = book["authors"](world, 1000, rng)
    rows, scored = book["labelled"](*few, 10, np.arange(10))
    assert [
        row[marks].tolist() for row, marks in zip(rows[:1000], scored, strict=False)
    ] == documents.tolist()
    labels = rows[1000:][scored[1000:]].reshape(1000, 3) - book["ASK"] - 1 - [0, 6, 9]
    assert ([belief[:10], desire[:10], [*map(world.listen, documents[:10])]] == labels[:10].T).all()
    assert len(np.unique(rows[1000:], axis=0)) == 10

    observers = "the observer in the window", "the ideal observer"
    near, far = (book["by_seed"](book["recalled"][gap], *observers).mean() for gap in (0, 16))
    assert near["the observer in the window"] == near["the ideal observer"] > 0.88
    assert far["the observer in the window"] < 0.42 and far["the ideal observer"] > 0.88

    cramped = [book["by_seed"](rows, observers[0]).iloc[0, 0] for rows in book["by_depth"].values()]
    assert cramped == pytest.approx([1, 1, 2 / 3], abs=0.08)
    nested, steps = book["nested"], book["lessons_in_planning"]("scratchpad", 0)
    assert (nested.next_step(steps[:, :-1]).argmax(1) == steps[:, -1]).all()
    assert set(book["lessons_in_planning"]("filler", 0)[:, -1]) == {1, 2, 3} < set(steps[:, -1])


def test_a_network_is_stopped_where_it_does_best_on_validation(chapter):
    book, _ = chapter
    validation = book["authors"](book["noisy"], 10, np.random.default_rng(0))[2]

    def train(net, *_, seed, **__):
        net.stage = seed

    def asks(net, documents):
        return documents[:, -1] * (net.stage == 3)

    with patch.dict(book, train=train, lstm_asks=asks):
        assert book["stopped_early"](None, None, validation, 0).stage == 3


def guesses(levels):
    """Eight seeds' requests, which each reader gets right at about its level."""
    rng = np.random.default_rng(0)
    said = {name: np.where(rng.random(32000) < level, "there", "elsewhere") for name, level in levels.items()}
    return pd.DataFrame(said | {"she": "there", "seed": np.arange(32000) % 8})


def test_a_remedy_is_supported_only_if_it_beats_its_rival(chapter):
    book, found = chapter
    assert not supported(found)

    def labels(shuffled):
        levels = dict.fromkeys([*book["ARMS"], book["OBSERVER"]], 0.5)
        levels |= {book["PLENTY"]: 0.7, book["LABELS"]: 0.6, book["SHUFFLED"][1]: shuffled}
        return replay(book, "labels", taught=guesses(levels))

    assert labels(0.5) == {"scarce_text", "few_labels"} and labels(0.585) == {"scarce_text"}

    def state(carried, looking_back):
        levels = {"STATE": carried, "ROOMY": looking_back, "BLINKERED": 0.33, "OBSERVER": 0.93}
        return replay(book, "state", recalled={16: guesses({book[k]: v for k, v in levels.items()})})

    assert state(0.9, 0.92) == state(0.93, 0.8) == {"carried_state"}
    assert state(0.8, 0.92) == state(0.6, 0.6) == set()

    def plans(*able):
        short = guesses(dict.fromkeys(book["planners"], 0.95))
        long = guesses({name: 0.9 if name in able else 0.4 for name in book["planners"]})
        return replay(book, "plans", planned={1: short, 3: long})

    assert plans(book["PAD"]) == {"scratchpad"}
    assert not any(plans(book["PAD"], book[rival]) for rival in ("DEEP", "WIDE_LAYER", "FILLER"))
