"""Copying a run into the edition that is committed with the source."""

import re
from collections.abc import Sequence
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_output

from agentmodels._errors import AgentModelsError
from agentmodels._files import sources_root, together
from agentmodels.book import _notebooks
from agentmodels.book._chapter.notices import notice, provenance_text
from agentmodels.book._chapter.report import Report, items_beside
from agentmodels.book._chapters import Chapter, holding, select
from agentmodels.book._fingerprint import code_digest
from agentmodels.book._site.colab import with_colab
from agentmodels.book._site.outdated import is_outdated
from agentmodels.book._site.repository import Repository, repository
from agentmodels.book._site.shown_parameters import changed_parameters

_PRIVATE = "it used your own data, which may be private"
_CHANGED = "the notebook's code has changed since"
# Any other parameter may bring a user's text into the outputs.
_NAMES_NO_DATA = re.compile(
    r"profile|device|seed|data|sizes|force|supplement|\w*model|\w*endpoint|t5|released_weights"
)


def publish(names: Sequence[str], out: Path) -> list[str]:
    """Publish the named chapters, or all that were run in `out`. If any is refused, none is copied."""
    require_checkout()
    chapters = [
        chapter
        for chapter in select(names)
        if names or chapter.notebook_in(out).exists() or chapter.partial_in(out).exists()
    ]
    if not chapters:
        raise AgentModelsError(f"{out} holds no run. Start with: agentmodels run --profile standard")
    with holding(out):
        ready = [(chapter, *_prepare(chapter, out)) for chapter in chapters]
        with together(sources_root(), "publish") as staged:
            for chapter, notebook, report in ready:
                items = items_beside(chapter.findings_in(out)).read_bytes()
                report.save(chapter.findings_in(staged / "book"), items)
                _notebooks.write(notebook, chapter.notebook_in(staged))
    return [chapter.name for chapter in chapters]


def link() -> Repository | None:
    """Point each notebook's badge and set-up cell at the repository. Its outputs are kept."""
    require_checkout()
    home = repository()
    for chapter in select(with_try_it=True):
        notebook = _notebooks.without_papermill(_notebooks.read(chapter.source))
        _notebooks.write(with_colab(notebook, chapter.source.name, home), chapter.source)
    return home


def require_checkout() -> None:
    if not (sources_root() / "pyproject.toml").exists():
        raise AgentModelsError(
            "Publishing changes the book's source. Run it in a checkout of the repository."
        )


def _objections(report: Report) -> list[str]:
    objections = {
        "it is a quick run": report.run.profile not in ("standard", "paper"),
        "it used stand-in data": report.run.stand_in_data,
        "its sizes were changed": bool(report.run.changed_sizes),
        _PRIVATE: any(source.get("own") for source in report.run.datasets.values()),
    }
    return [reason for reason, holds in objections.items() if holds]


def _prepare(chapter: Chapter, out: Path) -> tuple[NotebookNode, Report]:
    """The source notebook with the run's outputs, so that prose edited since the run is kept."""

    def refuse(reason: str) -> AgentModelsError:
        return AgentModelsError(
            f"Cannot publish {chapter.name}: {reason}. "
            f"Run: agentmodels run {chapter.name} --profile standard --data published"
        )

    if chapter.partial_in(out).exists() or not chapter.notebook_in(out).exists():
        raise refuse(f"{out} holds no finished run of it")
    report = Report.load(chapter.findings_in(out))
    executed = _notebooks.read(chapter.notebook_in(out))
    notebook = _notebooks.without_outputs(_notebooks.read(chapter.source))
    as_executed = code_digest(cell.source for cell in _notebooks.code_cells(executed))
    given = changed_parameters(executed)
    reasons = _objections(report) + [_PRIVATE] * any(not _NAMES_NO_DATA.fullmatch(name) for name in given)
    if is_outdated(chapter, report.run) or as_executed != chapter.steps["notebook"]:
        reasons.append(_CHANGED)
    if not items_beside(chapter.findings_in(out)).exists():
        reasons.append("its items file is missing")
    if reasons:
        raise refuse(" and ".join(dict.fromkeys(reasons)))
    pairs = zip(_notebooks.code_cells(notebook), _notebooks.code_cells(executed), strict=True)
    for number, (cell, ran) in enumerate(pairs, start=1):
        cell.outputs, cell.execution_count = ran.outputs, number
        if _notebooks.UNPUBLISHED_TAG in _notebooks.tags(cell):
            text = "This output holds the data itself, so it appears only when you run the chapter."
            cell.outputs = [new_output("display_data", {"text/html": notice(text), "text/plain": text})]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = number
    notebook.metadata["agentmodels"] = {"parameters": given}
    banner = provenance_text(report.run, "This is the published edition:")
    _notebooks.set_banner(notebook, notice(banner), banner)
    return notebook, report
