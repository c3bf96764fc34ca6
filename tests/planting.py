"""That a null could have been otherwise: the same cells, at the same sizes, with an effect planted."""

import ast
import json
from copy import deepcopy
from pathlib import Path
from unittest.mock import Mock, patch

import matplotlib.pyplot as plt

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"


def supported(found):
    return {name for name, finding in found.items() if finding.verdict == "supported"}


def replay(name, book, first, last=None, /, *, drawing=True, **planted):
    """The ids that are newly supported when some of a chapter's cells run again on `execute`'s variables.

    The cells go from the one that holds the text `first` to the next that holds `last`. The `planted`
    variables are set again before each top-level statement, and `book`'s own are put back afterwards.
    """
    (path,) = NOTEBOOKS.glob(f"*_{name}.ipynb")
    cells = [
        "".join(cell["source"])
        for cell in json.loads(path.read_bytes())["cells"]
        if cell["cell_type"] == "code" and (drawing or "drawing" not in cell["metadata"].get("tags", []))
    ]
    (start,) = (n for n, cell in enumerate(cells) if first in cell)
    stop = next(n for n in range(start, len(cells)) if (last or first) in cells[n])

    def saved(run):
        run.finish()
        findings = json.loads(Path("findings", f"{name}.json").read_bytes())["findings"]
        return {finding["id"] for finding in findings if finding["verdict"] == "supported"}

    # Drawing is slow, and `execute` has done it once.
    planted |= {"run": deepcopy(book["run"]), "show": lambda figure, _: plt.close(figure)}
    planted |= {"show_frames": Mock(), "figures": Mock()}
    before = saved(planted["run"])
    with patch.dict(book):
        for statement in ast.parse("\n".join(cells[start : stop + 1])).body:
            book.update(planted)
            exec(compile(ast.Module([statement], []), path.name, "exec"), book)
    return saved(planted["run"]) - before
