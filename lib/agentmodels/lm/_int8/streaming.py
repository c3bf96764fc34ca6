"""A float32 pass through a model whose weights are still in their file, one block in memory at a time."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import accelerate
import torch
from torch import nn

from agentmodels.lm._engine.families import auto_class, evaluating
from agentmodels.lm._engine.sites import Sites
from agentmodels.lm._int8.heap import page_out


def widen(tensors: Iterable[torch.Tensor]) -> None:
    for tensor in tensors:
        if tensor.is_floating_point() and tensor.dtype.itemsize < 4:
            narrow, tensor.data = tensor.data, tensor.data.float()
            page_out(narrow)


def as_if_loaded_in_float32(model: Any) -> None:
    """All but its blocks' weights. The buffers that a model computes as it is built are made again."""
    if model.dtype != torch.float32:
        with accelerate.init_empty_weights(include_buffers=False):
            built = auto_class(model.config).from_config(copy.deepcopy(model.config), dtype=torch.float32)
        stored = model.state_dict().keys()
        for name, buffer in built.named_buffers():
            if name not in stored:
                model.get_buffer(name).data = buffer
    inside = set(map(id, Sites(model).blocks()[1].parameters()))
    widen([*model.buffers(), *(weight for weight in model.parameters() if id(weight) not in inside)])
    model.config.dtype = model.config.get_text_config().dtype = torch.float32


def streamed(model: Any, rows: Sequence[Sequence[int]], shrink: Callable[[nn.Module], None]) -> torch.Tensor:
    """The last row's log-probabilities [token, vocabulary]. `shrink` gets each block once it has run."""
    as_if_loaded_in_float32(model)
    ids = nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    with ExitStack() as hooks, evaluating(model):
        for block in Sites(model).blocks()[1]:
            hooks.enter_context(block.register_forward_pre_hook(lambda own, _: widen(own.parameters())))
            hooks.enter_context(block.register_forward_hook(lambda own, *_: shrink(own)))
        logits: torch.Tensor = model(ids, use_cache=False).logits
    return logits[-1, : len(rows[-1])].log_softmax(-1)
