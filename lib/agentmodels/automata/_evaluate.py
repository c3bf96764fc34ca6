"""Every metric at once."""

from typing import Any

from agentmodels.automata._detours import KINDS, detours, traversal
from agentmodels.automata._models import Label, as_model
from agentmodels.automata._myhill_nerode import compression, distinction
from agentmodels.automata._one_step import next_token, state_probe
from agentmodels.automata._score import Score, summarise
from agentmodels.automata._world import Rules, Sequences, World, as_prefixes

_ONE_STEP_TRIALS = 10


def evaluate(
    world: World,
    model: Any,
    *,
    sequences: Sequences | None = None,
    label: Label | None = None,
    trials: int = 100,
    epsilon: float = 0.01,
    seed: int = 0,
) -> dict[str, Score]:
    """Each metric by name, with its other settings at their defaults.

    The next-token test and the probe, which are cheap, get ten times the `trials`. Traversal and detours
    start from the openings of `sequences`.
    """
    rules, model = Rules(world), as_model(model)
    given = None if sequences is None else as_prefixes(sequences, "sequences")
    prompts = given and [sequence[: rules.shortest_prefix] for sequence in given]
    many = _ONE_STEP_TRIALS * trials
    scores = {"next_token": next_token(world, model, sequences=given, trials=many, seed=seed)}
    scores["state_probe"] = (
        state_probe(world, model, label=label, sequences=given, trials=many, seed=seed)
        if model._has_features()
        else summarise(["the model has no features to probe"] * many)
    )
    settings: dict[str, Any] = {"trials": trials, "seed": seed}
    scores["compression"] = compression(world, model, sequences=given, epsilon=epsilon, **settings)
    scores |= distinction(world, model, sequences=given, epsilon=epsilon, **settings)._asdict()
    scores["traversal"], directness = traversal(world, model, prompts=prompts, **settings)
    scores |= {"directness": directness} if rules.distance else {}
    return scores | {
        f"{kind}_detours": detours(world, model, kind=kind, prompts=prompts, **settings) for kind in KINDS
    }
