"""Executing chapters with papermill."""

import base64
import logging
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import papermill
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from agentmodels._errors import AgentModelsError, NoRoom, needing_room, no_room
from agentmodels._files import staging, together
from agentmodels._progress import say
from agentmodels.book import _notebooks
from agentmodels.book._chapter.paper_needs import check_needs
from agentmodels.book._chapter.report import ITEMS_KEY, OUTPUT_KEY, Report
from agentmodels.book._chapter.settings import (
    LAST_FINDING_VARIABLE,
    OUT_VARIABLE,
    PRECISION_VARIABLE,
    Settings,
    loading_options,
)
from agentmodels.book._chapters import Chapter, holding
from agentmodels.book._runner import parameters as _parameters
from agentmodels.book._runner.kernel_manager import Kernel, started

_JOB = "run"


def require_room(settings: Settings) -> None:
    """Refuse a model that is missing, not causal or too large, without fetching its weights."""
    if settings.model:
        from agentmodels._devices import resolve_device
        from agentmodels.lm._loading import plan_loading

        precision = settings.precision_on(resolve_device(settings.device).type)
        plan_loading(settings.model, settings.device, **loading_options(precision))


def require_estimates_fit(chapters: Sequence[Chapter], settings: Settings, given: Mapping[str, Any]) -> None:
    if settings.profile == "paper":
        check_needs(chapters, settings, given, say)


def checked_settings(chapters: Sequence[Chapter], settings: Settings, given: Mapping[str, Any]) -> Settings:
    """With those of `given` that are settings, once all that can be checked beforehand has been."""
    named = {field.name: given[field.name] for field in fields(settings) if field.name in given}
    settings = replace(settings, **named)
    settings.check()
    require_room(settings)
    require_estimates_fit(chapters, settings, given)
    return settings


def run_chapters(
    chapters: Sequence[Chapter], settings: Settings, pairs: Sequence[tuple[str, str]], out: Path
) -> list[str]:
    """Returns those that failed."""
    given = _parameters.parse(pairs, chapters)
    settings = checked_settings(chapters, settings, given)
    failed = []
    with holding(out), ExitStack() as waiting:
        upcoming = waiting.enter_context(kernel_for(settings, out))
        for number, chapter in enumerate(chapters, start=1):
            say(f"[{number}/{len(chapters)}] {chapter.name} ({settings.profile})")
            began, kernel = time.monotonic(), upcoming
            try:
                with waiting.pop_all():
                    # Imports take seconds on one core, so the next chapter's are done during this one.
                    for following in chapters[number : number + 1]:
                        upcoming = waiting.enter_context(kernel_for(settings, out, following.imports))
                    report = execute_chapter(chapter, settings, given, out, kernel)
            except AgentModelsError as error:
                say(f"  FAILED {error}")
                if chapter.partial_in(out).exists():
                    say(f"  The partial notebook is {chapter.partial_in(out)}")
                failed.append(chapter.name)
                continue
            stand_in = ", on built-in stand-in data" if report.run.stand_in_data else ""
            say(f"  {len(report.findings)} findings in {time.monotonic() - began:.0f} s{stand_in}")
    return failed


def kernel_for(
    settings: Settings, out: Path, preload: Sequence[str] = (), last_finding: str | None = None
) -> AbstractContextManager[Kernel]:
    variables = {
        OUT_VARIABLE: str(staging(out, _JOB).resolve()),
        PRECISION_VARIABLE: settings.precision or "",
        LAST_FINDING_VARIABLE: last_finding or "",
    }
    return started(variables, preload)


def execute_chapter(
    chapter: Chapter, settings: Settings, given: Mapping[str, Any], out: Path, kernel: Kernel
) -> Report:
    """Earlier results stay as they are until the new ones are complete."""
    spare_edits(chapter.partial_in(out))
    with together(out, _JOB) as staged:
        notebook, report, items = _execute(chapter, settings, given, chapter.partial_in(out), kernel)
        report.save(chapter.findings_in(staged), items)
        _notebooks.write(_notebooks.stamped(notebook), chapter.notebook_in(staged))
        spare_edits(chapter.notebook_in(out))
    chapter.partial_in(out).unlink()
    return report


def spare_edits(notebook: Path) -> None:
    if kept := _notebooks.keep_if_edited(notebook):
        say(f"  {notebook} is not as a run left it, so it is kept as {kept}")


def _execute(
    chapter: Chapter, settings: Settings, given: Mapping[str, Any], partial: Path, kernel: Kernel
) -> tuple[NotebookNode, Report, bytes | None]:
    """The notebook with its outputs, its findings and their items."""
    # Its messages repeat ours at length.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    declared, steps = chapter.parameters, chapter.steps
    values = {name: value for name, value in {**asdict(settings), **given}.items() if name in declared}
    _notebooks.write(_notebooks.stamped(_notebooks.without_outputs(_notebooks.read(chapter.source))), partial)
    # papermill formats its paths, and takes one that begins like a URL for a URL.
    path = str(partial.resolve()).replace("{", "{{").replace("}", "}}")

    def announce(cell: NotebookNode, **_: object) -> None:
        if cell.cell_type == "markdown":
            for heading in re.findall(r"^## (.+)", cell.source, re.MULTILINE):
                say(f"  {heading}")

    def execute() -> NotebookNode:
        with needing_room(partial):
            return papermill.execute_notebook(  # type: ignore[no-any-return]
                path, path, values,
                kernel_name="python3", language="python", progress_bar=False, start_timeout=300,
                km=kernel, on_cell_start=announce,
            )  # fmt: skip

    try:
        notebook = kernel.interruptibly(execute)
    except papermill.PapermillExecutionError as error:
        cause = error.evalue
        if error.ename not in (AgentModelsError.__name__, NoRoom.__name__):
            cause = no_room(error.evalue, "a file of that cell") or f"{error.ename}: {error.evalue}"
        raise AgentModelsError(f"{_stopped_at(chapter, partial)}: {cause}") from error
    except (DeadKernelError, RuntimeError) as error:
        raise AgentModelsError(
            f"{_stopped_at(chapter, partial)}: the kernel died ({error}), most often for lack of memory. "
            "Try a smaller model or profile."
        ) from error
    finally:
        # papermill's own copy may not be valid JSON.
        with suppress(AgentModelsError, OSError):
            _notebooks.write(_notebooks.read(partial), partial)

    outputs = [output for cell in _notebooks.code_cells(notebook) for output in cell.outputs]
    ends = [output.metadata for output in outputs if OUTPUT_KEY in output.get("metadata", {})]
    if not ends:
        raise AgentModelsError(f"{chapter.name} saved no findings. End its notebook with run.finish().")
    items = [base64.b64decode(end.pop(ITEMS_KEY, "")) for end in ends]
    report = Report.from_json(ends[-1][OUTPUT_KEY])
    report = replace(report, run=replace(report.run, steps=steps))
    for cell in _notebooks.code_cells(notebook):
        cell.outputs = [output for output in cell.outputs if output.get("ename") != "SystemExit"]
    return notebook, report, items[-1] or None


def _stopped_at(chapter: Chapter, partial: Path) -> str:
    """The last cell that was begun, numbered as in the source notebook."""
    cells = _notebooks.code_cells(_notebooks.read(partial))
    begun = [
        (n, cell)
        for n, cell in enumerate(cells, start=1)
        if cell.metadata.get("papermill", {}).get("start_time")
    ]
    if not begun:
        return f"{chapter.name}, before its first cell"
    number, cell = begun[-1]
    first_line = cell.source.strip().partition("\n")[0][:70]
    return f"{chapter.name}, code cell {number} (`{first_line}`)"
