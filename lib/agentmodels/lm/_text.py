"""The one path from text to token ids."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import tokenizers

from agentmodels._errors import AgentModelsError
from agentmodels.lm._chat.answers import until
from agentmodels.lm._chat.templates import template_of
from agentmodels.lm._engine.packing import shared_length
from agentmodels.lm._phrases import MARK, overlapping

_BROKEN, _TOKENS_A_CHARACTER = "\N{REPLACEMENT CHARACTER}", 4
_LIKE_A_CONTROL_TOKEN = re.compile(rf"([<\[])(?!{MARK})(?=[^\s<>\[\]]+[>\]])")


def literal(text: str) -> str:
    """`text`, marked so that a model reads any control token that it spells as ordinary characters.

    The mark is invisible, lasts through joining and chat templates, and is not given to the model.
    """
    return _LIKE_A_CONTROL_TOKEN.sub(rf"\1{MARK}", text)


def _expects_start_token(tokenizer: Any, family: str) -> bool:
    """Some tokenizers leave it to the chat template, and Gemma needs it even where there is none."""
    written = re.search(r"\{\{[-+]?\s*bos_token\b", template_of(tokenizer))
    return tokenizer.bos_token_id is not None and (family.startswith("gemma") or bool(written))


class Encoder:
    def __init__(self, tokenizer: Any, family: str) -> None:
        self.tokenizer = tokenizer
        # Keep what the tokenizer puts before a text (BOS) and drop what it puts after (EOS).
        marked = tokenizer("a", return_special_tokens_mask=True)
        special = [*marked["special_tokens_mask"], 0]
        self.opening: list[int] = marked["input_ids"][: special.index(0)]
        if not self.opening and _expects_start_token(tokenizer, family):
            self.opening = [tokenizer.bos_token_id]

    @functools.cached_property
    def _unmarking(self) -> Any:
        """A copy of the tokenizer that removes marks, but only after it has picked out the control tokens."""
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            return None
        layout = json.loads(self.tokenizer.backend_tokenizer.to_str())
        for token in layout["added_tokens"]:
            token["normalized"] &= literal(token["content"]) == token["content"]
        steps = [{"type": "Replace", "pattern": {"String": c + MARK}, "content": c} for c in "<["]
        normalizer = {"type": "Sequence", "normalizers": [*steps, *filter(None, [layout["normalizer"]])]}
        changes = {"normalizer": normalizer, "padding": None, "truncation": None}
        return tokenizers.Tokenizer.from_str(json.dumps(layout | changes))

    def _ids(self, text: str) -> list[int]:
        ids: list[int]
        if MARK in text and self._unmarking:
            ids = self._unmarking.encode(text, add_special_tokens=False).ids
        else:
            ids = self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return ids if ids[: len(self.opening)] == self.opening else [*self.opening, *ids]

    def tokens_in(self, text: str, phrase: str) -> list[int]:
        """As `tokens_of`, in the ids of `encode(text)`."""
        if MARK in text and self._unmarking:
            offsets = self._unmarking.encode(text, add_special_tokens=False).offsets
        else:
            offsets = self.tokenizer(
                text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )["offset_mapping"]
        added = len(self.encode(text)) - len(offsets)
        return overlapping([(0, 0)] * added + offsets, text, phrase)

    def encode(self, text: str) -> list[int]:
        return self._ids(text) or [self._start_token()]

    def encode_pair(self, context: str, continuation: str) -> tuple[list[int], int]:
        """The joined text's ids and the index of the first to score: a token across the join is scored."""
        whole = self._ids(context + continuation)
        first = shared_length(self._ids(context), whole)
        return (whole, first) if first else ([self._start_token(), *whole], 1)

    def _start_token(self) -> int:
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return int(token)
        raise AgentModelsError("This tokenizer has no start token, so give a context of at least one word.")

    def decode(self, ids: Sequence[int], *, special: bool = False) -> str:
        return str(
            self.tokenizer.decode(ids, skip_special_tokens=not special, clean_up_tokenization_spaces=False)
        )

    @functools.cached_property
    def controls(self) -> dict[int, str]:
        """The tokens that a reply does not show."""
        added = self.tokenizer.added_tokens_decoder
        return {index: token.content for index, token in added.items() if token.special}

    def continuation(
        self, prompt: Sequence[int], new: Sequence[int], stop: Sequence[str], shown: bool = False
    ) -> tuple[str, bool]:
        """The text of `new` up to any of `stop`, and whether it met one. `shown` keeps control tokens."""
        # Only those that a stop spells out may match one: "<" should not stop at every control token.
        hidden = {t for t in new if t in self.controls and not any(self.controls[t] in text for text in stop)}
        new = new if shown else [token for token in new if token not in hidden]
        # Decoded alone, a continuation loses its first space with SentencePiece tokenizers.
        before, whole = self.decode(prompt, special=True), self.decode([*prompt, *new], special=True)
        text = whole[shared_length(before, whole) :]
        cut = until(text, stop)
        return cut if shown else self.without_controls(cut, new), cut != text

    def without_controls(self, text: str, ids: Sequence[int]) -> str:
        for token in self.controls.keys() & ids:
            text = text.replace(self.controls[token], "")
        return text

    def pieces(self, ids: Sequence[int], start: int = 0) -> list[str]:
        """The text that each token from `start` on adds. Only a few before it are decoded with it."""
        pieces, first, settled, shown = [], 0, start, None
        for end in range(start + 1, len(ids) + 1):
            first = self._anchor(ids, settled) if shown is None else first
            shown = self.decode(ids[first:settled], special=True) if shown is None else shown
            so_far = self.decode(ids[first:end], special=True)
            # A character that spans several tokens is given to the last of them.
            waiting = so_far.endswith(_BROKEN) and end < min(len(ids), settled + 8 * _TOKENS_A_CHARACTER)
            so_far = so_far.rstrip(_BROKEN) if waiting else so_far
            pieces.append(so_far[shared_length(shown, so_far) :])
            settled, shown = (settled, so_far) if waiting else (end, None)
        return pieces

    def _anchor(self, ids: Sequence[int], end: int) -> int:
        """A little before `end`, where a character begins. Half of one spoils more in some decoders."""
        starts = range(max(end - _TOKENS_A_CHARACTER, 0), max(end - 3 * _TOKENS_A_CHARACTER, -1), -1)
        whole = (at for at in starts if not self.decode(ids[at:end], special=True).startswith(_BROKEN))
        return next(whole, starts[0])

    def kept_pieces(self, prompt: Sequence[int], new: Sequence[int], stop: Sequence[str]) -> list[str]:
        """Those of `new` that the continuation has, with the last one ending where it does."""
        (text, stopped), count = self.continuation(prompt, new, stop), len(new)
        while stopped and count and self.continuation(prompt, new[: count - 1], ())[0].startswith(text):
            count -= 1
        pieces = self.pieces([*prompt, *new[:count]], len(prompt))
        if beyond := len(self.continuation(prompt, new[:count], ())[0]) - len(text):
            pieces[-1] = pieces[-1][:-beyond]
        return pieces
