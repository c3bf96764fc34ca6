"""Finding a data set's files: in the mirror, the cache, on the web, or as a stand-in."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentmodels._errors import AgentModelsError, NoRoom, needing_room, unknown
from agentmodels._files import cache_folder, mark_ours, mark_used, read_data_file, sha256

DATA_MODES = ("auto", "published", "builtin")
_CONNECT_AND_READ_SECONDS = (4, 15)
_SECONDS_BEFORE_RETRIES = (0.5, 2)


class Unreachable(AgentModelsError):
    """The one failure that a stand-in may cover for."""


@dataclass(frozen=True)
class Files:
    dataset: str
    paths: list[Path]
    stand_in: bool

    def names(self) -> list[str]:
        """Each file's name, after its folder's if that is needed to tell files apart."""
        names = [path.name for path in self.paths]
        return [
            f"{path.parent.name}/{path.name}" if names.count(path.name) > 1 else path.name
            for path in self.paths
        ]

    def source(self) -> dict[str, Any]:
        files = {name: sha256(path) for name, path in zip(self.names(), self.paths, strict=True)}
        return {"name": self.dataset, "stand_in": self.stand_in, "files": files}


def registry() -> dict[str, Any]:
    return read_data_file("sources.toml")


def _in_mirror(file: dict[str, Any]) -> Path | None:
    if not (setting := os.environ.get("AGENTMODELS_DATA")):
        return None
    mirror = Path(setting).expanduser()
    if not mirror.is_dir():
        raise AgentModelsError(
            f"AGENTMODELS_DATA is {setting}, which is not a folder. Correct it or unset it."
        )
    for candidate in (file, *file.get("alternatives", [])):
        if (path := mirror / candidate["path"]).is_file():
            if sha256(path) != candidate["sha256"]:
                raise AgentModelsError(
                    f"{path} has the wrong checksum: its sha256 should be {candidate['sha256']}. "
                    "Replace it with the published file, or take it out of the mirror."
                )
            return Path(path).resolve()
    return None


def _download(file: dict[str, Any]) -> Path:
    for pause in _SECONDS_BEFORE_RETRIES:
        try:
            return _download_once(file)
        except Unreachable as error:
            status = getattr(getattr(error.__cause__, "response", None), "status_code", 500)
            if status < 500 and status not in (408, 429):
                raise
            time.sleep(pause)
    return _download_once(file)


def _download_once(file: dict[str, Any]) -> Path:
    import pooch
    import requests

    from agentmodels._progress import progress

    path: Path = cache_folder("downloads") / file["path"]
    was_there = path.exists()
    pooch.get_logger().setLevel("WARNING")
    try:
        with needing_room(path), progress(f"Downloading {path.name}", 0, "bytes") as bar:
            downloader = pooch.HTTPDownloader(progressbar=_Meter(bar), timeout=_CONNECT_AND_READ_SECONDS)
            pooch.retrieve(
                file["url"], f"sha256:{file['sha256']}", path.name, path.parent, downloader=downloader
            )
    except NoRoom:
        raise
    except requests.RequestException as error:
        if path.exists():
            raise AgentModelsError(
                f"{path} has the wrong checksum and cannot be downloaded again now. Delete it and retry."
            ) from error
        cause = f"HTTP {error.response.status_code}" if error.response is not None else "no connection"
        raise Unreachable(
            f"Cannot download {file['url']} ({cause}). Check your connection, or put the file at "
            f"{file['path']} in a folder named by AGENTMODELS_DATA."
        ) from error
    except ValueError as error:
        raise AgentModelsError(
            f"The file served at {file['url']} has the wrong checksum, so it was not kept. Try another "
            f"network, or put the published file at {file['path']} in a folder named by AGENTMODELS_DATA."
        ) from error
    mark_used(path)
    if not was_there:
        mark_ours(path)
    return path


class _Meter:
    """A progress bar as pooch drives it, less the final reset, which would draw it for any download."""

    def __init__(self, bar: Any) -> None:
        self._bar, self.total = bar, 0

    def update(self, count: int) -> None:
        self._bar.total = self.total or None
        self._bar.update(count)

    def reset(self) -> None:
        self._bar.close()

    close = reset


def whereabouts(dataset: str) -> str:
    """Where the files are now, without downloading."""
    files = registry()[dataset]["files"]
    missing = [file for file in files if not _in_mirror(file)]
    if not missing:
        return "in the mirror"
    held = all((cache_folder("downloads") / file["path"]).is_file() for file in missing)
    return "downloaded" if held else "not downloaded"


def published_files(dataset: str) -> Files:
    if dataset not in (known := registry()):
        raise unknown("data set", dataset, known)
    files = known[dataset]["files"]
    # The whole mirror is checked first, so that an unreachable file cannot hide a wrong checksum.
    mirrored = [_in_mirror(file) for file in files]
    return Files(
        dataset, [path or _download(file) for path, file in zip(mirrored, files, strict=True)], False
    )


def all_within_reach(datasets: Iterable[str]) -> bool:
    try:
        for dataset in datasets:
            published_files(dataset)
    except Unreachable as error:
        print(f"Using built-in stand-ins for all of this chapter's data. {error}", file=sys.stderr)
        return False
    return True


def locate(dataset: str, data: str, write_stand_in: Callable[[Path], list[Path]]) -> Files:
    if data not in DATA_MODES:
        raise unknown("data", data, DATA_MODES)
    if data != "builtin":
        try:
            return published_files(dataset)
        except Unreachable as error:
            if data == "published":
                raise
            print(f"Using the built-in stand-in for {dataset}. {error}", file=sys.stderr)
    for path in (paths := write_stand_in(cache_folder("builtin") / dataset)):
        mark_ours(path)
    return Files(dataset, paths, True)
