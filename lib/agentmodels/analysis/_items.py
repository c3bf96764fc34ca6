"""Each item's outcomes, under keys that are the same from run to run and hold nobody's text."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from agentmodels._errors import AgentModelsError
from agentmodels.analysis._pairing import group_names

_DECIDES_NO_NUMBER = True
_FORMAT, _FORMAT_KEY = b"1", b"agentmodels_format"
_COLUMNS = {"finding": "str", "key": "str", "group": "str", "outcome": "float64"}


def item_table(
    id: str,
    outcomes: NDArray[np.float64],
    controls: Mapping[str, NDArray[np.float64]],
    groups: ArrayLike | None,
) -> pd.DataFrame:
    names = np.arange(len(outcomes)) if groups is None else group_names(groups)
    member, distinct = pd.factorize(names)
    labels = [str(name) if names.dtype.kind in "iu" else _digest(name) for name in distinct]
    group = pd.Series(np.array(labels, dtype=object)[member], dtype="str")
    key = group + "/" + group.groupby(member).cumcount().astype("str")
    table = {"finding": id, "key": key, "group": group, "outcome": outcomes}
    return pd.DataFrame(table | {f"control: {name}": values for name, values in controls.items()})


def _digest(name: object) -> str:
    return hashlib.sha256(str(name).encode(errors="surrogatepass")).hexdigest()[:16]


def packed(tables: Iterable[pd.DataFrame]) -> bytes:
    """The content of an items file."""
    rows = pd.concat(list(tables) or [pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)])
    table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata({_FORMAT_KEY: _FORMAT})
    pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
    return bytes(sink.getvalue())


def load_items(path: Path) -> dict[str, pd.DataFrame]:
    """Each finding's rows, indexed by key."""
    try:
        table = pq.read_table(pa.BufferReader(path.read_bytes()))
        if (found := (table.schema.metadata or {}).get(_FORMAT_KEY, _FORMAT)) == _FORMAT:
            rows = table.select(list(_COLUMNS)).to_pandas().astype(_COLUMNS)
            return {str(id): own.set_index("key") for id, own in rows.groupby("finding")}
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise AgentModelsError(
            f"Cannot read the items in {path} ({error}). Run that chapter again, or delete the file."
        ) from error
    raise AgentModelsError(
        f"{path} has items format {found.decode()}, and this version reads {_FORMAT.decode()}. "
        "Upgrade agentmodels."
    )
