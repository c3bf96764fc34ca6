"""The notebook for a reader's own text."""

import re
from pathlib import Path

import numpy as np
import pytest
import tiny
from chapters import in_a_folder

import agentmodels as am
from agentmodels.book import _notebooks, published_report
from agentmodels.book._chapters import select

(TRY_IT,) = select(["try_it"], with_try_it=True)
STORY = "Ann hides <b>it</b>. Bob naps. <s>"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Its variables, before any box has run."""
    with in_a_folder(tmp_path_factory.mktemp("try")):
        variables = {}
        for cell in TRY_IT.code_cells[:3]:
            exec(cell.source, variables)
            if cell.id == "model":
                folder = tiny.save(Path("model").resolve(), max_position_embeddings=2048)
                variables |= {"model": str(folder), "precision": "float32"}
        return variables


@pytest.fixture
def tables(started, monkeypatch):
    monkeypatch.setitem(started, "show_table", (shown := []).append)
    return shown


@pytest.mark.parametrize("box", TRY_IT.code_cells[3:], ids=lambda cell: cell.id)
def test_each_box_runs_by_itself_and_says_how_far_to_trust_it(started, tables, capsys, box):
    exec(box.source, dict(started))
    assert len(tables[0]) > 2 and re.search(
        "No report on this model|nothing has tested", capsys.readouterr().out
    )


@pytest.mark.parametrize("line", ["It is in [ab / cd]", "  It  is in[ab|cd]. ", "\n\nIt is in [ab, cd]\n"])
def test_the_shares_are_the_models_however_a_line_is_typed(started, tables, line):
    started["try_story"](STORY, line)
    prompt = f"{am.datasets.solved_stories()}{am.lm.literal(STORY)} It is in"
    odds = np.exp(np.subtract(*started["lm"].score([prompt] * 2, [" ab", " cd"])))
    assert tables[0][0]["The model says"] == f"ab {odds / (1 + odds):.0%}, cd {1 / (1 + odds):.0%}"


@pytest.mark.parametrize(
    ("story", "line", "cause"),
    [(" ", "Who?", "`story`"), (STORY, "\n", "`questions`"), (STORY, "[a]", "two")],
)
def test_an_empty_box_is_named(started, story, line, cause):
    with pytest.raises(am.AgentModelsError, match=cause):
        started["try_story"](story, line)


def test_a_saved_edit_is_used_where_the_model_has_one(started, tables, monkeypatch, capsys):
    push = am.Steering.add("residual", 0, np.linspace(-30, 30, 32))
    report = published_report("HuggingFaceTB/SmolLM2-1.7B")
    monkeypatch.setattr(type(report), "edit", lambda *_: push)
    monkeypatch.setitem(started, "report", report)
    made, steer = [], started["lm"].steer
    monkeypatch.setattr(started["lm"], "steer", lambda edit: made.append(edit) or steer(edit))
    started["try_story"](STORY, "It is [a / b]", "Bob naps")
    started["try_author"]("I nap.", "It is [a / b]")
    (story,), (author,) = tables
    assert made[1:3] == [push.on("Bob naps"), -push.on("Bob naps")] and len(story) == 4
    assert author["No author, pushed to a believer"] != author["No author, pushed to a sceptic"]
    assert str(report["outlook_edit"]) in capsys.readouterr().out


def test_its_published_outputs_are_there_and_clean():
    boxes = _notebooks.code_cells(_notebooks.read(TRY_IT.source))
    shown = [str(cell.outputs) for cell in boxes]
    assert all("How far to trust it" in each for each in shown[3:]) and "pushed to a believer" in shown[4]
    assert not re.search(r"stderr|site-packages|/home/|/tmp/", "".join(shown))
