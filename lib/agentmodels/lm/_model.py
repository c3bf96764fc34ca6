"""A causal model's public face: text in, arrays and text out."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, Literal, overload

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from agentmodels._arrays import as_array
from agentmodels._errors import AgentModelsError, require_paired, require_texts, unknown
from agentmodels._sampling import Sampler, draws_for, seeded
from agentmodels.lm._chat.answers import ANSWER, after_thinking, checked_answers, one_for_each, until
from agentmodels.lm._chat.templates import Messages, as_conversations, chat_prompts, opened_thinking
from agentmodels.lm._engine.attribution import attribute
from agentmodels.lm._engine.direct import DirectCalls
from agentmodels.lm._engine.edits import Edit
from agentmodels.lm._engine.engine import Engine
from agentmodels.lm._engine.families import (
    context_length,
    family_of,
    is_offloaded,
    require_no_virtual_tokens,
    rounds_coarsely,
)
from agentmodels.lm._engine.identity import Seal
from agentmodels.lm._engine.lens import lens
from agentmodels.lm._engine.patching import Case, patch
from agentmodels.lm._engine.scoring import Pair
from agentmodels.lm._engine.subspace import Search, learn_subspace
from agentmodels.lm._engine.tails import Tails
from agentmodels.lm._engine.writing import Writing
from agentmodels.lm._int8.layer import is_int8
from agentmodels.lm._locating import Locator
from agentmodels.lm._lora import tuned_copy
from agentmodels.lm._noise import noise_floor
from agentmodels.lm._patch_cases import cases_for, source_ids
from agentmodels.lm._phrases import Phrases
from agentmodels.lm._placement import STREAMED_PACK_SIZE, fresh_like
from agentmodels.lm._precision import in_int8, sample_ids
from agentmodels.lm._results import Positions, Trace, allocate, resolve_positions
from agentmodels.lm._steering import Steering, Sweep, warn_of_others
from agentmodels.lm._steering_file import Origin
from agentmodels.lm._text import Encoder

DEFAULT_PACK_SIZE = 512
_TOKENS_FOR_NOISE = 64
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
        require_no_virtual_tokens(model)
        self._engine = Engine(model, pack_size, cache)
        self._encoder = Encoder(tokenizer, family_of(model))
        self._identity = self._engine.worker.identity
        self._direct = DirectCalls(model, self._engine.sites)
        self._steering, self._name = Steering(), family_of(model)
        self._told_of_noise = False
        self.revision: str | None = None
        """The Hub commit that the model came from, if it did."""

    @property
    def model(self) -> Any:
        """Hugging Face's network. Once you have taken it from a model of `load`, results are not cached."""
        return self._identity.handed_out()

    @property
    def tokenizer(self) -> Any:
        return self._encoder.tokenizer

    def encode(self, text: str) -> list[int]:
        """The ids that the model is given for `text`, with one start token if its tokenizer uses one."""
        return self._encoder.encode(text)

    def tokens(self, text: str) -> list[str]:
        """The piece of text behind each id of `encode(text)`."""
        return self._encoder.pieces(self.encode(text))

    def layers(self, site: str = "residual") -> list[int]:
        """The layers that `read` returns unless it is given others: most often, all of them.

        Where some lack the site or differ in shape, they are those of the commonest shape. Heads of ordinary
        attention come before those of linear attention.
        """
        return self._engine.sites.layers(site)

    def site_names(self, site: str, layers: Iterable[int] | None = None) -> list[str]:
        """Each layer's module, for other tools. "heads" and "neurons" are its input, the rest its output."""
        return [place.name for place in self._engine.sites.find_all(site, layers)]

    def chat(self, messages: str | Messages, *, opening: str = "", thinking: bool = False) -> str:
        """The prompt that asks for the assistant's next turn. A base model gets plain paragraphs.

        It ends where the answer begins, past any place for thinking, and then has the answer's `opening`.
        With `thinking`, it ends where the model would begin to think.
        """
        return self._chat_prompts([messages], opening, thinking)[0]

    def _chat_prompts(
        self, conversations: Iterable[str | Messages], opening: str = "", thinking: bool = False
    ) -> list[str]:
        asked = as_conversations(conversations)
        return chat_prompts(self.tokenizer, asked, [opening] * len(asked), thinking)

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
        thinking: bool = False,
    ) -> list[str]:
        """The assistant's next turn in each conversation. A `ChatEndpoint` has the same method.

        With `openings`, each turn is begun for it, and the result is what it adds. With `thinking`, the
        result is what it says afterwards, which is "" if it spent all its tokens on thinking.
        """
        asked, stop = as_conversations(conversations), require_texts(stop, "stop")
        begun = one_for_each(openings, len(asked), "openings")
        if thinking and any(begun):
            raise AgentModelsError("An opening leaves no place for thinking. Give one or the other.")
        prompts = chat_prompts(self.tokenizer, asked, begun, thinking)
        if not thinking:
            return self.generate(
                prompts,
                stop=stop,
                avoid=avoid,
                max_new_tokens=max_new_tokens,
                temperature=temperature,
                seed=seed,
            )
        written = self._write(prompts, max_new_tokens, Sampler(float(temperature), None), seed, [], avoid)
        replies = []
        for prompt, (ids, new) in zip(prompts, written, strict=True):
            turn = opened_thinking(prompt) + self._encoder.continuation(ids, new, (), shown=True)[0]
            replies.append(self._encoder.without_controls(until(after_thinking(turn), stop), new))
        return replies

    def choose(self, conversations: Iterable[str | Messages], answers: Iterable[str]) -> NDArray[np.float64]:
        """[conversation, answer]: each one's share of the probability, in a turn that begins "Answer:"."""
        answers = checked_answers(answers)
        prompts = self._chat_prompts(conversations, ANSWER)
        owners = [number for number in range(len(prompts)) for _ in answers]
        contexts = [prompts[number] for number in owners]
        pairs = self._encode_pairs(contexts, [f" {answer}" for answer in answers] * len(prompts))
        edits = self._edits_in(contexts, [pair.first for pair in pairs], owners)
        return self._engine.score(pairs, edits).double().view(-1, len(answers)).softmax(1).numpy()

    def fits(self, conversations: Iterable[str | Messages], max_new_tokens: int = 32) -> NDArray[np.bool_]:
        """Whether the context has room for each conversation and a reply."""
        lengths = [len(self.encode(prompt)) for prompt in self._chat_prompts(conversations)]
        return np.less_equal(lengths, context_length(self._engine.model) - max_new_tokens)

    @contextmanager
    def remembering(self, keep_bytes: int = 2**31) -> Iterator[None]:
        """Inside the block, a prompt that begins as an earlier one did is read only from where it differs.

        This is for long prompts that grow, as conversations do.
        """
        with self._engine.remembering(keep_bytes):
            yield

    def untrained(self, seed: int = 0) -> "LanguageModel":
        """The same architecture with fresh random weights: the control for what training added."""
        with seeded(seed):
            model = fresh_like(self._engine.model)
        if is_int8(self._engine.model):
            in_int8(model, self._encoder)
        fresh = self._around(model, "untrained", Seal())
        if is_offloaded(fresh._engine.model):
            fresh._engine.worker.pack_size = max(self._engine.worker.pack_size, STREAMED_PACK_SIZE)
        return fresh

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
        if is_int8(self._engine.model):
            raise AgentModelsError(
                "The weights of a model in int8 have no gradients. Load it in float32 to tune it."
            )
        pairs = self._encode_pairs(contexts, continuations)

        def loss_on(model: Any, members: list[int]) -> Iterator[torch.Tensor]:
            return self._engine.losses(model, [pairs[member] for member in members])

        identity = self._identity.current() if self._engine.worker.cache else None
        with self._direct.steered([]):  # or the copy would keep the hooks
            model = tuned_copy(
                self._engine.model, loss_on, len(pairs), identity and [identity, pairs],
                rank=rank, batch_size=batch_size, learning_rate=learning_rate, seed=seed,
            )  # fmt: skip
        # The two share weights, so whoever can reach one can change both.
        return self._around(model, "tuned", self._identity.seal)

    def _around(self, model: Any, how: str, seal: Seal | None) -> "LanguageModel":
        worker = self._engine.worker
        other = LanguageModel(model, self.tokenizer, pack_size=worker.pack_size, cache=worker.cache)
        other._name, other._identity.seal = f"{self._name} ({how})", seal
        return other

    def _origin(self) -> Origin:
        return Origin(self._name, self.revision or f"weights:{self._identity.weights()}")

    def noise_floor(
        self, contexts: Iterable[str] | None = None, continuations: Iterable[str] | None = None
    ) -> float:
        """How far, in nats, rounding alone moves a score under any edit. In float32 it is taken for 0.

        It is measured on these pairs, or else on each token of a short built-in text.
        """
        model = self._engine.model
        if not rounds_coarsely(model):
            return 0.0
        if contexts is None and continuations is None:
            ids = sample_ids(model, self._encoder, "check")[:_TOKENS_FOR_NOISE]
            pairs = [Pair(ids[: last + 1], last) for last in reversed(range(1, len(ids)))]
        elif (
            contexts is None
            or continuations is None
            or not (pairs := self._encode_pairs(contexts, continuations))
        ):
            raise AgentModelsError(
                "Give both contexts and continuations, with at least one of each, or neither."
            )
        return noise_floor(self._engine, pairs)

    def _before_editing(self, steerings: Sequence[Steering] = ()) -> None:
        if named := {origin for steering in steerings for origin in steering._origins}:
            warn_of_others(named, self._origin())
        if not self._told_of_noise and rounds_coarsely(self._engine.model):
            self._told_of_noise = True
            warnings.warn(
                f"In this precision, rounding alone moves a score by up to {self.noise_floor():.2g} nats "
                "under any edit. Give floor=lm.noise_floor() to am.finding and plot_patches, or use float32.",
                stacklevel=3,
            )

    @contextmanager
    def steer(self, steering: Steering) -> Iterator[None]:
        """Apply `steering` to all that the model does inside the block. Nested blocks add up.

        That includes direct calls of `lm.model`, with gradients. An edit that has no place in one is refused.
        """
        if not isinstance(steering, Steering):
            raise AgentModelsError(
                "steer takes a Steering. Make one with am.Steering.add, set, remove or clamp."
            )
        self._before_editing([steering])
        before = self._steering
        try:
            self._steering = before + steering
            with self._direct.steered(self._engine.place(self._steering._edits)):
                yield
        finally:
            self._steering = before

    def _edits_in(self, texts: list[str], ends: Sequence[int] = (), owners: Sequence[int] = ()) -> list[Edit]:
        return Locator(self._encoder, texts, ends, owners).located(self._steering._edits)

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
        phrases: Phrases = ...,
    ) -> Array: ...

    def read(
        self,
        texts: Iterable[str],
        site: str = "residual",
        *,
        layers: Iterable[int] | None = None,
        positions: Positions = -1,
        phrases: Phrases = None,
    ) -> Array | list[Array]:
        """Activations in float32: [text, layer, dim], or [text, layer, head, dim] for heads and attention.

        A list of `positions`, or one list for each text, adds a position axis after the text axis.
        `positions="all"` gives one array [token, layer, ...] for each text. `phrases`, one for each text or
        one string for all, gives the mean over the tokens of all its mentions there.
        """
        texts = require_texts(texts, "texts")
        encoded = list(map(self.encode, texts))
        self._engine.require_fit(encoded, "texts")
        if not encoded:
            raise AgentModelsError("There is nothing to read. Give at least one text.")
        layers = self._layers(site, layers)
        if phrases is None:
            wanted = resolve_positions(positions, [len(ids) for ids in encoded])
        elif isinstance(positions, Integral) and positions == -1:
            wanted = list(map(list, Locator(self._encoder, texts).spans(phrases)))
        else:
            raise AgentModelsError("Give positions or phrases, and not both.")
        starts = np.cumsum([0, *(len(tokens) if phrases is None else 1 for tokens in wanted)])
        sites, result = self._engine.sites.find_all(site, layers), None
        for text, values in self._engine.read(encoded, sites, wanted, self._edits_in(texts)):
            result = allocate((int(starts[-1]), *values.shape[1:])) if result is None else result
            result[starts[text] : starts[text + 1]] = (values if phrases is None else values.mean(0)).numpy()
        assert result is not None
        if isinstance(positions, str):
            return np.split(result, starts[1:-1])
        return (
            result if isinstance(positions, Integral) else result.reshape(len(encoded), -1, *result.shape[1:])
        )

    def _layers(self, site: str, layers: Iterable[int] | None) -> list[int]:
        sites = self._engine.sites
        if layers is None and (note := sites.skipped(site)):
            warnings.warn(f"{note} lm.layers({site!r}) numbers the rest.", stacklevel=3)
        chosen = (
            sites.layers(site) if layers is None else layers if isinstance(layers, Integral) else list(layers)
        )
        if not sites.find_all(site, chosen):
            raise AgentModelsError("There is nothing to read. Give at least one layer.")
        return [int(layer) % sites.depth for layer in chosen]

    def score(self, contexts: Iterable[str], continuations: Iterable[str]) -> Array:
        """The summed log-probability, in nats, of each continuation after its context.

        The two are joined as given, with no space added. A token that spans the join is scored.
        """
        pairs = self._encode_pairs(contexts := require_texts(contexts, "contexts"), continuations)
        return self._engine.score(pairs, self._edits_in(contexts, [pair.first for pair in pairs])).numpy()

    def patch(
        self,
        contexts: Iterable[str],
        sources: Iterable[str],
        continuations: Iterable[str],
        site: str = "residual",
        *,
        layers: Iterable[int] | None = None,
        positions: Sequence[int] | None = None,
        phrases: Phrases = None,
        source_phrases: Phrases = None,
        method: Literal["exact", "gradient"] = "exact",
    ) -> Array:
        """[pair, layer, position], and [..., head] for heads: `score`, with that activation from the source.

        It is taken at the same index, which counts from each text's end if it is negative. By default every
        position is patched, which needs texts of equal length. A token that spans the join is scored, so it
        is not a position of the context or of the source.

        With `phrases` there is no position axis: the whole phrase is patched at once, from the source's
        `source_phrases` or else the same words. If their lengths differ, each token gets the source's mean.
        `method="gradient"` gives the same cells to first order, from one backward pass.
        """
        if method not in (methods := {"exact": patch, "gradient": attribute}):
            raise unknown("method", method, methods)
        contexts, sources = require_paired(contexts, sources, "context", "source")
        cases = self._cases(contexts, sources, continuations, positions, (phrases, source_phrases))
        places = self._engine.sites.find_all(site, chosen := self._layers(site, layers))
        if len({place.heads for place in places}) > 1:
            raise AgentModelsError("These layers differ in their heads. Patch them one at a time.")
        self._before_editing()
        ends = [case.pair.first for case in cases] + [len(case.source) for case in cases]
        edits = self._edits_in(contexts + sources, ends, [*range(len(cases))] * 2)
        scores = methods[method](self._engine, cases, site, chosen, edits).numpy()
        scores = scores if phrases is None else scores[:, :, 0]
        return scores if places[0].heads else scores[..., 0]

    def learn_subspace(
        self,
        contexts: Iterable[str],
        sources: Iterable[str],
        continuations: Iterable[str],
        layer: int,
        *,
        rank: int = 1,
        positions: Sequence[int] | None = None,
        phrases: Phrases = None,
        source_phrases: Phrases = None,
        steps: int = 40,
        batch_size: int = 8,
        learning_rate: float = 0.1,
        seed: int = 0,
    ) -> Array:
        """[rank, dim], orthonormal: the part of the residual whose interchange best gives the continuations.

        The tokens are named as for `patch`, and are swapped together. By default that is the last. The search
        (Geiger et al. 2023) starts from the best subspace to first order, which `steps` of Adam then refine.
        It can fit noise, so judge it on other pairs.
        """
        search = Search(self._layers("residual", [layer])[0], rank, steps, batch_size, learning_rate, seed)
        if self._engine.place(self._steering._edits):
            raise AgentModelsError(
                "A subspace is learned on the unsteered model. Call this outside lm.steer."
            )
        contexts, sources = require_paired(contexts, sources, "context", "source")
        positions = [-1] if positions is None and phrases is None else positions
        cases = self._cases(contexts, sources, continuations, positions, (phrases, source_phrases))
        return learn_subspace(self._engine, cases, search).numpy()

    def _cases(
        self,
        contexts: list[str],
        sources: list[str],
        continuations: Iterable[str],
        positions: Sequence[int] | None,
        phrases: tuple[Phrases, Phrases],
    ) -> list[Case]:
        pairs = self._encode_pairs(contexts, continuations := require_texts(continuations, "continuations"))
        encoded = list(map(partial(source_ids, self._encoder), contexts, sources, continuations))
        self._engine.require_fit(encoded, "sources")
        return cases_for(self._encoder, (contexts, sources), pairs, encoded, positions, phrases)

    def lens(self, vectors: ArrayLike) -> Array:
        """[..., vocabulary]: log-probabilities from residual vectors, through the final norm and the head."""
        advice = "Give one array of finite vectors [..., dim], such as lm.read's or a direction's vectors."
        try:
            given = as_array(vectors, np.float32)
        except (TypeError, ValueError) as error:
            raise AgentModelsError(advice) from error
        if not given.ndim or not given.size or not np.isfinite(given).all():
            raise AgentModelsError(advice)
        rows, result, done = torch.tensor(given.reshape(-1, given.shape[-1])), None, 0
        for part in lens(self._engine, rows):
            result = allocate((len(rows), part.shape[1])) if result is None else result
            result[done : done + len(part)], done = part.numpy(), done + len(part)
        assert result is not None
        return result.reshape(*given.shape[:-1], -1)

    def sweep(
        self, contexts: Iterable[str], continuations: Iterable[str], *, keep_bytes: int = 2**30
    ) -> Sweep:
        """The pairs of `score`, ready to be scored under many steerings at little more than the cost of one.

        Up to `keep_bytes` of the contexts' keys and values stay in memory from one call to the next.
        """
        pairs = self._encode_pairs(contexts := require_texts(contexts, "contexts"), continuations)
        locator = Locator(self._encoder, contexts, [pair.first for pair in pairs])

        def edits_for(steering: Steering) -> list[Edit]:
            return locator.located((self._steering + steering)._edits)

        return Sweep(Tails(self._engine, pairs, keep_bytes), edits_for, self._before_editing)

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
        sampler, stop = Sampler(float(temperature), top_k), require_texts(stop, "stop")
        written = self._write(require_texts(prompts, "prompts"), max_new_tokens, sampler, seed, stop, avoid)
        return [self._encoder.continuation(prompt, new, stop)[0] for prompt, new in written]

    def trace(
        self,
        prompts: Iterable[str],
        site: str = "residual",
        *,
        layers: Iterable[int] | None = None,
        max_new_tokens: int = 32,
        temperature: float = 0.0,
        top_k: int | None = None,
        seed: int = 0,
        stop: Iterable[str] = (),
    ) -> Trace:
        """As `generate`, and also the activations at each token of the texts, as steered."""
        sites, stop = (
            self._engine.sites.find_all(site, self._layers(site, layers)),
            require_texts(stop, "stop"),
        )
        sampler = Sampler(float(temperature), top_k)
        prompts = require_texts(prompts, "prompts")
        written = self._write(prompts, max_new_tokens, sampler, seed, stop, None)
        pieces = [self._encoder.kept_pieces(prompt, new, stop) for prompt, new in written]
        texts = [self._encoder.continuation(prompt, new, stop)[0] for prompt, new in written]
        written = [(prompt, new[: len(own)]) for (prompt, new), own in zip(written, pieces, strict=True)]
        whole, counts = [prompt + new for prompt, new in written], [len(new) for _, new in written]
        # The prompt's last token is read too, so that one with no reply has an array of the right shape.
        wanted = [list(range(len(prompt) - 1, len(prompt) + len(new))) for prompt, new in written]
        found = dict(self._engine.read(whole, sites, wanted, self._edits_in(prompts), counts))
        return Trace(texts, [found[number][1:].numpy() for number in range(len(written))], pieces)

    def _write(
        self,
        prompts: list[str],
        steps: int,
        sampler: Sampler,
        seed: int,
        stop: list[str],
        avoid: Iterable[str] | None,
    ) -> list[tuple[list[int], list[int]]]:
        """Each prompt's ids, and those written after it."""
        encoded = list(map(self.encode, prompts))
        draws = draws_for(encoded, steps, seed)
        self._engine.require_fit(encoded, "prompts", steps)

        def is_complete(tokens: list[int]) -> bool:
            return bool(stop) and self._encoder.continuation([], tokens, stop)[1]

        avoided = [self.encode(text) if text else [] for text in one_for_each(avoid, len(encoded), "avoid")]
        writing = Writing(encoded, draws, avoided, sampler, self._end_tokens(), stop, is_complete)
        written = self._engine.write(writing, self._edits_in(prompts))
        return [(prompt, row[row >= 0].tolist()) for prompt, row in zip(encoded, written, strict=True)]

    def _encode_pairs(self, contexts: Iterable[str], continuations: Iterable[str]) -> list[Pair]:
        contexts, continuations = require_paired(contexts, continuations, "context", "continuation")
        pairs = [
            Pair(*self._encoder.encode_pair(*texts)) for texts in zip(contexts, continuations, strict=True)
        ]
        self._engine.require_fit([pair.ids for pair in pairs], "pairs")
        if empty := [index for index, pair in enumerate(pairs) if not pair.targets]:
            raise AgentModelsError(f"continuations[{empty[0]}] adds no token, so it has no score.")
        return pairs

    def _end_tokens(self) -> list[int]:
        configured = getattr(getattr(self._engine.model, "generation_config", None), "eos_token_id", None)
        ends = {self.tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
        return sorted(ends - {None})
