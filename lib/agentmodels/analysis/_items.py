"""Each item's outcomes, under keys that are the same from run to run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError
from agentmodels.analysis._pairing import group_names

_FORMAT, _FORMAT_KEY = 2, b"agentmodels_format"
_COLUMNS = {"finding": "str", "key": "str", "group": "str", "outcome": "float64"}


def item_table(
    outcomes: NDArray[np.float64],
    controls: Mapping[str, NDArray[np.float64]],
    groups: ArrayLike | None,
    texts: Mapping[str, Any],
) -> pd.DataFrame:
    """`texts` are more columns, any of which may be None."""
    names = np.arange(len(outcomes)) if groups is None else group_names(groups)
    member, distinct = pd.factorize(names)
    labels = [str(name) if names.dtype.kind in "iu" else _digest(name) for name in distinct]
    group = pd.Series(np.array(labels, dtype=object)[member], dtype="str")
    key = group + "/" + group.groupby(member).cumcount().astype("str")
    table = pd.DataFrame({"key": key, "group": group, "outcome": outcomes})
    for name, given in texts.items():
        if given is not None:
            if (column := as_array(given, object)).shape != (len(table),):
                raise AgentModelsError(
                    f"Give one {name}, a text or an id, for each of the {len(table)} items. "
                    f"Those given have the shape {column.shape}."
                )
            table[name] = [str(text).encode(errors="replace").decode() for text in column]
    return table.assign(**{f"control: {name}": values for name, values in controls.items()})


def _digest(name: object) -> str:
    return hashlib.sha256(str(name).encode(errors="surrogatepass")).hexdigest()[:16]


def packed(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """The content of an items file, from each finding's rows."""
    empty = pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)
    rows = pd.concat([empty, *(own.assign(finding=id) for id, own in tables.items())])
    table = pa.Table.from_pandas(rows, preserve_index=False)
    table = table.replace_schema_metadata({_FORMAT_KEY: str(_FORMAT)})
    pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd", compression_level=12)
    return bytes(sink.getvalue())


def load_items(path: Path) -> dict[str, pd.DataFrame]:
    """Each finding's rows, with the columns that it has."""
    try:
        table = pq.read_table(pa.BufferReader(path.read_bytes()))
        if (found := int((table.schema.metadata or {}).get(_FORMAT_KEY, _FORMAT))) <= _FORMAT:
            return {
                str(id): own.drop(columns="finding").dropna(axis=1, how="all").reset_index(drop=True)
                for id, own in table.to_pandas().astype(_COLUMNS).groupby("finding")
            }
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise AgentModelsError(
            f"Cannot read the items in {path} ({error}). Run that chapter again, or delete the file."
        ) from error
    raise AgentModelsError(
        f"{path} has items format {found}, and this version reads up to {_FORMAT}. Upgrade agentmodels."
    )
