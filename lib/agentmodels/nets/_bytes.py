"""Reading, scoring and writing text with a byte-level network."""

import html
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from agentmodels._cache import Tensors, cached
from agentmodels._errors import AgentModelsError, require_texts
from agentmodels._progress import progress
from agentmodels._sampling import Sampler, draws_for
from agentmodels.nets._cache_key import identity
from agentmodels.nets._mlstm import MLSTM

_TEXTS_PER_BATCH = 128


class ByteModel:
    """An MLSTM that takes text, prepared as for the released weights. Its features are the memory cells."""

    def __init__(self, net: MLSTM) -> None:
        self.net = net

    @staticmethod
    def encode(text: str) -> bytes:
        """HTML entities resolved and newlines made spaces, between a newline and a space, and a space."""
        return b"\n " + html.unescape(text).replace("\n", " ").strip().encode() + b" "

    @staticmethod
    def windows(texts: Iterable[str], length: int) -> NDArray[np.uint8]:
        """The texts run together and cut into rows of `length` + 1 bytes: each byte is predicted once."""
        stream = np.frombuffer(b"".join(map(ByteModel.encode, require_texts(texts, "texts"))), dtype=np.uint8)
        if len(stream) <= length:
            raise AgentModelsError(f"The texts hold {len(stream)} bytes. Give more than {length}.")
        return np.lib.stride_tricks.sliding_window_view(stream, length + 1)[::length].copy()

    def read(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """The memory cells at the end of each text: [text, unit]."""
        encoded = [self.encode(text) for text in require_texts(texts, "texts")]
        return self._last_states(encoded)[:, 1].numpy()

    def trace(self, text: str) -> tuple[list[str], NDArray[np.float32]]:
        """The characters of the prepared text, and the memory cells after each: [character, unit]."""
        encoded = self.encode(text)
        characters = list(encoded.decode())
        ends = np.cumsum([len(character.encode()) for character in characters]) - 1
        return characters[2:], self.net.states([list(encoded)])[0, ends[2:], 1]

    def score(self, prompts: Iterable[str], continuations: Iterable[str]) -> NDArray[np.float32]:
        """The summed log-probability of each continuation after its prompt, both as in `generate`."""
        starts = [self.encode(prompt)[:-1] for prompt in require_texts(prompts, "prompts")]
        ends = [text.encode(errors="replace") for text in require_texts(continuations, "continuations")]
        if len(starts) != len(ends) or not all(ends):
            raise AgentModelsError("Give one continuation for each prompt, and none that is empty.")
        log_probs = self.net.log_probs(
            _padded([start + end for start, end in zip(starts, ends, strict=True)])
        )
        spans = zip(log_probs, starts, ends, strict=True)
        return np.array([row[len(start) - 1 :][: len(end)].sum() for row, start, end in spans])

    def generate(
        self,
        prompts: Iterable[str],
        *,
        max_new_tokens: int = 100,
        temperature: float = 0.0,
        top_k: int | None = None,
        seed: int = 0,
        clamp: tuple[int, float] | None = None,
    ) -> list[str]:
        """Each prompt's continuation. `clamp=(unit, value)` resets that memory cell before every step."""
        if clamp is not None and not 0 <= clamp[0] < self.net.units:
            raise AgentModelsError(f"There is no unit {clamp[0]}. Choose one from 0 to {self.net.units - 1}.")
        encoded = [self.encode(prompt)[:-1] for prompt in require_texts(prompts, "prompts")]
        sampler, draws = Sampler(temperature, top_k), draws_for(encoded, max_new_tokens, seed)
        start = self._last_states(encoded)
        written = self.net._write(start, draws, sampler, clamp=clamp)
        return [bytes(row).decode(errors="replace") for row in written.tolist()]

    @torch.no_grad()
    def _read_batch(self, batch: Sequence[bytes]) -> Tensors:
        ends = torch.tensor([len(text) - 1 for text in batch])
        states = torch.empty(len(batch), 2, self.net.units)
        for position, state in enumerate(self.net._walk(self.net._tokens(_padded(batch)))):
            states[ends == position] = state[ends == position].cpu()
        return {"states": states}

    def _last_states(self, encoded: list[bytes]) -> torch.Tensor:
        order = sorted(range(len(encoded)), key=lambda index: len(encoded[index]))
        known_as, states = identity(self.net), torch.empty(len(encoded), 2, self.net.units)
        with progress("Reading", len(encoded), "texts") as bar:
            for start in range(0, len(order), _TEXTS_PER_BATCH):
                members = order[start : start + _TEXTS_PER_BATCH]
                batch = [encoded[member] for member in members]
                states[members] = cached(
                    known_as, [text.hex() for text in batch], partial(self._read_batch, batch), "Reading"
                )["states"]
                bar.update(len(members))
        return states


def _padded(texts: Sequence[bytes]) -> list[list[int]]:
    longest = max(map(len, texts), default=0)
    return [list(text.ljust(longest)) for text in texts]
