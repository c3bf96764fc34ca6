"""Findings put into words and tables. Nothing here is typed for a particular result."""

import math
import re
from collections.abc import Iterable

from agentmodels.analysis._findings import BLOCKED, FEWEST_GROUPS, Finding
from agentmodels.analysis._html import block, escape, table

_ANSWERS = {"supported": "yes", "contradicted": "no", "inconclusive": "unsettled"}
_ANSWERS |= {"reproduced": "yes", "not reproduced": "no"}
_BADGES = {"yes": "#00694C", "no": "#A84300", "unsettled": "#5F5F5F", BLOCKED: "#1F5A8C"}
_CHECKED = {"paper": "", "plot": ", from a figure", "second-hand": ", second-hand"}
NO_INTERVAL = "no interval"
_OF_A_CHECK = {"supported": "passed", "contradicted": "failed", "inconclusive": "unsettled"}


def _number(value: float | None, unit: str) -> str:
    assert value is not None
    text = {"%": f"{100 * value:.1f}%", "points": f"{100 * value:+.1f}", "gap": f"{value:+.3f}"}
    is_count = math.isclose(value, round(value))
    places = 2 if not 1e-6 < abs(value) < 0.01 else 1 - math.floor(math.log10(abs(value)))
    return text.get(unit, f"{round(value):,}" if is_count else f"{value:.{places}f}").replace("-", "−")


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


def counted(finding: Finding) -> str:
    """Findings of format 2 do not say what they count."""
    things = finding.counts or "independent items or groups"
    return f"{finding.n:,} {things}" if finding.n > 1 else f"1 ({things})"


def why_unsettled(finding: Finding) -> str:
    """As a clause."""
    if finding.n < FEWEST_GROUPS:
        return f"it has n = {counted(finding)}, and a verdict takes at least {FEWEST_GROUPS}"
    # Where an interval takes in zero, more precision would settle nothing.
    wide = any((test.low or 0) < 0 < (test.high or 0) for test in finding.tests)
    if not wide and any(test.is_under(finding.floor) for test in finding.tests):
        return "the difference is within the noise of rounding, so it takes float32 to decide"
    if finding.test.margin:
        return f"{counted(finding)} are too few to tell whether the difference is large enough to matter"
    return f"{counted(finding)} are too few to tell a difference of this size"


def _measurement(finding: Finding) -> str:
    name = finding.quantity[:1].upper() + finding.quantity[1:] or "Measured"
    interval = span(finding.low, finding.high, finding.unit)
    interval = interval if interval == NO_INTERVAL else f"95% interval {interval}"
    return f"{name}: {amount(finding.value, finding.unit)} ({interval}, n = {counted(finding)})."


def _rule(finding: Finding) -> str:
    """What decides it, and why that could not be decided."""
    if finding.blocked_by:
        return f"This is {BLOCKED}: {finding.reason}."
    if not finding.tests:
        return ""
    test, unit = finding.test, finding.unit
    margin = amount(test.margin or 0, "points" if unit == "%" else unit).lstrip("+")
    bounds = {"equivalent": f"within ±{margin}", "at_least": f"above −{margin}"}
    needed = ({"greater": "above zero", "less": "below zero"} | bounds)[test.kind]
    if test.margin and test.kind not in bounds:
        needed += f", and a difference of at least {margin}. An interval that falls short of that is a no"
    which = "each" if len(finding.tests) > 1 else "the"
    said = f"The {finding.role} needs {which} difference's whole interval {needed}."
    if finding.n >= FEWEST_GROUPS and any(span(t.low, t.high, unit) == NO_INTERVAL for t in finding.tests):
        said += " Where every group gave the same difference, that stands for its interval."
    if finding.floor:
        said += f" Rounding alone moves a score by up to {amount(finding.floor, unit)}."
    return said + f" It is unsettled: {why_unsettled(finding)}." * (finding.verdict == "inconclusive")


def summary(finding: Finding) -> str:
    said = [finding.claim, _measurement(finding)]
    if finding.tests and not finding.blocked_by:
        gaps = (
            f"from {t.against} is {gap(t.difference, t.low, t.high, finding.unit)}" for t in finding.tests
        )
        return " ".join(
            [*said, f"The difference {', and '.join(gaps)}.", _rule(finding), f"Verdict: {finding.verdict}."]
        )
    return " ".join([*said, _rule(finding)]).rstrip()


def answer_for(state: str) -> str:
    return _ANSWERS.get(state, state)


def badge(state: str) -> str:
    if (answer := answer_for(state)) not in _BADGES:
        return escape(state)
    style = f"background:{_BADGES[answer]};color:#fff;border-radius:.3em;padding:.1em .45em"
    return f'<span style="{style};white-space:nowrap">{answer}</span>'


def _verdict(finding: Finding) -> str:
    """A check gets no colour, so that it cannot be taken for a result."""
    if finding.role == "check" and finding.verdict and not finding.blocked_by:
        return f"check {_OF_A_CHECK[finding.state]}"
    return badge(finding.state)


def _ours(finding: Finding) -> str:
    interval = span(finding.low, finding.high, finding.unit)
    return f"<b>{escape(amount(finding.value, finding.unit))}</b><br><small>{interval}</small>"


def _controls(finding: Finding) -> str:
    """Those that decide it come first, with its difference from each."""
    gaps = {test.against: gap(test.difference, test.low, test.high, finding.unit) for test in finding.tests}
    rows = [
        [
            escape(name),
            _number(finding.controls[name], finding.unit),
            escape(gaps.get(name, "does not decide")),
        ]
        for name in sorted(finding.controls, key=lambda name: name not in gaps)
    ]
    columns = 3 if gaps else 2
    return table(["Control", "Its score", "Difference"][:columns], (row[:columns] for row in rows))


def _published(finding: Finding, between: str = "<br>") -> str:
    if (paper := finding.published) is None:
        return "–"
    note = f"{paper.model}; {paper.source}{_CHECKED.get(paper.checked, '')}"
    # A paper's "98%" must not turn into "98.0%".
    figure = re.sub(r"\.0+\b", "", amount(paper.value, finding.unit))
    return f"{escape(figure)}{between}<small>{escape(note)}</small>"


def anchor(id: str) -> str:
    return f"finding-{id}"


def finding_card(finding: Finding, *, anchored: bool = True) -> str:
    verdict = f"{_verdict(finding)} " * bool(finding.verdict or finding.blocked_by)
    claim = f"{verdict}<b>{escape(finding.claim)}</b> <code>{escape(finding.id)}</code>"
    target = f' id="{anchor(finding.id)}" style="scroll-margin-top:5em"' * anchored
    parts = [f"<p{target}>{claim}</p>"]
    parts += [f"<p>{escape(_measurement(finding))}</p>", _controls(finding)]
    parts += [f"<p>Published: {_published(finding, ' ')}</p>"] * bool(finding.published)
    parts += [f"<p><small>{escape(_rule(finding))}</small></p>"] * bool(_rule(finding))
    colour = "#888" if finding.role == "check" else "#0072B2"
    return block("".join(parts), f"border-left:4px solid {colour};padding:.2em .8em;margin:.6em 0")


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
    measured = "; ".join(filter(None, [finding.quantity, f"n = {counted(finding)}"]))
    reason = f"<br><small>{escape(finding.reason)}</small>" * bool(finding.reason)
    ours, verdict = f"{_ours(finding)}<br><small>{escape(measured)}</small>", _verdict(finding) + reason
    return [escape(finding.claim), ours, control, _published(finding), verdict]


def is_claim(finding: Finding) -> bool:
    return finding.role == "claim" and finding.verdict is not None


def findings_table(findings: Iterable[Finding], *, anchored: bool = False, page: str = "") -> str:
    """The claims, and apart from them the checks and descriptions.

    Those with no card are `anchored`. With a `page`, each links to its place there.
    """
    rows: dict[str, list[list[str]]] = {"Claim": [], "Check or description": []}
    for finding in findings:
        claim, *rest = _row(finding)
        if anchored:
            claim = f'<span id="{anchor(finding.id)}" style="scroll-margin-top:5em">{claim}</span>'
        if page:
            claim = f'<a href="{page}#{anchor(finding.id)}">{claim}</a>'
        rows["Claim" if is_claim(finding) else "Check or description"].append([claim, *rest])
    columns = ["Ours", "Control", "Published", "Verdict"]
    return block("".join(table([first, *columns], own) for first, own in rows.items() if own))
