"""A Hugging Face encoder-decoder, such as T5: tuning it, reading its encodings and splicing them."""

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.modeling_outputs import BaseModelOutput

from agentmodels._cache import Tensors, cached, code_version
from agentmodels._devices import resolve_device
from agentmodels._errors import AgentModelsError, require_paired, require_texts
from agentmodels._progress import progress
from agentmodels._sampling import Sampler, draws_for, require_finite, seeded
from agentmodels.lm._checkpoints import find_model
from agentmodels.lm._engine.families import cache_keyword
from agentmodels.lm._engine.identity import Identity, Seal
from agentmodels.lm._loading import open_model
from agentmodels.lm._phrases import tokens_of
from agentmodels.nets._training import minimise

Splice = tuple[str, str]
Array = NDArray[np.float32]
_TEXTS_PER_BATCH = 32
_BATCHES_SORTED_TOGETHER = 8


class EncoderDecoder:
    """Get one from `load`. It always runs without dropout, and its results are cached on disk.

    A splice is (donor, phrase). The decoder then sees the text's encoding with the phrase's tokens taken
    from the encoding of the donor, another text that holds the same phrase.
    """

    def __init__(self, _model: Any, _tokenizer: Any) -> None:
        self._model, self.tokenizer = _model.eval(), _tokenizer
        self.revision: str | None = None
        self._identity = Identity(_model)
        self._identity.seal = Seal()

    @property
    def model(self) -> Any:
        """Hugging Face's network. Once you have taken it, results are no longer cached."""
        return self._identity.handed_out()

    @classmethod
    def load(cls, model: str | os.PathLike[str], *, device: str = "auto") -> "EncoderDecoder":
        """From a Hub id or a folder."""
        target = resolve_device(device)
        found = find_model(model)
        if type(found.config) not in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
            raise AgentModelsError(
                f"{found.name!r} is a {found.config.model_type} model, not an encoder-decoder for text. "
                "Choose one such as 'google-t5/t5-small'."
            )
        network, tokenizer = open_model(found, transformers.AutoModelForSeq2SeqLM, torch.float32)
        loaded = cls(network.to(target), tokenizer)
        loaded.revision = found.commit
        return loaded

    def untrained(self, seed: int = 0) -> "EncoderDecoder":
        """The same architecture with fresh random weights."""
        with seeded(seed):
            model = transformers.AutoModelForSeq2SeqLM.from_config(copy.deepcopy(self._model.config))
        return EncoderDecoder(model.to(self._model.device), self.tokenizer)

    def tuned(
        self,
        texts: Iterable[str],
        targets: Iterable[str],
        *,
        batch_size: int,
        learning_rate: float,
        seed: int = 0,
    ) -> "EncoderDecoder":
        """A copy after one pass over the examples, with the word embeddings left as they are."""
        texts, targets = require_paired(texts, targets, "text", "target")
        if not texts or batch_size < 1:
            raise AgentModelsError("Tuning needs at least one example, and at least one a batch.")
        twin = EncoderDecoder(copy.deepcopy(self._model), self.tokenizer)
        twin._identity.seal = copy.copy(self._identity.seal)
        twin._model.get_input_embeddings().requires_grad_(False)
        ids, labels = self._ids(texts), self._ids(targets)
        # Batches of like length waste less on padding. Sorting only a few together keeps them varied.
        shuffled, window = (
            np.random.default_rng(seed).permutation(len(ids)),
            batch_size * _BATCHES_SORTED_TOGETHER,
        )
        order = sorted(enumerate(shuffled.tolist()), key=lambda at: (at[0] // window, len(ids[at[1]])))
        batches = _batches([member for _, member in order], batch_size)

        def loss_on(chosen: list[int]) -> torch.Tensor:
            members = batches[chosen[0]]
            twin._model.eval()
            log_probs = twin._log_probs([texts[m] for m in members], [targets[m] for m in members], None)
            return -log_probs.sum() / sum(len(labels[m]) for m in members)

        objective = [ids, labels, batches, code_version("lm")]
        minimise(twin._model, loss_on, len(batches), objective, len(batches), 1, learning_rate, seed)
        return twin

    def read(self, texts: Iterable[str], phrases: Iterable[Sequence[str]]) -> Array:
        """[text, phrase, dim]: for each text's phrases, the encoder's mean output over all their mentions."""
        texts, wanted = (
            require_texts(texts, "texts"),
            [require_texts(row, "Each row of phrases") for row in phrases],
        )
        if len(wanted) != len(texts) or len({len(row) for row in wanted}) > 1 or [] in wanted:
            raise AgentModelsError("Give one list of phrases for each text, all equally long and not empty.")
        spans = [tokens_of(self.tokenizer, text, row) for text, row in zip(texts, wanted, strict=True)]

        def compute(members: list[int]) -> torch.Tensor:
            states, _ = self._encode([texts[m] for m in members], None)
            means = [[row[span].mean(0) for span in spans[m]] for row, m in zip(states, members, strict=True)]
            return require_finite(torch.stack([torch.stack(row) for row in means]), "activations")

        return np.asarray(self._run("Reading", texts, None, spans.__getitem__, compute).numpy())

    def score(
        self, texts: Iterable[str], targets: Iterable[str], *, splices: Sequence[Splice] | None = None
    ) -> Array:
        """The summed log-probability, in nats, of each target and its end token."""
        texts, targets = require_paired(texts, targets, "text", "target")

        def compute(members: list[int]) -> torch.Tensor:
            log_probs = self._log_probs(
                [texts[m] for m in members],
                [targets[m] for m in members],
                splices and [splices[m] for m in members],
            )
            return require_finite(log_probs.sum(1), "scores")

        return np.asarray(
            self._run("Scoring", texts, splices, self._ids(targets).__getitem__, compute).numpy()
        )

    def generate(
        self,
        texts: Iterable[str],
        *,
        max_new_tokens: int = 32,
        temperature: float = 0.0,
        seed: int = 0,
        splices: Sequence[Splice] | None = None,
    ) -> list[str]:
        """What the decoder writes. A sample depends on the seed and its text; repeat a text for more."""
        texts = require_texts(texts, "texts")
        sampler, draws = Sampler(float(temperature)), draws_for(self._ids(texts), max_new_tokens, seed)
        start, end = self._model.generation_config.decoder_start_token_id, self.tokenizer.eos_token_id
        keyword = str(cache_keyword(self._model))

        def compute(members: list[int]) -> torch.Tensor:
            states, mask = self._encode(
                [texts[m] for m in members], splices and [splices[m] for m in members]
            )
            written = torch.full((len(members), max_new_tokens), end)
            tokens, memory = torch.full((len(members),), start), None
            finished = torch.zeros(len(members), dtype=torch.bool)
            for step in range(max_new_tokens):
                output = self._model(
                    encoder_outputs=BaseModelOutput(states),
                    attention_mask=mask,
                    decoder_input_ids=tokens[:, None].to(mask.device),
                    use_cache=True,
                    **{keyword: memory},
                )
                tokens, memory = sampler.pick(output.logits[:, 0], draws[members, step]), output[keyword]
                finished |= tokens == end
                if finished.all():
                    break
                written[:, step] = tokens.masked_fill(finished, end)
            return written

        written = self._run("Writing", texts, splices, lambda m: [temperature, draws[m]], compute)
        return [text.strip() for text in self.tokenizer.batch_decode(written, skip_special_tokens=True)]

    def _ids(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            raise AgentModelsError("Give at least one text.")
        ids: list[list[int]] = self.tokenizer(texts, verbose=False)["input_ids"]
        limit = getattr(self._model.config, "max_position_embeddings", None)
        if limit and (longest := max(map(len, ids))) > limit:
            raise AgentModelsError(f"A text has {longest} tokens, but the model takes {limit}. Shorten it.")
        return ids

    def _pad(self, texts: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
        padded = self.tokenizer(texts, padding=True, padding_side="right", return_tensors="pt", verbose=False)
        return padded["input_ids"].to(self._model.device), padded["attention_mask"].to(self._model.device)

    def _encode(
        self, texts: list[str], splices: Sequence[Splice] | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        distinct = list(dict.fromkeys([*texts, *(donor for donor, _ in splices or ())]))
        ids, mask = self._pad(distinct)
        encoded = self._model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
        rows = [distinct.index(text) for text in texts]
        states = encoded[rows]
        for row, (donor, phrase) in enumerate(splices or ()):
            (into,), (source,) = (tokens_of(self.tokenizer, text, [phrase]) for text in (texts[row], donor))
            if len(into) != len(source):
                raise AgentModelsError(
                    f"{phrase!r} covers {len(into)} tokens of the text and {len(source)} of the donor. "
                    "Choose a phrase that occurs equally often in both."
                )
            states[row, into] = encoded[distinct.index(donor), source]
        return states, mask[rows]

    def _log_probs(
        self, texts: list[str], targets: list[str], splices: Sequence[Splice] | None
    ) -> torch.Tensor:
        """[text, target token], and zero on padding."""
        (states, mask), (labels, real) = self._encode(texts, splices), self._pad(targets)
        logits = self._model(
            encoder_outputs=BaseModelOutput(states), attention_mask=mask, use_cache=False,
            decoder_input_ids=self._model.prepare_decoder_input_ids_from_labels(labels),
        ).logits  # fmt: skip
        picked: torch.Tensor = logits.log_softmax(-1).gather(-1, labels[..., None])[..., 0]
        return picked * real

    def _run(
        self,
        label: str,
        texts: list[str],
        splices: Sequence[Splice] | None,
        detail: Callable[[int], object],
        compute: Callable[[list[int]], torch.Tensor],
    ) -> torch.Tensor:
        """One row for each text. Each text's `detail` completes the cache key."""
        if splices is not None and len(splices) != len(texts):
            raise AgentModelsError(f"Give one splice for each text, not {len(splices)} for {len(texts)}.")
        ids, identity = self._ids(texts), self._identity.current()
        order = sorted(range(len(ids)), key=lambda member: (len(ids[member]), ids[member]))
        parts = []
        with progress(label, len(ids), "texts") as bar, torch.no_grad():
            for members in _batches(order, _TEXTS_PER_BATCH):

                def work(members: list[int] = members) -> Tensors:
                    return {"rows": compute(members).cpu()}

                key = [(ids[m], splices and splices[m], detail(m)) for m in members]
                parts.append(cached(identity, key, work, label)["rows"])
                bar.update(len(members))
        return torch.cat(parts)[np.argsort(order)]


def _batches(members: list[int], size: int) -> list[list[int]]:
    return [members[start : start + size] for start in range(0, len(members), size)]
