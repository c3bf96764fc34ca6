"""The engine's public face."""

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from numbers import Integral
from typing import Any, Literal, overload

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from agentmodels._cache import Tensors
from agentmodels._errors import AgentModelsError, require_paired, require_texts
from agentmodels._sampling import Sampler, draws_for, require_finite, seeded
from agentmodels.lm._answers import ANSWER, checked_answers, one_for_each, until
from agentmodels.lm._families import context_length
from agentmodels.lm._hooks import evaluating
from agentmodels.lm._jobs import Job, Plan, Worker
from agentmodels.lm._long_prompts import batches, scoring_jobs, trunks, write_after
from agentmodels.lm._lora import tuned_copy
from agentmodels.lm._memory import Memory
from agentmodels.lm._packing import Prompt
from agentmodels.lm._passes import Pass, PlacedEdits
from agentmodels.lm._placement import placed_like
from agentmodels.lm._planner import Pack, Planner
from agentmodels.lm._results import Positions, allocate, resolve_positions
from agentmodels.lm._scoring import Pair, Scored, prompts_for
from agentmodels.lm._sites import Sites
from agentmodels.lm._steering import Steering
from agentmodels.lm._sweep import Sweep
from agentmodels.lm._text import Encoder, Messages, as_conversations
from agentmodels.lm._writing import Writing

DEFAULT_PACK_SIZE = 512
Array = NDArray[np.float32]


class LanguageModel:
    """A Hugging Face causal model with its tokenizer. The model itself is never changed.

    Prompts run in packs of at most `pack_size` distinct tokens, which bounds the working memory.
    With `cache=True`, each pack's result is kept on disk.
    """

    def __init__(
        self, model: Any, tokenizer: Any, *, pack_size: int = DEFAULT_PACK_SIZE, cache: bool = False
    ) -> None:
        if pack_size < 1:
            raise AgentModelsError("pack_size must be at least 1.")
        self._model = model
        self._worker = Worker(model, pack_size, cache)
        self._encoder = Encoder(tokenizer)
        self._sites = Sites(model)
        self._planner = Planner(model, self._worker.recall)
        self._identity = self._worker.identity
        self._steering = Steering()
        self.revision: str | None = None
        """The Hub commit that the model came from, if it did."""

    @property
    def model(self) -> Any:
        return self._model

    @property
    def tokenizer(self) -> Any:
        return self._encoder.tokenizer

    def encode(self, text: str) -> list[int]:
        """The ids that the model is given for `text`, with one start token if its tokenizer uses one."""
        return self._encoder.encode(text)

    def tokens(self, text: str) -> list[str]:
        """The piece of text behind each id of `encode(text)`."""
        return self._encoder.pieces(text)

    def site_names(self, site: str, layers: Iterable[int] | None = None) -> list[str]:
        """Each layer's module, for other tools. "heads" and "neurons" are its input, the rest its output."""
        return [place.name for place in self._sites.find_all(site, layers)]

    def chat(self, messages: str | Messages) -> str:
        """The prompt that asks for the assistant's next turn. A base model gets plain paragraphs."""
        return self._encoder.chat(as_conversations([messages])[0])

    def reply(
        self,
        conversations: Iterable[str | Messages],
        *,
        openings: Iterable[str] | None = None,
        stop: Iterable[str] = (),
        avoid: Iterable[str] | None = None,
        max_new_tokens: int = 32,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[str]:
        """The assistant's next turn in each conversation. A `ChatEndpoint` has the same method.

        With `openings`, each turn is begun for it, and the result is what it adds.
        """
        prompts = list(map(self._encoder.chat, as_conversations(conversations)))
        prompts = list(map(operator.add, prompts, one_for_each(openings, len(prompts), "openings")))
        return self.generate(
            prompts, stop=stop, avoid=avoid, max_new_tokens=max_new_tokens, temperature=temperature, seed=seed
        )

    def choose(self, conversations: Iterable[str | Messages], answers: Iterable[str]) -> NDArray[np.float64]:
        """[conversation, answer]: each one's share of the probability, in a turn that begins "Answer:"."""
        answers = checked_answers(answers)
        prompts = [self._encoder.chat(messages) + ANSWER for messages in as_conversations(conversations)]
        scores = self.score(
            [p for p in prompts for _ in answers], [f" {answer}" for answer in answers] * len(prompts)
        )
        return torch.from_numpy(scores).double().view(-1, len(answers)).softmax(1).numpy()

    def fits(self, conversations: Iterable[str | Messages], max_new_tokens: int = 32) -> NDArray[np.bool_]:
        """Whether the context has room for each conversation and a reply."""
        lengths = [len(self.encode(self._encoder.chat(talk))) for talk in as_conversations(conversations)]
        return np.less_equal(lengths, context_length(self.model) - max_new_tokens)

    @contextmanager
    def remembering(self, keep_bytes: int = 2**31) -> Iterator[None]:
        """Inside the block, a prompt that begins as an earlier one did is read only from where it differs.

        This is for long prompts that grow, as conversations do. The model must not be changed meanwhile.
        """
        before = self._worker.memory
        try:
            self._worker.memory = before or Memory(self.model, self._worker.pack_size, keep_bytes)
            yield
        finally:
            self._worker.memory = before

    def untrained(self, seed: int = 0) -> "LanguageModel":
        """The same architecture with fresh random weights: the control for what training added."""
        with seeded(seed):
            model = transformers.AutoModelForCausalLM.from_config(
                copy.deepcopy(self.model.config), dtype=self.model.dtype
            )
        return LanguageModel(
            placed_like(model, self.model),
            self.tokenizer,
            pack_size=self._worker.pack_size,
            cache=self._worker.cache,
        )

    def tuned(
        self,
        contexts: Iterable[str],
        continuations: Iterable[str],
        *,
        rank: int = 16,
        batch_size: int = 8,
        learning_rate: float = 1e-3,
        seed: int = 0,
    ) -> "LanguageModel":
        """Another model, after one pass of LoRA on attention's queries and keys. This one is not changed.

        The loss is on the tokens that `score` would score. Steering plays no part.
        """
        pairs = self._encode_pairs(contexts, continuations)

        def loss_on(model: Any, members: list[int]) -> torch.Tensor:
            batch, total = [pairs[member] for member in members], torch.zeros((), dtype=torch.float64)
            with evaluating(self.model):
                packs = self._planner.plan(prompts_for(batch, model), self._worker.pack_size)
            for pack in packs:
                run = pack.start(model, ())
                scored = Scored([batch[member] for member in pack.members], run.nodes)
                total = total + scored.sums(run.logits(scored.nodes)).sum()
            return -total / sum(len(pair.targets) for pair in batch)

        identity = self._identity.current() if self._worker.cache else None
        model = tuned_copy(
            self.model, loss_on, len(pairs), identity and [identity, pairs],
            rank=rank, batch_size=batch_size, learning_rate=learning_rate, seed=seed,
        )  # fmt: skip
        return LanguageModel(
            model, self.tokenizer, pack_size=self._worker.pack_size, cache=self._worker.cache
        )

    @contextmanager
    def steer(self, steering: Steering) -> Iterator[None]:
        """Apply `steering` to `read`, `score` and `generate` inside the block. Nested blocks add up."""
        if not isinstance(steering, Steering):
            raise AgentModelsError(
                "steer takes a Steering. Make one with am.Steering.add or am.Steering.clamp."
            )
        before = self._steering
        try:
            self._steering = before + steering
            yield
        finally:
            self._steering = before

    @overload
    def read(
        self,
        texts: Iterable[str],
        site: str = ...,
        *,
        layers: Iterable[int] | None = ...,
        positions: Literal["all"],
    ) -> list[Array]: ...

    @overload
    def read(
        self,
        texts: Iterable[str],
        site: str = ...,
        *,
        layers: Iterable[int] | None = ...,
        positions: int | Sequence[int] | Sequence[Sequence[int]] = ...,
    ) -> Array: ...

    def read(
        self,
        texts: Iterable[str],
        site: str = "residual",
        *,
        layers: Iterable[int] | None = None,
        positions: Positions = -1,
    ) -> Array | list[Array]:
        """Activations in float32: [text, layer, dim], or [text, layer, head, dim] for heads and attention.

        A list of `positions`, or one list for each text, adds a position axis after the text axis.
        `positions="all"` gives one array [token, layer, ...] for each text.
        """
        encoded = [self.encode(text) for text in require_texts(texts, "texts")]
        self._require_fit(encoded, "texts")
        sites = self._sites.find_all(site, layers)
        if not encoded or not sites:
            raise AgentModelsError("There is nothing to read. Give at least one text and one layer.")
        wanted = resolve_positions(positions, [len(ids) for ids in encoded])
        starts = np.cumsum([0, *map(len, wanted)])

        def compute(run: Pass, members: list[int]) -> Tensors:
            asked = [
                nodes[i] for nodes, member in zip(run.nodes, members, strict=True) for i in wanted[member]
            ]
            distinct, rows = torch.tensor(asked).unique(return_inverse=True)
            values = run.read(sites, distinct.tolist())
            if len({value.shape for value in values}) > 1:
                raise AgentModelsError(f"The layers of {site!r} differ in width. Read them one at a time.")
            stacked = require_finite(torch.stack(values, dim=1), "activations")
            return {"values": stacked.unflatten(-1, sites[0].shape(stacked.shape[-1])), "rows": rows}

        result: Array | None = None
        prompts = [Prompt(tuple(ids), len(ids) - 1) for ids in encoded]
        request = [site, [place.name for place in sites]]
        plan = self._in_packs(prompts, request, wanted.__getitem__, compute)
        for members, found in self._worker.do("Reading", len(prompts), plan):
            result = allocate((int(starts[-1]), *found["values"].shape[1:])) if result is None else result
            for member, rows in zip(
                members, found["rows"].split([len(wanted[m]) for m in members]), strict=True
            ):
                result[starts[member] : starts[member + 1]] = found["values"][rows].numpy()
        assert result is not None
        if isinstance(positions, str):
            return np.split(result, starts[1:-1])
        return (
            result if isinstance(positions, Integral) else result.reshape(len(encoded), -1, *result.shape[1:])
        )

    def score(self, contexts: Iterable[str], continuations: Iterable[str]) -> Array:
        """The summed log-probability, in nats, of each continuation after its context.

        The two are joined as given, with no space added. A token that spans the join is scored.
        """
        pairs = self._encode_pairs(contexts, continuations)

        def compute(run: Pass, members: list[int]) -> Tensors:
            scored = Scored([pairs[member] for member in members], run.nodes)
            return {"scores": scored.sums(run.logits(scored.nodes))}

        in_packs = self._in_packs(prompts_for(pairs, self.model), [], pairs.__getitem__, compute)

        def plan(members: list[int]) -> list[Job]:
            size = self._worker.pack_size
            after = trunks(pairs, members, size)
            if not any(after) or not self._can_remember([pair.ids for pair in pairs]):
                return list(in_packs(members))
            # With no room, it holds the trunk in use and nothing else.
            memory = self._worker.memory or Memory(self.model, size, room=0)
            return [
                *in_packs(sorted(after.pop((), []))),
                *scoring_jobs(self.model, memory, pairs, after, size),
            ]

        scores = np.empty(len(pairs), dtype=np.float32)
        for members, found in self._worker.do("Scoring", len(pairs), plan):
            scores[members] = found["scores"].numpy()
        return scores

    def sweep(
        self, contexts: Iterable[str], continuations: Iterable[str], *, keep_bytes: int = 2**30
    ) -> Sweep:
        """The pairs of `score`, ready to be scored under many steerings at little more than the cost of one.

        Up to `keep_bytes` of the contexts' keys and values stay in memory from one call to the next.
        """
        contexts = require_texts(contexts, "contexts")
        return Sweep(self, contexts, require_texts(continuations, "continuations"), keep_bytes)

    def generate(
        self,
        prompts: Iterable[str],
        *,
        max_new_tokens: int = 32,
        temperature: float = 0.0,
        top_k: int | None = None,
        seed: int = 0,
        stop: Iterable[str] = (),
        avoid: Iterable[str] | None = None,
    ) -> list[str]:
        """Each prompt's continuation, up to its end token or any text of `stop`.

        `temperature=0` takes the likeliest token. `avoid` has a text for each prompt, of which no three
        tokens in a row are written.
        A sample depends on the seed and its prompt, not on the other prompts. Repeat a prompt for more.
        """
        encoded = [self.encode(text) for text in require_texts(prompts, "prompts")]
        sampler, draws = Sampler(float(temperature), top_k), draws_for(encoded, max_new_tokens, seed)
        self._require_fit(encoded, "prompts", max_new_tokens)
        ends, stop = self._end_tokens(), require_texts(stop, "stop")

        def is_complete(tokens: list[int]) -> bool:
            return bool(stop) and until(text := self._encoder.decode(tokens), stop) != text

        avoided = [self.encode(text) if text else [] for text in one_for_each(avoid, len(encoded), "avoid")]
        writing = Writing(encoded, draws, avoided, sampler, ends, is_complete)
        request, packed = (
            [astuple(sampler), ends, stop],
            [Prompt(tuple(ids), len(ids) - 1) for ids in encoded],
        )
        in_packs = self._in_packs(packed, request, writing.detail, writing.in_pack, max_new_tokens)

        def plan(members: list[int]) -> Sequence[Job]:
            memory = self._worker.memory
            if not (memory and min(map(len, encoded)) > 1 and self._can_remember(encoded, max_new_tokens)):
                return in_packs(members)
            jobs = []
            for batch in batches(encoded, members, max_new_tokens, self._worker.pack_size):
                key = [request, [[encoded[member], writing.detail(member)] for member in batch]]
                jobs.append(
                    Job(batch, key, functools.partial(write_after, self.model, memory, writing, batch))
                )
            return jobs

        texts = [""] * len(encoded)
        for members, found in self._worker.do("Writing", len(encoded), plan):
            for member, row in zip(members, found["tokens"], strict=True):
                texts[member] = until(
                    self._encoder.decode_after(encoded[member], row[row >= 0].tolist()), stop
                )
        return texts

    def _can_remember(self, encoded: Sequence[Sequence[int]], new_tokens: int = 0) -> bool:
        """Kept keys and values would not show the steering."""
        with evaluating(self.model):
            return not self._place([self._steering])[0] and self._planner.trusts_tree(encoded, new_tokens)

    def _encode_pairs(self, contexts: Iterable[str], continuations: Iterable[str]) -> list[Pair]:
        contexts, continuations = require_paired(contexts, continuations, "context", "continuation")
        pairs = [
            Pair(*self._encoder.encode_pair(*texts)) for texts in zip(contexts, continuations, strict=True)
        ]
        self._require_fit([pair.ids for pair in pairs], "pairs")
        if empty := [index for index, pair in enumerate(pairs) if not pair.targets]:
            raise AgentModelsError(f"continuations[{empty[0]}] adds no token, so it has no score.")
        return pairs

    def _place(self, steerings: Sequence[Steering]) -> list[PlacedEdits]:
        """For each steering, the edits that do something, each with its place in the model."""
        find = functools.cache(self._sites.find)
        return [
            [(find(edit.site, edit.layer), edit) for edit in steering._edits if edit.strength]
            for steering in steerings
        ]

    def _end_tokens(self) -> list[int]:
        configured = getattr(getattr(self.model, "generation_config", None), "eos_token_id", None)
        ends = {self.tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
        return sorted(ends - {None})

    def _require_fit(self, encoded: Sequence[Sequence[int]], name: str, new_tokens: int = 0) -> None:
        limit, known = context_length(self.model), self.model.get_input_embeddings().weight.shape[0]
        for index, ids in enumerate(encoded):
            if len(ids) + new_tokens > limit:
                wish = f" and {new_tokens} more are asked for" if new_tokens else ""
                raise AgentModelsError(
                    f"{name}[{index}] has {len(ids)} tokens{wish}, but the model's context holds {limit}. "
                    "Nothing is cut for you: shorten it, or use a model with a longer context."
                )
            if max(ids) >= known:
                raise AgentModelsError(
                    f"{name}[{index}] has token {max(ids)}, but the model knows only {known} tokens. "
                    "Use the tokenizer that belongs to the model."
                )

    def _in_packs(
        self,
        prompts: list[Prompt],
        request: object,
        detail: Callable[[int], object],
        compute: Callable[[Pass, list[int]], Tensors],
        new_tokens: int = 0,
    ) -> Plan:
        """A job for each pack. `request` and each member's `detail` complete the cache key."""
        (edits,) = self._place([self._steering])
        if not any(edit.positions == "last" for _, edit in edits):
            prompts = [Prompt(prompt.tokens, 0) for prompt in prompts]
        steering = [astuple(edit) for _, edit in edits]

        def job(pack: Pack) -> Job:
            key = [request, steering, pack.prompts, list(map(detail, pack.members))]
            return Job(pack.members, key, lambda: compute(pack.start(self.model, edits), pack.members))

        return lambda members: list(
            map(job, self._planner.plan(prompts, self._worker.pack_size, new_tokens, members))
        )
