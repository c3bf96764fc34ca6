"""A classifier that says whether one text follows from another, such as facebook/bart-large-mnli."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from agentmodels._cache import Tensors, cached
from agentmodels._devices import resolve_device
from agentmodels._errors import AgentModelsError, require_paired
from agentmodels._progress import progress
from agentmodels._sampling import require_finite
from agentmodels.lm._checkpoints import find_model
from agentmodels.lm._engine.identity import Identity, Seal
from agentmodels.lm._loading import open_model

_PAIRS_PER_BATCH = 16


def entailment_class(config: Any) -> int | None:
    labels = getattr(config, "id2label", None) or {}
    return next((int(index) for index, name in labels.items() if name.lower() == "entailment"), None)


class Entailment:
    """Get one from `load`. Its results are cached on disk."""

    def __init__(self, _model: Any, _tokenizer: Any) -> None:
        self._model, self._tokenizer = _model.eval(), _tokenizer
        self.revision: str | None = None
        self._identity = Identity(_model)
        self._identity.seal = Seal()

    @classmethod
    def load(cls, model: str | os.PathLike[str], *, device: str = "auto") -> "Entailment":
        """From a Hub id or a folder. One of its classes must be named "entailment"."""
        target, found = resolve_device(device), find_model(model)
        if entailment_class(found.config) is None:
            raise AgentModelsError(
                f"{found.name!r} has no class named 'entailment'. Choose a model such as "
                "'facebook/bart-large-mnli'."
            )
        network, tokenizer = open_model(found, transformers.AutoModelForSequenceClassification, torch.float32)
        loaded = cls(network.to(target), tokenizer)
        loaded.revision = found.commit
        return loaded

    def score(self, premises: Iterable[str], hypotheses: Iterable[str]) -> NDArray[np.float32]:
        """The log-odds, in nats, that each hypothesis follows from its premise."""
        pairs = list(zip(*require_paired(premises, hypotheses, "premise", "hypothesis"), strict=True))
        order = sorted(range(len(pairs)), key=lambda member: len("".join(pairs[member])))
        identity, scores = self._identity.current(), np.empty(len(pairs), np.float32)
        with progress("Judging", len(pairs), "pairs") as bar, torch.no_grad():
            for start in range(0, len(pairs), _PAIRS_PER_BATCH):
                members = order[start : start + _PAIRS_PER_BATCH]
                inputs = self._encode([pairs[member] for member in members])
                work = partial(self._log_odds, inputs)
                scores[members] = cached(identity, inputs, work, "Judging")["scores"].numpy()
                bar.update(len(members))
        return scores

    def _encode(self, pairs: list[tuple[str, str]]) -> Tensors:
        # A text that spells the end token would otherwise end the pair there.
        inputs = self._tokenizer(
            *map(list, zip(*pairs, strict=True)), padding=True, split_special_tokens=True,
            return_tensors="pt", verbose=False,
        )  # fmt: skip
        positions = getattr(self._model.config, "max_position_embeddings", np.inf)
        if (longest := inputs["input_ids"].shape[1]) > (
            limit := min(positions, self._tokenizer.model_max_length)
        ):
            raise AgentModelsError(f"A pair has {longest} tokens, but the model takes {limit}. Shorten it.")
        return dict(inputs)

    def _log_odds(self, inputs: Tensors) -> Tensors:
        logits = self._model(**{name: ids.to(self._model.device) for name, ids in inputs.items()}).logits
        follows = torch.arange(logits.shape[1]) == entailment_class(self._model.config)
        logits = require_finite(logits.cpu(), "scores")
        return {"scores": logits[:, follows][:, 0] - logits[:, ~follows].logsumexp(1)}
