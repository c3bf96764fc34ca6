"""A finding as it is stored: a claim, its measurement and controls, and the verdict that follows."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import BeforeValidator

from agentmodels.analysis._estimates import Estimate

Kind = Literal["greater", "less", "equivalent", "at_least", "descriptive"]
Verdict = Literal["supported", "contradicted", "inconclusive"]
Role = Literal["claim", "check"]
FEWEST_GROUPS = 8
BLOCKED = "not testable here"
End = Annotated[float, BeforeValidator(lambda stored: math.nan if stored is None else stored)]
"""Of an interval: NaN where there is none, which JSON holds as null."""


@dataclass(frozen=True)
class Published:
    value: float
    model: str
    source: str
    checked: str
    """How the figure was checked: "paper", "plot" or "second-hand"."""


@dataclass(frozen=True)
class Test:
    kind: Kind
    against: str | None = None
    margin: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: Verdict | None = None

    def __post_init__(self) -> None:
        for end in ("low", "high") if self.difference is not None and self.low is None else ():
            object.__setattr__(self, end, math.nan)

    def is_under(self, floor: float) -> bool:
        """Whether noise of this size could be all that it rests on."""
        return max(abs(self.difference or 0), self.margin or 0) < floor


@dataclass(frozen=True)
class Finding:
    id: str
    claim: str
    value: float
    low: End
    high: End
    n: int
    controls: dict[str, float]
    published: Published | None
    verdict: Verdict | None
    test: Test
    """The weakest of `tests`."""
    unit: str = "%"
    """"%" for a share between 0 and 1, "points" for a difference of shares, or any other name."""
    role: Role = "claim"
    quantity: str = ""
    tests: list[Test] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    levels: dict[str, float] = field(default_factory=dict)
    """For those of `needs` that must reach a level, and need not be supported."""
    blocked_by: list[str] = field(default_factory=list)
    reason: str = ""
    """Why it is blocked, as a clause."""
    floor: float = 0.0
    """How far rounding alone moves the measurement. No smaller difference decides anything."""
    counts: str = ""
    """What `n` counts, in the plural."""
    supplement: bool = False

    def __post_init__(self) -> None:
        # Format 1 had one test, whose verdict was the finding's.
        if self.test.against is not None and not self.tests:
            object.__setattr__(self, "test", replace(self.test, verdict=self.verdict))
            object.__setattr__(self, "tests", [self.test])

    @property
    def state(self) -> str:
        """The verdict as a reader is told it."""
        return BLOCKED if self.blocked_by else self.verdict or "descriptive"


def ends(value: float, low: float, high: float) -> tuple[float, float]:
    """With enough groups to decide, there is no interval only if all gave the same value."""
    return (value, value) if math.isnan(low) else (low, high)


def decide(kind: Kind, gap: Estimate, margin: float = 0.0) -> Verdict:
    """From the difference to a control. In a claim of more or less, `margin` is the least that matters."""
    if gap.n < FEWEST_GROUPS:
        return "inconclusive"
    value, low, high = gap[:3] if kind != "less" else (-gap.value, -gap.high, -gap.low)
    if kind == "equivalent":
        supported, contradicted = -margin <= low and high <= margin, low > margin or high < -margin
    elif kind == "at_least":
        supported, contradicted = -margin <= low, high < -margin
    else:
        # A difference that is the margin on paper may be a hair below it in floating point.
        reached = margin * (1 - 1e-9)
        supported, contradicted = low > 0 and value >= reached, high < reached
    return "supported" if supported else "contradicted" if contradicted else "inconclusive"
