import pytest
import tiny
import transformers

import agentmodels as am


def test_a_folder_loads_as_it_was_saved(tmp_path):
    lm = am.load(tiny.save(tmp_path / "model"), device="cpu")
    tiny.assert_close(lm.read(["abc"], "heads"), tiny.model("gpt2").read(["abc"], "heads"))
    assert lm.revision is None


def cut_weights(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:2000])


def drop_tokenizer(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_weights, "Cannot load"),
        (drop_tokenizer, "tokenizer"),
        (lambda folder: (folder / "config.json").unlink(), "needs config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), "Cannot load"),
        (
            lambda folder: tiny.network("gpt2", num_hidden_layers=3).config.save_pretrained(folder),
            "would be random",
        ),
        (lambda folder: transformers.T5Config().save_pretrained(folder), "not a causal"),
        (lambda folder: transformers.BertConfig().save_pretrained(folder), "not a causal"),
    ],
)
def test_a_folder_that_is_no_causal_model_is_explained(tmp_path, damage, message):
    damage(tiny.save(tmp_path / "model"))
    with pytest.raises(am.AgentModelsError, match=message):
        am.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "existing folder or a Hugging Face id"),
        ({"device": "cuda:99"}, "not available here"),
        ({"device": "gpu"}, "Unknown device"),
        ({"dtype": "int3"}, "Unknown dtype"),
    ],
)
def test_bad_arguments_are_explained(tmp_path, options, message):
    with pytest.raises(am.AgentModelsError, match=message):
        am.load(tmp_path / "no" / "such", **options)


def test_a_model_that_sees_later_tokens_is_refused():
    config = transformers.BertConfig(**tiny.COMMON, intermediate_size=48)
    lm = am.LanguageModel(transformers.BertForMaskedLM(config), tiny.tokenizer())
    with pytest.raises(am.AgentModelsError, match="looks at later tokens"):
        lm.score(["a"], ["b"])
