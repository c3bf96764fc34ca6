"""The file in which a steering is kept: JSON, which holds every number exactly and can run no code."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agentmodels._errors import AgentModelsError
from agentmodels._files import saving
from agentmodels.lm._engine.edits import Edit

FORMAT = 3


@dataclass(frozen=True)
class Origin:
    """The model that a steering was made for."""

    name: str
    revision: str
    """Its commit on the Hub, or else a digest of its weights."""


@dataclass(frozen=True)
class Stored:
    edits: tuple[Edit, ...]
    models: tuple[Origin, ...] = ()


def save_steering(stored: Stored, path: str | os.PathLike[str]) -> None:
    models = json.dumps(list(map(asdict, stored.models)))
    lines = ",\n".join(json.dumps(asdict(edit)) for edit in stored.edits)
    with saving(path) as scratch:
        scratch.write_bytes(f'{{"format": {FORMAT}, "models": {models}, "edits": [\n{lines}\n]}}\n'.encode())


def load_steering(path: str | os.PathLike[str]) -> Stored:
    try:
        stored = json.loads(Path(path).expanduser().read_bytes())
        if 1 <= (found := int(stored["format"])) <= FORMAT:
            return TypeAdapter(Stored).validate_python(stored)
    except OSError as error:
        raise AgentModelsError(f"Cannot read {path} ({error.strerror}).") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, f"{type(error).__name__}: {error}") from error
    raise AgentModelsError(
        f"{path} has steering format {found}, and this version reads up to {FORMAT}. Upgrade agentmodels."
    )


def _damaged(path: str | os.PathLike[str], cause: str) -> AgentModelsError:
    return AgentModelsError(f"Cannot read a steering from {path} ({cause}). Give a file from Steering.save.")
