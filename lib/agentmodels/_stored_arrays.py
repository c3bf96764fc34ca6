"""Files of arrays that a user keeps: safetensors, with a kind, a format version and a JSON description."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from agentmodels._errors import AgentModelsError
from agentmodels._files import saving

Arrays = Mapping[str, NDArray[Any]]


def save_arrays(path: str | os.PathLike[str], kind: str, format: int, arrays: Arrays, about: object) -> None:
    metadata = {"agentmodels": kind, "format": str(format), "about": json.dumps(about)}
    content = safetensors.numpy.save(
        {name: array.copy(order="C") for name, array in arrays.items()}, metadata
    )
    with saving(path) as scratch:
        scratch.write_bytes(content)


@contextmanager
def stored_arrays(path: str | os.PathLike[str], kind: str, format: int) -> Iterator[tuple[Arrays, Any]]:
    """The arrays and their description. Whatever is amiss in them inside the block is explained too."""
    try:
        with safetensors.safe_open(Path(path).expanduser(), framework="np") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if metadata.get("agentmodels") != kind:
                raise ValueError(f"it holds {metadata.get('agentmodels', 'something else')}")
            if int(metadata["format"]) > format:
                raise ValueError(f"its format is {metadata['format']}, so upgrade agentmodels")
            arrays = {name: file.get_tensor(name).copy() for name in names}
        yield arrays, json.loads(metadata["about"])
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise AgentModelsError(f"Cannot read {kind} from {path} ({str(error)[:200]}).") from error
