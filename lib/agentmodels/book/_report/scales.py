"""Answers in HTML: a model's in a cell, several models on one scale, and what moved between them."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from agentmodels.analysis._findings import Finding, ends
from agentmodels.analysis._html import PALETTE, block, escape, table
from agentmodels.analysis._wording import amount, answer_for, badge, gap, span
from agentmodels.book._report.model_report import Answer, ModelReport, strongest_rival
from agentmodels.book._report.shifts import Shift
from agentmodels.book._report.shipped import short_names
from agentmodels.book._report.syllabus import Question

Reports = Mapping[str, ModelReport]
KEY = (
    "A dot is the model's number, and its bar the 95% interval. The upright line is the strongest of the "
    "rivals that decide it. A nat multiplies odds by about 2.7."
)


def answer_cell(answer: Answer | None) -> str:
    if answer is None:
        return "not asked"
    if not (found := answer.measured):
        return badge(answer.state)
    number = f"<b>{escape(amount(found.value, found.unit))}</b>"
    doubt = ", with a doubt" * (answer.state == "reproduced" and bool(answer.reason))
    return (
        f"{badge(answer.state)} {number}<br><small>{span(found.low, found.high, found.unit)}{doubt}</small>"
    )


def shift_between(shifts: Iterable[Shift], first: str, second: str, question: str) -> Shift | None:
    return next((s for s in shifts if (s.first, s.second, s.question) == (first, second, question)), None)


def shift_cell(shift: Shift | None) -> str:
    if shift is None:
        return "–"
    low, high = (math.nan if end is None else end for end in (shift.low, shift.high))
    if math.isnan(low) and not shift.value:
        return "none"
    size, _, interval = gap(shift.value, low, high, shift.unit).partition(" (")
    size += f" {shift.unit}" * (shift.unit not in ("%", "points"))
    return f"{escape(size)}<br><small>{interval[:-1]}{', unpaired' * (not shift.paired)}</small>"


def _kind_of(shift: Shift) -> str:
    if not shift.moved:
        return "No clear change"
    score, change = ("A higher score", "gain") if shift.value > 0 else ("A lower score", "loss")
    return f"{score} and lead" if shift.lead_moved else f"{score}, with no clear {change} on its rivals"


def what_moved(
    questions: Sequence[Question], reports: Reports, shifts: Sequence[Shift], pair: Sequence[str]
) -> str:
    """In sentences, which between them name every question."""
    first, second = pair
    kinds: dict[str, list[str]] = {
        "A higher score and lead": [],
        "A higher score, with no clear gain on its rivals": [],
        "A lower score and lead": [],
        "A lower score, with no clear loss on its rivals": [],
        "No clear change": [],
        "Testable only in the second": [],
        "Testable only in the first": [],
        "Testable in neither": [],
        "Not asked alike": [],
    }
    for question in questions:
        answers = [reports[label]._by_id().get(question.id) for label in pair]
        had, has = (bool(each and each.measured) for each in answers)
        if shift := shift_between(shifts, first, second, question.id):
            kind = _kind_of(shift)
        elif had != has:
            kind = f"Testable only in the {'first' if had else 'second'}"
        else:
            kind = "Not asked alike" if had else "Testable in neither"
        words = [answer_for(each.state) for each in answers if each and each.measured]
        verdicts = " to ".join(words) if len(set(words)) == len(words) else f"{words[0]} in both"
        kinds[kind].append(question.ability + f" ({verdicts})" * bool(words))
    names = short_names(reports)
    lines = "".join(
        f"<li><b>{kind}:</b> {escape('; '.join(abilities))}.</li>"
        for kind, abilities in kinds.items()
        if abilities
    )
    precisions = " and ".join(dict.fromkeys(reports[label].run.precision for label in pair))
    unlike = f", which ran in {precisions}" * (precisions != reports[first].run.precision)
    return block(f"<p>{escape(f'From {names[first]} to {names[second]}{unlike}')}:</p><ul>{lines}</ul>")


def side_by_side(
    questions: Sequence[Question],
    reports: Reports,
    link: Callable[[Question], str],
    more: Mapping[str, Callable[[Question], str]] | None = None,
) -> str:
    """A row for each question, a column for each model, and any `more` columns."""
    columns = more or {}
    rows = [
        [
            f'<a href="{escape(link(question))}">{escape(question.question)}</a>',
            *(answer_cell(each._by_id().get(question.id)) for each in reports.values()),
            *(cell(question) for cell in columns.values()),
        ]
        for question in questions
    ]
    return block(table(["Question", *short_names(reports).values(), *columns], rows))


def scale(id: str, reports: Reports, own: Collection[str] = (), shifts: Sequence[Shift] = ()) -> str:
    """The `own` models stand out, and the others are measured from the first of those."""
    answers = {label: each._by_id().get(id) for label, each in reports.items()}
    found = {label: each.measured for label, each in answers.items() if each and each.measured}
    names, first = short_names(reports), next(iter(own), "")
    absent = ", ".join(names[label] for label in answers if label not in found)
    note = f"<p><small>Not testable here: {escape(absent)}.</small></p>" * bool(absent)
    if not found:
        return block(note)
    unit = next(iter(found.values())).unit
    reach = [end for each in found.values() for end in (*_interval(each), _rival(each), 0.0)]
    least, most = (
        (0.0, 1.0) if unit == "%" else (math.floor(2 * min(reach)) / 2, math.ceil(2 * max(reach)) / 2)
    )
    rows = [
        [
            f"<b>{escape(names[label])}</b>" if label in own else escape(names[label]),
            answer_cell(answers[label]),
            _bar(each, least, max(most, least + 0.5), PALETTE[label in own]),
            shift_cell(shift_between(shifts, first, label, id)),
        ]
        for label, each in found.items()
    ]
    extent = "0% to 100%" if unit == "%" else f"{least:g} to {most:g} {unit}".replace("-", "−")
    header = ["Model", "Answer", f"On a scale of {extent}"]
    header += [f"Less {names[first]}'s"] if first in found else []
    return block(table(header, (row[: len(header)] for row in rows)) + note)


def _interval(found: Finding) -> tuple[float, float]:
    return ends(found.value, found.low, found.high)


def _rival(found: Finding) -> float:
    return found.controls[strongest_rival(found)]


def _bar(found: Finding, least: float, most: float, colour: str) -> str:
    low, high, value, rival = (
        f"{3 + 94 * (number - least) / (most - least):.1f}%"
        for number in (*_interval(found), found.value, _rival(found))
    )
    label = f"Strongest deciding rival, {strongest_rival(found)}: {amount(_rival(found), found.unit)}"
    return (
        '<svg aria-hidden="true" height="22" style="display:block;width:100%;min-width:11em">'
        '<line x1="3%" x2="97%" y1="11" y2="11" stroke="#8886"/>'
        f'<line x1="{low}" x2="{high}" y1="11" y2="11" stroke="{colour}" stroke-width="4"/>'
        f'<circle cx="{value}" cy="11" r="6" fill="{colour}"/>'
        f'<line x1="{rival}" x2="{rival}" y1="1" y2="21" stroke="currentColor" stroke-width="2"/>'
        f"</svg><small>{escape(label)}</small>"
    )
