"""The scorecard: every finding, with a link to its card."""

from collections import Counter
from collections.abc import Sequence

from agentmodels.analysis._findings import BLOCKED
from agentmodels.analysis._wording import findings_table, is_claim
from agentmodels.book._site.pages import Page


def scorecard(pages: Sequence[Page]) -> str:
    """Markdown for the body of the page."""
    parts = _tally(pages)
    for page in pages:
        parts += [f"## [{page.chapter.title}](../notebooks/{page.chapter.source.name})", page.banner]
        findings = page.report.findings if page.report else []
        parts.append(findings_table(filter(is_claim, findings), page=page.address))
        if rest := [each for each in findings if not is_claim(each)]:
            summary = f"<summary>Checks and descriptions ({len(rest)})</summary>"
            parts.append(f"<details>{summary}{findings_table(rest, page=page.address)}</details>")
    return "\n\n".join(parts)


def _tally(pages: Sequence[Page]) -> list[str]:
    reports = [page.report for page in pages if page.report]
    claims = [(found, report) for report in reports for found in report.findings if is_claim(found)]
    states = Counter(found.state for found, _ in claims)
    tested = len(claims) - states[BLOCKED]
    unassessed = sum(report.conclusion is None for _, report in claims)
    caution = (
        f" {unassessed} of the claims are in chapters that are not yet assessed. Those do not keep checks "
        "apart, so some of their claims could hardly have failed."
    )
    return [
        f"Claims tested: **{tested}**. Yes: {states['supported']}. "
        f"No: {states['contradicted']}. Unsettled: {states['inconclusive']}. "
        f"Not testable here: {states[BLOCKED]}. Checks and descriptions are not counted."
        + caution
        * bool(unassessed),
        "The intervals are not widened for the number of claims. If no claim had any effect behind it, about "
        f"{tested * 0.025:.1f} of these {tested} would still come out yes by luck, and as many "
        "no. So put little weight on one verdict whose interval only just clears its control.",
    ]
