"""The pages that depend on a run: each chapter as it is shown, and what ran on what."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from agentmodels._errors import AgentModelsError
from agentmodels.analysis._html import block, escape, table
from agentmodels.book import _notebooks
from agentmodels.book._chapter.notices import conclusion_box, notice, provenance_text, stand_in_warning
from agentmodels.book._chapter.report import OUTPUT_KEY, Report
from agentmodels.book._chapters import Chapter
from agentmodels.book._site.colab import how_to_run, with_colab, without_colab
from agentmodels.book._site.outdated import WARNING, is_outdated
from agentmodels.book._site.repository import Repository
from agentmodels.book._site.shown_parameters import as_run, changed_parameters

_HEADLINE_TAG, _SUPPLEMENT_TAG = "headline", "supplement"


@dataclass(frozen=True)
class Page:
    chapter: Chapter
    notebook: NotebookNode
    report: Report | None
    trouble: str = ""
    """Why it has no findings."""
    from_edition: bool = False

    @property
    def address(self) -> str:
        """From a page in book/, for an attribute."""
        return escape(f"../notebooks/{self.chapter.source.stem}.html")

    @property
    def banner(self) -> str:
        """One note, which is boxed only if it holds a warning."""
        if not self.report:
            return notice(self.trouble, warning=True) * bool(self.trouble)
        run = self.report.run
        stand_ins = [name for name, source in run.datasets.items() if source["stand_in"]]
        warnings = [WARNING * is_outdated(self.chapter, run), stand_in_warning(stand_ins) * bool(stand_ins)]
        origin = provenance_text(run, "From the published edition:" if self.from_edition else "From")
        text = " ".join(filter(None, [*warnings, origin]))
        return notice(text, warning=True) if any(warnings) else block(f"<p><small>{escape(text)}</small></p>")


def page_for(chapter: Chapter, out: Path) -> Page:
    """The latest attempt in `out`, or else the edition."""
    if chapter.partial_in(out).exists():
        try:
            notebook = _notebooks.read(chapter.partial_in(out))
        except AgentModelsError:  # the run was killed while papermill was saving
            notebook = _notebooks.without_outputs(_notebooks.read(chapter.source))
        return Page(
            chapter, notebook, None, "The last run of this chapter did not finish, so it has no findings."
        )
    if chapter.notebook_in(out).exists():
        report = Report.load(chapter.findings_in(out))
        return Page(chapter, _notebooks.read(chapter.notebook_in(out)), report)
    notebook = _notebooks.read(chapter.source)
    if not chapter.edition_findings.exists():
        return Page(chapter, notebook, None, "This chapter has not been run.")
    return Page(chapter, notebook, Report.load(chapter.edition_findings), from_edition=True)


def for_download(page: Page, home: Repository | None) -> NotebookNode:
    notebook = _notebooks.without_papermill(copy.deepcopy(page.notebook))
    if page.report:
        _notebooks.set_banner(notebook, page.banner, provenance_text(page.report.run))
    return with_colab(notebook, page.chapter.source.name, home)


def for_sphinx(page: Page, home: Repository | None) -> NotebookNode:
    given = changed_parameters(page.notebook)
    if run := page.report and page.report.run:
        given |= {"profile": run.profile, "seed": run.seed, "sizes": run.changed_sizes}
    notebook = without_colab(
        _notebooks.without_banner(_notebooks.without_papermill(copy.deepcopy(page.notebook)))
    )
    first = next(
        (n for n, cell in enumerate(notebook.cells) if cell.cell_type == "code"), len(notebook.cells)
    )
    notebook.cells.insert(
        first, new_markdown_cell(how_to_run(page.chapter.source.name, home), id="how-to-run")
    )
    notebook.cells[1:1] = [new_markdown_cell(page.banner, id=_notebooks.BANNER_TAG), *_opening(page)]
    for place, cell in enumerate(list(notebook.cells)):
        if given and "parameters" in _notebooks.tags(cell):
            # The cell's defaults did not run.
            cell.metadata.tags = ["parameters", "remove-cell"]
            notebook.cells.insert(place, new_markdown_cell(as_run(notebook, given), id="as-run"))
    for cell in _notebooks.code_cells(notebook):
        # The closing table only repeats the cards above it, and the scorecard has it.
        kept = [output for output in cell.outputs if OUTPUT_KEY not in output.get("metadata", {})]
        cell.outputs = [each for output in _joined_streams(kept) for each in _captioned(output)]
        for output in cell.outputs:
            # Notebooks keep alt text with the output, and MyST-NB looks for it on the cell.
            if image := output.get("metadata", {}).get("image/png"):
                cell.metadata["mystnb"] = {"image": {key: str(value) for key, value in image.items()}}
    return _with_supplement_folded(notebook)


def _with_supplement_folded(notebook: NotebookNode) -> NotebookNode:
    places = [n for n, cell in enumerate(notebook.cells) if _SUPPLEMENT_TAG in _notebooks.tags(cell)]
    if places:
        opening = '<details class="am-supplement"><summary>Show the supplement</summary>'
        notebook.cells.insert(places[-1] + 1, new_markdown_cell("</details>", id="supplement-end"))
        notebook.cells.insert(places[0], new_markdown_cell(opening, id="supplement-start"))
    return notebook


def headline(page: Page) -> NotebookNode | None:
    """The output that holds its best figure."""
    tagged = [cell for cell in _notebooks.code_cells(page.notebook) if _HEADLINE_TAG in _notebooks.tags(cell)]
    outputs = (output for cell in tagged for output in cell.outputs)
    return next((output for output in outputs if "image/png" in output.get("metadata", {})), None)


def _opening(page: Page) -> list[NotebookNode]:
    """The conclusion and the best figure, which the notebook itself can only come to at its end."""
    if not (page.report and page.report.conclusion):
        return []
    cells = [new_markdown_cell(conclusion_box(page.report.conclusion), id="conclusion")]
    if figure := headline(page):
        # MyST-NB drops a cell that has no source.
        lifted = new_code_cell("pass", id="headline", metadata={"tags": ["remove-input"]})
        lifted.outputs = [copy.deepcopy(figure)]
        cells.append(lifted)
    return cells


def _captioned(output: NotebookNode) -> list[NotebookNode]:
    """A figure's alt text says what its lines and marks are, which everyone needs to know."""
    if not (alt := output.get("metadata", {}).get("image/png", {}).get("alt")):
        return [output]
    caption = block(f'<p aria-hidden="true"><small>{escape(alt)}</small></p>')
    return [output, new_output("display_data", {"text/html": caption})]


def _joined_streams(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Only neighbours are joined. MyST-NB's own merging would lift a caption away from its table."""
    joined: list[NotebookNode] = []
    for output in outputs:
        if (
            joined
            and output.output_type == joined[-1].output_type == "stream"
            and output.name == joined[-1].name
        ):
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


def what_ran(pages: Sequence[Page]) -> str:
    reports = [(page.chapter, page.report) for page in pages if page.report]
    titles: dict[str, list[str]] = {}
    for chapter, report in reports:
        versions = ", ".join(f"{name} {number}" for name, number in report.run.versions.items())
        titles.setdefault(versions, []).append(chapter.title)
    users = [
        [escape(versions), escape("; ".join(names)) if len(titles) > 1 else "All"]
        for versions, names in titles.items()
    ]
    runs = table(["Chapter", "Model", "Data", "Run"], [_what_ran(*pair) for pair in reports])
    return block(runs) + block(table(["Versions", "Chapters"], users))


def _what_ran(chapter: Chapter, report: Report) -> list[str]:
    run = report.run
    revision = f"<br><small>{escape(run.revision[:20])}</small>" if run.revision else ""
    data = [
        f"{name} ({'stand-in' if source['stand_in'] else ', '.join(source['files'])})"
        for name, source in run.datasets.items()
    ]
    return [
        escape(chapter.title),
        escape(run.model or "trained from scratch") + revision,
        "<br>".join(map(escape, data)) or "generated",
        escape(f"{run.profile}, {run.device}, {run.seconds / 60:.1f} min"),
    ]
