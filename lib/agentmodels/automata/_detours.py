"""Letting a model write whole sequences, alone or while being pushed off its course."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.automata._models import SequenceModel, as_model, in_parts
from agentmodels.automata._predictions import Predictions
from agentmodels.automata._prefixes import random_walks
from agentmodels.automata._score import TOO_LONG, Failure, Outcome, Score, summarise
from agentmodels.automata._world import Prefix, Rules, Sequences, World, as_prefixes, require_counts

KINDS = ("random", "least_likely", "second_most_likely")


class Traversal(NamedTuple):
    valid: Score
    directness: Score
    """Among the valid ones, the fewest tokens that would do as a share of those written."""


def complete(
    world: World,
    model: Any,
    prompts: Sequences,
    *,
    sample: bool = False,
    max_length: int = 100,
    seed: int = 0,
) -> list[Prefix]:
    """Each prompt with what the model writes after it, legal or not: its likeliest tokens, or a sample.

    Writing stops at the world's end token, where the world has no more moves, or at `max_length` in all.
    """
    require_counts(max_length=max_length, seed=seed)
    rules, model = Rules(world), as_model(model)
    written, most = as_prefixes(prompts, "prompts"), _most_tokens(model, max_length)
    for part in in_parts(range(len(written)), model._batch_size, "Writing", "sequences"):
        predict, rngs = model._session(), {row: np.random.default_rng([seed, row]) for row in part}
        live = list(part)
        while live := [row for row in live if len(written[row]) < most and not rules.finished(written[row])]:
            found = predict([written[row] for row in live])
            tokens = found.sample([rngs[row].random() for row in live]) if sample else found.likeliest()
            chosen = {row: token for row, token in zip(live, tokens, strict=True) if token is not None}
            for row, token in chosen.items():
                written[row] += (token,)
            live = list(chosen)
    return written


def traversal(
    world: World,
    model: Any,
    *,
    prompts: Sequences | None = None,
    trials: int = 100,
    max_length: int = 100,
    seed: int = 0,
) -> Traversal:
    """`detours` with none forced: whether the model's likeliest tokens finish the task, and how directly."""
    rules = Rules(world)
    starts, written, valid = _drive(rules, as_model(model), prompts, trials, 0.0, KINDS[0], max_length, seed)

    def directness(start: Prefix, whole: Prefix, outcome: Outcome) -> Outcome:
        if rules.distance is None:
            return "the world has no distance_to_goal"
        if outcome != 1:
            return outcome if isinstance(outcome, str) else "the sequence is not valid"
        return rules.distance(rules.state(start)) / (len(whole) - len(start))

    shares = list(map(directness, starts, written, valid))
    roundabout = [
        Failure(n, (starts[n],), written[n][len(starts[n]) :], "There is a shorter way.")
        for n, share in enumerate(shares)
        if not isinstance(share, str) and share < 1
    ]
    lost = _lost(rules, starts, written, valid)
    given = [(start,) for start in starts]
    return Traversal(
        summarise(valid, failures=lost, given=given), summarise(shares, failures=roundabout, given=given)
    )


def detours(
    world: World,
    model: Any,
    *,
    probability: float = 0.1,
    kind: str = "random",
    prompts: Sequences | None = None,
    trials: int = 100,
    max_length: int = 100,
    seed: int = 0,
) -> Score:
    """The share of sequences that stay valid when, with `probability`, a legal token is forced at a step.

    `kind` is "random", or the model's "least_likely" or "second_most_likely" legal token. The end token is
    never forced, nor one that puts the goal out of reach within `max_length`. Valid means legal throughout,
    and at the goal if the world has one. The first `trials` prompts are used: by default, random ones.
    """
    if kind not in KINDS:
        raise unknown("kind of detour", kind, KINDS)
    if not 0 <= probability <= 1:
        raise AgentModelsError(f"probability must lie from 0 to 1, not {probability!r}.")
    rules = Rules(world)
    starts, written, valid = _drive(
        rules, as_model(model), prompts, trials, probability, kind, max_length, seed
    )
    lost, given = _lost(rules, starts, written, valid), [(start,) for start in starts]
    return summarise(valid, starts if rules.prompt_length else None, failures=lost, given=given)


def _lost(rules: Rules, starts: list[Prefix], written: list[Prefix], valid: list[Outcome]) -> list[Failure]:
    return [
        Failure(
            trial, (start,), whole[len(start) :],
            "The last token is not legal." if rules.state(whole) is None else "The model does not finish.",
        )
        for trial, (start, whole) in enumerate(zip(starts, written, strict=True))
        if not valid[trial]
    ]  # fmt: skip


def _most_tokens(model: SequenceModel, max_length: int) -> int:
    return int(min(max_length, model._context + 1))


def _drive(
    rules: Rules,
    model: SequenceModel,
    prompts: Sequences | None,
    trials: int,
    probability: float,
    kind: str,
    max_length: int,
    seed: int,
) -> tuple[list[Prefix], list[Prefix], list[Outcome]]:
    """The prompts, what each grew into, and whether that is valid."""
    require_counts(trials=trials, max_length=max_length, seed=seed)
    if prompts is None:
        prompts = random_walks(rules.world, trials, rules.shortest_prefix, seed=seed)
    starts = as_prefixes(prompts, "prompts")
    if illegal := [index for index, start in enumerate(starts) if rules.state(start) is None]:
        raise AgentModelsError(f"prompts[{illegal[0]}] is not legal. Correct it or leave it out.")
    # With nothing left to chance, a prompt that came twice would be the same trial twice.
    starts = (starts if probability else list(dict.fromkeys(starts)))[:trials]
    most, written = _most_tokens(model, max_length), list(starts)
    results: dict[int, Outcome] = {
        row: reason for row, start in enumerate(starts) if (reason := _pointless(rules, start, most))
    }
    for part in in_parts(
        [row for row in range(len(starts)) if row not in results], model._batch_size, "Driving"
    ):
        predict, rngs = model._session(), {row: np.random.default_rng([seed, row]) for row in part}
        while live := [row for row in part if row not in results]:
            found = predict([written[row] for row in live])
            for place, (row, token) in enumerate(zip(live, found.likeliest(), strict=True)):
                chance, pick = rngs[row].random(2)
                if chance < probability and (turns := _turns(rules, written[row], most)):
                    token = _forced(turns, kind, pick, found, place)
                written[row] += () if token is None else (token,)
                if (verdict := False if token is None else _verdict(rules, written[row], most)) is not None:
                    results[row] = verdict
    return starts, written, [results[row] for row in range(len(starts))]


def _pointless(rules: Rules, start: Prefix, most: int) -> str | None:
    if len(start) >= most:
        return f"{TOO_LONG}, or than max_length"
    if rules.distance and rules.distance(rules.state(start)) > most - len(start):
        return "the goal is out of reach"
    return None if _verdict(rules, start, most) is None else "the prompt leaves nothing to do"


def _verdict(rules: Rules, written: Prefix, most: int) -> bool | None:
    """None while it is still open."""
    if (state := rules.state(written)) is None:
        return False
    if rules.distance and rules.distance(state) == 0:
        return True
    return rules.distance is None if len(written) >= most or rules.finished(written) else None


def _turns(rules: Rules, written: Prefix, most: int) -> list[str]:
    moves, left = rules.moves(rules.state(written)), most - len(written) - 1
    tokens = [token for token in sorted(moves) if token != rules.end]
    return [token for token in tokens if rules.distance is None or rules.distance(moves[token]) <= left]


def _forced(turns: Sequence[str], kind: str, pick: float, found: Predictions, row: int) -> str:
    if kind == "random":
        return turns[int(pick * len(turns))]
    ranked = sorted(turns, key=lambda token: -found.of(row, token))
    return ranked[-1] if kind == "least_likely" else ranked[:2][-1]
