"""The published reports, which come with the package."""

import re
from collections.abc import Collection
from pathlib import Path

from pydantic import TypeAdapter

from agentmodels._files import sources_root
from agentmodels.book._report.model_report import ModelReport
from agentmodels.book._report.shifts import Shift

# Rendering has no SciPy, so the shifts between these reports are worked out when one is published.
SHIFTS_FILE = "shifts.json"
SHIFTS = TypeAdapter(list[Shift])


def reports_folder() -> Path:
    return sources_root() / "book" / "reports"


def published_reports() -> dict[str, ModelReport]:
    """By each model's id, from the smallest model to the largest."""
    files = reports_folder().glob("*.json")
    own = [file for file in files if file.name != SHIFTS_FILE and not file.name.endswith(".steering.json")]
    reports = sorted(map(ModelReport.load, own), key=lambda each: (each.parameters, each.model))
    return {each.model: each for each in reports}


def published_report(model: str) -> ModelReport | None:
    """The report on this Hub id that comes with the package, if there is one."""
    return published_reports().get(model)


def published_shifts() -> list[Shift]:
    file = reports_folder() / SHIFTS_FILE
    return SHIFTS.validate_json(file.read_bytes()) if file.exists() else []


def short_names(labels: Collection[str]) -> dict[str, str]:
    """Each without its publisher or folder, unless two would then be alike."""
    ends = [re.sub(r"^[^@]*/", "", label) for label in labels]
    return {label: label if ends.count(end) > 1 else end for label, end in zip(labels, ends, strict=True)}
