"""Seconds to rebuild Manhattan from each model's 6,400 released routes: the median of three."""

import statistics
import timeit
from functools import partial

import agentmodels as am
from agentmodels import _cache

_cache.fetch = lambda key: None  # or the second try would find the first in the cache

for model in ("shortest", "noisy", "walk"):
    streets = am.datasets.manhattan(model, data="published")
    routes = am.datasets.manhattan_routes(model, data="published").route
    seconds = timeit.repeat(partial(streets.implied_map, routes), number=1, repeat=3)
    print(f"{model}: {statistics.median(seconds):.1f} s for {len(routes):,} routes")
