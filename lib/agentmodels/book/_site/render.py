"""Building the site with Jupyter Book. Nothing is executed and no model is loaded."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from agentmodels._errors import AgentModelsError, needing_room, no_room
from agentmodels._files import sources_root, write_text
from agentmodels.book import _notebooks
from agentmodels.book._chapters import holding, select
from agentmodels.book._site.comparison import comparison
from agentmodels.book._site.contents import contents
from agentmodels.book._site.downloads import write_wheel
from agentmodels.book._site.front_page import opening_figure, questions
from agentmodels.book._site.installing import with_install_lines
from agentmodels.book._site.pages import Page, for_download, for_sphinx, page_for, what_ran
from agentmodels.book._site.phenomena import as_json
from agentmodels.book._site.published_models import published_models, write_reports
from agentmodels.book._site.reference import api_reference, data_sources
from agentmodels.book._site.repository import repository
from agentmodels.book._site.scorecard import scorecard

_GENERATED_SLOT = "<!-- generated -->"
_FIGURE_SLOT = "<!-- figure -->"
_OWNER_MARK = ".agentmodels"


def render(out: Path, *, strict: bool = False) -> Path:
    """Returns the front page. The previous site stays in place unless the new one is complete."""
    site = out / "html"
    with holding(out), tempfile.TemporaryDirectory() as scratch:
        if site.exists() and not (site / _OWNER_MARK).exists():
            raise AgentModelsError(f"{site} was not made by agentmodels. Move it, or choose another --out.")
        stage = Path(scratch)
        with needing_room(f"the book's pages in {stage}"):
            pages = _assemble(stage, out)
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
            raise no_room(built.stderr, f"the site in {stage}") or AgentModelsError(
                f"Jupyter Book could not render the book:\n{warnings or built.stderr.strip()}"
            )
        if warnings:
            print(warnings, file=sys.stderr)
        with needing_room(site):
            _complete(stage / "_build" / "html", pages)
            _install(stage / "_build" / "html", site)
    return site / "index.html"


def _assemble(stage: Path, out: Path) -> list[Page]:
    root = sources_root()
    write_text(stage / "_toc.yml", yaml.safe_dump(contents(select(with_try_it=True))))
    write_text(stage / "_config.yml", yaml.safe_dump(_config()))
    shutil.copytree(
        root / "book", stage / "book", ignore=shutil.ignore_patterns(".*", "findings", "reports", "*.txt")
    )
    pages = [page_for(chapter, out) for chapter in select()]
    for page in [*pages, *_try_it()]:
        _notebooks.write(for_sphinx(page, repository()), stage / "notebooks" / page.chapter.source.name)
    bodies: dict[str, Callable[[], str]] = {
        "introduction": partial(questions, pages),
        "scorecard": partial(scorecard, pages),
        "comparison": lambda: f"{comparison(out, stage / 'book')}\n\n{published_models()}",
        "runs": partial(what_ran, pages),
        "manual/sources": data_sources,
        "manual/api": api_reference,
    }
    home = repository()
    for path in (stage / "book").rglob("*.md"):
        text = with_install_lines(path.read_text(encoding="utf-8"), home)
        name = path.relative_to(stage / "book").with_suffix("").as_posix()
        before, slot, after = text.partition(_GENERATED_SLOT)
        before = before.replace(_FIGURE_SLOT, opening_figure(pages) if _FIGURE_SLOT in before else "")
        write_text(path, before + (bodies[name]() if slot and name in bodies else slot) + after)
    return pages


def _try_it() -> list[Page]:
    others = [each for each in select(with_try_it=True) if each not in select()]
    return [Page(each, _notebooks.read(each.source), None) for each in others]


def _complete(built: Path, pages: list[Page]) -> None:
    write_text(built / "phenomena.json", as_json(pages))
    write_wheel(built / "downloads")
    write_reports(built)
    # The download button would give the page's own source, which cannot be run.
    for page in [*pages, *_try_it()]:
        _notebooks.write(
            for_download(page, repository()), built / "_sources" / "notebooks" / page.chapter.source.name
        )


def _config() -> dict[str, Any]:
    """With buttons for Colab and the repository, where there is one that they can point to."""
    config: dict[str, Any] = yaml.safe_load((sources_root() / "_config.yml").read_text(encoding="utf-8"))
    config.pop("repository", None)
    if (home := repository()) and home.on_github:
        config["repository"] = {"url": home.url, "branch": home.branch}
        config["launch_buttons"] = {"colab_url": "https://colab.research.google.com"}
        config.setdefault("html", {})["use_repository_button"] = True
    return config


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
