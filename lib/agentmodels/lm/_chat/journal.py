"""Replies that are kept only until the work that asked for them is finished.

A server may put other weights behind a name at any time, and nothing shows that it has.
"""

import os
import uuid

import torch

from agentmodels._cache import digest, fetch, forget, store

_KEEP_VARIABLE, _KIND = "AGENTMODELS_KEEP_REPLIES", "endpoint replies"


def keeps_replies() -> bool:
    return os.environ.get(_KEEP_VARIABLE, "").strip().lower() in ("1", "true", "yes")


def _load(key: str) -> dict[str, str]:
    return {name: bytes(values.tolist()).decode() for name, values in (fetch(key) or {}).items()}


def _save(key: str, texts: dict[str, str]) -> None:
    entry = {name: torch.tensor(list(text.encode()), dtype=torch.uint8) for name, text in texts.items()}
    store(key, entry, _KIND)


class Journal:
    def __init__(self, work: object | None) -> None:
        """The same `work` takes up a journal that was never closed. With None, replies are kept for good."""
        self._key = None if work is None else digest("unfinished", work)
        self._attempt, self._written, self._resumed = "", set[str](), set[str]()
        if self._key:
            self._attempt = _load(self._key).get("attempt") or uuid.uuid4().hex
            _save(self._key, {"attempt": self._attempt})

    def recall(self, request: str) -> tuple[str, list[str]] | None:
        """A reply, and the notes on it."""
        if not (found := _load(key := digest(self._attempt, request))):
            return None
        notes = found["notes"].splitlines()
        if self._key and key not in self._written:
            self._resumed.add(key)
            notes.append("gave some of its replies in an earlier attempt, which did not finish")
        return found["text"], notes

    def keep(self, request: str, text: str, notes: list[str]) -> None:
        self._written.add(key := digest(self._attempt, request))
        _save(key, {"text": text, "notes": "\n".join(notes)})

    def close(self) -> None:
        for key in [self._key, *self._written, *self._resumed] if self._key else ():
            forget(key)
