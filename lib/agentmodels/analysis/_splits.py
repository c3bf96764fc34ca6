"""Splits that keep a group's rows together."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from agentmodels._errors import AgentModelsError
from agentmodels.analysis._pairing import group_names


def split_groups(groups: ArrayLike, rng: np.random.Generator, **shares: float) -> NDArray[np.str_]:
    """The name of a part for each row, as in `split_groups(stories, rng, train=0.8, test=0.2)`.

    Whole groups are dealt at random in proportion to `shares`, and every part gets at least one.
    """
    groups = group_names(groups)
    if groups.ndim != 1:
        raise AgentModelsError(f"Give one group for each row, not an array of shape {groups.shape}.")
    member, distinct = pd.factorize(groups)
    if not shares or not all(share > 0 for share in shares.values()):
        raise AgentModelsError("Give each part a share above 0, as in train=0.8, test=0.2.")
    if len(distinct) < len(shares):
        raise AgentModelsError(
            f"There are too few stories or other groups to split: {len(distinct)}, among {len(groups)} rows. "
            f"At least {len(shares)} are needed, one each for {', '.join(shares)}."
        )
    due = len(distinct) * np.array(list(shares.values())) / sum(shares.values())
    counts = np.ones(len(shares), dtype=int)
    for _ in range(len(distinct) - len(shares)):
        counts[np.argmax(due - counts)] += 1
    return rng.permutation(np.repeat(list(shares), counts))[member]
