import nnsight
import torch
from batching import Ways, batch_sizes


def heads(model: str, texts: list[str]) -> Ways:
    traced = nnsight.TransformersModel(
        model, task="text-generation", dtype=torch.float32, device="cpu", dispatch=True
    )

    def run(ids: torch.Tensor, last: tuple) -> torch.Tensor:
        with traced.trace(
            {"input_ids": ids, "attention_mask": torch.ones_like(ids)}, use_cache=False
        ) as tracer:
            kept = torch.stack(
                [layer.self_attn.o_proj.input[last] for layer in traced.model.layers], 1
            ).save()
            tracer.stop()
        return kept

    return batch_sizes(traced.tokenizer, texts, run)
