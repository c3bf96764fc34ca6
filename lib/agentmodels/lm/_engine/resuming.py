"""Beginning a pass at a later block, from what an unedited pass gave there."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from agentmodels.lm._engine.families import forwarding
from agentmodels.lm._engine.sites import Site, visiting


def unaffected_blocks(blocks: Any, site: Site, layer: int) -> int:
    """How many blocks need not run for an edit there. A block's own output can be edited without it."""
    layer %= len(blocks)
    return layer + (site.module is blocks[layer])


def keep_outputs(hooks: ExitStack, blocks: Iterable[Site], tokens: int, kept: list[torch.Tensor]) -> None:
    def keep(values: torch.Tensor) -> torch.Tensor:
        kept.append(values)
        return values

    for block in blocks:
        hooks.enter_context(visiting(block, tokens, keep))


@contextmanager
def skipping(blocks: Iterable[Any], states: torch.Tensor | None) -> Iterator[None]:
    """`blocks` do no work, and hand on `states`."""
    with forwarding({block: lambda *_, **__: states for block in blocks}):
        yield
