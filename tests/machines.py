"""Small automata, and the slow and obvious way to find their boundaries."""

import itertools
import math

import networkx as nx
import numpy as np

import agentmodels as am


class Table:
    start = 0

    def __init__(self, table):
        self.table = table

    def moves(self, state):
        return self.table[state]


def random_automaton(seed, states=6, tokens="abc", density=0.75):
    rng = np.random.default_rng(seed)
    return Table(
        {
            state: {token: int(rng.integers(states)) for token in tokens if rng.random() < density}
            for state in range(states)
        }
    )


class Corridor:
    """Neighbouring cells allow the same next token, and differ only further on."""

    start = 0

    def __init__(self, cells=6):
        self.cells = cells

    def moves(self, cell):
        return {way: to for way, to in {"L": cell - 1, "R": cell + 1}.items() if 0 <= to < self.cells}


def grid_town(side=4):
    return am.Streets.from_graph(nx.grid_2d_graph(side, side))


def legal(world, state, tokens):
    for token in tokens:
        if token not in world.moves(state):
            return False
        state = world.moves(state)[token]
    return True


def brute_boundary(world, a, b, length, tokens="abc"):
    words = (word for n in range(1, length + 1) for word in itertools.product(tokens, repeat=n))
    return {w for w in words if legal(world, a, w) and not legal(world, b, w) and legal(world, b, w[:-1])}


def is_nan(score):
    return score.used == 0 and all(map(math.isnan, (score.value, score.low, score.high)))
