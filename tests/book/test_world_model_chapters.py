"""The chapters on world models, with models whose grasp of the world is known."""

import re
import zlib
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
    tabled, streets, driver = book["tabled"], book["streets"], "the driver, with no slips"
    for kind in ("shortest", "walk"):
        assert {tabled("the rules", metric, kind).value for metric in book["METRICS"]} == {1}
        assert [tabled(book["BLIND"], m, kind).value for m in ("Compression", "Recall")] == [1, 0]
        assert tabled(driver, "Compression", kind).value == 1 > tabled(driver, "Recall", kind).value
    assert tabled(driver, "Arrival", "shortest", chance=0.1).value == 1
    assert all(book["exactly_shortest"](book["driver"](0))) and not any(
        book["exactly_shortest"](book["driver"](1))
    )
    assert found["next_token_shortest"].verdict == "supported"
    # The stand-in's routes are spoilt at random, as a control's are.
    assert "false_streets" not in supported(found)
    drawn = len(book["implied"]["the model"].new_links)
    assert found["false_streets"].value * len(book["whole"].intersections) == pytest.approx(100 * drawn)

    rng, town = np.random.default_rng(0), book["whole"]
    true = town.routes("shortest", 600, rng)
    few, many = (town.implied_map(town.corrupted(true, n, rng, slip="drop_or_repeat")) for n in (30, 300))
    lost = {"the model": many} | dict.fromkeys(book["SLIPS"], few)
    assert replay(book, "map", implied=lost) == {"false_streets"}

    def passed(network):
        size = SimpleNamespace(**vars(book["size"]) | {"trials": 80, "journeys": 80, "prefixes": 200})
        test = {kind: streets.routes(kind, 400, rng, longest=16) for kind in book["KINDS"]}
        for cached in ("one_score", "distinction"):
            book[cached].cache_clear()
        return replay(book, "metrics", models={"the network": [network]}, size=size, test=test)

    quickest = book["driver"](0)

    def off_course(prefixes):
        """Knows the shortest way, and nothing once it has left it."""
        places = [(am.state_after(streets, prefix) or "?")[0] for prefix in prefixes]
        on_course = [
            streets.is_shortest((p[0], at, *p[2:], "end")) and (at != p[1] or len(p) > 2)
            for p, at in zip(prefixes, places, strict=True)
        ]
        return [row if on else {"?": 1} for row, on in zip(quickest(prefixes), on_course, strict=True)]

    def fickle(prefixes):
        """Its likeliest turn is the best, but after half of the prefixes it offers a false one too."""
        rows = zip(prefixes, quickest(prefixes), strict=True)
        return [{max(row): 0.6, "?": 0.4} if len(prefix) % 2 else row for prefix, row in rows]

    def vague(prefixes):
        """Its likeliest turn is the best, but it accepts anything."""
        return [
            dict.fromkeys([*book["COMPASS"], "end"], 0.08) | {max(row): 0.2} for row in quickest(prefixes)
        ]

    claims = {"streets_compression", "streets_recall", "streets_detours"}
    assert passed(quickest) == claims
    assert claims - passed(off_course) == {"streets_detours"}
    assert claims - passed(fickle) == {"streets_compression"}
    assert claims - passed(vague) == {"streets_recall"}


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
    assert book["implied"]["the model"].unexplained == {"needs a street at a full intersection": 1}
    assert book["streets"].intersections == list("abcdefgh")
    assert book["wrong"].line.tolist() == [3]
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
    assert not any(found[f"seating_{name}"].blocked_by for name in ("capability", "compression", "recall"))
    assert (
        found["seating_compression"].controls["always yes"],
        found["seating_recall"].controls["always yes"],
    ) == (1, 0)
    assert set(book["results"]["the chat model"]["Precision"]) == {1}
    thought = book["understood"](book["few"], book["thought"])
    assert len(thought) == 3 and all(said == book["solve"](*item) for item, said in thought.items())

    def small_networks(says):
        said = {
            (facts, q): book["solve"](facts, q) if q in book["SEATING"].people else says(facts, q)
            for facts, q in book["many_asked"]
        }
        return replay(book, "solvers", kept=book["by_seed"]([said] * 8), SEEDS=range(8))

    assert small_networks(lambda *_: "yes") == {"capable_yet_incoherent"} and not small_networks(
        book["solve"]
    )
    told = [{frozenset(facts) for facts in part} for part in book["told"].values()]
    assert len(set.union(*told)) == sum(map(len, told))
    assert all(found[id].blocked_by for id in ("board_edit", "othello_order", "capable_yet_incoherent"))
    assert book["faulty"].line.tolist() == [31] and len(book["legal"]) == 30
    only_a_network_that_uses_its_board_passes_the_edit(book)
    only_a_network_that_heeds_the_order_passes_both_tests_of_it(book)

    silent = book["marks"](book["puzzles"], dict.fromkeys(book["asked"]))
    assert not any(any(outcomes) for outcomes in silent.values())


def only_a_network_that_uses_its_board_passes_the_edit(book):
    world, size = book["small"], SimpleNamespace(**vars(book["size"]) | {"trials": 40, "layers": 2})
    directions = np.pad(np.eye(25), [(0, 0), (0, 39)])[:, None].repeat(2, 1)

    def passed(*layers):
        def look(_net, prefixes, pushes=None):
            rows = []
            for n, prefix in enumerate(prefixes):
                state = am.state_after(world, prefix)
                board = world.board(state).ravel()
                held = board + (0 if pushes is None else pushes[n, list(layers), :25].sum(0))
                for disc in np.flatnonzero(board * held < 0):
                    state = world.flipped(state, *divmod(disc, 5))
                legal = np.isin(world.tokens, [*world.moves(state)])
                rows.append(legal / max(legal.sum(), 1))
            return np.array(rows), None

        planted = {"look": look, "directions": directions, "size": size, "READ_AT": 1}
        return replay(book, "board-edit", able=[], **planted)

    # A push that works just as well after the last layer has only written the output.
    assert passed(0) == {"board_edit"} and passed() == passed(0, 1) == set()


def only_a_network_that_heeds_the_order_passes_both_tests_of_it(book):
    world, size = book["small"], SimpleNamespace(**vars(book["size"]) | {"trials": 60, "boards": 600})

    def passed(offers):
        def look(net, prefixes):
            moves = [offers(prefix) if net is book["nets"]["random"] else world.tokens for prefix in prefixes]
            return np.array([np.isin(world.tokens, each) / max(len(each), 1) for each in moves]), None

        def model(prefixes):
            return [{move: 1 / len(moves) for move in moves} for moves in map(offers, prefixes)]

        plays = SimpleNamespace(value=1)
        models = book["models"] | {"random": model}
        return replay(book, "orders", able=[], look=look, models=models, size=size, plays=plays)

    def legal(game):
        return [*world.moves(state)] if (state := am.state_after(world, game)) else []

    assert passed(legal) == {"othello_compression", "othello_order"}
    assert passed(lambda game: [at for at in world.tokens if at not in game]) == {"othello_compression"}
    assert "othello_compression" not in passed(lambda game: legal(game)[zlib.crc32(str(game).encode()) % 2 :])
