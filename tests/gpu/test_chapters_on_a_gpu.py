"""Every chapter's paper branch, from its first cell to its solutions, off the CPU."""

import os

import pytest
import tiny
import torch
import transformers
from chapters import LEAST, execute
from released import write_released

from agentmodels.book._chapters import select

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("scratch_folder")]
# `make gpu-check` names a model of Mistral-7B's shape here.
LARGE_MODEL = os.environ.get("AGENTMODELS_TEST_MODEL")
CARD_BYTES = 24e9


@pytest.fixture
def card(gpu, record_property):
    """No more of the GPU than the paper profile is sized for."""
    if not gpu.startswith("cuda"):
        yield gpu
        return
    torch.cuda.set_per_process_memory_fraction(min(CARD_BYTES / torch.cuda.mem_get_info()[1], 1.0))
    torch.cuda.reset_peak_memory_stats()
    yield gpu
    record_property("peak_gigabytes", round(torch.cuda.max_memory_allocated() / 1e9, 1))


def save_sentiment_judge(folder):
    config = transformers.BertConfig(
        vocab_size=len(tiny.VOCABULARY), hidden_size=16, num_hidden_layers=1, num_attention_heads=2,
        intermediate_size=16, id2label={0: "NEGATIVE", 1: "POSITIVE"},
    )  # fmt: skip
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    letters = tiny.tokenizer()
    letters.pad_token, letters.model_max_length = "<s>", 512
    letters.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("name", [chapter.name for chapter in select()])
def test_a_chapter_runs(card, tmp_path, monkeypatch, name):
    judge, pipeline = save_sentiment_judge(tmp_path / "sentiment"), transformers.pipeline
    monkeypatch.setattr(
        transformers,
        "pipeline",
        lambda task, *_, model=None, **how: pipeline(task, judge, model_kwargs={"use_kernels": False}, **how),
    )
    shape = {"num_hidden_layers": 2, "max_position_embeddings": 4096, "sliding_window": None}
    write_released(tmp_path / "released")
    given = {
        "model": LARGE_MODEL or tiny.save_writer(tmp_path / "model", tiny.network("mistral", **shape)),
        "released_weights": str(tmp_path / "released"),
        "t5": str(tiny.save_t5(tmp_path / "t5")),
        "judge_model": str(tiny.save_entailment(tmp_path / "judge")),
    }
    given = {key: value for key, value in given.items() if key in select([name])[0].parameters}
    book, found = execute(name, device=card, sizes=LEAST.get(name, {}), **given)
    assert found and book["run"].device.type == torch.device(card).type
