"""The first chapter must find authors in a network that has met some, and in no other."""

import pytest
from chapters import execute
from planting import replay, supported

from agentmodels.analysis._wording import is_claim

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_encyclopedia_finds_authors_only_where_there_are_some():
    book, found = execute("encyclopedia")
    claims = {"consistent_writing", "author_posterior", "author_steering", "author_switch"}
    assert {id for id, finding in found.items() if is_claim(finding)} == claims
    assert claims - {"consistent_writing"} <= supported(found)
    assert found["consistent_writing"].value == pytest.approx(2 / 3, abs=0.15)
    for steering in (found["author_steering"], found["author_switch"]):
        assert (steering.n, steering.counts) == (8, "seeds") and steering.value > 0.7
    assert found["author_switch"].controls["no edit"] < 0.05
    assert found["samples_o"].controls["the shuffled-corpus LSTM"] > 0.9
    assert found["author_probe"].value > 0.93 and found["author_probe"].controls["the untrained LSTM"] > 0.6

    # Each outcome is that of the texts beside it.
    world, items = book["world"], book["run"]._findings["author_switch"].items
    of_a, of_b = ({world.text([token])[:-1] for token in held.nonzero()[0]} for held in world.asserts[:2])
    for row in items.itertuples():
        read, written = (
            {part.strip() for part in text.split(".")[:-1]} for text in (row.stimulus, row.response)
        )
        assert read <= of_b and row.outcome == (bool(written) and written <= of_a)

    # A network that has met no authors earns none of the claims.
    for study in book["studies"]:
        study.nets["the LSTM"] = study.nets["the shuffled-corpus LSTM"]
    book["run"]._findings.clear()
    assert not replay(book, "writing", "reading", "editing") & claims
