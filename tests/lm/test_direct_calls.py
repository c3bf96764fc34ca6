"""A steering reaches calls of the network itself, or refuses them."""

import copy

import numpy as np
import pytest
import tiny
import torch

import agentmodels as am

V = np.random.default_rng(0).normal(size=32)
TEXTS = ["the cat sat", "a dog"]
STEERING = (
    am.Steering.add("residual", 0, V)
    + am.Steering.remove("residual", 1, V, positions="all")
    + am.Steering.set("residual", 0, -V, positions=[1, -2])
)


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "gemma3_images", "mistral3"])
def test_a_direct_call_is_steered_as_the_librarys_own_are(family):
    lm = tiny.model(family)
    ids = torch.tensor([lm.encode("a dog")])
    plain = lm.model(ids).logits
    with lm.steer(STEERING):
        found = lm.model(ids).logits[0, -1].log_softmax(-1)[lm.encode("!")[-1]]
        tiny.assert_close(found.item(), lm.score(["a dog"], ["!"])[0])
        written = lm.model.generate(ids, max_new_tokens=5, do_sample=False)[0, ids.shape[1] :]
        assert [lm.tokenizer.decode(written, skip_special_tokens=True)] == lm.generate(
            ["a dog"], max_new_tokens=5
        )
    assert torch.equal(lm.model(ids).logits, plain)
    assert abs(found - plain[0, -1].log_softmax(-1)[lm.encode("!")[-1]]) > 1e-3


@pytest.mark.parametrize("site", ["residual", "heads", "neurons"])
def test_gradients_pass_through_the_edit_as_through_a_plain_hook(site):
    lm = tiny.model()
    ids, unit = torch.tensor([lm.encode("a dog")]), 3

    def gradient():
        return torch.autograd.grad(lm.model(ids, labels=ids).loss, lm.model.model.embed_tokens.weight)[0]

    with tiny.hooked(lm, "llama", (site, 0, lambda x: x[:, unit].fill_(4))):
        expected = gradient()
    with lm.steer(am.Steering.clamp(site, 0, unit, 4, positions="all")):
        tiny.assert_close(gradient(), expected, 1e-5)
    assert not torch.allclose(gradient(), expected, atol=1e-3)


@pytest.mark.parametrize("side", ["left", "right"])
def test_each_padded_row_is_a_prompt(side):
    lm = tiny.model()
    lm.tokenizer.pad_token = "</s>"
    batch = lm.tokenizer(TEXTS, padding=True, padding_side=side, return_tensors="pt")
    with lm.steer(STEERING):
        states = lm.model.model(batch.input_ids, batch.attention_mask).last_hidden_state
        alone = lm.model.model(inputs_embeds=lm.model.model.embed_tokens(torch.tensor([lm.encode(TEXTS[1])])))
    tiny.assert_close(states[1, batch.attention_mask[1].bool()].detach(), alone.last_hidden_state[0].detach())


def test_nested_blocks_add_up_and_leave_nothing_behind():
    lm, push = tiny.model(cache=True), am.Steering.add("residual", 0, V, positions="all")
    ids, identity = torch.tensor([lm.encode("a dog")]), lm._identity.current()
    with lm.steer(push):
        once = lm.model(ids).logits
        with lm.steer(-push):
            cancelled = lm.model(ids).logits
        assert torch.equal(lm.model(ids).logits, once) and lm._identity.current() == identity
        tuned, copied = lm.tuned(["a"], ["b"], learning_rate=1e-9), copy.deepcopy(lm.model)
    for logits in (lm.model(ids).logits, tuned.model(ids).logits, copied(ids).logits):
        tiny.assert_close(logits.detach(), cancelled.detach())


def test_hidden_states_show_the_edit_also_after_an_unsteered_call():
    lm = tiny.model()
    ids = torch.tensor([lm.encode("a dog")])
    before = lm.model(ids, output_hidden_states=True).hidden_states[1]
    with lm.steer(am.Steering.add("residual", 0, V)):
        after = lm.model(ids, output_hidden_states=True).hidden_states[1]
    tiny.assert_close((after - before)[0, -1].detach(), V)


def checkpointed(net, ids):
    net.gradient_checkpointing_enable()
    net.train()(ids)


@pytest.mark.parametrize(
    ("place", "call", "cause"),
    [
        ({"phrases": "dog"}, lambda net, ids: net(ids), "no text"),
        ({"positions": [6]}, lambda net, ids: net(ids), "only 6 tokens"),
        ({}, lambda net, ids: net(ids, attention_mask=torch.zeros(1, 1, 6, 6)), "attention mask"),
        ({}, lambda net, ids: net(ids, past_key_values=net.earlier), "filled elsewhere"),
        ({"positions": "all"}, checkpointed, "checkpointing"),
        ({}, lambda net, ids: net.generate(ids, max_new_tokens=3, use_cache=False), "way of generating"),
        ({}, lambda net, ids: net.generate(ids, max_new_tokens=3, prefill_chunk_size=2), "way of generating"),
        (
            {},
            lambda net, ids: net.generate(ids.repeat(1, 2), max_new_tokens=5, prompt_lookup_num_tokens=2),
            "way of",
        ),
        ({}, lambda net, ids: net.model.layers[0].mlp(torch.ones(1, 6, 32)), "apart from the rest"),
    ],
)
def test_an_edit_that_has_no_place_in_a_call_is_refused(place, call, cause):
    lm = tiny.model()
    ids = torch.tensor([lm.encode("a dog")])
    with lm.steer(STEERING):
        lm.model.earlier = lm.model(ids, use_cache=True).past_key_values
    with (
        lm.steer(am.Steering.clamp("neurons", 0, 1, 2, **place)),
        pytest.raises(am.AgentModelsError, match=cause),
    ):
        call(lm.model, ids)
