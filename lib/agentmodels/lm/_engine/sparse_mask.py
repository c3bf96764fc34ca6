"""An attention mask that spares a CPU the parts of a prefix tree that cannot see each other.

The model is not changed. PyTorch hands any call that involves the mask to the mask's own class, which runs
attention a block of queries at a time, on only the keys that the block sees.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention

# Small blocks suit short texts and large ones a long prefix, since each block fetches its keys anew.
_QUERIES_A_BLOCK, _FETCHING = (32, 64), 16
# Blocks cost more for each pair of tokens, so they must leave out enough pairs.
_LARGEST_SHARE = 0.7


class _Block(NamedTuple):
    queries: slice
    keys: slice | torch.Tensor
    mask: torch.Tensor


class _SparseMask(torch.Tensor):
    blocks: list[_Block]

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        # Any other use sees, and gives, an ordinary tensor.
        with torch._C.DisableTorchFunctionSubclass():
            if func is scaled_dot_product_attention and len(args) == 3:
                query, key, value = args
                if kwargs["attn_mask"].shape[-2:] == (query.shape[-2], key.shape[-2]):
                    return _in_blocks(query, key, value, kwargs.pop("attn_mask").blocks, kwargs)
            return func(*args, **kwargs)


def _in_blocks(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, blocks: list[_Block], options: dict[str, Any]
) -> torch.Tensor:
    def seen(states: torch.Tensor, keys: slice | torch.Tensor) -> torch.Tensor:
        return states[:, :, keys] if isinstance(keys, slice) else states.index_select(2, keys)

    parts = [
        scaled_dot_product_attention(query[:, :, rows], seen(key, keys), seen(value, keys), mask, **options)
        for rows, keys, mask in blocks
    ]
    # Joined token by token, which is the layout that models ask for next.
    return torch.cat([part.transpose(1, 2) for part in parts], dim=1).transpose(1, 2)


def _blocks(mask: torch.Tensor, allowed: torch.Tensor, queries: int) -> list[_Block]:
    blocks = []
    for start in range(0, len(allowed), queries):
        rows = slice(start, start + queries)
        seen = allowed[rows].any(0).nonzero()[:, 0]
        first, end = int(seen[0]), int(seen[-1]) + 1
        # Taking a range copies nothing, which is worth a few keys too many.
        keys = slice(first, end) if end - first <= 1.25 * len(seen) else seen
        blocks.append(_Block(rows, keys, mask[:, :, rows, keys].contiguous()))
    return blocks


def _cost(blocks: list[_Block]) -> int:
    return sum((block.mask.shape[2] + _FETCHING) * block.mask.shape[3] for block in blocks)


def sparse(mask: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """The additive `mask` [1, 1, query, key], in blocks if that would be faster."""
    if mask.device.type != "cpu" or len(allowed) <= max(_QUERIES_A_BLOCK):
        return mask
    blocks = min((_blocks(mask, allowed, queries) for queries in _QUERIES_A_BLOCK), key=_cost)
    if sum(block.mask.numel() for block in blocks) > _LARGEST_SHARE * mask.numel():
        return mask
    result = mask.as_subclass(_SparseMask)
    result.blocks = blocks
    return result
