"""A chat model behind an OpenAI-compatible address."""

import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import torch

from agentmodels._cache import digest, fetch, store
from agentmodels._errors import AgentModelsError
from agentmodels._progress import progress
from agentmodels.lm._text import Messages, as_conversations

_KEY_VARIABLE = "OPENAI_API_KEY"
# Local servers take any key, and hiding one as short as "none" would spoil their replies.
_SHORTEST_SECRET = 8


def _checked_address(url: str) -> str:
    """No message quotes the address, in case it holds a secret."""
    try:
        parts = urlsplit(url.strip())
        fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fit = False
    if not fit:
        raise AgentModelsError("An endpoint is an address such as http://localhost:8000/v1. Check yours.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise AgentModelsError(
            "An endpoint's address is saved with a run, so it may hold no password or query. "
            f"Put the key in {_KEY_VARIABLE}."
        )
    return parts.geturl().rstrip("/")


class ChatEndpoint:
    """`model` as served at `url`. The key, if one is needed, is read from OPENAI_API_KEY and stored nowhere.

    A failed request is tried `retries` more times, with growing pauses, and so is an empty reply.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        retries: int = 4,
        timeout: float = 120.0,
        workers: int = 4,
        cache: bool = True,
    ) -> None:
        self.url, self.model = _checked_address(url), model
        if not isinstance(model, str) or not model.strip():
            raise AgentModelsError("Name the model that the endpoint should use.")
        if retries < 0 or workers < 1 or not timeout > 0:
            raise AgentModelsError("retries cannot be negative, and workers and timeout must be above 0.")
        self._retries, self._timeout, self._workers, self._cache = retries, timeout, workers, cache
        self._length_field = "max_tokens"

    def __repr__(self) -> str:
        return f"ChatEndpoint({self.url!r}, {self.model!r})"

    def reply(
        self,
        conversations: Iterable[str | Messages],
        *,
        max_new_tokens: int = 32,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[str]:
        """As `LanguageModel.reply`. A reply that stays empty is returned as "", and is not cached."""
        import openai

        if max_new_tokens < 1 or seed < 0 or not temperature >= 0:
            raise AgentModelsError("max_new_tokens must be at least 1, and seed and temperature at least 0.")
        key = os.environ.get(_KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise AgentModelsError(f"{_KEY_VARIABLE} holds a character that no key has. Set it again.")
        seen: Counter[str] = Counter()
        requests, names = {}, []
        for messages in as_conversations(conversations):
            # A conversation that is repeated asks for another sample.
            repeat = seen[said := digest(messages)]
            seen[said] += temperature > 0
            request = {"model": self.model, "messages": messages, "temperature": float(temperature)}
            request |= {"seed": int(digest(seed, repeat)[:7], 16)} if temperature else {}
            names.append(digest("reply 1", self.url, request, max_new_tokens))
            requests[names[-1]] = request
        client = openai.OpenAI(
            base_url=self.url, api_key=key or "none", max_retries=self._retries, timeout=self._timeout
        )
        pool, replies = ThreadPoolExecutor(self._workers), {}
        try:
            with progress("Asking", len(requests), "replies") as bar:
                asked = pool.map(
                    lambda name: self._answer(client, key, name, requests[name], max_new_tokens), requests
                )
                for name, text in zip(requests, asked, strict=True):
                    replies[name] = text
                    bar.update()
        finally:
            pool.shutdown(cancel_futures=True)
            client.close()
        return [replies[name] for name in names]

    def _answer(self, client: Any, key: str, name: str, request: dict[str, Any], length: int) -> str:
        if self._cache and (entry := fetch(name)) is not None:
            return bytes(entry["text"].tolist()).decode()
        for _ in range(self._retries + 1):
            text, exhausted = self._request(client, key, request, length)
            if text.strip():
                encoded = _hiding(key, text).encode(errors="replace")
                if self._cache:
                    store(name, {"text": torch.tensor(list(encoded), dtype=torch.uint8)})
                return encoded.decode()
            if exhausted:
                break
        return ""

    def _request(self, client: Any, key: str, request: dict[str, Any], length: int) -> tuple[str, bool]:
        """The reply, and whether it ran out of tokens, which asking again would not mend."""
        import openai

        field = self._length_field
        try:
            choices = client.chat.completions.create(**request, **{field: length}).choices
            if not choices:
                return "", False
            content = choices[0].message.content or ""
            return content + "", choices[0].finish_reason == "length"
        except openai.APIStatusError as error:
            if error.status_code == 400 and field == "max_tokens" and "max_completion_tokens" in str(error):
                self._length_field = "max_completion_tokens"
                return self._request(client, key, request, length)
            said = _hiding(key, str(error))[:300]
            cause = f"answered HTTP {error.status_code} ({said}). {_advice(error.status_code)}"
        except openai.APIConnectionError:
            cause = (
                f"gave no answer in {self._retries + 1} tries. Check the address, and that the server is up."
            )
        except (openai.APIError, AttributeError, TypeError, ValueError):
            cause = "did not answer as a chat endpoint does. Its address usually ends in /v1."
        # Raised outside the handler, so that the server's words, which may quote the key, are not chained.
        raise AgentModelsError(f"{self.url} {cause}")


def chosen_endpoint(url: str | None, model: str | None) -> ChatEndpoint | None:
    """From a chapter's two parameters."""
    if bool(url) != bool(model):
        raise AgentModelsError("Give both endpoint and endpoint_model, or neither.")
    return ChatEndpoint(url, model) if url and model else None


def _hiding(key: str, text: str) -> str:
    return text.replace(key, "[key]") if len(key) >= _SHORTEST_SECRET else text


def _advice(status: int) -> str:
    if status in (401, 403):
        return f"Set {_KEY_VARIABLE} to a key that it accepts."
    if status == 429 or status >= 500:
        return "Try again later: the replies so far are cached."
    return "Check the model's name, and that the address ends as the server expects, usually in /v1."
