"""One face for a transformer and a byte model, so that the same clamping experiment runs on both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from agentmodels.nets import ByteModel

Judge = Callable[[list[str]], list[bool]]
Lever = Callable[[float], Any]
"""From a setting between -1 and 1 to an edit."""


@dataclass
class Writer:
    write: Callable[[list[str], Any], list[str]]
    """From prompts and an edit, or None."""
    clamp: Callable[[int, float], Any]
    """The edit that holds a unit at a value."""
    score: Callable[[list[str], list[str]], np.ndarray]
    count: Callable[[str], int]
    """The length of a text, in the model's tokens."""
    judge: Judge
    trials: list[str]
    """The validation openings."""
    openings: list[str]

    def sample(self, openings: list[str], edit: Any = None, each: int = 1) -> pd.Series:
        """Continuations, by opening. One that is empty is taken to end the sentence."""
        prompts = [opening for opening in openings for _ in range(each)]
        return pd.Series([text or "." for text in self.write(prompts, edit)], prompts)

    def surprise(self, texts: pd.Series) -> pd.Series:
        nats = -self.score(list(texts.index), list(texts)) / texts.map(self.count)
        return pd.Series(nats).groupby(level=0).mean()

    def positive(self, texts: pd.Series) -> pd.Series:
        said = self.judge([f"{opening}{text}" for opening, text in texts.items()])
        return pd.Series(said, texts.index).groupby(level=0).mean()


def byte_writer(
    reader: ByteModel, judge: Judge, trials: list[str], openings: list[str], *, tokens: int, seed: int
) -> Writer:
    def write(prompts: list[str], clamp: tuple[int, float] | None) -> list[str]:
        length = 4 * tokens  # about four bytes to a transformer's token
        return reader.generate(prompts, max_new_tokens=length, temperature=0.7, seed=seed, clamp=clamp)

    def count(text: str) -> int:
        return len(text.encode())

    return Writer(write, lambda *clamp: clamp, reader.score, count, judge, trials, openings)
