"""Outcomes, controls and groups as arrays with the same item in each place."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError


def require_same_order(series: Mapping[str, object]) -> None:
    """Pairing is by place, so pandas' labels must not say otherwise. `series` are by their names."""
    indexes = [
        (name, each.index) for name, each in series.items() if isinstance(each, pd.Series | pd.DataFrame)
    ]
    for number, (name, index) in enumerate(indexes):
        for earlier, other in indexes[:number]:
            if len(index) == len(other) and not index.equals(other) and _contradict(index, other):
                raise AgentModelsError(
                    f"The index of {name} is not that of {earlier}, so their items may not match. Put them "
                    "in one order with .reindex(...), or pair them by place with .to_numpy()."
                )


def _contradict(one: pd.Index, other: pd.Index) -> bool:
    """0, 1, 2... says nothing, unless the other has those very labels in another order."""
    unlabelled = any(each.equals(pd.RangeIndex(len(each))) for each in (one, other))
    return not unlabelled or set(one) == set(other)


def group_names(groups: object) -> NDArray[Any]:
    names = as_array(groups)
    # In a list of strings, NumPy would turn NaN into "nan".
    if pd.isna(as_array(groups, object) if names.dtype.kind == "U" else names).any():
        raise AgentModelsError("Some groups are missing (NaN or None). Name each item's group, or remove it.")
    return names
