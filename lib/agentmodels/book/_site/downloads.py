"""The package that the site carries, so that a downloaded notebook can install it."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import distribution, version
from pathlib import Path

from agentmodels._errors import AgentModelsError, no_room
from agentmodels._files import sources_root, write_text
from agentmodels.book._chapters import select

_PACKAGE = Path(__file__).parents[2]


def wheel_name() -> str:
    return f"agentmodels-{version('agentmodels')}-py3-none-any.whl"


def write_wheel(folder: Path) -> None:
    """Packed from what is running, which needs no network, and is the same with or without a checkout."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as unpacked:
        for name, path in _files():
            (copy := Path(unpacked, name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        about = Path(unpacked, f"agentmodels-{version('agentmodels')}.dist-info")
        for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
            write_text(about / name, distribution("agentmodels").read_text(name) or "")
        pack = [sys.executable, "-P", "-m", "wheel", "pack", unpacked, "--dest-dir", str(folder)]
        if (done := subprocess.run(pack, capture_output=True, text=True)).returncode:
            raise no_room(done.stderr, folder) or AgentModelsError(f"Cannot pack the package: {done.stderr}")


def _files() -> Iterator[tuple[str, Path]]:
    """By kind, so that whatever else someone has left in these folders is not published."""
    root = sources_root()
    for path in (path for kind in ("*.py", "*.pyi", "py.typed") for path in _PACKAGE.rglob(kind)):
        yield f"agentmodels/{path.relative_to(_PACKAGE).as_posix()}", path
    kinds = ["_config.yml", "_toc.yml", "data/**/*.toml", "book/**/*.md", "book/*.bib", "book/static/*"]
    kinds += [f"book/{folder}/*.{kind}" for folder in ("findings", "reports") for kind in ("json", "parquet")]
    notebooks = [each.source for each in select(with_try_it=True)]
    for path in [*(path for kind in kinds for path in root.glob(kind)), *notebooks]:
        yield f"agentmodels/_sources/{path.relative_to(root).as_posix()}", path
