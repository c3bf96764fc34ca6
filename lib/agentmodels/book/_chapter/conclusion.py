"""A chapter's conclusion: sentences that are chosen by its verdicts, and filled in with its numbers."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.analysis._findings import BLOCKED, FEWEST_GROUPS, Finding, ends
from agentmodels.analysis._wording import amount, gap, span, why_unsettled

_FEWEST, _MOST = 2, 5
Plan = Mapping[str, str | Mapping[str, str]]
"""For each finding's id, what to say if it is supported, and if it is contradicted. A descriptive finding has
just one text, and so may a claim of more or less, if it holds the blank {compared}."""


class Answer(TypedDict):
    """To the chapter's question, from some of its claims. `yes` and `no` are clauses."""

    claims: Sequence[str]
    yes: str
    no: str


def conclude(
    plan: Plan,
    findings: Mapping[str, Finding],
    untested: Mapping[str, str],
    answer: Answer | None = None,
    published: Sequence[Finding] = (),
) -> str:
    """`untested` has the claims that no trial could be used for, and `published` the edition's findings.

    Every version is filled in, so that a mistake in one shows in any run, and not only in a reader's.
    """
    if not isinstance(plan, Mapping) or not _FEWEST <= len(plan) <= _MOST:
        raise AgentModelsError(f"A conclusion maps {_FEWEST} to {_MOST} findings' ids to their sentences.")
    if answer is not None and (set(answer) != Answer.__required_keys__ or not answer["claims"]):
        raise AgentModelsError('An answer has a list of "claims", and a clause each for "yes" and "no".')
    for id in [*plan, *(answer["claims"] if answer else ())]:
        if id not in findings and id not in untested:
            raise unknown("finding in the conclusion", id, findings)
    decided_with = {each.id: each.n for each in published if each.state in ("supported", "contradicted")}
    parts = []
    for id, versions in plan.items():
        if id not in findings:
            parts.append(_untestable(untested[id], "no trial could be used"))
            continue
        said = _versions_for(found := findings[id], versions)[found.state]
        if found.state == "inconclusive":
            said += f" That is unsettled: {why_unsettled(found)}."
            said += " A standard run has enough." * (decided_with.get(id, 0) > found.n)
        parts.append(said)
    return "\n".join([_answered(answer, findings), *parts]) if answer else " ".join(parts)


def _answered(answer: Answer, findings: Mapping[str, Finding]) -> str:
    states = {findings[id].state if id in findings else BLOCKED for id in answer["claims"]}
    if states == {"supported"}:
        return f"Yes: {answer['yes']}."
    if states >= {"supported", "contradicted"}:
        return f"In part: only some of the tests show that {answer['yes']}."
    if "contradicted" in states:
        return f"No: {answer['no']}."
    opening = BLOCKED.capitalize() if states == {BLOCKED} else "Unsettled"
    return f"{opening}: this run cannot tell whether {answer['yes']}."


def _versions_for(finding: Finding, versions: str | Mapping[str, str]) -> dict[str, str]:
    """What is said in each state that the finding could be in."""
    states = ["descriptive"] if finding.verdict is None else ["supported", "contradicted", "inconclusive"]
    if isinstance(versions, str):
        serves_all = "{compared}" in versions and finding.test.kind in ("greater", "less")
        versions = dict.fromkeys(states if serves_all else ["descriptive"], versions)
    if not set(states[:2]) <= set(versions) <= {*states, BLOCKED}:
        needed = "one sentence" if finding.verdict is None else f"a sentence for each of {states[:2]}"
        raise AgentModelsError(f"In the conclusion, {finding.id} needs {needed}. It has {sorted(versions)}.")
    usual = {
        BLOCKED: _untestable(finding.claim, finding.reason),
        "inconclusive": f"This run does not show that {finding.claim[:1].lower()}{finding.claim[1:]}",
    }
    return usual | {state: filled(finding, sentence) for state, sentence in versions.items()}


def _compared(finding: Finding) -> str:
    """By where the interval lies, so that the words never point the other way from the numbers."""
    test, side = finding.test, "more than" if (finding.test.difference or 0) > 0 else "less than"
    if finding.n < FEWEST_GROUPS or test.is_under(finding.floor):
        return "not clearly different from"
    low, high = ends(test.difference or 0, test.low or 0, test.high or 0)
    if low <= 0 <= high:
        return "about the same as" if test.verdict == "contradicted" else "not clearly different from"
    return f"only a little {side}" if abs(test.difference or 0) < (test.margin or 0) else side


def _untestable(claim: str, reason: str) -> str:
    return f"“{claim.rstrip('.')}” is {BLOCKED}: {reason}."


def filled(finding: Finding, sentence: str) -> str:
    test, unit = finding.test, finding.unit
    controls = {name: amount(level, unit) for name, level in finding.controls.items()}
    blanks: dict[str, object] = {
        "value": amount(finding.value, unit),
        "interval": span(finding.low, finding.high, unit),
        "n": f"{finding.n:,}",
        "controls": controls,
        "reason": finding.reason,
    }
    if test.against:
        blanks["against"], blanks["control"] = test.against, controls[test.against]
        blanks["gap"] = gap(test.difference, test.low, test.high, unit)
        blanks["compared"] = f"{_compared(finding)} the {blanks['control']} for {test.against}"
    try:
        return " ".join(sentence.format_map(blanks).split())
    except (KeyError, IndexError, AttributeError, TypeError, ValueError) as error:
        raise AgentModelsError(
            f"In the conclusion, a sentence for {finding.id} has a blank that cannot be filled ({error}): "
            f"{sentence!r}. The blanks are {', '.join(blanks)}, and the controls {', '.join(controls)}."
        ) from error
