"""A Llama with a byte-level tokenizer, saved for llama.cpp and served by it on this machine."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress

import gguf
import requests
from servers import closed_port


def save(net, tokenizer, path, kind=gguf.GGMLQuantizationType.F32):
    config, writer = net.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in net.named_parameters():
        values = weight.detach().float().numpy()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring channels of a head, and transformers its two halves.
            halves = values.reshape(-1, 2, config.head_dim // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        own = kind if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def served(path, *options):
    """A function from ids and settings to the server's completion."""
    address = f"http://127.0.0.1:{(port := closed_port())}"
    command = ["llama-server", "--model", path, "--host", "127.0.0.1", "--port", port, *options]
    with subprocess.Popen([*map(str, command), "--log-disable"]) as server, requests.Session() as session:
        session.trust_env = False

        def complete(ids, **settings):
            asked = {"prompt": ids, "temperature": 0, "cache_prompt": False, "ignore_eos": True} | settings
            (reply := session.post(f"{address}/completion", json=asked, timeout=300)).raise_for_status()
            return reply.json()

        try:
            for _ in range(600):
                assert server.poll() is None, "llama-server has stopped"
                with suppress(requests.ConnectionError):
                    if session.get(f"{address}/health", timeout=5).ok:
                        break
                time.sleep(0.1)
            yield complete
        finally:
            server.kill()
