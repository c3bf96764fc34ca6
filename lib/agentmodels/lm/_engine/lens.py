"""What the model would predict from a vector of its residual stream."""

from collections.abc import Iterator
from typing import Any

import torch

from agentmodels._errors import AgentModelsError
from agentmodels.lm._engine.direct import own_pass
from agentmodels.lm._engine.engine import Engine
from agentmodels.lm._engine.families import evaluating, input_device
from agentmodels.lm._engine.sites import with_first


def lens(engine: Engine, vectors: torch.Tensor) -> Iterator[torch.Tensor]:
    """Log-probabilities [vector, vocabulary], a pack at a time.

    They take the place of the last block's output for one token, so that each family applies its own norm,
    scale and cap.
    """
    model, last = engine.model, engine.sites.find("residual", -1).module
    for part in vectors.split(engine.worker.pack_size):

        def given(states: torch.Tensor, part: torch.Tensor = part) -> torch.Tensor:
            if states.shape != (1, 1, part.shape[1]):
                raise AgentModelsError(
                    f"Each vector has {part.shape[1]} numbers, and the residual stream {states.numel()}. "
                    "Read them from this model, at the site 'residual'."
                )
            return part[:, None].to(states)

        def replace(_module: Any, _inputs: Any, output: Any) -> Any:
            return with_first(output, given)

        with evaluating(model), own_pass(), last.register_forward_hook(replace):
            token = torch.zeros(1, 1, dtype=torch.long, device=input_device(model))
            logits = model(token, use_cache=False).logits
        yield logits.flatten(0, 1).float().log_softmax(-1).cpu()
