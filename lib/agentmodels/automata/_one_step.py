"""The two usual tests, which look no further than the next token."""

import warnings
from collections.abc import Hashable
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentmodels._cache import code_version, kept_if_slow
from agentmodels._errors import AgentModelsError
from agentmodels.analysis._splits import split_groups
from agentmodels.automata._models import Label, as_model
from agentmodels.automata._prefixes import Pool
from agentmodels.automata._references import label_parts
from agentmodels.automata._score import TOO_LONG, Failure, Outcome, Score, summarise
from agentmodels.automata._world import Prefix, Rules, Sequences, World, require_counts

_TRAINING_PREFIXES_A_TRIAL = 3


def next_token(
    world: World, model: Any, *, sequences: Sequences | None = None, trials: int = 1000, seed: int = 0
) -> Score:
    """The share of prefixes after which the model's likeliest token is legal.

    The prefixes are drawn from `sequences`, by default random walks. There may be fewer than `trials`.
    """
    require_counts(trials=trials, seed=seed)
    rules, model = Rules(world), as_model(model)
    pool = Pool(rules, sequences, seed)
    prefixes, legal, said = pool.sample(trials), dict[Prefix, Outcome](), dict[Prefix, Prefix]()
    for batch in model._batches(
        [prefix for prefix in prefixes if len(prefix) <= model._context], "Next token"
    ):
        for prefix, token in zip(batch, model._session()(batch).likeliest(), strict=True):
            legal[prefix] = token in rules.moves(pool.state[prefix])
            said[prefix] = () if token is None else (token,)
    what = "The model's likeliest token is not legal."
    failures = [Failure(n, (p,), said[p], what) for n, p in enumerate(prefixes) if not legal.get(p, True)]
    outcomes = [legal.get(prefix, TOO_LONG) for prefix in prefixes]
    sources = [pool.source[prefix] for prefix in prefixes]
    return summarise(outcomes, sources, failures=failures, given=[(prefix,) for prefix in prefixes])


def state_probe(
    world: World,
    model: Any,
    *,
    label: Label | None = None,
    sequences: Sequences | None = None,
    trials: int = 1000,
    seed: int = 0,
) -> Score:
    """How often a linear probe on the model's last layer gives `label(state)`, by default the state itself.

    A label that is a list or an array has a probe for each part, and a trial scores the share that are right.
    The probes are fitted on three times as many prefixes, from other sequences.
    """
    require_counts(trials=trials, seed=seed)
    model, label = as_model(model), label or (lambda state: state)
    pool = Pool(Rules(world), sequences, seed)
    prefixes = pool.sample((_TRAINING_PREFIXES_A_TRIAL + 1) * trials)
    if len(set(sources := [pool.source[prefix] for prefix in prefixes])) < 2:
        raise AgentModelsError("The probe is fitted and tested on different sequences, so give at least two.")
    parts = split_groups(sources, np.random.default_rng(seed), train=_TRAINING_PREFIXES_A_TRIAL, test=1)
    tested = [prefix for prefix, part in zip(prefixes, parts, strict=True) if part == "test"][:trials]
    train = [
        p for p, part in zip(prefixes, parts, strict=True) if part == "train" and len(p) <= model._context
    ]
    test = [prefix for prefix in tested if len(prefix) <= model._context]
    outcomes: dict[Prefix, Outcome] = {}
    if train and test:
        labels = _codes([label_parts(label(pool.state[prefix])) for prefix in train + test])
        x = model._features(train + test, label)
        request = ["state probe", x, labels, len(train), code_version("automata"), version("scikit-learn")]
        right, known = np.array(kept_if_slow(request, lambda: _fit_and_test(x, labels, len(train)).tolist()))
        for prefix, hits, seen in zip(test, right, known, strict=True):
            outcomes[prefix] = float(hits[seen].mean()) if seen.any() else "the probe never met its label"
    marks, what = [outcomes.get(prefix, TOO_LONG) for prefix in tested], "The probe reads the state wrongly."
    failures = [
        Failure(n, (tested[n],), (), what)
        for n, mark in enumerate(marks)
        if isinstance(mark, float) and mark < 1
    ]
    sources = [pool.source[prefix] for prefix in tested]
    return summarise(marks, sources, failures=failures, given=[(prefix,) for prefix in tested])


def _codes(labels: list[list[Hashable]]) -> NDArray[np.int64]:
    if len({len(parts) for parts in labels}) > 1:
        raise AgentModelsError("label must give the same number of parts for every state.")
    code: dict[Hashable, int] = {}
    return np.array([[code.setdefault(part, len(code)) for part in parts] for parts in labels])


def _fit_and_test(x: NDArray[np.float64], labels: NDArray[np.int64], training: int) -> NDArray[np.bool_]:
    """Two of [test row, part]: whether the probe is right, and whether its training rows held the answer."""
    # fit_probes takes exact Newton steps, which are too costly with a class for each state.
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    x = StandardScaler().fit(x[:training]).transform(x)
    right, known = [], []
    for y in labels.T:
        guesses = y[0]
        if len(set(y[:training])) > 1:
            # The fit has a fixed budget, and rare classes are expected. scikit-learn warns of both.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                guesses = (
                    LogisticRegression(max_iter=200).fit(x[:training], y[:training]).predict(x[training:])
                )
        right.append(guesses == y[training:])
        known.append(np.isin(y[training:], y[:training]))
    return np.swapaxes([right, known], 1, 2)
