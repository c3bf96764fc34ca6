"""Finding a phrase's tokens in a text: as whole words, in any script and normal form."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import regex

from agentmodels._errors import AgentModelsError, require_texts

Phrases = str | Iterable[str] | None
"""One for each text, or one string for all."""
MARK = "\N{WORD JOINER}"
# Scripts that put no spaces between words, or none before a particle, have no boundaries to keep.
_UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]
_SPACED_LETTER = regex.compile(r"(?![" + "".join(rf"\p{{scx={name}}}" for name in _UNSPACED) + r"])\w")


def kept(phrases: Phrases) -> str | tuple[str, ...] | None:
    """In a form that can be used more than once."""
    return (
        phrases if phrases is None or isinstance(phrases, str) else tuple(require_texts(phrases, "phrases"))
    )


def one_each(phrases: str | Iterable[str], count: int) -> list[str]:
    listed = [phrases] * count if isinstance(phrases, str) else require_texts(phrases, "phrases")
    if len(listed) != count:
        raise AgentModelsError(
            f"There are {count} texts and {len(listed)} phrases. Give one for each, or one string for all."
        )
    return listed


def tokens_of(tokenizer: Any, text: str, phrases: Sequence[str]) -> list[list[int]]:
    """For each phrase, the indices of the tokens that overlap any mention of it."""
    offsets = tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    return [overlapping(offsets, text, phrase) for phrase in phrases]


def overlapping(offsets: Sequence[tuple[int, int]], text: str, phrase: str) -> list[int]:
    covered = bytearray(len(text))
    for start, end in _mentions(text, phrase):
        covered[start:end] = b"\1" * (end - start)
    if not (inside := [index for index, (start, end) in enumerate(offsets) if any(covered[start:end])]):
        raise AgentModelsError(f"The phrase {phrase!r} is not in the text {text!r}, as whole words.")
    return inside


def _characters(text: str) -> list[tuple[str, tuple[int, int]]]:
    """As a reader sees them, each with its accents or vowel signs, in one normal form and with its span."""
    found = (match for match in regex.finditer(r"\X", text) if match[0] != MARK)
    return [(unicodedata.normalize("NFC", match[0]), match.span()) for match in found]


def _mentions(text: str, phrase: str) -> Iterator[tuple[int, int]]:
    characters, wanted = _characters(text), "".join(each for each, _ in _characters(phrase.strip()))
    letters = [each for each, _ in characters]
    index_at = {at: index for index, at in enumerate(itertools.accumulate(map(len, letters), initial=0))}

    def splits_a_word(index: int) -> bool:
        return 0 < index < len(letters) and all(map(_SPACED_LETTER.match, letters[index - 1 : index + 1]))

    for match in regex.finditer(regex.escape(wanted), "".join(letters), overlapped=True) if wanted else ():
        first, after = map(index_at.get, match.span())
        if first is not None and after is not None and not (splits_a_word(first) or splits_a_word(after)):
            yield characters[first][1][0], characters[after - 1][1][1]
