import json
import re

import tiny
import torch

import agentmodels as am
from agentmodels._files import sources_root


def test_the_library_example_runs(monkeypatch):
    monkeypatch.setattr(am, "load", lambda name: tiny.model(), raising=False)
    page = (sources_root() / "book" / "manual" / "library.md").read_text()
    variables = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), variables)
    assert variables["table"].shape == (25, 2)
    assert variables["guesses"].shape == (4, 2, 4) and len(variables["replies"]) == 1


def test_the_example_of_a_story_file_can_be_probed(tmp_path):
    page = (sources_root() / "book" / "manual" / "files.md").read_text()
    (path := tmp_path / "mine.csv").write_text(re.search(r"```text\n(.*?)```", page, re.S)[1])
    rows = am.datasets.statements(am.datasets.stories(path))
    assert rows.set_index("joint").statement["TpFo"] == "It is shut."


def test_the_examples_of_a_world_and_of_a_checkpoint_run(tmp_path):
    page = (sources_root() / "book" / "manual" / "worlds.md").read_text()
    variables = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), variables)
    assert variables["scores"]["next_token"].value > 0.9 and all(s.used for s in variables["scores"].values())

    net, ids = tiny.network("gpt2"), {"up": 7, "down": 3}
    torch.save({"state_dict": {f"model.{k}": v for k, v in net.state_dict().items()}}, tmp_path / "a.ckpt")
    (tmp_path / "words.json").write_text(json.dumps(ids))
    opened = variables["open_gpt2"](tmp_path / "a.ckpt", tmp_path / "words.json", heads=4)
    assert opened(["up down"]) == am.SequenceModel(net, ids)(["up down"])


def test_the_examples_of_conversations_run(tmp_path, monkeypatch):
    lm = am.LanguageModel(tiny.network(max_position_embeddings=2048), tiny.tokenizer())
    monkeypatch.setattr(am, "load", lambda name: lm, raising=False)
    monkeypatch.chdir(tmp_path)
    page, variables = (sources_root() / "book" / "manual" / "conversations.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], variables)
    assert len(variables["credit"]) + sum(variables["dropped"].values()) == 20
    (tmp_path / "one.json").write_text(re.search(r"```json\n(.*?)```", page, re.S)[1])
    assert am.datasets.tomato_items("one.json").options[0][0] == "She feels tired."
