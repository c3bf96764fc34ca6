"""A chat model behind an OpenAI-compatible address."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentmodels._cache import digest
from agentmodels._errors import AgentModelsError, require_texts
from agentmodels._progress import progress
from agentmodels.lm._chat.address import checked_address, client_for
from agentmodels.lm._chat.answers import (
    after_thinking,
    checked_answers,
    one_for_each,
    only_ends_thinking,
    parse_answer,
    until,
)
from agentmodels.lm._chat.journal import Journal, keeps_replies
from agentmodels.lm._chat.server import Reply, Server, TooLong, rough_tokens
from agentmodels.lm._chat.templates import Conversation, Messages, as_conversations

_ANSWER_TOKENS = 16
# Tokens that a reasoning model is given on top of its answer's, as it turns out to need them.
_ROOM_TO_THINK = (0, 1024, 4096, 16384)
_TOKENS_A_TIMEOUT = 128
# A server would otherwise narrow the choice by defaults of its own, as a local model never does.
_FROM_ALL_TOKENS = {"top_p": 1.0, "extra_body": {"top_k": -1, "min_p": 0.0}}
_SMALLEST_CONTEXT = 512
# A prompt with under this share of the length that would fill the context is taken to fit.
_SAFE_SHARE = 0.8


class ChatEndpoint:
    """`model` as served at `url`. Its key, if it needs one, is read from the environment and stored nowhere.

    That is OPENAI_API_KEY for OpenAI, OPENAI_BASE_URL and this machine, and otherwise the host's own, such as
    AGENTMODELS_KEY_EXAMPLE_COM. A failed request is tried `retries` more times, and so is an empty reply.
    `timeout` is in seconds, and grows with any room that is given for thinking.
    Replies are kept only to resume a call that did not finish. `cache=True` keeps them for good, and
    `cache=False` not at all.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        retries: int = 4,
        timeout: float = 120.0,
        workers: int = 4,
        cache: bool | None = None,
    ) -> None:
        self.url, self.model = checked_address(url), model
        if not isinstance(model, str) or not model.strip():
            raise AgentModelsError("Name the model that the endpoint should use.")
        if retries < 0 or workers < 1 or not timeout > 0:
            raise AgentModelsError("retries cannot be negative, and workers and timeout must be above 0.")
        self._retries, self._timeout, self._workers = retries, timeout, workers
        self._resumes = cache is None and not keeps_replies()
        self._journal = None if self._resumes or cache is False else Journal(None)
        self._server, self._room = Server(self.url, model), 0
        # Whether the server's template opens the thinking, so that a reply shows only its end.
        self._thinks_unmarked: bool | None = None
        self._departures: set[str] = set()

    def _begin(self, work: object) -> None:
        """Until `_finish`, all calls are one piece of work, which is resumed whole."""
        if self._resumes:
            self._journal = Journal([work, self.url, self.model])

    def _finish(self) -> None:
        if self._resumes and self._journal:
            self._journal.close()
            self._journal = None

    @property
    def notes(self) -> list[str]:
        """How the replies so far were obtained otherwise than as they were asked for."""
        return sorted(self._departures)

    def __repr__(self) -> str:
        return f"ChatEndpoint({self.url!r}, {self.model!r})"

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
        """As `LanguageModel.reply`. A reply that stays empty is returned as "", and is not cached.

        An endpoint can only be asked to begin with an opening. If it does not, the reply is "".
        `avoid` and `thinking` have no effect. A model that thinks is given room, and only its answer is kept.
        """
        if max_new_tokens < 1 or seed < 0 or not temperature >= 0:
            raise AgentModelsError("max_new_tokens must be at least 1, and seed and temperature at least 0.")
        asked, stop = as_conversations(conversations), require_texts(stop, "stop")
        begun = one_for_each(openings, len(asked), "openings")
        for messages, opening in zip(asked, begun, strict=True):
            if opening:
                messages[-1]["content"] += f"\n\nBegin your reply with exactly this text: {opening}"
        # Room to repeat the opening, at no fewer than three characters a token.
        lengths = [max_new_tokens + math.ceil(len(opening) / 3) for opening in begun]
        replies = self._replies(asked, lengths, temperature, seed)
        return [until(_after(opening, text), stop) for opening, text in zip(begun, replies, strict=True)]

    def choose(self, conversations: Iterable[str | Messages], answers: Iterable[str]) -> NDArray[np.float64]:
        """As `LanguageModel.choose`, but from the reply: 1 for the answer given, or all 0 if none is."""
        answers = checked_answers(answers)
        given = [
            parse_answer(text, answers) for text in self.reply(conversations, max_new_tokens=_ANSWER_TOKENS)
        ]
        return np.array([[answer == said for answer in answers] for said in given], float).reshape(
            -1, len(answers)
        )

    def fits(self, conversations: Iterable[str | Messages], max_new_tokens: int = 32) -> NDArray[np.bool_]:
        """Whether the server's context has room for each conversation and a reply.

        Only the server can count tokens, so it is tried on the longest, until one fits with room to spare.
        """
        asked = as_conversations(conversations)
        sizes = list(map(rough_tokens, asked))
        fitting, full = np.ones(len(asked), dtype=bool), math.inf
        with client_for(self.url, self._retries, self._timeout) as client:
            context = self._server.context(client)
            for index in np.argsort(sizes)[::-1]:
                # No token is less than a byte.
                if len(str(asked[index]).encode()) + max_new_tokens <= (context or _SMALLEST_CONTEXT):
                    continue
                filled = self._filled(client, asked[index], max_new_tokens, context)
                fitting[index] = filled <= 1
                full = min(full, sizes[index] / filled) if filled else full
                if sizes[index] < _SAFE_SHARE * full:
                    break
        return fitting

    def _filled(self, client: Any, messages: Conversation, new_tokens: int, context: int | None) -> float:
        """The share of the context that it takes with a reply: just over 1 if refused, and 0 if unknown."""
        try:
            reply = self._server.ask(client, {"model": self.model, "messages": messages}, new_tokens)
        except TooLong:
            return math.nextafter(1, 2)
        return (reply.prompt_tokens + new_tokens) / context if context else 0.0

    def remembering(self, keep_bytes: int = 0) -> AbstractContextManager[None]:
        """Does nothing. It is here so that either kind of model will do."""
        return nullcontext()

    def _replies(
        self, asked: list[Conversation], lengths: list[int], temperature: float, seed: int
    ) -> list[str]:
        seen: Counter[str] = Counter()
        requests, names = {}, []
        for messages, length in zip(asked, lengths, strict=True):
            # A conversation that is repeated asks for another sample.
            repeat = seen[said := digest(messages)]
            seen[said] += temperature > 0
            request = {"model": self.model, "messages": messages, "temperature": float(temperature)}
            request |= {"seed": int(digest(seed, repeat)[:7], 16), **_FROM_ALL_TOKENS} if temperature else {}
            names.append(digest("reply 2", self.url, request, length))
            requests[names[-1]] = (request, length)
        own = Journal(names) if self._resumes and not self._journal else None
        journal, pool, replies = own or self._journal, ThreadPoolExecutor(self._workers), {}
        with (
            client_for(self.url, self._retries, self._timeout) as client,
            progress("Asking", len(requests), "replies") as bar,
        ):
            try:
                answered = pool.map(
                    lambda name: self._answer(client, journal, name, *requests[name]), requests
                )
                for name, text in zip(requests, answered, strict=True):
                    replies[name] = text
                    bar.update()
            finally:
                pool.shutdown(cancel_futures=True)
        if own:
            own.close()
        return [replies[name] for name in names]

    def _answer(
        self, client: Any, journal: Journal | None, name: str, request: dict[str, Any], length: int
    ) -> str:
        text, notes = (kept := journal and journal.recall(name)) or self._obtain(client, request, length)
        if journal and text and not kept:
            journal.keep(name, text, notes)
        self._departures.update(notes)
        return text

    def _obtain(self, client: Any, request: dict[str, Any], length: int) -> tuple[str, list[str]]:
        """The reply, and the notes on it."""
        for _ in range(self._retries + 1):
            reply, room = self._with_room(client, request, length)
            if (text := after_thinking(reply.text)).strip():
                self._room = max(self._room, room)
                notes = [f"refused the {part}, so it was asked without" for part in sorted(reply.left_out)]
                return text, notes + ["was given more tokens, to think"] * bool(room)
        return "", []

    def _with_room(self, client: Any, request: dict[str, Any], length: int) -> tuple[Reply, int]:
        """A reply that is past any thinking, and the tokens that were added for that."""
        cut: Reply | None = None
        for room in [each for each in _ROOM_TO_THINK if each >= self._room]:
            patient = client.with_options(timeout=self._timeout * (1 + room / _TOKENS_A_TIMEOUT))
            try:
                reply, has_all = self._server.ask(patient, request, length + room), False
            except TooLong:
                reply, has_all = self._server.ask(patient, request, None), True
            text = after_thinking(reply.text)
            thought = reply.thought or text != reply.text
            if only_ends_thinking(reply.text):
                self._thinks_unmarked = True
            elif self._thinks_unmarked is None and (thought or (cut and not reply.ran_out)):
                self._thinks_unmarked = False
            # The first sign of thinking may be an answer that it has cut short.
            past_thinking = (room or has_all) if thought else self._thinks_unmarked is False
            if not reply.ran_out or (text.strip() and past_thinking):
                return (cut, 0) if cut and not thought else (reply, room)
            # Only a longer reply can show whether this one is an answer or the start of a thought.
            cut = cut or (reply if text.strip() and not thought else None)
            if has_all:
                break
        if cut and not self._thinks_unmarked:
            self._thinks_unmarked = False
            self._departures.add("never ended one reply, so it was taken for a model that does not think")
            return cut, 0
        spent = "all of its context" if has_all else f"{length + room:,} tokens"
        raise AgentModelsError(
            f"{self.model} at {self.url} spent {spent} and gave no answer. Turn its reasoning down on the "
            "server, or choose another model."
        )


def _after(opening: str, text: str) -> str:
    """What follows the opening, however its spaces and quotation marks came back."""
    marks = [
        '["“”]' if c in '"“”' else "['\N{RIGHT SINGLE QUOTATION MARK}]" if c == "'" else re.escape(c)
        for c in "".join(opening.split())
    ]
    found = re.search(r"\s*".join(marks), text, re.IGNORECASE)
    return text[found.end() :] if found else ""
