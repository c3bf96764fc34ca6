"""Findings put into words and tables. Nothing here is typed for a particular result."""

import math
import re
from collections.abc import Iterable

from agentmodels.analysis._findings import BLOCKED, FEWEST_GROUPS, Finding, Test
from agentmodels.analysis._html import block, escape, table

_DECIDES_NO_NUMBER = True
_GREEN, _ORANGE, _GREY, _BLUE = "#00694C", "#A84300", "#5F5F5F", "#1F5A8C"
_BADGES = {"supported": _GREEN, "contradicted": _ORANGE, "inconclusive": _GREY, BLOCKED: _BLUE}
_BADGES |= {"reproduced": _GREEN, "not reproduced": _ORANGE, "unsettled": _GREY}
_CHECKED = {"paper": "", "plot": ", from a figure", "second-hand": ", second-hand"}
NO_INTERVAL = "no interval"
_OF_A_CHECK = {"supported": "passed", "contradicted": "failed"}


def _number(value: float | None, unit: str) -> str:
    assert value is not None
    text = {"%": f"{100 * value:.1f}%", "points": f"{100 * value:+.1f}", "gap": f"{value:+.3f}"}
    is_count = math.isclose(value, round(value))
    return text.get(unit, f"{round(value):,}" if is_count else f"{value:.2f}").replace("-", "−")


def amount(value: float | None, unit: str) -> str:
    return _number(value, unit) + ("" if unit in ("%", "gap") else f" {unit}")


def span(low: float | None, high: float | None, unit: str) -> str:
    assert low is not None and high is not None
    return f"{_number(low, unit)} to {_number(high, unit)}" if low < high else NO_INTERVAL


def gap(value: float | None, low: float | None, high: float | None, unit: str) -> str:
    """A difference between two things that are measured in `unit`, with its interval."""
    unit = "points" if unit in ("%", "points") else "gap"
    return f"{amount(value, unit)} ({span(low, high, unit)})"


def shortfall(need: Finding, level: float | None) -> str:
    """Why a precondition does not hold."""
    name = f"“{need.claim.rstrip('.')}”"
    if level is None:
        return f"it needs {name}, which was {need.state}"
    bound = "at most" if need.test.kind == "less" else "at least"
    needed, found = amount(level, need.unit), amount(need.value, need.unit)
    if need.quantity.endswith(f" {need.unit}"):  # a count, as of "varied texts"
        return f"it needs {bound} {level:g} {need.quantity}, and this run had {need.value:g}"
    return f"it needs {bound} {needed} for {need.quantity or name}, and this run had {found}"


def _sentence(finding: Finding) -> str:
    unit, test = finding.unit, finding.test
    name = finding.quantity[:1].upper() + finding.quantity[1:] or "Measured"
    interval = span(finding.low, finding.high, unit)
    interval = interval if interval == NO_INTERVAL else f"95% interval {interval}"
    measured = f"{name}: {amount(finding.value, unit)} ({interval}, n = {finding.n:,})."
    if finding.blocked_by:
        return f"{measured} This is {BLOCKED}: {finding.reason}."
    if not finding.tests:
        return measured

    def difference(each: Test) -> str:
        return f"from {each.against} is {gap(each.difference, each.low, each.high, unit)}"

    needed = {"greater": "above zero", "less": "below zero"}.get(test.kind)
    needed = needed or f"within ±{amount(test.margin, 'points' if unit == '%' else unit).lstrip('+')}"
    differences = ", and ".join(map(difference, finding.tests))
    return (
        f"{measured} The difference {differences}; the {finding.role} needs "
        f"{'each' if len(finding.tests) > 1 else 'that'} whole interval {needed}.{_remarks(finding)} "
        f"Verdict: {finding.verdict}."
    )


def _remarks(finding: Finding) -> str:
    said = ""
    if finding.n < FEWEST_GROUPS:
        said += f" With fewer than {FEWEST_GROUPS} groups, no interval can decide."
    elif any(span(test.low, test.high, finding.unit) == NO_INTERVAL for test in finding.tests):
        said += " Where every group gave the same difference, that stands for its interval."
    if finding.floor:
        said += f" Rounding alone moves a score by up to {amount(finding.floor, finding.unit)}"
        under = any(test.is_under(finding.floor) for test in finding.tests)
        said += ", so it takes float32 to decide this." if under else "."
    return said


def summary(finding: Finding) -> str:
    return f"{finding.claim} {_sentence(finding)}"


def badge(state: str) -> str:
    if state not in _BADGES:
        return escape(state)
    style = f"background:{_BADGES[state]};color:#fff;border-radius:.3em;padding:.1em .45em"
    return f'<span style="{style};white-space:nowrap">{state}</span>'


def _verdict(finding: Finding) -> str:
    """A check gets no colour, so that it cannot be taken for a result."""
    if finding.role == "check" and finding.verdict and not finding.blocked_by:
        return f"check {_OF_A_CHECK.get(finding.state, finding.state)}"
    return badge(finding.state)


def _ours(finding: Finding) -> str:
    interval = span(finding.low, finding.high, finding.unit)
    return f"<b>{escape(amount(finding.value, finding.unit))}</b><br><small>{interval}</small>"


def _controls(finding: Finding) -> str:
    deciding = {test.against for test in finding.tests} if len(finding.controls) > 1 else set()
    return "<br>".join(
        escape(f"{name}: {_number(level, finding.unit)}") + " <small>(decides)</small>" * (name in deciding)
        for name, level in finding.controls.items()
    )


def _published(finding: Finding) -> str:
    if (paper := finding.published) is None:
        return "–"
    note = f"{paper.model}; {paper.source}{_CHECKED.get(paper.checked, '')}"
    # A paper's "98%" must not turn into "98.0%".
    figure = re.sub(r"\.0+\b", "", amount(paper.value, finding.unit))
    return f"{escape(figure)}<br><small>{escape(note)}</small>"


def anchor(id: str) -> str:
    return f"finding-{id}"


def finding_card(finding: Finding) -> str:
    row = [_ours(finding), _controls(finding), _published(finding), _verdict(finding)]
    is_check = finding.role == "check" and finding.verdict is not None
    claim = f"{'Check: ' * is_check}<b>{escape(finding.claim)}</b> <code>{escape(finding.id)}</code>"
    heading = f'<p id="{anchor(finding.id)}" style="scroll-margin-top:5em">{claim}</p>'
    heading += f"<p>{escape(_sentence(finding))}</p>"
    style = f"border-left:4px solid {'#888' if is_check else '#0072B2'};padding:.2em .8em;margin:.6em 0"
    return block(heading + table(["Ours", "Controls", "Published", "Verdict"], [row]), style)


def result_cell(finding: Finding) -> str:
    level = finding.controls.get(finding.test.against or "")
    control = "" if level is None else f"<br><small>Control: {_number(level, finding.unit)}</small>"
    return f"{_ours(finding)}{control}<br>{_verdict(finding)}"


def _row(finding: Finding) -> list[str]:
    name = finding.test.against or next(iter(finding.controls), "")
    control = "–"
    if name in finding.controls:
        others = f"; the closest of {len(finding.tests)}" * (len(finding.tests) > 1)
        control = (
            f"{escape(amount(finding.controls[name], finding.unit))}<br><small>{escape(name)}{others}</small>"
        )
    quantity = f"<br><small>{escape(finding.quantity)}</small>" * bool(finding.quantity)
    reason = f"<br><small>{escape(finding.reason)}</small>" * bool(finding.reason)
    ours, verdict = _ours(finding) + quantity, _verdict(finding) + reason
    return [escape(finding.claim), ours, control, _published(finding), verdict]


def is_claim(finding: Finding) -> bool:
    return finding.role == "claim" and finding.verdict is not None


def findings_table(findings: Iterable[Finding]) -> str:
    """The claims, and apart from them the checks and descriptions."""
    rows: dict[str, list[list[str]]] = {"Claim": [], "Check or description": []}
    for finding in findings:
        rows["Claim" if is_claim(finding) else "Check or description"].append(_row(finding))
    columns = ["Ours", "Control", "Published", "Verdict"]
    return block("".join(table([first, *columns], own) for first, own in rows.items() if own))
