"""The badge and the set-up cell that let a notebook run away from its checkout."""

import json

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from agentmodels.analysis._html import block
from agentmodels.book._chapters import SETUP_TAG
from agentmodels.book._notebooks import BADGE_TAG, tags
from agentmodels.book._site.downloads import wheel_name
from agentmodels.book._site.repository import Repository

_COLAB = "https://colab.research.google.com"
_SETUP = """\
# Installs agentmodels where it is missing, as in Colab. It leaves torch and NumPy be.
import importlib.metadata
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SITE = ""
REPOSITORY = "{address}"
WHEEL = "{wheel}"
EXTRA, MODULES = "{extra}", {modules}
if not all(map(importlib.util.find_spec, MODULES)):
    present = filter(importlib.util.find_spec, ["numpy", "torch"])
    kept = [f"{{name}}=={{importlib.metadata.version(name)}}" for name in present]
    advice = f"Upload {{WHEEL}} from the book's site beside this notebook, or set SITE."
    if importlib.util.find_spec("agentmodels"):
        source = f"=={{importlib.metadata.version('agentmodels')}}"
    elif uploaded := list(Path().glob(f"{{WHEEL[:-4]}}*.whl")):
        # A browser may have added "(1)" to its name, which pip would refuse.
        newest = max(uploaded, key=lambda file: file.stat().st_mtime)
        source = f"@ {{shutil.copy(newest, Path(tempfile.mkdtemp(), WHEEL)).as_uri()}}"
    elif SITE:
        source = f"@ {{SITE.rstrip('/')}}/downloads/{{WHEEL}}"
    elif REPOSITORY:
        source = f"@ git+{{REPOSITORY}}"
    else:
        raise RuntimeError(advice)
    wanted = f"agentmodels{{EXTRA}} {{source}}"
    pip = [sys.executable, "-m", "pip", "install", wanted, *kept]
    if (done := subprocess.run(pip, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"pip failed:\\n{{done.stderr[-2000:]}}\\n{{advice}}")
    importlib.invalidate_caches()"""


def how_to_run(name: str, home: Repository | None) -> str:
    """For a chapter's page, in place of the badge, whose picture would come from the network."""
    notebook = f'<a href="../_sources/notebooks/{name}" download>the notebook</a>'
    package = f'<a href="../downloads/{wheel_name()}" download>the package</a>'
    way = f"download {notebook} and {package}, and upload both to Colab or Jupyter"
    if home and home.on_github:
        link = home.colab_link(f"notebooks/{name}")
        way = f'<a href="{link}">open it in Colab</a>, or {way}'
    return block(f"<p><small>To run this, {way}.</small></p>")


def without_colab(notebook: NotebookNode) -> NotebookNode:
    notebook.cells = [cell for cell in notebook.cells if not tags(cell) & {BADGE_TAG, SETUP_TAG}]
    return notebook


def with_colab(notebook: NotebookNode, name: str, home: Repository | None) -> NotebookNode:
    """Both go just before the first code, in place of any that were there."""
    badge = f"[![Open in Colab]({_COLAB}/assets/colab-badge.svg)]"
    if home and home.on_github:
        badge += f"({home.colab_link(f'notebooks/{name}')})"
    else:
        badge += f"({_COLAB}) Upload this notebook there, with the package from the book's site."
    interop = notebook.metadata.get("needs_interop", False)
    setup = _SETUP.format(
        address=f"{home.url}@{home.branch}" if home else "",
        wheel=wheel_name(),
        extra="[interop]" * interop,
        modules=json.dumps(["agentmodels", *["folium", "osmnx"] * interop]),
    )
    cells = without_colab(notebook).cells
    first = next((index for index, cell in enumerate(cells) if cell.cell_type == "code"), len(cells))
    cells[first:first] = [
        new_markdown_cell(badge, id=BADGE_TAG, metadata={"tags": [BADGE_TAG]}),
        new_code_cell(setup, id=SETUP_TAG, metadata={"tags": [SETUP_TAG]}),
    ]
    return notebook
