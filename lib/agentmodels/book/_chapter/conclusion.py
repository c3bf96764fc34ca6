"""A chapter's conclusion: sentences that are chosen by its verdicts, and filled in with its numbers."""

from collections.abc import Mapping
from typing import get_args

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.analysis._findings import BLOCKED, Finding, Verdict
from agentmodels.analysis._wording import amount, gap, span

_DECIDES_NO_NUMBER = True
_FEWEST, _MOST = 2, 5
Plan = Mapping[str, str | Mapping[str, str]]
"""For each finding's id, a sentence for each verdict. A descriptive finding has just one, and so may a claim
of more or less, if it holds the blank {compared}."""
# By the kind of claim: for supported, contradicted and inconclusive.
_COMPARED = {
    "greater": ("more than", "less than", "not clearly above"),
    "less": ("less than", "more than", "not clearly below"),
}


def conclude(plan: Plan, findings: Mapping[str, Finding], untested: Mapping[str, str]) -> str:
    """`untested` has the claims that no trial could be used for.

    Every version is filled in, so that a mistake in one shows in any run, and not only in a reader's.
    """
    if not isinstance(plan, Mapping) or not _FEWEST <= len(plan) <= _MOST:
        raise AgentModelsError(f"A conclusion maps {_FEWEST} to {_MOST} findings' ids to their sentences.")
    sentences = []
    for id, versions in plan.items():
        if id in findings:
            sentences.append(versions_for(findings[id], versions)[findings[id].state])
        elif id in untested:
            sentences.append(_untestable(untested[id], "no trial could be used"))
        else:
            raise unknown("finding in the conclusion", id, findings)
    return " ".join(sentences)


def versions_for(finding: Finding, versions: str | Mapping[str, str]) -> dict[str, str]:
    """The sentence for each state that the finding could be in."""
    states = {"descriptive"} if finding.verdict is None else set(get_args(Verdict))
    if isinstance(versions, str) and "{compared}" in versions and finding.test.kind in _COMPARED:
        verdicts = zip(
            ("supported", "contradicted", "inconclusive"), _COMPARED[finding.test.kind], strict=True
        )
        versions = {
            verdict: versions.replace("{compared}", f"{how} the {{control}} for {{against}}")
            for verdict, how in verdicts
        }
    written = {"descriptive": versions} if isinstance(versions, str) else dict(versions)
    if set(written) - {BLOCKED} != states:
        needed = "one sentence" if finding.verdict is None else f"a sentence for each of {sorted(states)}"
        raise AgentModelsError(f"In the conclusion, {finding.id} needs {needed}. It has {sorted(written)}.")
    filled = {state: _filled(finding, sentence) for state, sentence in written.items()}
    return {BLOCKED: _untestable(finding.claim, finding.reason)} | filled


def _untestable(claim: str, reason: str) -> str:
    return f"“{claim.rstrip('.')}” is {BLOCKED}: {reason}."


def _filled(finding: Finding, sentence: str) -> str:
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
    try:
        return " ".join(sentence.format_map(blanks).split())
    except (KeyError, IndexError, AttributeError, TypeError, ValueError) as error:
        raise AgentModelsError(
            f"In the conclusion, a sentence for {finding.id} has a blank that cannot be filled ({error}): "
            f"{sentence!r}. The blanks are {', '.join(blanks)}, and the controls {', '.join(controls)}."
        ) from error
