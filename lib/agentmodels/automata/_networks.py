"""Next-token probabilities and last layers from PyTorch networks and language models."""

import math
from collections.abc import Callable
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache, PreTrainedConfig

from agentmodels._errors import AgentModelsError
from agentmodels._sampling import require_finite
from agentmodels.automata._predictions import Predict, Predictions, token_list
from agentmodels.automata._world import Prefix
from agentmodels.lm import LanguageModel
from agentmodels.lm._engine.families import (
    cache_keyword,
    context_length,
    evaluating,
    stable_length,
    takes_tree,
)
from agentmodels.nets import LSTM, MLSTM, Transformer

_KEY_AND_VALUE_BYTES, _TYPICAL_LENGTH, _MOST_ROWS = 2**30, 128, 1024


def adapt(model: Any, ids: dict[str, int] | None, start: str | None) -> "_Network | _Text":
    if ids is None:
        raise AgentModelsError(
            "Say which tokens this model's outputs stand for: SequenceModel(model, vocabulary)."
        )
    if isinstance(model, LanguageModel):
        return _Text(model, list(ids), start)
    model = model.model if isinstance(model, Transformer) else model
    if not isinstance(model, torch.nn.Module):
        raise AgentModelsError(
            f"A {type(model).__name__} is not a PyTorch network. Give a function in its place."
        )
    hugging_face = isinstance(getattr(model, "config", None), PreTrainedConfig)
    return (_HuggingFace if hugging_face else _Network)(model, ids, start)


class _Network:
    """Any module from ids [row, position] to logits. Rows of one length run together, so none is padded."""

    context: float = math.inf
    batch_size = _MOST_ROWS

    def __init__(self, net: Any, ids: dict[str, int], start: str | None) -> None:
        if start is not None and start not in ids:
            raise AgentModelsError(f"The start token {start!r} is not in the vocabulary. Add it.")
        self._net, self._ids, self._opening = net, ids, () if start is None else (start,)
        self._tokens: list[str] = []
        self.features: Callable[[list[Prefix]], NDArray[np.float32]] | None = (
            self._last_layer if isinstance(net, LSTM | MLSTM) else None
        )

    def _encode(self, prefix: Prefix) -> list[int]:
        if not (tokens := self._opening + prefix):
            raise AgentModelsError(
                "A network needs a token to predict from. Give a prefix, or a start token."
            )
        try:
            return [self._ids[token] for token in tokens]
        except KeyError as error:
            raise AgentModelsError(f"The token {error} is not in the model's vocabulary. Add it.") from None

    def _tensor(self, rows: list[list[int]]) -> torch.Tensor:
        weight = next(self._net.parameters(), None)
        return torch.tensor(rows, device=None if weight is None else weight.device)

    def _by_length(self, prefixes: list[Prefix], run: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        order, parts = sorted(range(len(prefixes)), key=lambda row: len(prefixes[row])), []
        with evaluating(self._net):
            for _, group in groupby(order, key=lambda row: len(prefixes[row])):
                ids = self._tensor([self._encode(prefixes[row]) for row in group])
                parts += [run(batch).float().cpu() for batch in ids.split(self.batch_size)]
        return torch.cat(parts)[np.argsort(order)]

    def _logits(self, ids: torch.Tensor) -> torch.Tensor:
        output = self._net(ids)
        logits: torch.Tensor = output[0] if isinstance(output, tuple | dict) else output
        if logits.ndim != 3 or len(logits) != len(ids):
            raise AgentModelsError(
                f"The network must return logits [row, position, token], not {logits.shape}."
            )
        return logits[:, -1]

    def _last_layer(self, prefixes: list[Prefix]) -> NDArray[np.float32]:
        return self._by_length(
            prefixes, lambda ids: torch.tensor(self._net.states(ids.cpu())[:, -1, 0])
        ).numpy()

    def _require_room(self, size: int) -> None:
        if (highest := max(self._ids.values())) >= size:
            raise AgentModelsError(
                f"The vocabulary goes up to id {highest}, but the model has only {size} tokens."
            )

    def _predictions(self, logits: torch.Tensor) -> Predictions:
        if not self._tokens:
            self._require_room(logits.shape[1])
            self._tokens = token_list(self._ids, logits.shape[1])
            # An id with no token may be sampled, and is then read back.
            self._ids = {token: index for index, token in enumerate(self._tokens)} | self._ids
        require_finite(logits.amax(1), "logits")
        return Predictions(self._tokens, logits.cpu().double().softmax(1).numpy())

    def session(self) -> Predict:
        return lambda prefixes: self._predictions(self._by_length(prefixes, self._logits))


class _HuggingFace(_Network):
    def __init__(self, net: Any, ids: dict[str, int], start: str | None) -> None:
        super().__init__(net, ids, start)
        if net.config.is_encoder_decoder or net.get_output_embeddings() is None:
            raise AgentModelsError(
                "Give a causal model with its output head, as AutoModelForCausalLM loads it."
            )
        size, width = net.get_input_embeddings().weight.shape
        self._require_room(size)
        self.context, self.features = context_length(net) - len(self._opening), self._last_layer
        layers = getattr(net.config.get_text_config(), "num_hidden_layers", 1)
        a_row = 8 * layers * width * int(min(self.context, _TYPICAL_LENGTH))
        self.batch_size = int(np.clip(_KEY_AND_VALUE_BYTES // max(a_row, 1), 1, _MOST_ROWS))

    def _last_layer(self, prefixes: list[Prefix]) -> NDArray[np.float32]:
        """What the output head is given."""
        seen: list[torch.Tensor] = []

        def run(ids: torch.Tensor) -> torch.Tensor:
            self._net(ids, use_cache=False)
            return seen.pop()[:, 0]

        def keep(_: object, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
            seen.append(inputs[0][:, -1:])
            return (seen[-1], *inputs[1:])

        with self._net.get_output_embeddings().register_forward_pre_hook(keep):
            return self._by_length(prefixes, run).numpy()

    def session(self) -> Predict:
        """Where each prefix is one of the last batch's and one more token, only that token is computed."""
        keyword = cache_keyword(self._net)
        if not keyword or not takes_tree(self._net) or stable_length(self._net) < self.context:
            return super().session()
        row_of: dict[Prefix, int] = {}
        memory, mask = DynamicCache(), torch.empty(0)

        def predict(prefixes: list[Prefix]) -> Predictions:
            nonlocal row_of, memory, mask
            if len(prefixes) > self.batch_size:
                return self._predictions(self._by_length(prefixes, self._logits))
            parents = [row_of.get(prefix[:-1], -1) if prefix else -1 for prefix in prefixes]
            if -1 in parents:
                rows = [self._encode(prefix) for prefix in prefixes]
                width, memory = max(map(len, rows)), DynamicCache()
                ids = self._tensor([[0] * (width - len(row)) + row for row in rows])
                mask = self._tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows])
            else:
                ids = self._tensor([self._encode(prefix[-1:])[-1:] for prefix in prefixes])
                if parents != list(range(len(mask))):
                    memory.batch_select_indices(self._tensor([parents])[0])
                mask = torch.cat([mask[parents], torch.ones_like(ids)], dim=1)
            row_of = {prefix: row for row, prefix in enumerate(prefixes)}
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            with evaluating(self._net):
                output = self._net(
                    input_ids=ids, attention_mask=mask, position_ids=positions,
                    use_cache=True, logits_to_keep=1, **{keyword: memory},
                )  # fmt: skip
            return self._predictions(output.logits[:, -1])

        return predict


class _Text:
    """A language model reads a prefix as words with spaces between them, after `start` if there is one."""

    context, batch_size = math.inf, 64

    def __init__(self, lm: LanguageModel, tokens: list[str], start: str | None) -> None:
        self._lm, self._tokens, self._opening = lm, tokens, () if start is None else (start,)
        spelt = sorted((lm.encode(f". {token}"), token) for token in tokens)
        for (ids, token), (longer, other) in pairwise(spelt):
            if longer[: len(ids)] == ids:
                raise AgentModelsError(
                    f"To this tokenizer {other!r} begins with {token!r}, so their probabilities "
                    "cannot be told apart. Rename one of them."
                )

    def _texts(self, prefixes: list[Prefix]) -> list[str]:
        return [" ".join(self._opening + prefix) for prefix in prefixes]

    def features(self, prefixes: list[Prefix]) -> NDArray[np.float32]:
        return self._lm.read(self._texts(prefixes), layers=[-1])[:, 0]

    def session(self) -> Predict:
        def predict(prefixes: list[Prefix]) -> Predictions:
            contexts = [text for text in self._texts(prefixes) for _ in self._tokens]
            scores = self._lm.score(contexts, [f" {token}" for token in self._tokens] * len(prefixes))
            return Predictions(self._tokens, np.exp(scores.astype(np.float64)).reshape(len(prefixes), -1))

        return predict
