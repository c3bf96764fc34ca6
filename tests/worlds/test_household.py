"""The observer against every way that a document can come about, worked out from the words alone."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest

from agentmodels import AgentModelsError
from agentmodels.worlds import Household

THINGS, ROOMS = Household.things, Household.rooms
MINDS = list(product(permutations(ROOMS), THINGS))


def documents_of(places, wanted, remarks, reliability):
    """Every document that one author can write, as phrases, with its probability."""

    def chance(true):
        return reliability if true else (1 - reliability) / 2

    said = {f"I would love the {thing}.": 0.4 * chance(thing == wanted) for thing in THINGS}
    for (thing, place), room in product(zip(THINGS, places, strict=True), ROOMS):
        said[f"The {thing} is in the {room}."] = 0.2 * chance(room == place)
    request = ("Please", f"go to the {places[THINGS.index(wanted)]}.")
    return {
        ("<start>", *chosen, *request): np.prod([said[remark] for remark in chosen])
        for chosen in product(said, repeat=remarks)
    }


def ids(*phrases):
    return [Household.vocabulary.index(phrase) for phrase in phrases]


@pytest.mark.parametrize("reliability", [0.2, 0.7, 0.9])
def test_the_observer_equals_brute_force_after_every_token(reliability):
    openings = [Counter() for _ in MINDS]
    for counter, mind in zip(openings, MINDS, strict=True):
        for document, chance in documents_of(*mind, 2, reliability).items():
            counter.update({document[:length]: chance for length in range(1, 6)})
    whole = sorted({opening for counter in openings for opening in counter if len(opening) == 5})
    exact = np.array([[[c[doc[:n]] for c in openings] for n in range(1, 6)] for doc in whole])
    found = Household(remarks=2, reliability=reliability).posterior([ids(*doc) for doc in whole])
    assert len(whole) == 12 * 12 * 3
    np.testing.assert_allclose(found.reshape(exact.shape), exact / exact.sum(-1, keepdims=True), atol=1e-12)


@pytest.mark.parametrize(("belief", "desire"), [(0, 0), (3, 1), (4, 2)])
def test_authors_write_each_document_as_often_as_the_rules_say(belief, desire):
    written = Household(remarks=2).write([belief] * 40000, [desire] * 40000, np.random.default_rng(0))
    counts = Counter(map(tuple, written.tolist()))
    expected = {tuple(ids(*doc)): p for doc, p in documents_of(*MINDS[3 * belief + desire], 2, 0.9).items()}
    assert set(counts) <= set(expected)
    assert all(abs(counts[doc] - 40000 * p) < 5 * (40000 * p) ** 0.5 for doc, p in expected.items())


@pytest.mark.parametrize(
    ("phrases", "room"),
    [
        (["I would love the tea.", "Please", "go to the shed."], 2),
        (["Please", "go to the attic.", "Please", "go to the shed."], 0),
        (["Please", "I would love the tea.", "go to the shed."], None),
        (["Please", "Please", "go to the shed."], None),
        (["go to the shed."], None),
        (["Please"], None),
        ([], None),
    ],
)
def test_the_listener_heeds_only_a_first_and_well_formed_request(phrases, room):
    assert Household().listen(ids(*phrases)) == room
    assert Household().text(ids("<start>", *phrases)) == " ".join(phrases)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Household(remarks=0), "remarks"),
        (lambda: Household(remarks=2.5), "remarks"),
        (lambda: Household(reliability=1), "reliability"),
        (lambda: Household().write([6], [0], np.random.default_rng(0)), "beliefs from 0 to 5"),
        (lambda: Household().write([0], [-1], np.random.default_rng(0)), "desires from 0 to 2"),
        (lambda: Household().write([0, 1], [0], np.random.default_rng(0)), "as many"),
        (lambda: Household().posterior([0, 1]), "document, position"),
        (lambda: Household().posterior([[0, 17]]), "from 0 to 16"),
        (lambda: Household().posterior([[0.0, 1.0]]), "from 0 to 16"),
        (lambda: Household().posterior([ids(*(f"go to the {room}." for room in ROOMS))]), "No author"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(AgentModelsError, match=message):
        call()
