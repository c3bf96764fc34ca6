"""The chapter on beliefs, desires and intentions must find them in a trained network, and in no other."""

from dataclasses import replace

import numpy as np
import pytest
from chapters import execute, in_a_folder
from planting import replay

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    with in_a_folder(tmp_path_factory.mktemp("household")):
        return execute("bdi_world")


def test_a_swap_mixes_two_authors_in_a_trained_network(chapter):
    book, found = chapter
    for part in ("desire", "belief"):
        swap = found[f"{part}_interchange"]
        assert not swap.blocked_by and 0.6 < swap.value < swap.controls["the ideal observer"]
        assert sorted(swap.controls[test.against] for test in swap.tests)[-2] < 0.3
    assert found["intention_posterior"].value < min(found["intention_posterior"].controls.values()) - 0.1
    assert book["errors"]["counts of the remarks"].desire.mean() < 0.05  # a rival that can win
    built = found["built_agent"]
    assert built.value > 0.6 and built.controls["no edit"] < 0.1
    assert built.controls["a prompt of all ten"] > built.controls["a prompt of five remarks"] > 0.4

    (study,), rooms = book["studies"], book["world"].intentions
    belief, desire = study.test.belief, study.test.desire
    for a, b, wanted in zip(*book["pairs"](study.test, "desire"), strict=True):
        assert wanted == rooms[belief[a], desire[b]] != rooms[belief[b], desire[a]]
        assert (
            wanted != rooms[belief[a], desire[a]] == rooms[belief[b], desire[b]]
        )  # so shunning theirs gets half


@pytest.mark.parametrize("part", ["desire", "belief"])
def test_the_picker_shows_pairs_that_are_counted_and_names_their_room(chapter, part):
    book, _ = chapter
    for number, row in enumerate(
        book["swapped"][part].query("certainty >= 0.95")[:4].to_dict("records"), start=1
    ):
        caption = book["describe_swap"](f"his {part}", number)
        assert f"ask for the {row['asked']}. It does." in caption or (
            not row["the swap"] and f"It misses: it asks for the {row['asked']}." in caption
        )


def test_nothing_is_claimed_of_a_network_that_cannot_do_the_task(chapter):
    book, _ = chapter
    (study,) = book["studies"]
    idle = replace(study, nets=dict.fromkeys(study.nets, study.nets["the untrained LSTM"]))
    assert book["interchange"](idle, "desire")["the swap"].mean() < 0.45
    eight = [replace(idle, seed=seed) for seed in range(8)]
    assert replay(book, "task", "reading", "swapping", "intending", studies=eight) <= {"lstm_requests"}


@pytest.mark.parametrize("stores", [True, False])
def test_an_intention_counts_only_where_the_request_is_taken_from_it(chapter, stores):
    """Both planted networks hold all three parts. One asks by the intention, and one works it out anew."""
    book, _ = chapter
    (study,) = book["studies"]

    def minds(study):
        noise = np.random.default_rng(0).normal(0, 0.01, (1, 64))
        held = (np.hstack([*book["observed"](each).values()]) for each in (study.fitting, study.test))
        return [np.pad(each, [(0, 0), (0, 52)]) + noise for each in held]

    def request(_, states):
        joint = states[:, :6, None] * states[:, None, 6:9]
        return states[:, 9:12] if stores else book["parts_of"](joint)["intention"]

    planted = {"minds": minds, "request": request}
    planted |= {"able": book["able"], "studies": [replace(study, seed=seed) for seed in range(8)]}
    assert replay(book, "intending", **planted) == ({"intention_writing"} if stores else set())
