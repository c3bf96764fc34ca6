"""Conclusions, in every version, and the phenomena that the converted chapters decide."""

import itertools
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from chapters import promised_findings

import agentmodels as am
from agentmodels.analysis._wording import is_claim
from agentmodels.book._chapter.conclusion import conclude
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select
from agentmodels.book._site.phenomena import phenomena


def plan_of(chapter):
    plans = []
    variables = {"run": SimpleNamespace(finish=lambda conclusion: plans.append(conclusion))}
    variables["hard"] = np.array([True])  # the chapter on ToMATO has questions that overlap fails on
    for cell in chapter.deciding_cells:
        exec("\n".join(re.findall(r"^from .*_appendix.*conclusion.*", cell.source, re.M)), variables)
        if "conclusion=" in cell.source or "parameters" in cell.tags:
            exec(cell.source, variables)
    return plans[0] if plans else None


converted = pytest.mark.parametrize(
    "chapter", list(filter(plan_of, select())), ids=lambda chapter: chapter.name
)


def every_state(finding):
    if finding.verdict is None:
        return [finding]
    blocked = replace(finding, verdict="inconclusive", blocked_by=["other"], reason="it needs more")
    verdicts = ("supported", "contradicted", "inconclusive")
    return [replace(finding, verdict=verdict, blocked_by=[]) for verdict in verdicts] + [blocked]


@converted
def test_every_way_that_the_verdicts_can_fall_has_a_conclusion_of_its_own(chapter):
    report, plan = Report.load(chapter.edition_findings), plan_of(chapter)
    found = {finding.id: finding for finding in report.findings}
    assert conclude(plan, found, {}) == report.conclusion
    ways = list(itertools.product(*(every_state(found[id]) for id in plan)))
    said = {conclude(plan, dict(zip(plan, way, strict=True)), {}) for way in ways}
    assert len(said) == len(ways)
    assert all(2 <= len(re.findall(r"\.( |$)", text)) <= 5 and "{" not in text for text in said)
    # A model's name and the top of a scale are no results.
    wording = re.sub(r"\bT5\b|perfect lever would give \+100", "", str(list(plan.values())))
    assert not re.search(r"\d", wording), "a number is typed where a blank should be"


@converted
def test_a_converted_chapter_has_a_headline_and_a_few_claims_with_named_quantities(chapter):
    claims = list(filter(is_claim, Report.load(chapter.edition_findings).findings))
    assert 3 <= len(claims) <= 6 and all(claim.quantity for claim in claims)
    assert chapter.source.read_text().count('"headline"') == 1


def test_each_phenomenon_rests_on_findings_that_its_chapter_has():
    for phenomenon in phenomena():
        always, _ = promised_findings(phenomenon.chapter)
        assert phenomenon.findings and set(phenomenon.findings) <= always
        report = Report.load(select([phenomenon.chapter])[0].edition_findings)
        assert all(is_claim(found) for found in report.findings if found.id in phenomenon.findings)


GAIN = am.finding("gain", "Up.", [1] * 9, kind="greater", against="chance", controls={"chance": 0.25})
SIZE = am.finding("size", "Long.", [4, 6], kind="descriptive", controls={"usual": 3}, unit="words")
VERSIONS = {
    "supported": "{value} beats {against}, {control}.",
    "contradicted": "No.",
    "inconclusive": "Maybe.",
}


def test_blanks_are_filled_from_the_findings():
    plan = {"gain": VERSIONS, "size": "{value}, not {controls[usual]}.", "none": VERSIONS}
    assert conclude(plan, {"gain": GAIN, "size": SIZE}, {"none": "It sees."}) == (
        "100.0% beats chance, 25.0%. 5 words, not 3 words. "
        "“It sees” is not testable here: no trial could be used."
    )


@pytest.mark.parametrize(
    ("outcome", "kind", "said"),
    [
        (1, "greater", "more than"),
        (0, "greater", "less than"),
        (0, "less", "less than"),
        (1, "less", "more than"),
    ],
)
def test_one_sentence_serves_every_verdict_if_it_has_the_comparison(outcome, kind, said):
    found = am.finding("gain", "Up.", [outcome] * 30, kind=kind, against="chance", controls={"chance": 0.5})
    plan = {"gain": "It is {compared}.", "size": "So."}
    assert conclude(plan, {"gain": found, "size": SIZE}, {}) == f"It is {said} the 50.0% for chance. So."


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"gain": VERSIONS}, "2 to 5"),
        ({"gain": {"supported": "Yes."}, "size": "So."}, "a sentence for each"),
        ({"gain": VERSIONS | {"contradicted": "{valeu}"}, "size": "So."}, "cannot be filled"),
        ({"gain": "Always so.", "size": "So."}, "a sentence for each"),
        ({"gain": VERSIONS, "sise": "So."}, "Did you mean 'size'"),
    ],
)
def test_a_mistake_in_any_version_shows_in_every_run(plan, message):
    with pytest.raises(am.AgentModelsError, match=message):
        conclude(plan, {"gain": GAIN, "size": SIZE}, {})
