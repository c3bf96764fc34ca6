"""ToMATO's published items (Shinoda et al. 2025)."""

import pandas as pd

from agentmodels.datasets._registry import locate
from agentmodels.datasets._tomato.item_files import tomato_items
from agentmodels.datasets._tomato.stand_in_tomato import write_stand_in


def tomato(*, data: str = "auto") -> pd.DataFrame:
    """The false-belief split, as `tomato_items` gives it. Its authors ask that it never be trained on."""
    files = locate("tomato", data, write_stand_in)
    frame = tomato_items(files.paths[0])
    frame.attrs["source"] = files.source()
    return frame
