from functools import partial

import numpy as np
import pyvene
import torch
import transformers
from batching import Ways


def subspace(model: str, contexts: list[str], sources: list[str], verbs: list[str], layer: int) -> Ways:
    net = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    ours, theirs, wanted = (torch.tensor(tokenizer(each)["input_ids"]) for each in (contexts, sources, verbs))

    def run(steps: int, rate: float) -> np.ndarray:
        torch.manual_seed(0)
        swap = pyvene.LowRankRotatedSpaceIntervention(embed_dim=net.config.hidden_size, low_rank_dimension=1)
        place = {"layer": layer, "component": "block_output", "intervention": swap}
        edited, adam = pyvene.IntervenableModel(place, net), torch.optim.Adam(swap.parameters(), lr=rate)
        for step in range(steps):
            rows = (8 * step + torch.arange(8)) % len(ours)
            _, output = edited({"input_ids": ours[rows]}, [{"input_ids": theirs[rows]}], {"sources->base": 1})
            adam.zero_grad()
            torch.nn.functional.cross_entropy(output.logits[:, -1], wanted[rows, 0]).backward()
            adam.step()
        return swap.rotate_layer.weight.detach().T.numpy()

    return {
        f"{steps} steps at {rate}": partial(run, steps, rate)
        for steps in (8, 16, 32)
        for rate in (0.01, 0.05)
    }
