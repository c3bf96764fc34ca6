"""A student's own copies of the notebooks, so that JupyterLab's autosave never touches the edition."""

from collections.abc import Collection, Iterator
from pathlib import Path

from agentmodels._errors import AgentModelsError
from agentmodels._files import sha256, sources_root
from agentmodels.book import _notebooks
from agentmodels.book._chapters import Chapter, select


def make_copies(folder: Path, fresh: Collection[Chapter]) -> Iterator[str]:
    """Copy the chapters that are missing, and those in `fresh`. Yields what the student should know."""
    if folder.resolve() == sources_root() / "notebooks":
        raise AgentModelsError(f"{folder} holds the published edition. Choose another --folder.")
    for chapter in select(with_try_it=True):
        path, version = folder / chapter.source.name, sha256(chapter.source)
        if path.exists() and chapter not in fresh:
            yield from _remarks(chapter, path, version)
            continue
        if path.is_dir():
            raise AgentModelsError(f"{path} is a folder, where a notebook should be. Move it.")
        if path.exists():
            yield f"Your earlier {chapter.name} is now {_notebooks.keep_aside(path)}"
        notebook = _notebooks.read(chapter.source)
        notebook.metadata["copy_of"] = version
        _notebooks.write(notebook, path)


def _remarks(chapter: Chapter, path: Path, version: str) -> Iterator[str]:
    try:
        if _notebooks.read(path).metadata.get("copy_of", version) != version:
            yield f"The book has a newer {chapter.name} than yours. --fresh {chapter.name} copies it."
    except AgentModelsError:
        yield f"{path} is not a notebook. --fresh {chapter.name} keeps it aside, and copies the book's."
