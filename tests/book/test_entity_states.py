"""The chapter on entity states must find what is planted, and nothing in random weights."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tiny
from chapters import execute
from planting import replay, saved_findings

import agentmodels as am

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.fixture
def model(tmp_path):
    return str(tiny.save(tmp_path / "model", "llama", max_position_embeddings=1024))


def test_entity_states(tmp_path, model):
    book, found = execute("entity_states", t5=str(tiny.save_t5(tmp_path / "t5")), model=model)
    assert found["next_instruction_loss"].verdict == "supported"
    assert all(
        found[id].blocked_by for id in ("beakers_non_trivial", "splice", "small_splice", "small_tracking")
    )
    assert found["beakers_non_trivial"].controls["nothing changed"] == 0

    def spelled(states):
        return np.array(
            [
                [[held[i : i + 1] == c for i in range(4) for c in "roygpb"] for held in state]
                for state in states
            ]
        )

    current, stale = ({k: spelled(v[when]) for k, v in book["cases"].items()} for when in ("now", "start"))
    assert book["hits"](current)[book["hard"]].mean() > 0.8 and book["hits"](stale)[book["hard"]].mean() < 0.2

    # A network that knows the rules and encodes the beakers is not blocked.
    cases = pd.concat(book["cases"].values())
    states = dict(zip(cases.context, cases.now, strict=True))

    def read(texts, _):
        return spelled([states.get(text, [""] * 7) for text in texts])

    def generate(texts, splices, **_):
        written = []
        for case, splice in zip(book["repeated"], splices or [("", "")] * len(texts), strict=True):
            first, second = case["legal"]
            heeded = book["ORDINALS"][case["places"][1]] in splice[1]
            written.append(book["INSTRUCTIONS"][np.argmax(first & (second == heeded))])
        return written

    replay(book, "t5", tuned=SimpleNamespace(read=read, generate=generate))
    saved = saved_findings("entity_states")
    assert saved["splice"].value == 1 and saved["splice"].controls["no splice"] == 0
    assert saved["beakers_non_trivial"].value > 0.8 and not saved["beakers_non_trivial"].blocked_by

    # Amount and colour, coded apart as a description gives them, are enough to rebuild a full beaker.
    def apart(states):
        return np.array(
            [
                [[len(held) == n for n in range(5)] + [held[:1] == c for c in "roygpb"] for held in state]
                for state in states
            ]
        )

    pure = np.array([len(set(held)) == 1 and len(held) == 4 for held in book["now"]["test"]])
    assert book["hits"]({k: apart(v.now) for k, v in book["cases"].items()})[pure].mean() > 0.9

    values = np.array(["true", "false", "unknown"])
    known = {
        k: (v.to_numpy(str)[..., None] == values).reshape(len(v), 1, -1) for k, v in book["truth"].items()
    }
    planted = book["facts_read"]({k: v.repeat(6, 1) for k, v in known.items()})
    assert (planted == book["truth"]["test"]).to_numpy().mean() > 0.8

    for case, forbidden in zip(book["emptying"], book["forbidden"], strict=True):
        assert [legal[book["INSTRUCTIONS"].index(forbidden)] for legal in case["legal"]] == [True, False]
        first, second = (drain.split()[-2] for drain in case["drains"])
        assert first != book["t5_inputs"]([case], "the splice")["splices"][0][1].split()[1] == second

    # Only a decoder that knows the new amount passes. Shunning the beaker is not enough.
    def marked(state_of):
        legal = book["allowed"](map(state_of, book["trials"]))
        return book["drains_what_is_left"](legal / legal.sum(1, keepdims=True)).mean()

    def shunning(case):
        return tuple("" if n == case["places"][1] else held for n, held in enumerate(case["mixed"]))

    assert [*map(marked, [lambda case: case["mixed"], lambda case: case["start"], shunning])] == [1, 0, 0]


def test_a_small_network_learns_the_rules_and_follows_one_kind_of_splice():
    sizes = {"small_seeds": 1, "small_steps": 1500, "splices": 60}
    book, found = execute("entity_states", through="small", sizes=sizes)
    assert found["small_legal"].value > 0.9 > found["small_legal"].controls["heeding only the opening"]
    splice = found["small_splice"]
    assert max(splice.value, splice.controls["the donor's instruction"]) > 0.3 > splice.controls["no splice"]
    tracking = found["small_tracking"]
    assert tracking.value > max(*tracking.controls.values(), tracking.controls["the best guess"] + 0.3)

    # Every instruction that is ever legal can be written, and training scores nothing of the context.
    states = book["walks"]["test"].now
    assert book["allowed"](states).sum(1).tolist() == [len(am.worlds.Alchemy.moves(s)) for s in states]
    assert book["rows"][book["scored"]].max() < len(book["INSTRUCTIONS"])


def test_amounts_are_read_only_from_descriptions_that_hold_them():
    book, _ = execute("entity_states", through="small", sizes={"small_seeds": 1, "test_episodes": 60})

    def accuracy(amounts, along=0):
        rows = pd.concat(book["walks"].values())
        codes = np.eye(5)[book["amounts"](rows[amounts])].reshape(-1, 7, 5)
        known = dict(zip(map(tuple, rows.ids), codes, strict=True))
        book["encoded"] = lambda _, ids: np.array([known[tuple(each)] for each in ids])
        return np.mean(book["read_hard"](None, along)[0] == book["due"])

    guess = np.mean(book["guesses"]["the best guess"] == book["due"])
    assert accuracy("now") > 0.95 and max(accuracy("start"), accuracy("now", along=3)) < guess + 0.1


def test_a_users_episodes_replace_scone(tmp_path):
    am.datasets.alchemy(data="builtin")
    lines = (tmp_path / "cache" / "builtin" / "alchemy" / "test.tsv").read_text().splitlines()
    (path := tmp_path / "mine.tsv").write_text("\n".join(lines[:3]))
    book, found = execute(
        "entity_states", t5=str(tiny.save_t5(tmp_path / "t5")), through="t5", episodes=str(path)
    )
    assert [len(rows) for rows in book["cases"].values()] == [1, 1, 1] and not found["beakers_all"].published
