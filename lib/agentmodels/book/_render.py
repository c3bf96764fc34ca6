"""Building the site with Jupyter Book. Nothing is executed and no model is loaded."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from agentmodels._errors import AgentModelsError
from agentmodels._files import sources_root, write_text
from agentmodels.book import _notebooks
from agentmodels.book._chapters import holding, select
from agentmodels.book._comparison import comparison
from agentmodels.book._pages import for_sphinx, page_for, scorecard

_FINDINGS_SLOT = "<!-- findings -->"
_OWNER_MARK = ".agentmodels"


def render(out: Path, *, strict: bool = False) -> Path:
    """Returns the front page. The previous site stays in place unless the new one is complete."""
    site = out / "html"
    with holding(out), tempfile.TemporaryDirectory() as scratch:
        if site.exists() and not (site / _OWNER_MARK).exists():
            raise AgentModelsError(f"{site} was not made by agentmodels. Move it, or choose another --out.")
        stage = Path(scratch)
        _assemble(stage, out)
        command = [
            sys.executable,
            "-P",
            "-c",
            "from jupyter_book.cli.main import main; main()",
            "build",
            "-q",
        ]
        options = ["--warningiserror", "--keep-going"] if strict else []
        plain = os.environ | {"NO_COLOR": "1"}
        built = subprocess.run([*command, *options, scratch], capture_output=True, text=True, env=plain)
        warnings = built.stderr.partition("Traceback (most recent")[0].replace(scratch + os.sep, "").strip()
        if built.returncode:
            raise AgentModelsError(
                f"Jupyter Book could not render the book:\n{warnings or built.stderr.strip()}"
            )
        if warnings:
            print(warnings, file=sys.stderr)
        _install(stage / "_build" / "html", site)
    return site / "index.html"


def _assemble(stage: Path, out: Path) -> None:
    root = sources_root()
    for name in ("_config.yml", "_toc.yml"):
        shutil.copyfile(root / name, stage / name)
    shutil.copytree(root / "book", stage / "book", ignore=shutil.ignore_patterns(".*", "findings"))
    pages = [page_for(chapter, out) for chapter in select()]
    for page in pages:
        _notebooks.write(for_sphinx(page), stage / "notebooks" / page.chapter.source.name)
    for name, body in [("scorecard", scorecard(pages)), ("comparison", comparison(out, stage / "book"))]:
        path = stage / "book" / f"{name}.md"
        write_text(path, path.read_text(encoding="utf-8").replace(_FINDINGS_SLOT, body))


def _install(built: Path, site: Path) -> None:
    """Two renames, so that a kill leaves either a whole site or none."""
    fresh, old = site.with_name(".html.new"), site.with_name(".html.old")
    for leftover in (fresh, old):
        shutil.rmtree(leftover, ignore_errors=True)
    (built / _OWNER_MARK).touch()
    shutil.move(built, fresh)
    if site.exists():
        site.rename(old)
    fresh.rename(site)
    shutil.rmtree(old, ignore_errors=True)
