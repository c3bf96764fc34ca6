import torch
import transformers
from batching import Ways, batch_sizes
from transformer_lens.model_bridge import TransformerBridge


def heads(model: str, texts: list[str]) -> Ways:
    bridge = TransformerBridge.boot_transformers(model, device="cpu", dtype=torch.float32)
    names = [f"blocks.{layer}.attn.hook_z" for layer in range(bridge.cfg.n_layers)]

    def run(ids: torch.Tensor, last: tuple) -> torch.Tensor:
        _, cache = bridge.run_with_cache(ids, names_filter=names, stop_at_layer=len(names))
        return torch.stack([cache[name][last] for name in names], dim=1)

    return batch_sizes(transformers.AutoTokenizer.from_pretrained(model), texts, run)
