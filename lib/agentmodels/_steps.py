"""The versions of the library's cached steps, by which a published result is known to be out of date.

Raise one when a change to that subpackage can change its results. The cache itself goes by the source, and
so is also emptied by changes that make no difference.
"""

VERSIONS = {"automata": 1, "lm": 1, "nets": 1, "worlds": 1}
_used: set[str] = set()


def note_use(subpackage: str) -> None:
    _used.add(subpackage)


def used() -> dict[str, int]:
    return {name: version for name, version in VERSIONS.items() if name in _used}


def outdated(recorded: dict[str, int] | None) -> list[str]:
    """The steps that have changed since a run. One with no record may have used any, at version 1."""
    recorded = dict.fromkeys(VERSIONS, 1) if recorded is None else recorded
    return [name for name, version in recorded.items() if VERSIONS.get(name) != version]
