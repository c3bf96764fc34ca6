"""Where things are kept, and how they are written without being left half done."""

import hashlib
import os
import shutil
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agentmodels._errors import AgentModelsError, needing_room, no_room

_PACKAGE = Path(__file__).resolve().parent
_SOURCES = _PACKAGE / "_sources" if (_PACKAGE / "_sources").is_dir() else _PACKAGE.parents[1]


def sources_root() -> Path:
    """The folder that holds notebooks/, book/ and data/: inside a wheel, or the checkout."""
    return _SOURCES


def read_data_file(name: str) -> dict[str, Any]:
    """One of the project's own TOML files under data/."""
    return tomllib.loads((sources_root() / "data" / name).read_text(encoding="utf-8"))


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "agentmodels"
    return Path(os.environ.get("AGENTMODELS_CACHE") or default).expanduser()


def mark_used(path: Path) -> None:
    """For trimming the cache, which goes by this time: most disks do not keep the time of reading."""
    with suppress(OSError):
        os.utime(path)


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.agentmodels")


def mark_ours(path: Path) -> None:
    """For a data file in the cache, where a user may keep files of her own."""
    if not is_ours(path):
        write_text(_receipt(path), sha256(path))


def is_ours(path: Path) -> bool:
    """Whether we wrote it, and it is as we left it."""
    with suppress(OSError):
        return _receipt(path).read_bytes() == sha256(path).encode()
    return False


def remove_ours(path: Path) -> None:
    path.unlink()
    _receipt(path).unlink(missing_ok=True)


def cache_folder(name: str) -> Path:
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise no_room(error, folder) or AgentModelsError(
            f"Cannot create the cache folder {folder} ({error.strerror}). "
            "Set AGENTMODELS_CACHE to a folder that you can write to."
        ) from error
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` in one step if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with needing_room(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def saving(path: str | os.PathLike[str]) -> Iterator[Path]:
    """`replacing`, for a path that a user chose, and which may be of no use."""
    try:
        with replacing(Path(path).expanduser()) as scratch:
            yield scratch
    except AgentModelsError:
        raise
    except (OSError, ValueError) as error:
        raise AgentModelsError(f"Cannot write {path} ({error}). Choose another path.") from error


def staging(root: Path, job: str) -> Path:
    return root / f".{job}.unfinished"


@contextmanager
def together(root: Path, job: str) -> Iterator[Path]:
    """Yield an empty folder, whose files take the same places under `root` if the block succeeds.

    One rename decides for all. After a kill, the next such block for this `job` moves what is left.
    """
    staged, decided = staging(root, job), root / f".{job}.finished"
    with needing_room(root):
        _recover(decided, root)
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir(parents=True)
        try:
            yield staged
            for path in _files_in(staged):
                (place := root / path.relative_to(staged)).parent.mkdir(parents=True, exist_ok=True)
                if place.is_dir():
                    raise AgentModelsError(f"Cannot write {place}, since a folder has that name. Move it.")
            staged.rename(decided)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
            _move_in(decided, root)


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _recover(decided: Path, root: Path) -> None:
    """Finish a move that was cut short. Whatever someone has put in a file's place since is kept."""
    for path in _files_in(decided):
        place = root / path.relative_to(decided)
        if place.exists() and place.stat().st_mtime > path.stat().st_mtime:
            path.unlink()
    _move_in(decided, root)


def _move_in(folder: Path, root: Path) -> None:
    for path in _files_in(folder):
        shutil.move(path, root / path.relative_to(folder))
    shutil.rmtree(folder, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
