"""The real notebooks: their paper branch at tiny sizes, their exercises, and their published outputs."""

import ast
import base64
import json
import re

import nbformat
import papermill
import pytest
from cell_names import names_in
from chapters import TINY, execute
from planting import replay, supported

from agentmodels._files import sources_root
from agentmodels.analysis._wording import is_claim
from agentmodels.book import _notebooks
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select

pytestmark = pytest.mark.usefixtures("scratch_folder")
chapters = pytest.mark.parametrize("chapter", select(), ids=lambda chapter: chapter.name)


def test_every_chapter_has_tiny_sizes():
    assert list(TINY) == [chapter.name for chapter in select()]


def test_encyclopedia_finds_authors_only_where_there_are_some():
    book, found = execute("encyclopedia")
    claims = {"consistent_writing", "author_posterior", "author_steering", "author_switch"}
    assert {id for id, finding in found.items() if is_claim(finding)} == claims
    assert claims - {"consistent_writing"} <= supported(found)
    assert found["consistent_writing"].value == pytest.approx(2 / 3, abs=0.15)
    for steering in (found["author_steering"], found["author_switch"]):
        assert steering.n == 8 and steering.value > 0.7
        assert steering.controls["steering the shuffled-corpus LSTM"] < 0.15
    assert found["author_switch"].controls["no steering"] < 0.05
    assert found["samples_o"].controls["the shuffled-corpus LSTM"] > 0.9
    assert found["author_probe"].value > 0.93 and found["untrained_probe"].value > 0.6

    # A network that has met no authors earns none of the claims.
    for study in book["studies"]:
        study.nets["the LSTM"] = study.nets["the shuffled-corpus LSTM"]
    book["run"]._findings.clear()
    gained = replay("encyclopedia", book, "LONGEST = ", "def variety", POSITIONS=[5])
    assert "untrained_probe" in gained and not gained & claims


@chapters
def test_a_chapter_declares_the_common_parameters(chapter):
    assert {"profile", "model", "device", "seed", "data", "sizes", "force"} <= set(chapter.parameters)


def test_the_readme_shows_a_figure_of_the_edition():
    figure = base64.b64encode((sources_root() / "book" / "static" / "posterior.png").read_bytes()).decode()
    assert figure in select(["encyclopedia"])[0].source.read_text()


def test_the_edition_is_small_enough_to_clone():
    assert sum(chapter.source.stat().st_size for chapter in select()) < 25e6


@chapters
def test_a_chapter_has_about_five_hundred_lines_of_code_at_most(chapter):
    cells = _notebooks.code_cells(nbformat.read(chapter.source, 4))
    assert sum(len(cell.source.splitlines()) for cell in cells) <= 535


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


class WithoutShowing(ast.NodeTransformer):
    """What is only shown decides nothing."""

    def visit_Expr(self, node):
        return ast.Pass() if re.match(r"show\w*\(", ast.unparse(node)) else node


@chapters
def test_nothing_that_decides_a_number_comes_from_a_drawing_cell(chapter):
    drawn = set()
    for cell in _notebooks.code_cells(nbformat.read(chapter.source, 4)):
        names = names_in(WithoutShowing().visit(ast.parse(cell.source)))
        if "drawing" in _notebooks.tags(cell):
            assert not re.search(r"finding\(|\.rng\(", cell.source)
            drawn |= set(names.binds) | names.changes
        else:
            assert not drawn & names.reads.union(*names.binds.values()) - set(names.binds) - {"plt"}
            drawn -= set(names.binds)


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
