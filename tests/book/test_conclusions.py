"""Conclusions, in every version, and the phenomena that the converted chapters decide."""

import itertools
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from chapters import listed_findings

import agentmodels as am
from agentmodels.analysis._wording import is_claim
from agentmodels.book._chapter.conclusion import conclude
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select
from agentmodels.book._site.phenomena import phenomena


def ending_of(chapter):
    """What its last cell gives to `run.finish`."""
    given = {}
    variables = {"run": SimpleNamespace(finish=lambda **more: given.update(more))}
    for cell in chapter.code_cells:
        if {"parameters", "conclusion"} & set(cell.tags):
            exec(cell.source, variables)
    return given["conclusion"], given["answer"]


chapters = pytest.mark.parametrize("chapter", select(), ids=lambda chapter: chapter.name)


def every_state(finding):
    if finding.verdict is None:
        return [finding]
    blocked = replace(finding, verdict="inconclusive", blocked_by=["other"], reason="it needs more")
    verdicts = ("supported", "contradicted", "inconclusive")
    return [replace(finding, verdict=verdict, blocked_by=[]) for verdict in verdicts] + [blocked]


@chapters
def test_every_way_that_the_verdicts_can_fall_has_a_conclusion_of_its_own(chapter):
    report, (plan, answer) = Report.load(chapter.edition_findings), ending_of(chapter)
    found = {finding.id: finding for finding in report.findings}
    assert conclude(plan, found, {}, answer) == report.conclusion
    ways = list(itertools.product(*(every_state(found[id]) for id in plan)))
    said = {conclude(plan, dict(zip(plan, way, strict=True)), {}, answer) for way in ways}
    assert not any(re.search("{|not clearly (above|below|more|less)", text) for text in said)
    assert not re.search(r"\d", str([*plan.values(), answer])), "a number is typed where a blank should be"
    assert len(said) == len(ways)
    sentences = re.split(r"\.\s", report.conclusion.replace("per 100 ", ""))  # a unit is no result
    assert all(len(re.findall(r"\d[\d,]*(?:\.\d+)?", sentence)) <= 1 for sentence in sentences)


@chapters
def test_a_chapter_has_a_headline_and_claims_with_named_quantities(chapter):
    claims = list(filter(is_claim, Report.load(chapter.edition_findings).findings))
    assert claims and all(claim.quantity for claim in claims)
    assert sum("headline" in cell.tags for cell in chapter.code_cells) == 1


def test_each_phenomenon_rests_on_findings_that_its_chapter_has():
    for phenomenon in phenomena():
        always, _ = listed_findings(phenomenon.chapter)
        assert phenomenon.findings and set(phenomenon.findings) <= always
        report = Report.load(select([phenomenon.chapter])[0].edition_findings)
        assert all(is_claim(found) for found in report.findings if found.id in phenomenon.findings)
        for way in every_state(phenomenon.decided_by(report)):
            assert phenomenon.in_words(replace(report, findings=[way])).endswith(".")
    assert len(phenomena()) <= 16


def test_at_most_a_fifth_of_the_published_claims_are_undecided():
    reports = [Report.load(chapter.edition_findings) for chapter in select()]
    verdicts = [found.verdict for report in reports for found in report.findings if is_claim(found)]
    assert verdicts.count("inconclusive") <= len(verdicts) / 5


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


def spread(mean, width=0.1, seeds=8, id="gain", **how):
    outcomes = mean + np.linspace(-width, width, seeds)
    rule = {"kind": "greater", "against": "chance", "controls": {"chance": 0.5}, "counts": "seeds"}
    return am.finding(id, "It gains.", outcomes, **rule | how)


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (spread(0.49), "not clearly different from"),
        (spread(0.51, kind="less"), "not clearly different from"),
        (spread(0.51, margin=0.2), "about the same as"),
        (spread(0.6, margin=0.2), "only a little more than"),
        (spread(0.4, kind="less", margin=0.2), "only a little less than"),
    ],
)
def test_a_comparison_never_points_away_from_its_numbers(found, said):
    plan = {"gain": "It is {compared}.", "size": "So."}
    assert conclude(plan, {"gain": found, "size": SIZE}, {}).startswith(f"It is {said} the 50.0% for chance.")


@pytest.mark.parametrize(
    ("found", "published", "why"),
    [
        (spread(0.9, seeds=3), [], "it has n = 3 seeds, and a verdict takes at least 8. So."),
        (spread(0.9, seeds=3), [spread(0.9)], "at least 8. A standard run has enough. So."),
        (spread(0.9, seeds=3), [spread(0.5)], "at least 8. So."),
        (spread(0.51), [spread(0.9)], "8 seeds are too few to tell a difference of this size. So."),
        (spread(0.6, margin=0.105), [], "whether the difference is large enough to matter. So."),
        (spread(0.9, unit="nats", floor=1), [], "it takes float32 to decide. So."),
        (spread(0.51, unit="nats", floor=1), [], "too few to tell a difference of this size. So."),
    ],
)
def test_an_unsettled_claim_says_why_and_which_run_has_enough(found, published, why):
    plan = {"gain": {"supported": "Yes.", "contradicted": "No."}, "size": "So."}
    said = conclude(plan, {"gain": found, "size": SIZE}, {}, None, published)
    assert said.startswith("This run does not show that it gains. That is unsettled: ") and said.endswith(why)


@pytest.mark.parametrize(
    ("means", "opening"),
    [
        ((0.8, 0.8), "Yes: it can.\n"),
        ((0.2, 0.5), "No: it cannot.\n"),
        ((0.8, 0.2), "In part: "),
        ((0.8, 0.5), "Unsettled: this run cannot tell whether it can.\n"),
        ((), "Not testable here: "),
    ],
)
def test_a_conclusion_begins_with_the_answer(means, opening):
    found = {id: spread(mean, id=id) for id, mean in zip("ab", means, strict=False)}
    untested = dict.fromkeys({"a", "b"} - set(found), "It sees.")
    answer = {"claims": ["a", "b"], "yes": "it can", "no": "it cannot"}
    assert conclude(dict.fromkeys("ab", VERSIONS), found, untested, answer).startswith(opening)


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
