"""What the cache holds, and trimming it. Only files that we made are counted or removed."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import safetensors
from pydantic import ByteSize, TypeAdapter

from agentmodels._errors import AgentModelsError
from agentmodels._files import cache_root, is_ours, remove_ours

# A result can go at any moment, since it is read in one step and computed again if it is missing. A data
# file is found first and opened later, and a scratch file is still being written.
_SECONDS_IN_USE = 3600
_RESULT, _SCRATCH = r"[0-9a-f]{64}\.safetensors", r"\.[0-9a-f]{32}\.tmp"


class Entry(NamedTuple):
    used: float
    size: int
    kind: str
    path: Path

    @property
    def may_be_in_use(self) -> bool:
        return self.path.suffix != ".safetensors" and time.time() - self.used < _SECONDS_IN_USE


def entries() -> list[Entry]:
    """The least recently used first."""
    found = []
    for kind, path in _files():
        with suppress(FileNotFoundError):  # a running build may have replaced it
            if path.is_file() and not path.is_symlink():
                status = path.stat()
                found.append(Entry(status.st_mtime, status.st_size, kind, path))
    return sorted(found)


def _files() -> Iterator[tuple[str, Path]]:
    root = cache_root()
    for path in root.glob("results/??/*"):
        if re.fullmatch(_RESULT, path.name):
            yield _kind_of(path), path
        elif re.fullmatch(_SCRATCH, path.name):
            yield "unfinished writes", path
    for kind, folder in [("downloaded data", "downloads"), ("stand-in data", "builtin")]:
        yield from ((kind, path) for path in (root / folder).rglob("*") if is_ours(path))
    yield from (("downloaded maps", path) for path in root.glob(f"openstreetmap/{'[0-9a-f]' * 40}.json"))


def _kind_of(path: Path) -> str:
    with suppress(OSError, safetensors.SafetensorError, KeyError), safetensors.safe_open(path, "np") as file:
        return str((file.metadata() or {})["kind"])
    return "other results"


def trim(limit: int) -> list[Entry]:
    """Remove the least recently used entries until at most `limit` bytes are left. Returns those removed."""
    held, removed = entries(), []
    excess = sum(entry.size for entry in held) - limit
    for entry in held:
        if excess > 0 and not entry.may_be_in_use:
            # Folders stay, since a running build may be about to write in one.
            with suppress(FileNotFoundError):
                if entry.path.stat().st_mtime > entry.used:
                    continue
                remove_ours(entry.path)
                removed.append(entry)
            excess -= entry.size
    return removed


def parse_size(text: str) -> int:
    # pydantic alone would read "1,5GB" as one byte, and a bare 5 is more likely a slip than five bytes.
    if re.fullmatch(r"0|\d*\.?\d+ *[a-z]+|\d{4,}", text.strip(), re.IGNORECASE):
        with suppress(ValueError):
            return int(TypeAdapter(ByteSize).validate_python(text))
    raise AgentModelsError(f"{text!r} is not a size. Give one such as 500MB, 1.5GB or 0.")


def size_text(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
