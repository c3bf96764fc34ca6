"""What the paper profile needs, and what the library does to fit it in."""

import pytest
import tiny
import transformers
from toybook import add_chapter, cli

from agentmodels.book._chapter import paper_needs
from agentmodels.book._chapters import select
from agentmodels.lm import _lora, _placement


def test_recomputing_layers_changes_no_result(monkeypatch):
    def after():
        return (
            tiny.model().tuned(["the cat", "a dog"] * 3, ["!?"] * 6, batch_size=2).score(["the cat"], ["!?"])
        )

    plain = after()
    monkeypatch.setattr(_lora, "_PARAMETERS_WORTH_RECOMPUTING", 0)
    tiny.assert_close(after(), plain)


def test_an_untrained_copy_with_no_room_stays_off_the_device_and_reads_the_same(monkeypatch):
    lm, texts = tiny.model(), ["the cat", "a dog"]
    beside = lm.untrained(3).read(texts, "heads")
    monkeypatch.setattr(_placement, "_has_room", lambda *_: False)
    streamed = lm.untrained(3)
    tiny.assert_close(streamed.read(texts, "heads"), beside)
    assert all(weight.is_meta for weight in streamed.model.parameters())


@pytest.fixture
def estimated(tmp_path, capsys):
    """For a model of Mistral-7B's shape: the exit status, each chapter's numbers, and any error."""
    transformers.MistralConfig().save_pretrained(tmp_path / "7b")

    def estimate(*options):
        status, said = cli("estimate", *options, "--model", tmp_path / "7b"), capsys.readouterr()
        return status, {line.split()[0]: line.split()[1:] for line in said.out.splitlines()[1:-1]}, said.err

    return estimate


def test_every_chapter_declares_its_needs_and_fits_the_machine_that_the_profile_names(estimated):
    status, rows, _ = estimated()
    assert status == 0 and list(rows) == [chapter.name for chapter in select()]
    for chapter in select():
        needs = paper_needs.Needs(**chapter.declared("paper_needs"))
        assert needs.gpu_gb and needs.tuned_copy == ("for_tuning=True" in chapter.source.read_text())
        assert needs.untrained_copy == any("lm.untrained(" in cell.source for cell in chapter.code_cells)
    assert rows["belief_probing"][:2] == ["17.4", "2.0"] and rows["encyclopedia"][0] == "1.0"


def test_the_estimate_follows_the_precision_the_endpoint_and_changed_sizes(estimated):
    status, _, error = estimated("belief_probing", "--precision", "float32")
    assert status == 2 and "belief_probing needs 31.9 GB of GPU memory, and there is 24.0 GB" in error
    assert estimated("belief_probing", "--precision", "4bit")[1]["belief_probing"][0] == "7.4"
    assert "Did you mean 'seeds'" in estimated("encyclopedia", "-p", "sizes", "{sedes: 9}")[2]
    served = estimated("tomato_benchmark", "-p", "endpoint", "http://127.0.0.1:9/v1")
    assert served[1]["tomato_benchmark"][0] == "4.0"
    rows = estimated("belief_probing", "encyclopedia", "-p", "sizes", "{stories: 9}")[1]
    assert rows["belief_probing"][0] == "14.5" and rows["encyclopedia"][0] == "1.0"


def test_a_run_that_cannot_fit_is_refused_before_any_chapter(book, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(paper_needs, "this_machine", lambda _: paper_needs.Machine(gpu_gb=0, ram_gb=32))
    add_chapter(book, "01_first")
    add_chapter(book, "02_second", "run.paper_needs(gpu_gb=20, ram_gb=20, disk_gb=1, hours=1)")
    assert cli("run", "--profile", "paper", "--force", "--out", tmp_path / "out") == 2
    assert "second needs 40.0 GB of RAM, and there is 32.0 GB" in capfd.readouterr().err
    assert not (tmp_path / "out").exists()
