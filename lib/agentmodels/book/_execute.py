"""Executing chapters with papermill."""

import logging
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, ClassVar

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from agentmodels._errors import AgentModelsError
from agentmodels.book import _notebooks, _parameters
from agentmodels.book._chapters import Chapter, holding
from agentmodels.book._report import OUTPUT_KEY, Report
from agentmodels.book._settings import (
    LAST_FINDING_VARIABLE,
    OUT_VARIABLE,
    PRECISION_VARIABLE,
    Settings,
    loading_options,
)
from agentmodels.book._wording import provenance


class _ThisInterpreter(AsyncKernelManager):
    """Ignores installed kernels: the one that a notebook names may be missing, or another environment's."""

    variables: ClassVar[dict[str, str]] = {}

    @property
    def kernel_spec(self) -> KernelSpec:
        argv = [sys.executable, "-P", "-m", "agentmodels.book._kernel", "-f", "{connection_file}"]
        return KernelSpec(
            argv=argv,
            language="python",
            display_name="Python 3",
            env={name: value.replace("$", "$$") for name, value in self.variables.items()},
        )


def checked_parameters(pairs: Sequence[tuple[str, str]], chapters: Sequence[Chapter]) -> dict[str, Any]:
    given = _parameters.parse(pairs, chapters)
    for address in (value for name, value in given.items() if name.endswith("endpoint")):
        from agentmodels.lm._endpoint import checked_address

        # Before papermill writes it into a notebook.
        checked_address(address)
    return given


def require_room(settings: Settings) -> None:
    """Refuse a model that is missing, not causal or too large, without fetching its weights."""
    if settings.model:
        from agentmodels._devices import resolve_device
        from agentmodels.lm._loading import plan_loading

        precision = settings.precision_on(resolve_device(settings.device).type)
        plan_loading(settings.model, settings.device, **loading_options(precision))


def run_chapters(
    chapters: Sequence[Chapter], settings: Settings, pairs: Sequence[tuple[str, str]], out: Path
) -> list[str]:
    """Check everything that can be checked first, then run each chapter. Returns those that failed."""
    given = checked_parameters(pairs, chapters)
    settings = replace(
        settings, **{field.name: given[field.name] for field in fields(settings) if field.name in given}
    )
    settings.check()
    require_room(settings)
    failed = []
    with holding(out):
        for number, chapter in enumerate(chapters, start=1):
            say(f"[{number}/{len(chapters)}] {chapter.name} ({settings.profile})")
            started = time.monotonic()
            try:
                report = run_chapter(chapter, settings, given, out)
            except AgentModelsError as error:
                say(f"  FAILED {error}\n  The partial notebook is {chapter.partial_in(out)}")
                failed.append(chapter.name)
                continue
            stand_in = ", on built-in stand-in data" if report.run.stand_in_data else ""
            say(f"  {len(report.findings)} findings in {time.monotonic() - started:.0f} s{stand_in}")
    return failed


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run_chapter(
    chapter: Chapter, settings: Settings, given: Mapping[str, Any], out: Path, last_finding: str | None = None
) -> Report:
    """Earlier results stay as they are until the new ones are complete."""
    # Its messages repeat ours at length.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    declared = chapter.parameters
    values = {name: value for name, value in {**asdict(settings), **given}.items() if name in declared}
    partial = chapter.partial_in(out)
    _notebooks.write(_notebooks.without_outputs(_notebooks.read(chapter.source)), partial)
    # papermill formats its paths, and takes one that begins like a URL for a URL.
    path = str(partial.resolve()).replace("{", "{{").replace("}", "}}")

    def announce(cell: NotebookNode, **_: object) -> None:
        if cell.cell_type == "markdown":
            for heading in re.findall(r"^## (.+)", cell.source, re.MULTILINE):
                say(f"  {heading}")

    variables = {
        OUT_VARIABLE: str(out.resolve()),
        PRECISION_VARIABLE: settings.precision or "",
        LAST_FINDING_VARIABLE: last_finding or "",
    }
    manager = type("Manager", (_ThisInterpreter,), {"variables": variables})
    try:
        notebook = papermill.execute_notebook(
            path, path, values,
            kernel_name="python3", language="python", progress_bar=False, start_timeout=300,
            kernel_manager_class=manager, on_cell_start=announce,
        )  # fmt: skip
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if error.ename == AgentModelsError.__name__ else f"{error.ename}: {error.evalue}"
        raise AgentModelsError(f"{_stopped_at(chapter, partial)}: {cause}") from error
    except (DeadKernelError, RuntimeError) as error:
        raise AgentModelsError(
            f"{_stopped_at(chapter, partial)}: the kernel died ({error}), most often for lack of memory. "
            "Try a smaller model or profile."
        ) from error

    outputs = [output for cell in _notebooks.code_cells(notebook) for output in cell.outputs]
    reports = [output.metadata[OUTPUT_KEY] for output in outputs if OUTPUT_KEY in output.get("metadata", {})]
    if not reports:
        raise AgentModelsError(f"{chapter.name} saved no findings. End its notebook with run.finish().")
    report = Report.from_json(reports[-1])
    for cell in _notebooks.code_cells(notebook):
        cell.outputs = [output for output in cell.outputs if output.get("ename") != "SystemExit"]
    _notebooks.set_banner(notebook, provenance(report.run))
    report.save(chapter.findings_in(out))
    _notebooks.write(notebook, chapter.notebook_in(out))
    partial.unlink()
    return report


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
