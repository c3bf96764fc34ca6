"""Running one chapter from a program."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from agentmodels._errors import require_extra
from agentmodels.analysis._items import load_items
from agentmodels.analysis._measuring import Measured
from agentmodels.book._chapter.report import items_beside
from agentmodels.book._chapter.settings import Settings
from agentmodels.book._chapters import holding, select
from agentmodels.book._runner.parameters import parse


def run_chapter(
    name: str,
    *,
    model: str | os.PathLike[str] | None = None,
    profile: str = "quick",
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    **parameters: Any,
) -> dict[str, Measured]:
    """Run a chapter as `agentmodels run` does, and return its findings by id, each with its `items`.

    `parameters` are the notebook's, or `precision`. Its notebook and files are kept only if `out` is given.
    """
    require_extra("book", "ipykernel", "papermill")
    from agentmodels.book._runner.execute import checked_settings, execute_chapter, kernel_for

    (chapter,) = select([name])
    settings = Settings(profile, os.fspath(model) if model else None, seed=_plain(seed))
    precision = parameters.pop("precision", None) or settings.precision
    given = parse(
        [(key, _as_text(value)) for key, value in parameters.items() if value is not None], [chapter]
    )
    settings = checked_settings([chapter], settings, given | {"precision": precision})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or scratch).expanduser()
        with holding(folder), kernel_for(settings, folder) as kernel:
            report = execute_chapter(chapter, settings, given, folder, kernel)
            items = load_items(items_beside(chapter.findings_in(folder)))
    return {found.id: Measured(**vars(found), _items=items[found.id]) for found in report.findings}


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def _as_text(value: object) -> str:
    """As it would follow `-p`, so that both ways in have the same checks."""
    return (
        json.dumps({name: _plain(each) for name, each in value.items()}, default=str)
        if isinstance(value, dict)
        else str(value)
    )
