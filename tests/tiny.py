"""Tiny random models, and the one-prompt-at-a-time results that the engine must equal."""

from contextlib import ExitStack, contextmanager
from string import ascii_letters

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

import agentmodels as am

BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())
VOCABULARY = {token: index for index, token in enumerate(["<s>", "</s>", *BYTES, "xy"])}
WINDOW = 6
COMMON = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
    # Large weights make attention sharp, so that a wrong mask or position changes the result.
    "initializer_range": 0.2,
}
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2}
MIXED = {
    **GROUPED,
    "head_dim": 16,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"],
}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 16,
}
LLAMA = ("model.layers.{}", "self_attn.o_proj", "mlp.down_proj")
# name: model type, settings, and the names of a block, its attention output and its MLP output.
FAMILIES = {
    "gpt2": ("gpt2", {}, ("transformer.h.{}", "attn.c_proj", "mlp.c_proj")),
    "llama": ("llama", GROUPED, LLAMA),
    "mistral": ("mistral", {**GROUPED, "sliding_window": WINDOW}, LLAMA),
    "qwen2": ("qwen2", {**MIXED, "use_sliding_window": True}, LLAMA),
    "qwen3": ("qwen3", {**MIXED, "use_sliding_window": True}, LLAMA),
    "smollm3": ("smollm3", {**MIXED, "use_sliding_window": True, "no_rope_layers": [1, 0]}, LLAMA),
    "gemma": ("gemma", {**GROUPED, "head_dim": 16}, LLAMA),
    "gemma2": ("gemma2", {**MIXED, "final_logit_softcapping": 2.0}, LLAMA),
    "gemma3": ("gemma3_text", MIXED, LLAMA),
    "gpt_neox": (
        "gpt_neox",
        {"intermediate_size": 48},
        ("gpt_neox.layers.{}", "attention.dense", "mlp.dense_4h_to_h"),
    ),
    "opt": (
        "opt",
        {"ffn_dim": 48, "word_embed_proj_dim": 16, "init_std": 0.2},
        ("model.decoder.layers.{}", "self_attn.out_proj", "fc2"),
    ),
    "phi3": ("phi3", {**GROUPED, "sliding_window": WINDOW}, LLAMA),
    "phi3_longrope": (
        "phi3",
        {**GROUPED, "rope_parameters": LONGROPE, "original_max_position_embeddings": 16},
        LLAMA,
    ),
    "gpt_neo": (
        "gpt_neo",
        {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": WINDOW},
        ("transformer.h.{}", "attn.attention.out_proj", "mlp.c_proj"),
    ),
    "bloom": ("bloom", {}, ("transformer.h.{}", "self_attention.dense", "mlp.dense_4h_to_h")),
    "falcon": ("falcon", {}, ("transformer.h.{}", "self_attention.dense", "mlp.dense_4h_to_h")),
    "cohere": ("cohere", {**GROUPED, "logit_scale": 0.5}, LLAMA),
    "mamba": ("mamba", {"state_size": 4}, ("backbone.layers.{}", None, None)),
}
LINEAR = {
    **GROUPED,
    "num_hidden_layers": 3,
    "head_dim": 16,
    "layer_types": ["linear_attention", "linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 8,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
# Models whose layers differ, or that take images too: model type and settings.
UNEVEN = {
    "qwen3_next": ("qwen3_next", {**LINEAR, **EXPERTS, "shared_expert_intermediate_size": 16}),
    "qwen3_5": ("qwen3_5_text", LINEAR),
    "gemma4": (
        "gemma4_text",
        MIXED
        | {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2}
        | {"global_head_dim": 32, "vocab_size_per_layer_input": len(VOCABULARY)}
        | {"hidden_size_per_layer_input": 8},
    ),
    "lfm2": ("lfm2", {**GROUPED, "num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}),
    "mixtral": ("mixtral", {**GROUPED, "num_local_experts": 4}),
    "gpt_oss": ("gpt_oss", {**MIXED, "num_local_experts": 4, "num_experts_per_tok": 2}),
    "mistral3": ("mistral3", {"text_config": {**GROUPED, "model_type": "mistral", "head_dim": 8}}),
    "gemma3_images": ("gemma3", {"text_config": MIXED}),
}


def tokenizer(template="<s> $A", chat_template=None):
    """One token a byte, but for the single merge x + y."""
    core = Tokenizer(models.BPE(VOCABULARY, [("x", "y")]))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=chat_template
    )


def network(family="llama", seed=0, attention=None, **changes):
    kind, settings, *_ = (FAMILIES | UNEVEN)[family]
    torch.manual_seed(seed)
    factory, everything = transformers.AutoModelForCausalLM, {**COMMON, **settings, **changes}
    if text := settings.get("text_config"):
        factory = transformers.AutoModelForImageTextToText
        everything = {"text_config": {**COMMON, **text, **changes}, "vision_config": dict(VISION)}
    config = transformers.AutoConfig.for_model(kind, **everything)
    return factory.from_config(config, attn_implementation=attention).eval()


def model(family="llama", **options):
    return am.LanguageModel(network(family), tokenizer(), **options)


def save(folder, family="gpt2", **changes):
    network(family, **changes).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def save_writer(folder, net):
    """It writes words, and not stray bytes."""
    letters, head = [VOCABULARY[letter] for letter in ascii_letters], net.lm_head.weight.data
    kept = head[letters] * 4.5 / head[letters].norm(dim=1).mean() * max(np.log(len(head)) - 5, 1)
    head.zero_()[letters] = kept
    net.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def save_entailment(folder):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(VOCABULARY), hidden_size=16, num_hidden_layers=1, num_attention_heads=2,
        intermediate_size=16, initializer_range=0.5,
        id2label={0: "contradiction", 1: "ENTAILMENT", 2: "neutral"},
    )  # fmt: skip
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    letters = tokenizer()
    letters.pad_token = "<s>"
    letters.save_pretrained(folder)
    return folder


def save_t5(folder):
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=len(VOCABULARY), d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4,
        pad_token_id=0, decoder_start_token_id=0, eos_token_id=1,
    )  # fmt: skip
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    letters = tokenizer("$A </s>")
    letters.pad_token = "<s>"
    letters.save_pretrained(folder)
    return folder


def sites_of(family):
    return ["residual", "heads", "attention", "neurons"] if FAMILIES[family][2][1] else ["residual"]


def module_at(net, family, site, layer):
    block, attention, mlp = FAMILIES[family][2]
    inner = {"residual": "", "heads": f".{attention}", "attention": f".{attention}", "neurons": f".{mlp}"}
    return net.get_submodule(block.format(layer) + inner[site])


@torch.no_grad()
def plain_logits(net, ids):
    return net(torch.tensor([ids], device=net.device), use_cache=False).logits[0].float().cpu()


def plain_read(lm, family, text, site):
    """[token, layer, width]"""
    found, ids = [], lm.encode(text)

    def keep(_, inputs, output):
        value = inputs if site in ("heads", "neurons") else output
        found.append((value[0] if isinstance(value, tuple) else value).reshape(len(ids), -1))

    handles = [module_at(lm.model, family, site, layer).register_forward_hook(keep) for layer in (0, 1)]
    plain_logits(lm.model, ids)
    for handle in handles:
        handle.remove()
    return torch.stack(found, dim=1).float().cpu().numpy()


def plain_score(lm, context, continuation):
    ids = lm.encode(context + continuation)
    log_probs = plain_logits(lm.model, ids).log_softmax(-1)
    return sum(log_probs[i - 1, ids[i]].item() for i in range(len(lm.encode(context)), len(ids)))


def plain_generate(lm, prompt, steps):
    ids = lm.encode(prompt)
    start = len(ids)
    while len(ids) < start + steps and (token := int(plain_logits(lm.model, ids)[-1].argmax())) != 1:
        ids.append(token)
    return lm.tokenizer.decode(ids[start:], skip_special_tokens=True)


@contextmanager
def counting(module):
    """Collects the number of tokens in each call of an embedding or a linear layer."""
    counts = []

    def count(_, inputs, output):
        counts.append(output.shape[:-1].numel())

    # Passes for transformers' own, since a foreign hook would turn the disk cache off.
    count.__module__ = "transformers.test"
    with module.register_forward_hook(count):
        yield counts


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


@contextmanager
def hooked(lm, family, *edits):
    """Each edit is a site, a layer and a function that changes [token, width] in place."""

    def through(change, value):
        first = value[0] if isinstance(value, tuple) else value
        change(edited := first.reshape(-1, first.shape[-1]).clone())
        return (
            (edited.view(first.shape), *value[1:]) if isinstance(value, tuple) else edited.view(first.shape)
        )

    with ExitStack() as hooks:
        for site, layer, change in edits:
            module = module_at(lm.model, family, site, layer)
            if site in ("heads", "neurons"):
                hooks.enter_context(module.register_forward_pre_hook(lambda _, x, c=change: through(c, x)))
            else:
                hooks.enter_context(module.register_forward_hook(lambda _, __, y, c=change: through(c, y)))
        yield
