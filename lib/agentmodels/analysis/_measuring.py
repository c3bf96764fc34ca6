"""From each item's outcomes to a finding."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError, unknown
from agentmodels._progress import kernel_shell
from agentmodels.analysis._estimates import Estimate
from agentmodels.analysis._findings import Finding, Kind, Role, Test, Verdict, decide, ends
from agentmodels.analysis._intervals import SHARES, Array, as_outcomes, estimate, paired_difference, within
from agentmodels.analysis._items import item_table
from agentmodels.analysis._pairing import require_same_order
from agentmodels.analysis._wording import finding_card, shortfall, summary

_WORST_FIRST: tuple[Verdict, ...] = ("contradicted", "inconclusive", "supported")
Need = Finding | tuple[Finding, float]


@dataclass(frozen=True, repr=False)
class Measured(Finding):
    """A finding that still has its items, and prints itself."""

    _items: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False)
    _shown_by_cell: int | None = field(default=None, compare=False)

    @property
    def items(self) -> pd.DataFrame:
        """A row for each item: its `key`, `group` and `outcome`, its controls, and any text or id."""
        return self._items.copy()

    def _stored(self) -> Finding:
        return Finding(**{part.name: getattr(self, part.name) for part in fields(Finding)})

    def __repr__(self) -> str:
        return summary(self)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        # A chapter shows a finding as it records it, and that call is often its cell's last line.
        if self._shown_by_cell is None or self._shown_by_cell != current_cell():
            display({"text/html": finding_card(self), "text/plain": summary(self)}, raw=True)


def current_cell() -> int | None:
    return getattr(kernel_shell(), "execution_count", None)


def finding(
    id: str,
    claim: str,
    outcomes: ArrayLike,
    *,
    kind: Kind,
    controls: Mapping[str, ArrayLike],
    against: str | Sequence[str] | None = None,
    margin: float | None = None,
    groups: ArrayLike | None = None,
    unit: str = "%",
    needs: Iterable[Need] = (),
    role: Role = "claim",
    quantity: str = "",
    floor: float = 0.0,
    counts: str = "",
    stimuli: ArrayLike | None = None,
    responses: ArrayLike | None = None,
) -> Measured:
    """Test a claim about the mean of `outcomes`, one for each test item, as the book's chapters do.

    `against` names the controls that decide the verdict, all of which the claim must pass. Each is its
    outcomes on the same items, or a number that is known exactly. `groups` marks items that are not
    independent. `unit` is "%" for a share, "points" for a difference of shares, or a name. `needs` lists
    earlier findings that must be supported, or pairs of a finding and the level that its value must reach.
    A difference under `floor`, such as `lm.noise_floor()`, decides nothing. In a claim of more or less,
    `margin` is the smallest difference that matters, and one that is surely smaller contradicts it. A claim
    of kind "at_least" may fall short of its controls by up to `margin`, and may beat them by any amount.

    `counts` names the groups, or else the items, in the plural. `stimuli` has each item's text or id, and
    `responses` what the model did with it. Both are kept in the result's `items`.
    """
    _check_request(id, kind, role, margin, controls)
    if not 0 <= floor < math.inf:
        raise AgentModelsError(f"floor must be a number of at least 0, not {floor!r}.")
    named = {f"the control {name!r}": control for name, control in controls.items()}
    texts = {"stimulus": stimuli, "response": responses}
    require_same_order({"the outcomes": outcomes, **named, "groups": groups, **texts})
    values, given = as_outcomes(outcomes), {name: as_array(control) for name, control in controls.items()}
    levels = {name: as_outcomes(np.atleast_1d(control)) for name, control in given.items()}
    _check_unit(id, unit, {"outcomes": values} | {f"control {name!r}": v for name, v in levels.items()})
    if unit in SHARES and (margin or 0) > 1:
        raise AgentModelsError(
            f"{id}: a margin is in the outcomes' own terms, so write 0.05 for five points."
        )
    if not isinstance(counts, str):
        raise AgentModelsError(
            f'{id}: counts names what is counted, such as "stories", and is not {counts!r}.'
        )
    found = estimate(values, groups, unit=unit)
    tests = [
        _test(kind, name, margin, paired_difference(values, given[name], groups, unit=unit), floor)
        for name in ([] if kind == "descriptive" else _deciding(against, controls))
    ]
    weakest = min(tests, key=_strength, default=Test(kind))
    needed = _preconditions(needs)
    unmet = {need.id: why for need, level in needed if (why := _unmet(need, level))}
    paired = {name: v for name, v in levels.items() if given[name].shape == values.shape}
    return Measured(
        id, claim, *found,
        controls={name: float(control.mean()) for name, control in levels.items()},
        published=None,
        verdict="inconclusive" if unmet and tests else weakest.verdict,
        test=weakest,
        unit=unit,
        role=role,
        quantity=quantity,
        floor=float(floor),
        counts=counts or ("items" if groups is None else "groups of items"),
        tests=tests,
        needs=list(dict.fromkeys(need.id for need, _ in needed)),
        levels={need.id: level for need, level in needed if level is not None},
        blocked_by=list(unmet),
        reason=", and ".join(unmet.values()),
        _items=item_table(values, paired, groups, texts),
    )  # fmt: skip


def _check_request(id: str, kind: str, role: str, margin: float | None, controls: object) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", id):
        raise AgentModelsError(f"A finding's id is lower-case words joined by underscores, not {id!r}.")
    if kind not in get_args(Kind):
        raise unknown("kind", kind, get_args(Kind))
    if role not in get_args(Role):
        raise unknown("role", role, get_args(Role))
    if not isinstance(controls, Mapping) or not controls:
        raise AgentModelsError(f'The finding {id!r} needs at least one control, as in {{"chance": 0.5}}.')
    needs_one = kind in ("equivalent", "at_least")
    if needs_one if margin is None else kind == "descriptive" or not 0 < margin < math.inf:
        raise AgentModelsError(
            'A margin is a number above 0. "equivalent" and "at_least" need one. A description takes none.'
        )


def _check_unit(id: str, unit: str, series: Mapping[str, Array]) -> None:
    for name, values in series.items():
        if unit in SHARES and not within(values, SHARES[unit], 1):
            raise AgentModelsError(
                f"{id}: unit={unit!r} is for values from {SHARES[unit]} to 1, unlike its {name}. Give "
                'unit="points" for a difference of shares, or a name such as unit="nats".'
            )


def _deciding(against: str | Sequence[str] | None, controls: Mapping[str, object]) -> list[str]:
    names = [against] if isinstance(against, str) else list(dict.fromkeys(() if against is None else against))
    if not names:
        raise AgentModelsError(f"Name a deciding control in `against`. Choose from: {', '.join(controls)}.")
    for name in names:
        if name not in controls:
            raise unknown("deciding control", name, controls)
    return names


def _test(kind: Kind, against: str, margin: float | None, gap: Estimate, floor: float) -> Test:
    verdict = decide(kind, Estimate(gap.value, *ends(*gap[:3]), gap.n), margin or 0.0)
    test = Test(kind, against, margin, gap.value, gap.low, gap.high, verdict)
    return replace(test, verdict="inconclusive") if test.is_under(floor) else test


def _strength(test: Test) -> tuple[int, float]:
    """Its verdict, and then how far its interval keeps to the claim's side."""
    assert test.verdict and test.difference is not None and test.low is not None and test.high is not None
    low, high = ends(test.difference, test.low, test.high)
    sides = {"greater": low, "at_least": low, "less": -high}
    return _WORST_FIRST.index(test.verdict), sides.get(test.kind, min(low, -high))


def _preconditions(needs: Iterable[Need]) -> list[tuple[Finding, float | None]]:
    needed: list[tuple[Finding, float | None]] = []
    for need in [needs] if isinstance(needs, Finding | str) else needs:
        match need:
            case Finding(verdict=None):
                raise AgentModelsError(f"{need.id} has no verdict, so give it a level: (finding, 0.95).")
            case Finding():
                needed.append((need, None))
            case (Finding() as earlier, int() | float() as level) if np.isfinite(level):
                _check_unit(earlier.id, earlier.unit, {"level": np.array([level])})
                needed.append((earlier, float(level)))
            case _:
                raise AgentModelsError(
                    f"`needs` is a list of earlier findings, or of (finding, level) pairs. It holds {need!r}."
                )
    return needed


def _unmet(need: Finding, level: float | None) -> str:
    if level is None or need.blocked_by:
        return "" if need.state == "supported" else shortfall(need, None)
    # A mean that is 95% on paper may be a hair below it in floating point.
    beyond = round(need.value - level, 12) * (-1 if need.test.kind == "less" else 1)
    return "" if beyond >= 0 else shortfall(need, level)
