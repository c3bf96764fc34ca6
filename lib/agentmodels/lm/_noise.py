"""How far rounding alone moves a score when a model's activations are edited."""

from collections.abc import Sequence

import numpy as np
import torch

from agentmodels.lm._engine.edits import Edit
from agentmodels.lm._engine.engine import Engine
from agentmodels.lm._engine.scoring import Pair

# As a share of a typical activation: far too small to matter, and enough to tip some roundings.
_NUDGE = 1e-3
_NUDGES, _QUANTILE = 2, 0.95


def noise_floor(engine: Engine, pairs: Sequence[Pair]) -> float:
    """The change in score, in nats, that 95% of pairs stay under when the first layer is barely nudged."""
    ids = pairs[0].ids
    ((_, state),) = engine.read([ids], engine.sites.find_all("residual", [0]), [[len(ids) - 1]], ())
    nudges = np.random.default_rng(0).normal(
        0, _NUDGE * float(state.abs().median()), (_NUDGES, state.numel())
    )
    plain = engine.score(pairs, ())
    moved = [
        engine.score(pairs, [Edit("residual", 0, "all", tuple(each))]) - plain for each in nudges.tolist()
    ]
    return float(torch.cat(moved).abs().quantile(_QUANTILE))
