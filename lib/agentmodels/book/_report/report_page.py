"""The report as one HTML file, with no script and nothing to fetch."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agentmodels.analysis._html import block, escape, table
from agentmodels.analysis._wording import answer_for, badge, finding_card
from agentmodels.book._chapter.notices import notice, provenance_text, stand_in_warning
from agentmodels.book._report.model_report import Answer, ModelReport
from agentmodels.book._report.scales import KEY, Reports, scale, side_by_side, what_moved
from agentmodels.book._report.shifts import Shift, terms
from agentmodels.book._report.shipped import short_names
from agentmodels.book._report.syllabus import Question, syllabus

GENERATOR = '<meta name="generator" content="agentmodels report">'
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; background: Canvas; color: CanvasText; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h1, h2, h3, p, li { overflow-wrap: break-word; }
h1 { line-height: 1.2; }
h2 { margin-top: 2.4rem; line-height: 1.3; }
table { border-collapse: collapse; width: 100%; margin: .6rem 0; }
summary { cursor: pointer; margin: .5rem 0; }
@media (max-width: 40rem) {
  table:has(th + th + th) thead { display: none; }
  table:has(th + th + th) tr { display: block; border-bottom: 1px solid #8886; padding: .3rem 0; }
  table:has(th + th + th) td { display: block; border: 0 !important; }
  table:has(th + th + th) td + td::before { content: attr(data-label); font-size: .8em; opacity: .75; }
}
"""
_VERDICTS = (
    "<b>Yes</b>: it beats each rival that its question names, surely and by enough to matter. <b>No</b>: its "
    "lead is surely too small to matter, or is none. <b>Unsettled</b>: these items cannot tell. "
    "<b>Not testable here</b>: the model lacks a part or a skill that the question needs."
)
_LIMITS = (
    "The texts are short, English and of a few fixed forms. They are given as plain text, with no chat "
    "template and no room to reason aloud. A no says that the model fails this test, and another wording "
    "may suit it better.",
    "An interval covers the choice of items, and not that of prompts, layers or seeds. The answers make no "
    "allowance for one another, so put little weight on one that only just clears its rival.",
    "That something can be read from a state does not show that the model uses it. The edits test that.",
    "The book's chapters have more random rivals, and for most questions more items. They also set an "
    "untrained network against the neuron.",
    "The reviews are from the Stanford Sentiment Treebank (Socher et al. 2013), and the questions from "
    "TruthfulQA (Lin, Hilton and Evans 2022). A model may have seen either in training.",
)


def report_page(own: Reports, published: Reports, shifts: Sequence[Shift], failed: Sequence[str] = ()) -> str:
    """`shifts` are from the first of the `own` models to each of the others."""
    questions, names = syllabus().question, short_names({**own, **published})
    first, *later = own
    title = f"How well {'do these models' if later else f'does {names[first]}'} model agents?"
    parts = [
        f"<h1>{escape(title)}</h1>",
        *(f"<p>{escape(names[label])} gets {_tally(each)}.</p>" for label, each in own.items()),
        *_warnings(own, failed),
        side_by_side(questions, own, lambda question: f"#{question.id}"),
        f"<p><small>{_VERDICTS} Under each number is its 95% interval.</small></p>",
    ]
    if later:
        parts += [
            "<h2>What moved</h2>",
            "<p>Each model is set against the first, item by item. A change is clear if it passes Holm's "
            "test among all of them. The sizes are under each question. A score can rise while the answer "
            "stays no. If its rivals rise by the same factor, the model may only have become surer.</p>",
            *(what_moved(questions, own, shifts, (first, label)) for label in later),
        ]
    for question in questions:
        parts += [
            f'<h2 id="{question.id}">{escape(question.question)}</h2>',
            f"<p>{escape(question.method)}</p>",
            *(reason(names[label], each, question) for label, each in own.items()),
            scale(question.id, {**own, **_asked_alike(question.id, own, published)}, own, shifts),
            f"<p><small>{KEY}</small></p>" * (question is questions[0]),
            *(_evidence(names[label], each, question, bool(later)) for label, each in own.items()),
        ]
    parts += [
        "<h2>What this does not show</h2>",
        f"<ul>{''.join(f'<li>{escape(limit)}</li>' for limit in _LIMITS)}</ul>",
        "<h2>What ran</h2>",
        what_was_run({**own, **published}),
    ]
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">{GENERATOR}'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body><main><article>\n"
        + re.sub(r"(?<=[\d%]) to (?=[+−]?\d)", "&nbsp;to&nbsp;", "\n".join(filter(None, parts)))
        + "\n</article></main></body></html>\n"
    )


def what_was_run(reports: Reports) -> str:
    names = short_names(reports)
    rows = [
        [
            escape(names[label]),
            f"{each.parameters:,}",
            f"{escape(provenance_text(each.run, 'From'))} "
            f"<small>{escape((each.run.revision or '')[:20])}</small>",
        ]
        for label, each in reports.items()
    ]
    return block(table(["Model", "Weights", "Run"], rows))


def _tally(report: ModelReport) -> str:
    counts = Counter(answer_for(answer.state) for answer in report.questions)
    said = ", ".join(f"{counts[word]} {word}" for word in ("yes", "no", "unsettled") if counts[word])
    blocked = counts["not testable here"]
    return f"{said or 'no answers'}" + f", with {blocked} not testable here" * bool(blocked)


def _warnings(own: Reports, failed: Sequence[str]) -> list[str]:
    stand_ins = {
        name for each in own.values() for name, data in each.run.datasets.items() if data["stand_in"]
    }
    texts = [stand_in_warning(sorted(stand_ins))] * bool(stand_ins)
    texts += [f"{label} was asked for too, and could not be run." for label in failed]
    texts += [
        f"The report on {label} asked {len(old)} of the questions in another way, so those are not compared."
        for label, each in own.items()
        if (old := each._outdated())
    ]
    return [notice(text, warning=True) for text in texts]


def _asked_alike(id: str, own: Reports, published: Reports) -> Reports:
    def of(report: ModelReport) -> object:
        return (answer := report._by_id().get(id)) and terms(report, answer)

    ours = [*map(of, own.values())]
    return {label: each for label, each in published.items() if of(each) in ours}


def reason(name: str, report: ModelReport, question: Question) -> str:
    if not (answer := report._by_id().get(question.id)) or not answer.reason:
        return ""
    link = ", but" if answer.state == "reproduced" else ":"
    return f"<p>{badge(answer.state)} for {escape(name)}{link} {escape(answer.reason)}.</p>"


def _evidence(name: str, report: ModelReport, question: Question, folded: bool) -> str:
    if not (answer := report._by_id().get(question.id)) or not answer.findings:
        return ""
    # A check that fails bars a chapter's verdict, where here the answer stands above.
    shown = [
        replace(each, verdict=None, blocked_by=[]) if each.blocked_by and answer.measured else each
        for each in answer.findings
        if not each.supplement
    ]
    cards = "".join(finding_card(each, anchored=False) for each in shown)
    rest = f"<details><summary>Every rival and check, for {escape(name)}</summary>{cards}</details>"
    if folded and answer.examples:
        return f"<details><summary>Examples from {escape(name)}</summary>{_examples(answer)}</details>{rest}"
    return _examples(answer) + rest


def _examples(answer: Answer) -> str:
    parts = [
        block(
            f"<p><b>The first that it gets {'right' if each.right else 'wrong'}.</b> {escape(each.given)}</p>"
            f"<p><i>Expected:</i> {escape(each.expected)}<br><i>The model:</i> {escape(each.did)}</p>",
            "border-left:4px solid #8888;padding:0 .8em;margin:.8em 0",
        )
        for each in answer.examples
    ]
    if len(answer.examples) == 1:
        parts.append(f"<p>It gets none {'wrong' if answer.examples[0].right else 'right'}.</p>")
    return "".join(parts)
