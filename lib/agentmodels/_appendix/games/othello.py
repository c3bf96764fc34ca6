"""Transformers that learn Othello from lists of moves, and a look at their states."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch

from agentmodels.nets import Transformer, train
from agentmodels.worlds import Othello

Game = tuple[str, ...]
_AT_ONCE = 4096


def played(
    player: Callable[[int, np.random.Generator], list[Game]], count: int, rng: np.random.Generator
) -> Iterator[Game]:
    for done in range(0, count, _AT_ONCE):
        yield from player(min(_AT_ONCE, count - done), rng)


def trained_on(
    world: Othello,
    games: Iterable[Game],
    steps: int,
    *,
    width: int,
    layers: int,
    batch: int,
    seed: int,
    device: torch.device,
) -> Transformer:
    ids = {square: index for index, square in enumerate(world.tokens)}
    net = Transformer(
        len(ids), context=len(ids) - 1, seed=seed, width=width, layers=layers, heads=8, family="gpt2"
    ).to(device)
    if steps:
        # A byte for each move, so that twenty million games fit in memory.
        rows = [bytes(map(ids.__getitem__, game)) for game in games if len(game) > 1]
        train(net, rows, steps=steps, seed=seed, batch_size=batch, learning_rate=0.384 / width)
    return net


@torch.no_grad()
def look(
    world: Othello, net: Transformer, prefixes: Sequence[Game], pushes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The next moves' probabilities, and the states [prefix, layer, dim] after the last move.

    `pushes`, of that shape too, are added to those states.
    """
    rows = [torch.tensor([*map(world.tokens.index, prefix)]) for prefix in prefixes]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(next(net.parameters()).device)
    last, states = (list(range(len(rows))), [len(row) - 1 for row in rows]), list[torch.Tensor]()

    def visit(_block: object, _inputs: object, x: torch.Tensor) -> None:
        if pushes is not None:
            x[last] += torch.tensor(pushes[:, len(states)]).to(x)
        states.append(x[last].cpu())

    hooks = [
        block.register_forward_hook(visit) for block in net.get_submodule("model.transformer.h").children()
    ]
    try:
        return net(ids)[last].softmax(-1).cpu().numpy(), torch.stack(states, 1).numpy()
    finally:
        for hook in hooks:
            hook.remove()
