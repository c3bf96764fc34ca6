"""The chapter on failures: what each network is taught, its ceilings, and verdicts that can go either way."""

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
    assert all(found[id].blocked_by for id in ("few_labels", "carried_state", "more_layers", "scratchpad"))

    world, rng = book["noisy"], np.random.default_rng(0)
    belief, desire, documents = few = book["authors"](world, 1000, rng)
    rows, scored = book["labelled"](*few, 10, np.arange(10))
    assert [
        row[marks].tolist() for row, marks in zip(rows[:1000], scored, strict=False)
    ] == documents.tolist()
    labels = rows[1000:][scored[1000:]].reshape(1000, 3) - book["ASK"] - 1 - [0, 6, 9]
    assert ([belief[:10], desire[:10], [*map(world.listen, documents[:10])]] == labels[:10].T).all()
    assert len(np.unique(rows[1000:], axis=0)) == 10

    near, far = (book["recalled"][gap].mean() for gap in (0, 16))
    assert near["the observer in the window"] == near["the ideal observer"] > 0.88
    assert far["the observer in the window"] < 0.42 and far["the ideal observer"] > 0.88

    assert (book["planned"]["the ideal observer"] == 1).all()
    assert book["planned"]["the observer in the window"][:, 0] == pytest.approx([1, 1, 2 / 3], abs=0.08)
    nested, steps = book["nested"], book["lessons_in_planning"]("scratchpad", 0)
    assert (nested.next_step(steps[:, :-1]).argmax(1) == steps[:, -1]).all()
    assert set(book["lessons_in_planning"]("filler", 0)[:, -1]) == {1, 2, 3} < set(steps[:, -1])


def test_a_remedy_is_supported_only_if_it_beats_its_control(chapter):
    book, found = chapter
    assert not supported(found)
    rng = np.random.default_rng(0)

    def seeds(level):
        return level + rng.normal(0, 0.01, 8)

    def labels(shuffled):
        levels = {"plenty of text": 0.7, "100 labels": 0.6, "100 shuffled labels": shuffled}
        taught = pd.DataFrame({name: seeds(levels.get(name, 0.5)) for name in book["taught"]})
        return replay(book, "labels", taught=taught)

    assert labels(0.5) == {"scarce_text", "few_labels"} and labels(0.62) == {"scarce_text"}

    def plans(*able):
        planned = {
            name: np.array([seeds(0.95), *[seeds(0.9 if name in able else 0.4)] * 2])
            for name in book["longer"]
        }
        return replay(book, "plans", planned=planned)

    pad = "one layer with a scratchpad"
    assert plans(pad) == {"scratchpad"} and plans("four layers") == {"more_layers"}
    assert plans(pad, "one layer with filler") == plans("four layers", "one wide layer") == set()
