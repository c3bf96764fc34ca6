"""The chapters, the parameters that they declare, and where a run keeps their results."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from agentmodels._errors import AgentModelsError, no_room, unknown
from agentmodels._files import sources_root
from agentmodels.book._fingerprint import code_digest, parsed

SETUP_TAG = "set-up"
# In the metadata of the output that says whose run a notebook shows.
BANNER_KEY = "agentmodels_banner"


class SourceCell(NamedTuple):
    source: str
    tags: list[str]
    is_code: bool
    id: str | None


@dataclass(frozen=True)
class Chapter:
    source: Path

    @property
    def name(self) -> str:
        return re.sub(r"^\d+_", "", self.source.stem)

    def _cells(self) -> list[SourceCell]:
        try:
            return [
                SourceCell(
                    "".join(cell["source"]),
                    cell["metadata"].get("tags", []),
                    cell["cell_type"] == "code",
                    cell.get("id"),
                )
                for cell in json.loads(self.source.read_bytes())["cells"]
            ]
        except (ValueError, KeyError) as error:
            raise AgentModelsError(
                f"{self.source} is not a readable notebook ({error}). Restore it."
            ) from error

    @property
    def title(self) -> str:
        return self._cells()[0].source.partition("\n")[0].lstrip("# ")

    @property
    def _parameters_cell(self) -> str:
        return "\n".join(cell.source for cell in self.code_cells if "parameters" in cell.tags)

    @property
    def parameters(self) -> dict[str, str]:
        """The annotated names of the parameters cell, each with its type less any `| None`."""
        declared = [line for line in ast.parse(self._parameters_cell).body if isinstance(line, ast.AnnAssign)]
        return {
            ast.unparse(line.target): ast.unparse(line.annotation).removesuffix(" | None")
            for line in declared
        }

    def parameters_naming(self, kind: str) -> set[str]:
        """Those whose comment says that they take a "file", or a "folder"."""
        return set(re.findall(rf"^(\w+):.*#.*\b{kind}\b", self._parameters_cell, re.MULTILINE))

    @property
    def code_cells(self) -> list[SourceCell]:
        return [cell for cell in self._cells() if cell.is_code and SETUP_TAG not in cell.tags]

    @property
    def cells_after_start(self) -> list[SourceCell]:
        code = self.code_cells
        start = next((place for place, cell in enumerate(code) if "start_chapter(" in cell.source), len(code))
        return code[start + 1 :]

    @property
    def steps(self) -> dict[str, int]:
        """The digest of its code, as a run records it."""
        return {"notebook": code_digest(cell.source for cell in self.code_cells)}

    def declared(self, method: str) -> dict[str, Any]:
        """The keywords that it gives to a method of `run`, as far as they are plain values."""
        given = {}
        for node in (node for cell in self.code_cells for node in ast.walk(parsed(cell.source))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == f"run.{method}":
                for keyword in node.keywords:
                    with suppress(ValueError):
                        given[str(keyword.arg)] = ast.literal_eval(keyword.value)
        return given

    @property
    def sizes(self) -> dict[str, tuple[int, ...]]:
        return self.declared("sizes")

    @property
    def takes_model(self) -> bool:
        """Whether the `model` setting makes any difference."""
        return self.calls("load_model") or self.calls("load_chat")

    @property
    def loaders(self) -> list[str]:
        """The names that it takes from `am.datasets`."""
        return sorted(
            {name for cell in self._cells() for name in re.findall(r"\bdatasets\.(\w+)", cell.source)}
        )

    def calls(self, method: str) -> bool:
        return any(f".{method}(" in cell.source for cell in self._cells())

    @property
    def imports(self) -> list[str]:
        """The modules that it will need, with those that the library puts off until a model is loaded."""
        text = "\n".join(cell.source for cell in self._cells())
        named = re.findall(r"^(?:from (?=\S+ import )|import )([\w.]+)", text, re.MULTILINE)
        late = ["agentmodels.lm._loading", "transformers.modeling_utils", "transformers.generation.utils"]
        return [
            "agentmodels.book._chapter.run",
            *named,
            *late * bool(re.search(r"\.load_|\bTransformer\b", text)),
        ]

    def notebook_in(self, out: Path) -> Path:
        return out / "notebooks" / self.source.name

    def partial_in(self, out: Path) -> Path:
        """Exists from the start of a run until that run succeeds."""
        return self.notebook_in(out).with_suffix(".partial.ipynb")

    def findings_in(self, out: Path) -> Path:
        return out / "findings" / f"{self.name}.json"

    @property
    def edition_findings(self) -> Path:
        return self.findings_in(sources_root() / "book")


def select(names: Sequence[str] = (), *, with_try_it: bool = False) -> list[Chapter]:
    """The named chapters, or all of them, in the book's order. The notebook to try has no findings."""
    kinds = ["try_it.ipynb"] * with_try_it + ["[0-9][0-9]_*.ipynb"]
    chapters = [Chapter(path) for kind in kinds for path in sorted((sources_root() / "notebooks").glob(kind))]
    known = [chapter.name for chapter in chapters]
    for name in names:
        if name not in known:
            raise unknown("chapter", name, known)
    return [chapter for chapter in chapters if not names or chapter.name in names]


@contextmanager
def holding(out: Path) -> Iterator[None]:
    """Create the output folder, and keep other commands out of it meanwhile."""
    from filelock import FileLock, Timeout

    if out.resolve() in (sources_root(), sources_root() / "book"):
        raise AgentModelsError(
            f"Writing to {out} would overwrite the book's own files. Choose another --out."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise AgentModelsError(
            f"Another command is using {out}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise no_room(error, out) or AgentModelsError(
            f"Cannot write to {out} ({error.strerror}). Choose another --out."
        ) from error
    with lock:
        yield
