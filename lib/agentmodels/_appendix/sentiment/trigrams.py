"""The check that an mLSTM has learned more than counts of byte triples."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from agentmodels.book import Run
from agentmodels.nets import MLSTM, ByteModel

_BYTES = 128


def _openings(texts: Iterable[str]) -> np.ndarray:
    encoded = map(ByteModel.encode, texts)
    return np.array([list(text[:_BYTES]) for text in encoded if len(text) >= _BYTES])


def _triples(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return rows[:, :-2], rows[:, 1:-1], rows[:, 2:]


def compare(run: Run, net: MLSTM, windows: np.ndarray, held_out: Mapping[str, pd.DataFrame]) -> None:
    """The trigrams are counted in the `windows` that the network was trained on."""
    counts = np.zeros((256, 256, 256), dtype=np.int32)
    np.add.at(counts, _triples(windows), 1)
    pairs, singles = counts.sum(0), counts.sum((0, 1))

    def bits(rows: np.ndarray, smoothing: float) -> np.ndarray:
        """Each order of counts is smoothed towards the order below."""
        a, b, c = _triples(rows)
        p = (singles[c] + 1) / (singles.sum() + 256)
        p = (pairs[b, c] + smoothing * p) / (pairs.sum(1)[b] + smoothing)
        p = (counts[a, b, c] + smoothing * p) / (counts.sum(2)[a, b] + smoothing)
        return np.asarray(-np.log2(p).mean(1))

    validation, test = (_openings(held_out[split].text) for split in ("validation", "test"))
    smoothing = min((1, 4, 16), key=lambda each: bits(validation, each).mean())
    run.finding(
        "mlstm_bits_per_byte",
        "Our mLSTM predicts held-out reviews better than a byte trigram model.",
        -net.log_probs(test)[:, 1:].mean(1) / np.log(2),
        role="check",
        quantity="loss on held-out reviews",
        kind="less",
        unit="bits per byte",
        against="the trigram model",
        controls={"the trigram model": bits(test, smoothing)},
    )
