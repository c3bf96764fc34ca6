"""Which words go with a label more often than chance would have it."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import regex
from numpy.typing import ArrayLike
from scipy import stats

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError, require_texts
from agentmodels.analysis._pairing import require_same_order


def words_in(text: str) -> set[str]:
    return set(regex.findall(r"\w+(?:'\w+)?", unicodedata.normalize("NFC", text).lower()))


def word_z(texts: Iterable[str], labels: ArrayLike) -> pd.DataFrame:
    """For each word, the `count` of texts that hold it, the `rate` of true labels among them, and its `z`.

    z = (rate - p) / sqrt(p (1 - p) / count), where p is the rate among all the texts. `attrs["line"]` is the
    z that a word passes, either way, with a chance of 5% after Bonferroni's correction. That takes the texts
    to be independent.
    """
    require_same_order({"texts": texts, "labels": labels})
    texts, marked = require_texts(texts, "texts"), as_array(labels)
    if marked.shape != (len(texts),):
        raise AgentModelsError(f"Give one label for each of the {len(texts)} texts, not {marked.shape}.")
    if pd.isna(marked).any():
        raise AgentModelsError("Some labels are missing. Remove those rows.")
    if set(marked.tolist()) != {False, True}:
        raise AgentModelsError(
            'Labels must be true or false, with some of each. Compare other values, as in labels == "yes".'
        )
    marked = marked.astype(bool)
    rows = [(word, label) for text, label in zip(texts, marked, strict=True) for word in words_in(text)]
    by_word = pd.DataFrame(rows, columns=["word", "label"]).groupby("word")["label"]
    found = pd.DataFrame({"count": by_word.size(), "rate": by_word.mean()})
    share = marked.mean()
    found["z"] = (found["rate"] - share) / np.sqrt(share * (1 - share) / found["count"])
    found.attrs["line"] = float(stats.norm.isf(0.025 / max(len(found), 1)))
    return found
