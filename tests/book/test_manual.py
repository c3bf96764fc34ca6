import importlib
import json
import re
import shlex
from pathlib import Path

import peft
import pytest
import tiny
import torch
import transformers
from bs4 import BeautifulSoup

import agentmodels as am
from agentmodels._files import sources_root
from agentmodels.analysis._wording import amount, answer_for, is_claim, span
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select
from agentmodels.book._runner import parameters as _parameters
from agentmodels.book._site.downloads import wheel_name
from agentmodels.book._site.installing import with_install_lines
from agentmodels.book._site.reference import api_reference
from agentmodels.book._site.repository import Repository
from agentmodels.cli import _parser

PAGES = [sources_root() / "README.md", *sorted((sources_root() / "book" / "manual").glob("*.md"))]
BLOCKS = [block for page in PAGES for block in re.findall(r"```bash\n(.*?)```", page.read_text(), re.S)]
COMMANDS = re.findall(r"^(?:\S+/)?agentmodels (.*)", "".join(BLOCKS).replace("\\\n", ""), re.M)


def test_the_library_example_runs(monkeypatch):
    monkeypatch.setattr(am, "load", lambda name: tiny.model(), raising=False)
    variables = run_page("library.md")
    assert variables["found"].state == "supported"
    assert variables["table"].shape == (25, 2)
    assert variables["guesses"].shape == (4, 2, 4) and len(variables["replies"]) == 1


def run_page(name):
    page = (sources_root() / "book" / "manual" / name).read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), variables := {})
    return variables


@pytest.mark.parametrize("unchanged", [True, False])
def test_the_walkthrough_runs_on_an_adapter_and_finds_no_change_in_a_copy(
    monkeypatch, scratch_folder, unchanged
):
    letters, base, load = tiny.tokenizer(), Path("base").resolve(), am.load
    letters.add_tokens([" key", " keys"])
    tiny.network(vocab_size=len(letters)).save_pretrained(base), letters.save_pretrained(base)
    settings = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=unchanged)
    peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), settings).save_pretrained(
        "tuned"
    )
    monkeypatch.setattr(am, "load", lambda name: load(name if name == "./tuned" else base), raising=False)
    found = run_page("walkthrough.md")
    assert found["steers"].n == 15 and abs(found["shift"]).max() > 0.01
    assert (abs(found["grew"].test.difference) < 1e-5) == unchanged
    assert am.Steering.load("number.json") != am.Steering()


def test_the_recipes_do_what_they_say(monkeypatch):
    lm = am.LanguageModel(tiny.network(max_position_embeddings=512), tiny.tokenizer())
    monkeypatch.setattr(am, "load", lambda name, device: lm, raising=False)
    found = run_page("recipes.md")
    plain, first, after = found["patterns"](), found["first"], found["after"]
    tiny.assert_close(plain.tril().sum(-1), torch.ones(plain.shape[:-1]))
    with lm.steer(am.Steering.set("heads", 0, 0, positions="all")):
        assert not torch.allclose(found["patterns"]()[1], plain[1])

    blind = found["knocked_out"](lm.layers(), slice(after, None), slice(first, after))
    found["ids"][0, first + 1] = tiny.VOCABULARY["f"]
    with blind:
        assert found["chance_of_box"]() == pytest.approx(found["blind"], rel=1e-5)
    assert found["chance_of_box"]() != pytest.approx(found["blind"], rel=1e-2)

    vector, state = found["mood"].vectors[0], tiny.plain_read(lm, "llama", lm.chat("Hi"), "residual")[-1, 1]
    tiny.assert_close(found["follow"](["Hi", "Bye"])[0], state @ vector / (vector @ vector) ** 0.5, 1e-3)
    assert found["turning"].shape == (3,)


def test_what_the_weighing_says_was_found_is_what_the_edition_found():
    page = BeautifulSoup((sources_root() / "book" / "outlook.md").read_text(), "html.parser")
    links = page.select("a[href*='#finding-']")
    assert links
    for link in links:
        chapter, id = re.search(r"/\d+_(\w+)\.html#finding-(\w+)", link["href"]).groups()
        states = {each.id: each.state for each in Report.load(select([chapter])[0].edition_findings).findings}
        assert states[id] == link["title"], f"Rewrite “{link.text}”."


@pytest.mark.parametrize("name", ["report", "running", "walkthrough", "own", "library", "worlds"])
def test_a_route_in_starts_by_installing_from_wherever_the_book_is(name):
    text = (sources_root() / "book" / "manual" / f"{name}.md").read_text()
    for home, source in [
        (None, wheel_name()),
        (Repository("https://a.org/b", "c"), "@ git+https://a.org/b@c"),
    ]:
        first = re.search(r"```\w+\n(.*?)```", with_install_lines(text, home), re.S)[1]
        assert source in first.splitlines()[1] and "checkout" not in first


def test_the_results_in_the_readme_are_the_editions():
    findings = [found for chapter in select() for found in Report.load(chapter.edition_findings).findings]
    known = {span(f.low, f.high, f.unit).replace("+", ""): f for f in findings if is_claim(f)}
    rows = re.findall(
        r"\| [^|]*?([\d.]+)[^|]*? \((\S+ to \S+)\)[^|]*\| ([\d.]+).*\| (yes|no) \|", PAGES[0].read_text()
    )
    assert len(rows) > 5
    for value, interval, control, answer in rows:
        found = known[interval]
        assert value in amount(found.value, found.unit) and answer == answer_for(found.state)
        assert any(control in amount(each, found.unit) for each in found.controls.values())


def test_the_readme_example_runs(monkeypatch, capsys):
    lm = am.LanguageModel(tiny.network("gpt2", num_hidden_layers=9, n_inner=1403), tiny.tokenizer())
    monkeypatch.setattr(am, "load", lambda name: lm, raising=False)
    variables = {}
    exec(re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.S)[1], variables)
    assert variables["probes"].weight.shape[0] == 9 and capsys.readouterr().out.startswith("[")


def test_the_examples_of_files_are_read(tmp_path):
    page, read = (sources_root() / "book" / "manual" / "own.md").read_text(), {}
    for name, text in re.findall(r"-p (\w+) mine.csv\n```\s+```text\n(.*?)```", page, re.S):
        (tmp_path / "mine.csv").write_text(text)
        read[name] = getattr(am.datasets, name)(tmp_path / "mine.csv")
    assert am.datasets.statements(read["stories"]).set_index("joint").statement["TpFo"] == "It is shut."
    assert len(read["reviews"]) == 8 and read["questions"].all_false[0] == ("One.", "Eight.")
    assert len(read["city"].turns) == 15


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_one_that_the_program_takes(command):
    options = _parser().parse_args(shlex.split(command, comments=True))
    chapters = select([name.partition(":")[0] for name in getattr(options, "chapters", [])])
    pairs = getattr(options, "parameter", [])
    assert len(_parameters.parse(pairs, chapters)) == len(pairs)


def test_the_api_reference_has_every_public_name():
    page = api_reference()
    for package in ("lm", "analysis", "automata", "datasets", "nets", "worlds", "book"):
        for name in importlib.import_module(f"agentmodels.{package}").__all__:
            assert re.search(rf"^````{{py:\w+}} {name}\b", page, re.M)
    assert "{py:method} read(" in page and "._" not in page


def test_the_examples_of_a_world_and_of_a_checkpoint_run(tmp_path):
    variables = run_page("worlds.md")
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
