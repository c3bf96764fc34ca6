"""What every kind of table is reduced to: numbered rows of text."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

Rows = Iterator[tuple[int, list[str]]]
_ALIKE = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--", "\xad\u200b\u200e\u200f\u2060\ufeff"
)


class Unclear(str):
    """A cell whose text cannot be told. It holds the reason, and is an error only if its column is used."""


def tidy(rows: Iterable[tuple[int, Iterable[str]]]) -> Rows:
    """The rows that hold anything, less any empty cells at their end."""
    for number, row in rows:
        cells = [cell if isinstance(cell, Unclear) else _plain(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _plain(cell: str) -> str:
    """One spelling for what looks the same: a line's end, a space, and a letter with its accent."""
    spaced = re.sub("[\xa0\u2000-\u200a\u202f]", " ", re.sub(r"\r\n?", "\n", cell))
    return unicodedata.normalize("NFC", spaced).strip()


def as_seen(text: str) -> str:
    """Equal for texts that a reader would take for the same, whatever their spaces and quotation marks."""
    plain = unicodedata.normalize("NFKC", text).translate(_ALIKE)
    return " ".join(plain.split())


def number_in(cell: str) -> float:
    """With a decimal point or comma."""
    return float(cell.replace(",", ".").replace("−", "-"))


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().casefold())


def near_miss(names: Iterable[str], known: Collection[str]) -> str:
    """A complaint about a name that looks meant for a known one which is absent, or else nothing."""
    given = {column_name(name): name for name in names}
    absent = [name for name in known if name not in given]
    for name, meant in itertools.product((name for name in given if name not in known), absent):
        if _looks_like(name, meant):
            return (
                f"{given[name]!r:.60} is not read, and looks meant for {meant!r}. Rename it to that, or to "
                "something unlike it."
            )
    return ""


def _looks_like(name: str, meant: str) -> bool:
    """A slip or a plural, its words shortened or in another order, or its one word among others."""
    words, wanted = re.findall(r"[^\W_]+", re.sub("ies$", "y", name)), meant.split("_")
    joined, whole = "".join(words), "".join(wanted)
    if sorted(joined) == sorted(whole) or get_close_matches(joined, [whole], cutoff=0.85):
        return True
    if len(wanted) == 1:
        return len(meant) > 3 and meant in words

    def is_among(word: str) -> bool:
        return any(
            word == each
            or (min(len(word), len(each)) > 2 and (word.startswith(each) or each.startswith(word)))
            for each in words
        )

    return len(words) == len(wanted) and all(map(is_among, wanted))
