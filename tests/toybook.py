"""A small book in a temporary folder, for testing the runner."""

import shutil

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell

from agentmodels.cli import main

PARAMETERS = """\
profile: str = "quick"
model: str | None = None
seed: int = 0
data: str = "auto"
sizes: dict = {}
word: str | None = None  # a text, a file or a folder
"""
START = """\
import sys
import agentmodels as am
from agentmodels.book import start_chapter
run = start_chapter("{name}", profile=profile, model=model, seed=seed, data=data, sizes=sizes)
size = run.sizes(items=(10, 20, 30))
"""
GENERATED = ("introduction", "scorecard", "comparison", "runs")
FINDING = 'run.finding("gain", "Up.", [1] * size.items, kind="greater", against="c", controls={"c": 0})'


def create(root, real):
    for name in ("data", "book"):
        shutil.copytree(real / name, root / name, ignore=shutil.ignore_patterns("findings", "reports"))
    for name in ("_config.yml", "pyproject.toml"):
        shutil.copy(real / name, root)
    for page in (root / "book").rglob("*.md"):
        page.write_text("# A page\n" + "\n<!-- generated -->\n" * (page.stem in GENERATED))
    shutil.copy(real / "_toc.yml", root)
    (root / "notebooks").mkdir()
    (root / "data" / "published.toml").write_text(
        '[first]\ngain = { value = 0.777, model = "Theirs", source = "A paper", checked = "paper" }\n'
    )


def add_chapter(root, stem, *cells, started=True):
    name = stem.partition("_")[2]
    code = [START.format(name=name), *cells, "run.finish()"] if started else cells
    notebook = nbformat.v4.new_notebook(
        cells=[
            new_markdown_cell(f"# Chapter {name}"),
            new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}),
            *map(new_code_cell, code),
        ],
        metadata={
            "kernelspec": {"name": "a-kernel-nobody-has", "display_name": "Gone", "language": "python"}
        },
    )
    nbformat.write(notebook, root / "notebooks" / f"{stem}.ipynb")


def cli(*arguments):
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stopped:
        return stopped.code
