"""Finding the tokens that a steering's phrases stand for, in the texts of one call."""

from collections.abc import Iterable, Sequence

from agentmodels._errors import AgentModelsError
from agentmodels.lm._engine.edits import Edit, PhraseEdit
from agentmodels.lm._phrases import one_each
from agentmodels.lm._text import Encoder

_BITS = 63


class Locator:
    """`ends` are where the scored tokens begin, and `owners` says whose phrase each text takes."""

    def __init__(
        self, encoder: Encoder, texts: Sequence[str], ends: Sequence[int] = (), owners: Sequence[int] = ()
    ) -> None:
        self._encoder, self._texts, self._ends = encoder, texts, ends
        self._owners = owners or range(len(texts))
        self._found: dict[tuple[str, str], list[int]] = {}

    def spans(self, phrases: str | Iterable[str]) -> tuple[tuple[int, ...], ...]:
        each = one_each(phrases, len(set(self._owners)))
        return tuple(self._span(number, each[owner]) for number, owner in enumerate(self._owners))

    def _span(self, number: int, phrase: str) -> tuple[int, ...]:
        if (key := (self._texts[number], phrase)) not in self._found:
            self._found[key] = self._encoder.tokens_in(*key)
        if self._ends and self._found[key][-1] >= self._ends[number]:
            raise AgentModelsError(f"The phrase {phrase!r} is in a token that runs on into the continuation.")
        return tuple(self._found[key])

    def located(self, edits: Sequence[Edit]) -> list[Edit]:
        found = {each: self.spans(each) for each in dict.fromkeys(edit.phrases for edit in edits) if each}
        if len(found) > _BITS:
            raise AgentModelsError(f"One steering can edit {_BITS} phrases of a text, and not {len(found)}.")
        bits = {each: 1 << number for number, each in enumerate(found)}
        return [
            PhraseEdit(**vars(edit), bit=bits[edit.phrases], tokens=found[edit.phrases])
            if edit.phrases
            else edit
            for edit in edits
        ]
