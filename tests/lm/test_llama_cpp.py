import shutil

import llama_cpp
import numpy as np
import pytest
import tiny

import agentmodels as am


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed")
def test_an_exported_control_vector_steers_llama_cpp_as_it_does_here(tmp_path):
    lm = am.LanguageModel(net := tiny.network(num_hidden_layers=4, initializer_range=0.1), tiny.tokenizer())
    vectors = np.random.default_rng(0).normal(size=(2, 32))
    steering = 0.5 * am.Direction(vectors, layers=(1, 2)).steering(positions="all")
    steering.to_gguf(tmp_path / "push.gguf")
    llama_cpp.save(net, lm.tokenizer, tmp_path / "model.gguf")
    exact = ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32", "--threads", 1]
    with llama_cpp.served(
        tmp_path / "model.gguf", "--control-vector", tmp_path / "push.gguf", *exact
    ) as complete:
        # The bias only makes it write a whole character. Probabilities are reported from before that.
        reply = complete(
            lm.encode("a dog"), n_predict=1, n_probs=300, logit_bias=[[tiny.VOCABULARY["a"], 99]]
        )
    theirs = {each["id"]: each["logprob"] for each in reply["completion_probabilities"][0]["top_logprobs"]}
    expected = [theirs[tiny.VOCABULARY[letter]] for letter in "abcdefgh"]
    plain, steered = lm.sweep(["a dog"] * 8, list("abcdefgh")).score([am.Steering(), steering])
    tiny.assert_close(steered, expected, 2e-4)
    assert abs(plain - expected).max() > 0.1
