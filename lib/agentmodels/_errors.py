"""The error for anything that the user can put right."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T")


class AgentModelsError(ValueError):
    """Bad input or a missing resource. The message says what to do."""


class NoRoom(AgentModelsError, OSError):
    """A write failed on a full disk, a quota or a limit on the size of files."""


_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def no_room(cause: object, path: object = "a file") -> NoRoom | None:
    """For an error, or the text of one from another process or library, that comes of a lack of room."""
    if isinstance(cause, NoRoom):
        return cause
    if (code := next((code for code in _NO_ROOM if os.strerror(code) in str(cause)), None)) is None:
        return None
    limit = "Raise the limit on file sizes (`ulimit -f`), or free" if code == errno.EFBIG else "Free"
    error = NoRoom(
        f"No room to write {path} ({os.strerror(code)}). {limit} some space: `agentmodels cache` shows what "
        "is kept, and `agentmodels cache --trim 1GB` shrinks it. AGENTMODELS_CACHE, HF_HOME, TMPDIR and "
        "--out can each name another disk."
    )
    error.errno = code
    return error


@contextmanager
def needing_room(path: object) -> Iterator[None]:
    """The system's error for a failed write does not name the file."""
    try:
        yield
    except OSError as error:
        raise no_room(error, path) or error from None


def unknown(kind: str, name: object, choices: Iterable[str]) -> AgentModelsError:
    choices = list(choices)
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return AgentModelsError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise AgentModelsError(
            f"This needs {', '.join(missing)}. Install the extra: pip install 'agentmodels[{extra}]'"
        )


def require_list(items: Iterable[T], name: str, content: str) -> list[T]:
    """`items` as a list. Whatever iterates over something other than its content is refused."""
    if isinstance(items, str):
        advice = "For a single one, write [text]."
    elif isinstance(items, bytes | bytearray | memoryview):
        advice = "Decode the bytes, and put the text in a list."
    elif hasattr(type(items), "columns") or hasattr(type(items), "column_names"):
        advice = 'Give one column of the table, as in table["text"].'
    elif isinstance(items, Mapping) and any(map(_is_column, items.values())):
        advice = "It is a mapping: give a list of its keys, of its values, or that holds it."
    else:
        try:
            stream = iter(items)
        except TypeError:
            advice = f"It is {items!r}."
        else:
            return list(stream)
    raise AgentModelsError(f"{name} must be a list of {content}. {advice}")


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def require_texts(texts: Iterable[str], name: str) -> list[str]:
    texts = require_list(texts, name, "strings")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise AgentModelsError(f"{name}[{index}] is {text!r}, not a string. Remove or convert it.")
    return texts


def require_paired(
    given: Iterable[str], wanted: Iterable[str], given_name: str, wanted_name: str
) -> tuple[list[str], list[str]]:
    """Two equally long lists of texts. The names are singular."""
    given, wanted = require_texts(given, f"{given_name}s"), require_texts(wanted, f"{wanted_name}s")
    if len(given) != len(wanted):
        raise AgentModelsError(
            f"Give one {wanted_name} for each {given_name}, not {len(wanted)} for {len(given)}."
        )
    return given, wanted
