"""The models of a sweep, and the names under which their results are kept."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentmodels._cache import digest
from agentmodels._errors import AgentModelsError
from agentmodels.book._sweep.record import SweepRecord, folder_name


@dataclass(frozen=True)
class Subject:
    source: str | None
    """What a chapter is given as its `model`."""
    name: str
    parameters: int | None
    origin: str
    """Tells models apart, and holds no path or address."""
    version: object = None


def find_subjects(models: Sequence[str], record: SweepRecord) -> list[Subject]:
    """From each ID_OR_FOLDER, NAME=ID_OR_FOLDER or pattern of folders."""
    named = [(name, _found(source)) for given in models for name, source in _expanded(given)]
    earlier = {run.model: run.origin or digest(run.model) for run in record.runs if run.model}
    taken = {folder_name(name).casefold(): origin for name, origin in earlier.items()}
    subjects: dict[str, Subject] = {}
    # Names that were chosen come first, so that none is taken by a default.
    for name, subject in sorted(named, key=lambda pair: not pair[0]):
        rivals = {short for _, other in named if other.origin != subject.origin for short in _names(other)}
        usual = [known for known, origin in earlier.items() if origin == subject.origin]
        for choice in [name] if name else [*usual, *(n for n in _names(subject) if n not in rivals)]:
            if taken.setdefault(folder_name(choice).casefold(), subject.origin) == subject.origin:
                subjects[name or subject.origin] = replace(subject, name=choice)
                break
        else:
            raise AgentModelsError(
                f"Another model of this sweep, or of an earlier one in the same --out, is called "
                f"{name or subject.name!r}. Give this one a name of its own: --model NAME={subject.source}"
            )
    in_order = (subjects[name or subject.origin] for name, subject in named)
    return list({subject.name: subject for subject in in_order}.values())


def served(url: str, model: str, beside: Subject | None) -> Subject:
    """A model at an endpoint, with the local one that the chapter uses too."""
    name = f"{model} (endpoint)" + (f" with {beside.name}" if beside else "")
    origin = digest(url, model, beside and beside.origin)
    return Subject(beside.source if beside else None, name, None, origin, beside.version if beside else None)


def _expanded(given: str) -> Iterator[tuple[str, str]]:
    name, equals, source = given.partition("=")
    # Trainers put "=" in the names of folders, as in runs/lr=0.001.
    if not equals or Path(given).expanduser().is_dir() or (glob.has_magic(given) and _matching(given)):
        name, source = "", given
    elif not re.search(r"\w", name) or not source or name.startswith((".", "_")):
        raise AgentModelsError(
            f"Write --model NAME=ID_OR_FOLDER, with a letter or digit first, not {given!r}."
        )
    if Path(source).expanduser().is_dir() or not glob.has_magic(source):
        yield name.strip(), source
        return
    if not (folders := _matching(source)):
        raise AgentModelsError(f"No folder matches {source!r}.")
    yield from ((name and f"{name.strip()} {Path(folder).name}", folder) for folder in folders)


def _matching(pattern: str) -> list[str]:
    """With checkpoint-900 before checkpoint-1000."""
    folders = [path for path in glob.glob(str(Path(pattern).expanduser())) if Path(path).is_dir()]  # noqa: PTH207
    return sorted(folders, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))


def _found(given: str) -> Subject:
    from agentmodels.lm._checkpoints import explaining_failure, find_causal_model
    from agentmodels.lm._placement import skeleton

    found = find_causal_model(given)
    with explaining_failure(found.name):
        parameters = skeleton(found.config).num_parameters()
    version = [part.commit or _listing(Path(part.name)) for part in (found, found.base) if part]
    source = str(found) if found.commit else str(Path(found.name).resolve())
    return Subject(source, source if found.commit else Path(source).name, parameters, digest(source), version)


def _listing(folder: Path) -> object:
    return sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.iterdir())


def _names(subject: Subject) -> list[str]:
    """Shortest first: a folder's name, and then with more and more of the path above it."""
    if subject.name == subject.source:
        return [subject.name]
    parts = Path(str(subject.source)).parts[1:]
    return ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]
