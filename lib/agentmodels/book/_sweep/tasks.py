"""One chapter with one model and seed, packed to run on a machine that shares no disk with ours."""

import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agentmodels._errors import AgentModelsError
from agentmodels._files import replacing
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapter.settings import Settings
from agentmodels.book._chapters import Chapter
from agentmodels.book._runner.execute import execute_chapter, kernel_for


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path) -> "File":
        return cls(path.name, path.read_bytes())

    def written_in(self, folder: Path) -> Path:
        with replacing(folder / self.name) as scratch:
            scratch.write_bytes(self.content)
        return folder / self.name


@dataclass(frozen=True)
class Task:
    notebook: File
    settings: Settings
    given: dict[str, Any]
    """The notebook's parameters. One that names a file is that `File`."""
    last_finding: str | None
    version: str


@dataclass(frozen=True)
class Outcome:
    report: Report | str
    """The findings, or else why there are none."""
    files: dict[str, bytes]


def perform(task: Task) -> Outcome:
    if task.version != (here := version("agentmodels")):
        return Outcome(f"The worker has agentmodels {here}. Install {task.version} on every node.", {})
    with tempfile.TemporaryDirectory() as scratch:
        out, chapter = Path(scratch, "out"), Chapter(task.notebook.written_in(Path(scratch, "source")))
        given = {
            name: str(value.written_in(Path(scratch, "given", name))) if isinstance(value, File) else value
            for name, value in task.given.items()
        }
        report: Report | str
        try:
            task.settings.check()
            with kernel_for(task.settings, out, last_finding=task.last_finding) as kernel:
                report = execute_chapter(chapter, task.settings, given, out, kernel)
        except AgentModelsError as error:
            report = str(error)
        made = [path for path in out.rglob("*") if path.is_file()]
        return Outcome(report, {path.relative_to(out).as_posix(): path.read_bytes() for path in made})
