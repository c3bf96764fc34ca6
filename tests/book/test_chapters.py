"""The real notebooks: their paper branch at tiny sizes, their exercises, and their published outputs."""

import base64
import json
import re

import nbformat
import papermill
import pytest
from chapters import TINY

from agentmodels._files import sources_root
from agentmodels.analysis._items import load_items
from agentmodels.analysis._wording import is_claim
from agentmodels.book import _notebooks
from agentmodels.book._chapter.report import Report, items_beside
from agentmodels.book._chapters import select

pytestmark = pytest.mark.usefixtures("scratch_folder")
chapters = pytest.mark.parametrize("chapter", select(), ids=lambda chapter: chapter.name)


def test_every_chapter_has_tiny_sizes():
    assert list(TINY) == [chapter.name for chapter in select()]


@chapters
def test_a_chapter_declares_the_common_parameters(chapter):
    assert {"profile", "model", "device", "seed", "data", "sizes", "force", "supplement"} <= set(
        chapter.parameters
    )


def test_the_readme_shows_a_figure_of_the_edition():
    figure = base64.b64encode(
        (sources_root() / "book" / "static" / "edited_belief.png").read_bytes()
    ).decode()
    assert figure in select(["belief_steering"])[0].source.read_text()


def test_the_edition_is_small_enough_to_clone():
    assert sum(chapter.source.stat().st_size for chapter in select()) < 25e6


@chapters
def test_a_chapter_can_set_itself_up_before_any_other_code(chapter):
    cells = nbformat.read(chapter.source, 4).cells
    first = next(index for index, cell in enumerate(cells) if cell.cell_type == "code")
    assert cells[first].metadata.tags == ["set-up"] and "colab-badge.svg" in cells[first - 1].source


@chapters
def test_papermill_itself_knows_every_parameter(chapter):
    assert list(papermill.inspect_notebook(chapter.source)) == list(chapter.parameters)


@chapters
def test_a_chapter_guards_its_imports_and_shows_its_banner_as_an_output(chapter):
    notebook = nbformat.read(chapter.source, 4)
    start = _notebooks.code_cells(notebook)[1]
    assert start.source.startswith("from agentmodels.book import start_chapter")
    assert "the published edition" in start.outputs[0].data["text/plain"]
    assert not any("stored results" in cell.source for cell in notebook.cells)


@chapters
def test_a_drawing_cell_records_nothing(chapter):
    assert not [cell for cell in chapter.code_cells if "drawing" in cell.tags and "finding(" in cell.source]


@chapters
def test_a_main_line_has_four_claims_at_most_and_the_edition_has_their_items(chapter):
    report, items = Report.load(chapter.edition_findings), load_items(items_beside(chapter.edition_findings))
    claims = list(filter(is_claim, report.findings))
    assert 1 <= len(claims) <= 4 and all(claim.test.margin for claim in claims)
    # Othello's test of order lies on its margin.
    answers = "Unsettled" if chapter.name == "world_models_games" else "Yes|No|In part"
    assert re.match(f"({answers}): ", report.conclusion)
    for found in report.findings:
        assert items[found.id].outcome.mean() == pytest.approx(found.value)
        assert items[found.id].stimulus.notna().all()


@chapters
def test_a_supplement_is_one_folded_section_that_ends_in_its_table(chapter):
    cells = nbformat.read(chapter.source, 4).cells
    first, *_, last = inside = [n for n, cell in enumerate(cells) if "supplement" in _notebooks.tags(cell)]
    assert inside == list(range(first, last + 1)) and cells[first - 1].metadata["jp-MarkdownHeadingCollapsed"]
    # A heading would end the fold on the page.
    assert not any(cell.source.startswith("#") for cell in cells[first:last] if cell.cell_type == "markdown")
    assert cells[last].source.endswith("run.show_supplement()")


@chapters
def test_published_outputs_are_clean(chapter):
    notebook = nbformat.read(chapter.source, 4)
    assert Report.load(chapter.edition_findings).run.profile != "quick"
    for cell in _notebooks.code_cells(notebook):
        figures = [output for output in cell.outputs if "image/png" in output.get("data", {})]
        assert len(figures) <= 1 and all(figure.metadata["image/png"]["alt"] for figure in figures)
        assert all(
            output.output_type != "error" and output.get("name") != "stderr" for output in cell.outputs
        )
        text = json.dumps([output for output in cell.outputs if output not in figures])
        assert not re.search(r"site-packages|ipykernel|/home/|/Users/|/tmp/", text)
