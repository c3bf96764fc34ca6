"""How much of a user's file is read. The limits are far above real use, and stop a mistake quickly."""

import bz2
import gzip
from pathlib import Path
from typing import Any

from agentmodels._errors import AgentModelsError

LARGEST_FILE = 500_000_000
LARGEST_UNPACKED = 500_000_000
MOST_CELLS = 20_000_000
_PIECE = 2**22
_PACKED = {".bz2": bz2.BZ2File, ".gz": gzip.GzipFile}


def require_small(path: Path) -> None:
    """An ordinary file within the limit. A device or a pipe has no size, and may never end."""
    if not path.is_file():
        cause = "it is not an ordinary file" if path.exists() else "there is no such file"
        raise AgentModelsError(f"Cannot read {path} ({cause}).")
    if (size := path.stat().st_size) > LARGEST_FILE:
        raise AgentModelsError(
            f"{path} has {size / 1e6:,.0f} MB, and the limit is {LARGEST_FILE / 1e6:,.0f} MB. "
            "Give a part of it."
        )


def require_small_unpacked(path: Path, size: int) -> None:
    if size > LARGEST_UNPACKED:
        raise AgentModelsError(
            f"{path} unpacks to over {LARGEST_UNPACKED / 1e6:,.0f} MB, which is the limit. Give a part of it."
        )


def require_few_cells(path: Path, cells: int) -> None:
    if cells > MOST_CELLS:
        raise AgentModelsError(
            f"{path} spans over {MOST_CELLS:,} cells. Remove any far from the table, or give a part of it."
        )


def unpacking(path: Path) -> Any:
    unpack = _PACKED.get(path.suffix.lower())
    return unpack(path) if unpack else path.open("rb")


def require_small_stream(path: Path) -> None:
    """A compressed stream does not state its size, so it is counted, and not kept."""
    if path.suffix.lower() in _PACKED:
        with unpacking(path) as stream:
            while stream.read(_PIECE):
                require_small_unpacked(path, stream.tell())
