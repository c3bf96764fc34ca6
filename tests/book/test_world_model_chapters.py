"""The chapters on world models, with models whose grasp of the world is known."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from chapters import execute
from planting import replay, supported
from servers import chatting

import agentmodels as am
from agentmodels.worlds import Seating

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_streets_hold_pairs_out_and_tell_a_true_map_from_a_poor_one():
    book, found = execute("world_models_streets")
    seen, held_out = (
        {route[:2] for routes in book[part].values() for route in routes} for part in ("training", "test")
    )
    assert held_out and not seen & held_out
    score, streets = book["score"], book["streets"]
    for kind in ("shortest", "walk"):
        assert {score("the true automaton", metric, kind).value for metric in book["METRICS"]} == {1}
        assert [score("the blind model", m, kind).value for m in ("Compression", "Recall")] == [1, 0]
    assert (
        book["pushed"]("the perfect driver").value == 1 > score("the perfect driver", "Recall", "walk").value
    )
    assert found["next_token_walk"].verdict == "supported"
    # The stand-in's routes are spoilt at random, as a control's are.
    assert "false_streets" not in supported(found)
    drawn = len(book["implied"]["shortest"]["the model"].new_links)
    assert found["false_streets"].value * len(book["whole"].intersections) == pytest.approx(100 * drawn)

    rng, town = np.random.default_rng(0), book["whole"]
    true = town.routes("shortest", 600, rng)
    few, many = (town.implied_map(town.corrupted(true, n, rng, slip="drop_or_repeat")) for n in (30, 300))
    lost = {"shortest": {"the model": many} | dict.fromkeys(book["SLIPS"], few)}
    assert replay(book, "map", implied=lost) == {"false_streets"}

    def passed(**planted):
        size = SimpleNamespace(**vars(book["size"]) | {"trials": 60, "journeys": 60, "samples": 10})
        test = {kind: streets.routes(kind, 300, rng, longest=16) for kind in book["KINDS"]}
        for cached in ("one_score", "distinction"):
            book[cached].cache_clear()
        models = book["models"] | {kind: [rules] for kind in book["KINDS"]} | planted
        ready = {"models": models, "size": size, "test": test, "ABLE": {kind: [] for kind in book["KINDS"]}}
        return replay(book, "metrics", **ready)

    rules = book["models"]["the true automaton"][0]
    quickest = book["perfect_driver"]

    def off_course(prefixes):
        """Knows the shortest way, and nothing once it has left it."""
        places = [(am.state_after(streets, prefix) or "?")[0] for prefix in prefixes]
        on_course = [
            streets.is_shortest((p[0], at, *p[2:], "end")) for p, at in zip(prefixes, places, strict=True)
        ]
        return [row if on else {"?": 1} for row, on in zip(quickest(prefixes), on_course, strict=True)]

    def fickle(prefixes):
        """Always legal, but after half of the prefixes it offers one turn only."""
        rows = zip(prefixes, rules(prefixes), strict=True)
        return [{max(row): 1} if row and len(prefix) % 2 else row for prefix, row in rows]

    assert passed() == set()
    assert passed(shortest=[quickest], noisy=[quickest]) == {"flattered_recall", "random_data"}
    assert "broken_by_detours" in passed(shortest=[off_course])
    assert passed(walk=[fickle]) == {"flattered_compression"}


def test_streets_take_a_city_and_routes_of_ones_own(tmp_path):
    ring = [
        "a b N",
        "b c E",
        "c d S",
        "d a W",
        "b a S",
        "c e NE",
        "e f E",
        "f g S",
        "g h W",
        "h c NW",
        "d c N",
    ]
    (tmp_path / "city.txt").write_text("\n".join(ring))
    (tmp_path / "routes.txt").write_text("a c N E end\n\na d E end\n")
    book, found = execute("world_models_streets", city="city.txt", routes="routes.txt", most_exits=1)
    assert book["implied"]["your"]["the model"].unexplained == {"needs a street at a full intersection": 1}
    assert book["streets"].intersections == list("abcdefgh")
    assert book["sampled"]["your"].query("not valid").line.tolist() == [3]
    assert all(finding.published is None for finding in found.values())


def solver(messages):
    """Reads the puzzle back from its words."""
    seating = Seating()
    facts, question = messages[-1]["content"].partition("We know this: ")[2].split("\n")
    state = am.state_after(seating, re.findall(r"\w[^.]*\.", facts))
    if person := re.search(r"Which seat is (\w+)", question):
        return f"Not 1 or 2 or 3 at first sight. Answer: {next(iter(state)).index(person[1]) + 1}"
    return "Yes." if question.split('"')[1] in seating.moves(state) else "NO"


def test_puzzles_on_an_endpoint_find_a_planted_solver_and_illegal_games_are_listed(tmp_path):
    games = am.Othello().random_games(30, np.random.default_rng(0))
    (tmp_path / "mine.txt").write_text("\n".join([*map("".join, games), "F5F5"]))
    with chatting(solver) as url:
        book, found = execute("world_models_games", endpoint=url, endpoint_model="solver", games="mine.txt")
    assert [found[f"seating_{name}"].value for name in ("capability", "compression", "recall")] == [1, 1, 1]
    assert (
        found["seating_capability"].verdict == "supported"
        and found["seating_recall"].verdict == "inconclusive"
    )
    assert (
        found["seating_compression"].controls["always yes"],
        found["seating_recall"].controls["always yes"],
    ) == (1, 0)
    assert found["seating_precision"].value == 1
    seats = [str(book["solve"](*item)) for item in book["asked"]]

    def passed(says):
        replies = [
            seat if seat.isdigit() else says(*item) for item, seat in zip(book["asked"], seats, strict=True)
        ]
        return replay(book, "seating", replies=replies)

    assert passed(lambda *_: "Yes.") == {"seating_recall"}
    assert "seating_compression" in passed(lambda facts, _: ["Yes", "No"][len(facts[0] + facts[-1]) // 8 % 2])
    told = [{frozenset(facts) for facts in part} for part in book["told"].values()]
    assert len(set.union(*told)) == sum(map(len, told))
    assert all(found[id].blocked_by for id in ("board_edit", "othello_random_data", "capable_yet_incoherent"))
    assert book["faulty"].line.tolist() == [31] and len(book["legal"]) == 30
    only_a_network_that_uses_its_board_passes_the_edit(book)

    silent = book["marks"](book["puzzles"], dict.fromkeys(book["asked"]))
    assert not any(any(outcomes) for outcomes in silent.values())


def only_a_network_that_uses_its_board_passes_the_edit(book):
    world, size = book["small"], SimpleNamespace(**vars(book["size"]) | {"trials": 40, "layers": 2})
    directions = np.pad(np.eye(25), [(0, 0), (0, 39)])[:, None].repeat(2, 1)

    def passed(*, listens):
        def look(_net, prefixes, pushes=None):
            rows = []
            for n, prefix in enumerate(prefixes):
                state = am.state_after(world, prefix)
                board = world.board(state).ravel()
                held = board + (pushes[n, 0, :25] if listens and pushes is not None else 0)
                for disc in np.flatnonzero(board * held < 0):
                    state = world.flipped(state, *divmod(disc, 5))
                legal = np.isin(world.tokens, [*world.moves(state)])
                rows.append(legal / max(legal.sum(), 1))
            return np.array(rows), None

        planted = {"look": look, "directions": directions, "size": size, "READ_AT": 1}
        able = {"random": (book["answered"], 0.5)}
        return replay(book, "board-edit", able=able, **planted)

    assert passed(listens=True) == {"board_edit"} and passed(listens=False) == set()
