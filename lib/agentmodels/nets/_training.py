"""The one training loop, resumable and cached."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence, Sized

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import nn

from agentmodels._cache import Tensors, digest, fetch, store
from agentmodels._errors import AgentModelsError
from agentmodels._progress import progress
from agentmodels.nets._cache_key import identity

_SECONDS_BETWEEN_CHECKPOINTS = 15.0
# A larger network is slow to save, so its checkpoints are spread out in proportion.
_WEIGHTS_SAVED_QUICKLY = 8_000_000
_WARM_UP_SHARE = 0.05
# A larger batch is taken in parts, whose gradients add up.
TOKENS_AT_ONCE = 16384
Loss = Callable[[list[int]], torch.Tensor | Iterator[torch.Tensor]]


def train(
    net: nn.Module,
    tokens: ArrayLike,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    seed: int = 0,
    scored: ArrayLike | None = None,
) -> NDArray[np.float32]:
    """Train `net` in place to predict each next token of `tokens` [row, position]. Returns each step's loss.

    Adam, with a short warm-up and a cosine decay to zero. A call that was made before returns from the
    cache, and one that was interrupted goes on from its last checkpoint to the same result.
    `scored`, of the same shape as `tokens`, marks the ones to predict; the rest are only read.
    Without it, `tokens` may be a list of rows of different lengths. Rows of `bytes` take least memory.
    """
    if isinstance(tokens, list) and len({len(row) for row in tokens if isinstance(row, Sized)}) > 1:
        if scored is not None or min(min(map(len, tokens)), steps + 1, batch_size + 1) < 2:
            raise AgentModelsError(
                "Rows of different lengths need two tokens each, one step, one row a batch, and no `scored`."
            )
        loss, objective = _ragged_loss(net, tokens)
        return minimise(net, loss, len(tokens), objective, steps, batch_size, learning_rate, seed)
    if isinstance(tokens, list):
        tokens = [list(row) if isinstance(row, bytes) else row for row in tokens]
    rows = torch.tensor(np.ascontiguousarray(tokens))
    if rows.ndim != 2 or rows.shape[1] < 2 or min(len(rows), steps, batch_size) < 1:
        raise AgentModelsError(
            "Training needs rows of at least two tokens, and at least one step and one row a batch."
        )
    wanted = None if scored is None else torch.tensor(np.array(scored, dtype=bool))
    if wanted is not None and (wanted.shape != rows.shape or not wanted[:, 1:].any(1).all()):
        raise AgentModelsError("scored needs the shape of tokens, and a mark in each row after its first.")
    device = next(net.parameters()).device

    def mean_loss(members: list[int]) -> torch.Tensor:
        batch = rows[members].to(device, torch.long)
        targets = batch[:, 1:]
        if wanted is not None:
            targets = targets.masked_fill(~wanted[members, 1:].to(device), -100)
        return nn.functional.cross_entropy(net(batch[:, :-1]).flatten(0, 1), targets.flatten())

    def count(members: list[int]) -> int:
        return len(members) if wanted is None else int(wanted[members, 1:].sum())

    def loss_on(members: list[int]) -> Iterator[torch.Tensor]:
        for part in _parts(members, rows.shape[1] - 1):
            yield mean_loss(part) * (count(part) / count(members))

    return minimise(net, loss_on, len(rows), [rows, wanted], steps, batch_size, learning_rate, seed)


def _parts(members: list[int], length: int) -> list[list[int]]:
    size = max(TOKENS_AT_ONCE // length, 1)
    return [members[start : start + size] for start in range(0, len(members), size)]


def _ragged_loss(net: nn.Module, rows: Sequence[Sequence[int]]) -> tuple[Loss, object]:
    """The mean loss a token, and what decides it. Rows of like length run together, to spare padding."""
    lengths = np.array([len(row) for row in rows])
    kind = np.uint8 if all(isinstance(row, bytes) for row in rows) else np.int32
    joined = torch.from_numpy(np.fromiter(itertools.chain.from_iterable(rows), kind, lengths.sum()))
    starts, device = lengths.cumsum() - lengths, next(net.parameters()).device

    def summed(members: NDArray[np.int64]) -> torch.Tensor:
        parts = [joined[starts[member] :][: lengths[member]].long() for member in members]
        batch = nn.utils.rnn.pad_sequence(parts, batch_first=True, padding_value=-100).to(device, torch.long)
        logits = net(batch[:, :-1].clamp(min=0))
        return nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten(), reduction="sum")

    def loss_on(members: list[int]) -> Iterator[torch.Tensor]:
        for chosen in map(np.array, _parts(members, lengths[members].max() - 1)):
            halvings = np.log2(lengths[chosen].max() / lengths[chosen]).astype(int).clip(max=2)
            total = torch.stack([summed(chosen[halvings == count]) for count in np.unique(halvings)]).sum()
            yield total / int((lengths[members] - 1).sum())

    return loss_on, [joined, torch.from_numpy(lengths)]


def _clip_together(net: nn.Module) -> None:
    nn.utils.clip_grad_norm_(net.parameters(), 1.0)


def minimise(
    net: nn.Module,
    loss_on: Loss,
    examples: int,
    objective: object,
    steps: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
    clip: Callable[[nn.Module], None] = _clip_together,
) -> NDArray[np.float32]:
    """The loop itself. `loss_on` takes the indices of a batch, and `objective` is all that decides it.

    `loss_on` may yield the loss in parts, and then only one part's activations are held at a time.
    An `objective` of None means that this is not known, so nothing is cached.
    """
    known_as = None if objective is None else identity(net)
    key = known_as and digest(known_as, objective, steps, batch_size, learning_rate, seed)
    optimiser = torch.optim.Adam(net.parameters(), betas=(0.9, 0.99))
    losses = _restore(net, optimiser, saved) if key and (saved := fetch(key)) else []

    rng, passes = np.random.default_rng(seed), math.ceil(steps * batch_size / examples)
    order = np.concatenate([rng.permutation(examples) for _ in range(passes)])
    weights, saved_at = sum(weight.numel() for weight in net.parameters()), time.monotonic()
    pause = _SECONDS_BETWEEN_CHECKPOINTS * max(1, weights / _WEIGHTS_SAVED_QUICKLY)
    net.train()
    with progress("Training", steps, "steps", initial=len(losses)) as bar, torch.enable_grad():
        for step in range(len(losses), steps):
            optimiser.param_groups[0]["lr"] = learning_rate * _schedule(step, steps)
            loss = loss_on(order[step * batch_size : (step + 1) * batch_size].tolist())
            total = 0.0
            for part in [loss] if isinstance(loss, torch.Tensor) else loss:
                if not math.isfinite(total := total + part.item()):
                    raise AgentModelsError(f"The loss is not finite at step {step}. Lower the learning rate.")
                part.backward()
            clip(net)
            optimiser.step()
            optimiser.zero_grad()
            losses.append(total)
            finished = step == steps - 1
            if key and (finished or time.monotonic() - saved_at >= pause):
                store(key, _checkpoint(net, None if finished else optimiser, losses), "trained networks")
                saved_at = time.monotonic()
            bar.update()
    net.eval()
    return np.array(losses, dtype=np.float32)


def _schedule(step: int, steps: int) -> float:
    return min((step + 1) / max(_WARM_UP_SHARE * steps, 1), (1 + math.cos(math.pi * step / steps)) / 2)


def _checkpoint(net: nn.Module, optimiser: torch.optim.Optimizer | None, losses: list[float]) -> Tensors:
    saved = {"losses": torch.tensor(losses)} | {
        f"net/{name}": value for name, value in net.state_dict().items()
    }
    for index, moments in (optimiser.state_dict()["state"] if optimiser else {}).items():
        saved |= {f"adam/{index}/{name}": value for name, value in moments.items()}
    return saved


def _restore(net: nn.Module, optimiser: torch.optim.Optimizer, saved: Tensors) -> list[float]:
    net.load_state_dict({name: saved[f"net/{name}"] for name in net.state_dict()})
    state = optimiser.state_dict()
    for path, value in saved.items():
        if path.startswith("adam/"):
            _, index, name = path.split("/")
            state["state"].setdefault(int(index), {})[name] = value
    optimiser.load_state_dict(state)
    return list(saved["losses"].tolist())
