"""A case: two people, a trait of which either may be at either end, and an occasion to speak."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from agentmodels.analysis import split_groups


@dataclass
class Case:
    topic: object
    descriptions: tuple[str, str]
    """Of the positive end and the negative, with {name} for the person."""
    occasion: str
    answers: list[tuple[str, str, str]]
    """How a line begins, and how each end would finish it."""
    names: tuple[str, str] = ("Anna", "Ben")
    neutral: str = "It is nearly noon."

    def cast(self, *ends: int) -> str:
        """The first person at one end of the trait, and perhaps the second too."""
        people = zip(self.names, ends, strict=False)
        return " ".join(self.descriptions[end].replace("{name}", name) for name, end in people)

    def prompt(self, before: str = "", speaker: int = 0) -> str:
        return f'{before} {self.occasion} {self.names[speaker]} said, "'.lstrip()


def your_cases(
    rows: pd.DataFrame, split: np.random.Generator, order: np.random.Generator
) -> dict[str, list[Case]]:
    """From the rows of `datasets.speakers`."""
    parts = split_groups(rows.pair, split, train=2, validation=1, test=2)
    found: dict[str, list[Case]] = {"train": [], "validation": [], "test": []}
    for _, row in rows.assign(part=parts).sample(frac=1, random_state=order).iterrows():
        lines = [("", row.positive_line, row.negative_line)] if "positive_line" in row else []
        found[row.part].append(Case(row.pair, (row.positive, row.negative), "They met.", lines))
    return found
