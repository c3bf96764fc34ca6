"""Copying a run into the edition that is committed with the source."""

import re
from collections.abc import Sequence
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_output

from agentmodels._errors import AgentModelsError
from agentmodels._files import sources_root, together
from agentmodels.book import _notebooks
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapter.wording import notice, provenance_text
from agentmodels.book._chapters import Chapter, holding, select
from agentmodels.book._site.colab import with_colab
from agentmodels.book._site.outdated import Results, in_edition, in_sweep, record_unchanged
from agentmodels.book._site.parameters import changed_parameters
from agentmodels.book._site.repository import Repository, repository
from agentmodels.book._sweep.record import SweepRecord, SweptRun, edition_record, record_in

_PRIVATE = "it used your own data, which may be private"
# Any other parameter may bring a user's text into the outputs.
_NAMES_NO_DATA = re.compile(r"profile|device|seed|data|sizes|force|\w*model|\w*endpoint|t5|released_weights")


def publish(names: Sequence[str], out: Path, unchanged: str | None = None) -> list[str]:
    """Publish the named chapters, or all that were run in `out`. If any is refused, none is copied."""
    _require_checkout()
    chapters = [
        chapter
        for chapter in select(names)
        if names or chapter.notebook_in(out).exists() or chapter.partial_in(out).exists()
    ]
    if not chapters:
        raise AgentModelsError(f"{out} holds no run. Start with: agentmodels run --profile standard")
    with holding(out):
        ready = [(chapter, *_prepare(chapter, out, unchanged)) for chapter in chapters]
        with together(sources_root(), "publish") as staged:
            for chapter, notebook, report in ready:
                report.save(chapter.findings_in(staged / "book"))
                _notebooks.write(notebook, chapter.notebook_in(staged))
    _vouch_for([Results(chapter, [report.run]) for chapter, _, report in ready], unchanged)
    return [chapter.name for chapter in chapters]


def publish_sweep(out: Path, unchanged: str | None = None) -> tuple[int, list[SweptRun]]:
    """Add the sweep in `out` to the edition's. Returns its number of runs, and the runs that had to go.

    Outdated runs of a chapter cannot be compared with its new ones, and so do not stay beside them.
    """
    _require_checkout()
    if not (record := SweepRecord.load(record_in(out))).runs:
        raise AgentModelsError(f"{out} holds no sweep. Start with: agentmodels sweep --profile standard")
    for run in record.runs:
        if reasons := _objections(run.report):
            raise AgentModelsError(f"Cannot publish {run.chapter} with {run.model}: {' and '.join(reasons)}.")
    for results in in_sweep(record):
        if reasons := _outdated(results, unchanged):
            raise AgentModelsError(f"Cannot publish {results.name}: {reasons[0]}.")
    edition, swept = SweepRecord.load(edition_record()), {run.chapter for run in record.runs}
    earlier = {
        results.chapter.name: results for results in in_sweep(edition) if results.chapter.name in swept
    }
    stale = {name for name, results in earlier.items() if results.changes()}
    vouched = {name: [results.reason_unchanged()] for name, results in earlier.items() if name not in stale}
    merged = SweepRecord([run for run in edition.runs if run.chapter not in stale]).merged(record)
    merged.save(edition_record())
    for results in in_sweep(merged):
        if (name := results.chapter.name) in swept:
            _vouch_for([results], " ".join(filter(None, [*vouched.get(name, []), unchanged])))
    places = {run.place for run in merged.runs}
    return len(record.runs), [run for run in edition.runs if run.place not in places]


def outdated(names: Sequence[str], unchanged: str | None) -> list[tuple[str, str]]:
    """The edition's outdated results, each with what has changed. `unchanged` vouches for them."""
    chapters = select(names)
    chosen = [results for results in in_edition() if results.chapter in chapters]
    found = [(results.name, changes) for results in chosen if (changes := results.changes())]
    if unchanged:
        _require_checkout()
        _vouch_for(chosen, unchanged)
    return found


def _vouch_for(published: Sequence[Results], why: str | None) -> None:
    record_unchanged([results for results in published if why and results.changes()], why or "")


def _outdated(results: Results, unchanged: str | None) -> list[str]:
    changes = "" if unchanged else results.changes()
    return [f"there have been changes to {changes} (if they make no difference, give --unchanged)"] * bool(
        changes
    )


def link() -> Repository | None:
    """Point each notebook's badge and set-up cell at the repository. Its outputs are kept."""
    _require_checkout()
    home = repository()
    for chapter in select():
        notebook = with_colab(_notebooks.read(chapter.source), chapter.source.name, home)
        _notebooks.write(notebook, chapter.source)
    return home


def _require_checkout() -> None:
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


def _prepare(chapter: Chapter, out: Path, unchanged: str | None) -> tuple[NotebookNode, Report]:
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
    edited = _notebooks.code_digest(executed) != _notebooks.code_digest(notebook)
    given = changed_parameters(executed)
    reasons = _objections(report) + [_PRIVATE] * any(not _NAMES_NO_DATA.fullmatch(name) for name in given)
    if edited:
        reasons.append("the notebook's code has changed since")
    if reasons := reasons or _outdated(Results(chapter, [report.run]), unchanged):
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
