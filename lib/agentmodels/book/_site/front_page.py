"""What the front page takes from a run: one figure, and the questions with their answers."""

from collections.abc import Sequence

from agentmodels._files import read_data_file
from agentmodels.analysis._findings import BLOCKED
from agentmodels.analysis._html import block, escape
from agentmodels.analysis._wording import anchor, badge
from agentmodels.book._site.pages import Page, headline
from agentmodels.book._site.phenomena import UNASSESSED, Phenomenon, with_pages

_SUBJECTS = {
    "pretrained": "Models that others trained on real text",
    "trained here": "Small networks that we train in made-up worlds",
}
_KEY = {
    "supported": "It beats the rival explanations that we tested.",
    "contradicted": "It surely does not, or not by enough to matter.",
    "inconclusive": "These items cannot tell.",
    BLOCKED: "The model lacks a skill that the test needs.",
}


def opening_figure(pages: Sequence[Page]) -> str:
    """Markdown. The figure keeps its controls."""
    name = read_data_file("phenomena.toml").get("figure")
    page = next((each for each in pages if each.chapter.name == name), None)
    if not (page and page.report and (figure := headline(page)) and "text/html" in figure.data):
        return ""
    caption = f"<b>Inside {_model(page, 0)}.</b> {escape(figure.metadata['image/png'].get('alt', ''))}"
    link = f'<a href="{page.address}">How it is done, and how often it works.</a>'
    content = f'<div class="am-opening"><p>{caption} {link}</p>{figure.data["text/html"]}</div>'
    return f"````{{raw}} html\n{content}\n````"


def questions(pages: Sequence[Page]) -> str:
    key = "".join(f"<li>{badge(state)} {meaning}</li>" for state, meaning in _KEY.items())
    parts = [block(f'<ul class="am-key" aria-label="Key">{key}</ul>{_cautions(pages)}')]
    for subject, heading in _SUBJECTS.items():
        if rows := [_entry(each, page) for each, page in with_pages(pages) if each.subject == subject]:
            parts.append(block(f'<h3>{heading}</h3><ul class="am-questions">{"".join(rows)}</ul>'))
    return "\n\n".join(parts)


def _entry(phenomenon: Phenomenon, page: Page) -> str:
    state, place, words = phenomenon.state(page.report), "", "Its chapter draws no conclusion."
    if page.report and state != UNASSESSED:
        found, words = phenomenon.decided_by(page.report), phenomenon.in_words(page.report)
        place = f"#{anchor(found.id)}" if found else ""
    link = f'<a href="{page.address}{place}">{escape(phenomenon.question)}</a>'
    if phenomenon.subject == "pretrained":
        link += f" <small>{_model(page, phenomenon.model)}</small>"
    return f"<li><span>{badge(state)}</span><span>{link}<br>{escape(words)}</span></li>"


def _model(page: Page, place: int) -> str:
    """A reader's own model stands in for all of a chapter's."""
    names = ((page.report and page.report.run.model) or "").split(", ")
    return escape(names[min(place, len(names) - 1)].rpartition("/")[2])


def _cautions(pages: Sequence[Page]) -> str:
    runs = [page.report.run for page in pages if page.report and not page.from_edition]
    cautions = ["Some of these come from this site's own run, and the text above from the published edition."]
    cautions += ["A quick run leaves much unsettled."] * any(run.profile == "quick" for run in runs)
    cautions += ["Some used stand-in data."] * any(run.stand_in_data for run in runs)
    return f"<p><b>{escape(' '.join(cautions))}</b></p>" * bool(runs)
