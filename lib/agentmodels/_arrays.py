"""Whatever holds numbers, as NumPy can take it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def as_array(given: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """NumPy itself takes no tensor that is in bfloat16, on a GPU, or part of a graph, nor a list of them."""
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = (given.float() if str(given.dtype) == "torch.bfloat16" else given).numpy()
    elif isinstance(given, list | tuple) and given and _holds_tensors(given[0]):
        given = list(map(as_array, given))
    return np.asarray(given, dtype)


def _holds_tensors(part: object) -> bool:
    return (
        bool(part and _holds_tensors(part[0])) if isinstance(part, list | tuple) else hasattr(part, "detach")
    )
