"""From the texts that `patch` is given to the cells that it fills."""

from collections.abc import Sequence
from numbers import Integral

from agentmodels._errors import AgentModelsError, require_list
from agentmodels.lm._engine.packing import shared_length
from agentmodels.lm._engine.patching import Case
from agentmodels.lm._engine.scoring import Pair
from agentmodels.lm._locating import Locator
from agentmodels.lm._phrases import Phrases, kept
from agentmodels.lm._text import Encoder


def source_ids(encoder: Encoder, context: str, source: str, continuation: str) -> list[int]:
    """Where a scored token takes in the end of the context, the source ends before that token too."""
    (ids, first), alone = encoder.encode_pair(context, continuation), encoder.encode(context)
    if ids[:first] == alone:
        return encoder.encode(source)
    ids, first = encoder.encode_pair(source, continuation)
    return ids[:first]


def cases_for(
    encoder: Encoder,
    texts: tuple[list[str], list[str]],
    pairs: Sequence[Pair],
    sources: Sequence[list[int]],
    positions: Sequence[int] | None,
    phrases: tuple[Phrases, Phrases],
) -> list[Case]:
    """`texts` and `phrases` are the contexts', and then the sources'."""
    if not pairs:
        raise AgentModelsError("There is nothing to patch. Give at least one context.")
    ours, theirs = map(kept, phrases)
    if ours is None:
        if theirs is not None:
            raise AgentModelsError("Give phrases too, which say where in each context the source's go.")
        return _by_position(encoder, pairs, sources, positions)
    if positions is not None:
        raise AgentModelsError("Give positions or phrases, and not both.")
    into = Locator(encoder, texts[0], [pair.first for pair in pairs]).spans(ours)
    taken = Locator(encoder, texts[1], list(map(len, sources))).spans(ours if theirs is None else theirs)
    return [
        Case(pair, tuple(source), (spans,))
        for pair, source, spans in zip(pairs, sources, zip(into, taken, strict=True), strict=True)
    ]


def _by_position(
    encoder: Encoder, pairs: Sequence[Pair], sources: Sequence[list[int]], positions: Sequence[int] | None
) -> list[Case]:
    if positions is None:
        _require_aligned(encoder, pairs, sources)
    wanted = range(pairs[0].first) if positions is None else require_list(positions, "positions", "indices")
    if not wanted or not all(isinstance(position, Integral) for position in wanted):
        raise AgentModelsError("positions must be a list of whole numbers, such as [3, -1].")
    cases = []
    for number, (pair, source) in enumerate(zip(pairs, sources, strict=True)):
        if outside := [p for p in wanted if not -(room := min(pair.first, len(source))) <= p < room]:
            raise AgentModelsError(
                f"There is no position {outside[0]} in pair {number}: its context has {pair.first} tokens, "
                f"and its source {len(source)}."
            )
        spans = tuple(((int(p) % pair.first,), (int(p) % len(source),)) for p in wanted)
        cases.append(Case(pair, tuple(source), spans))
    return cases


def _require_aligned(encoder: Encoder, pairs: Sequence[Pair], sources: Sequence[list[int]]) -> None:
    advice = "Reword them to be equally long, or give phrases, or positions such as [-1]."
    for number, ((ids, length), source) in enumerate(zip(pairs, sources, strict=True)):
        if length != len(source):
            part = shared_length(ids[:length], source)
            ours, theirs = (
                [encoder.decode([token], special=True) for token in each[part : part + 6]]
                for each in (ids[:length], source)
            )
            raise AgentModelsError(
                f"contexts[{number}] has {length} tokens and its source {len(source)}. They part at "
                f"token {part}, after {encoder.decode(ids[max(part - 6, 0) : part])!r}: {ours} against "
                f"{theirs}. {advice}"
            )
        if length != pairs[0].first:
            raise AgentModelsError(
                f"contexts[{number}] has {length} tokens and contexts[0] has {pairs[0].first}. "
                f"Patch them one at a time. Or: {advice}"
            )
