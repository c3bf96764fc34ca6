"""The findings file: what ran on what, and what it found."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from agentmodels._errors import AgentModelsError
from agentmodels._files import replacing, write_text
from agentmodels.analysis._findings import Finding

FORMAT = 3
# The keys under which a notebook's last output carries its report, and its items for the runner.
OUTPUT_KEY, ITEMS_KEY = "agentmodels_report", "agentmodels_items"
Stored = TypeVar("Stored")


@dataclass(frozen=True)
class Provenance:
    profile: str
    seed: int
    model: str | None
    revision: str | None
    device: str
    datasets: dict[str, Any]
    stand_in_data: bool
    versions: dict[str, str]
    seconds: float
    changed_sizes: dict[str, int] = field(default_factory=dict)
    precision: str = "float32"
    steps: dict[str, int] | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    run: Provenance
    findings: list[Finding]
    conclusion: str | None = None

    def to_json(self) -> dict[str, Any]:
        """JSON has no NaN, so the ends of an interval that is not there become null."""
        return {"format": FORMAT, **json.loads(json.dumps(asdict(self)), parse_constant=lambda _: None)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Report":
        return TypeAdapter(cls).validate_python(stored)

    def save(self, path: Path, items: bytes | None = None) -> None:
        if items is not None:
            with replacing(items_beside(path)) as scratch:
                scratch.write_bytes(items)
        write_text(path, json.dumps(self.to_json(), indent=1, ensure_ascii=False, allow_nan=False) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Report":
        return load_versioned(cls, path, "findings", FORMAT, "Run that chapter again.")


def items_beside(findings: Path) -> Path:
    return findings.with_suffix(".items.parquet")


def load_versioned(kind: type[Stored], path: Path, what: str, format: int, advice: str) -> Stored:
    """Any format up to `format`. A later one only adds fields, whose defaults stand for an earlier."""
    try:
        stored = json.loads(path.read_bytes())
        if 1 <= (found := int(stored["format"])) <= format:
            return TypeAdapter(kind).validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}"
    else:
        raise AgentModelsError(
            f"{path} has {what} format {found!r}, and this version reads up to {format}. Upgrade agentmodels."
        )
    raise AgentModelsError(f"Cannot read the {what} in {path} ({cause}). {advice}")
