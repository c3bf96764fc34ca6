"""A file that a user brings: its text, and how a run records it."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit
from ftfy.badness import is_bad

from agentmodels._errors import AgentModelsError
from agentmodels._files import sha256
from agentmodels._tables.limits import require_small

_LINE_END = r"\r\n?|\n"


class OwnFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        try:
            require_small(self.path)
            self.raw = self.path.read_bytes()
        except OSError as error:
            raise AgentModelsError(f"Cannot read {self.path} ({error.strerror}).") from error

    @functools.cached_property
    def text(self) -> str:
        if not self.raw:
            return ""
        decoded = UnicodeDammit(self.raw, user_encodings=["utf-8", "windows-1252"])
        text, encoding = decoded.unicode_markup, str(decoded.original_encoding)
        if text is None or "\0" in text:
            raise AgentModelsError(f"{self.path} is not a text file. Save it as plain text, in UTF-8.")
        if not (encoding.startswith("utf") or (encoding == "windows-1252" and not is_bad(text))):
            sound = self.raw.decode(errors="replace").partition("\N{REPLACEMENT CHARACTER}")[0]
            raise AgentModelsError(
                f"{self.path}, line {len(re.split(_LINE_END, sound))}: A character is not in UTF-8, "
                "and the file is not all in Windows-1252. Type it again, and save the file in UTF-8."
            )
        return text.lstrip("\N{BYTE ORDER MARK}")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered as an editor would."""
        return enumerate(re.split(_LINE_END, self.text), start=1)

    def source(self) -> dict[str, Any]:
        return own_source(self.path)


def own_source(path: Path) -> dict[str, Any]:
    return {"name": path.name, "stand_in": False, "files": {path.name: sha256(path)}, "own": True}
