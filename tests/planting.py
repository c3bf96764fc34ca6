"""That a null could have been otherwise: the same cells, at the same sizes, with an effect planted."""

import ast
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select


def supported(found):
    return {name for name, finding in found.items() if finding.verdict == "supported"}


def saved_findings(chapter):
    """By id, as the last run or replay left them."""
    return {each.id: each for each in Report.load(Path("findings", f"{chapter}.json")).findings}


def replay(book, /, *tags, **planted):
    """The ids that are newly supported when the cells with these tags run again on `execute`'s variables.

    The `planted` variables are set again before each top-level statement, and `book`'s own are put back.
    """
    name = book["run"]._chapter
    cells = [cell for cell in select([name])[0].code_cells if set(tags) & set(cell.tags)]
    assert set(tags) <= {tag for cell in cells for tag in cell.tags}

    def saved(run):
        run.finish()
        return supported(saved_findings(name))

    planted |= {"run": deepcopy(book["run"])}
    before = saved(planted["run"])
    with patch.dict(book):
        for statement in ast.parse("\n".join(cell.source for cell in cells)).body:
            book.update(planted)
            exec(compile(ast.Module([statement], []), name, "exec"), book)
    return saved(planted["run"]) - before
