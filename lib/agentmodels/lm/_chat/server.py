"""One request to a chat server, however that server words its limits and refusals."""

import itertools
import re
from typing import Any, NamedTuple

from agentmodels._errors import AgentModelsError
from agentmodels.lm._chat.address import key_variable
from agentmodels.lm._chat.templates import Conversation, has_system_turn, without_system_turn

# Local servers take any key, and hiding one as short as "none" would spoil their replies.
_SHORTEST_SECRET = 8
# What a request can do without, by the name that a note gives it.
_OPTIONAL = {"temperature": "temperature", "seed": "seed", "top_p": "top_p", "top_k and min_p": "extra_body"}
_SYSTEM = "system role"
_TOO_LITTLE = re.compile(
    r"limit was reached|higher max_|max_\w*tokens.{0,60}(minimum|at least \d\d|too small)"
)
_TOO_MUCH = re.compile(
    r"context[ _](length|size|window)|too (long|large)|too many tokens|max\w*[ _]\w+[ _]len"
)
# No server is taken to cut a prompt to fewer tokens than this.
_ALWAYS_READ, _PADDING = 256, 16


class TooLong(AgentModelsError):
    """A request that the server's context does not hold."""


class Reply(NamedTuple):
    text: str = ""
    ran_out: bool = False
    thought: bool = False
    prompt_tokens: int = 0
    """0 if the server does not say."""
    left_out: frozenset[str] = frozenset()
    """The parts of the request that the server would not have."""

    @classmethod
    def read(cls, completion: Any) -> "Reply":
        if not completion.choices:
            return cls()
        message, usage = completion.choices[0].message, completion.usage
        parts = message.content if isinstance(message.content, list) else [{"text": message.content or ""}]
        said = [part["text"] for part in parts if part.get("type", "text") == "text"]
        # OpenAI counts the thinking. vLLM, llama.cpp and Ollama return it, and Mistral has a part for it.
        signs = [getattr(message, name, None) for name in ("reasoning", "reasoning_content")]
        signs += [getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", None)]
        ran_out, read = completion.choices[0].finish_reason == "length", getattr(usage, "prompt_tokens", 0)
        return cls("".join(said), ran_out, any(signs) or len(said) < len(parts), int(read or 0))


class Server:
    """It remembers what the server has refused, so as not to ask for that again."""

    def __init__(self, url: str, model: str) -> None:
        self._url, self._model, self._length_field = url, model, "max_tokens"
        self._refused: frozenset[str] = frozenset()
        self._read_whole = 0, 0

    def context(self, client: Any) -> int | None:
        """In tokens, if its list of models says so, as vLLM's and llama.cpp's do."""
        import openai

        try:
            cards = [card.to_dict() for card in client.with_options(max_retries=0).models.list().data]
            (card,) = [card for card in cards if card["id"] == self._model or len(cards) == 1]
            names = ("max_model_len", "n_ctx", "context_length", "context_window")
            return next((int(n) for n in map((card | (card.get("meta") or {})).get, names) if n), None)
        except (openai.APIError, AttributeError, KeyError, TypeError, ValueError):
            return None

    def ask(self, client: Any, request: dict[str, Any], length: int | None) -> Reply:
        """With no `length`, the reply may fill the context."""
        reply, words = self._request(client, request, length), _words(request["messages"])
        # No tokenizer needs fewer tokens than there are words, or nearly so.
        if 0 < reply.prompt_tokens < 0.9 * words or self._skips_the_start(
            client, request, reply.prompt_tokens
        ):
            raise self._too_long(f"cut a prompt, of which it read only {reply.prompt_tokens:,} tokens")
        return reply._replace(text=_hiding(client, reply.text).encode(errors="replace").decode())

    def _skips_the_start(self, client: Any, request: dict[str, Any], tokens: int) -> bool:
        """Whether words added to the first turn go uncounted. Only the longest prompt yet is tried."""
        messages, size = list(request["messages"]), rough_tokens(request["messages"])
        first = int(has_system_turn(messages))
        is_known = tokens <= self._read_whole[0] and size <= self._read_whole[1]
        if tokens < _ALWAYS_READ or is_known or not isinstance(messages[first]["content"], str):
            return False
        messages[first] = {**messages[first], "content": "and " * _PADDING + messages[first]["content"]}
        try:
            read = self._request(client, request | {"messages": messages}, _PADDING).prompt_tokens
        except TooLong:  # so it refuses what it cannot hold
            read = 0
        if 0 < read < tokens + _PADDING / 2:
            return True
        self._read_whole = max(self._read_whole[0], tokens), max(self._read_whole[1], size)
        return False

    def _too_long(self, what: str) -> TooLong:
        return TooLong(
            f"{self._url} {what}. Shorten the prompt, leave out those for which `fits` is false, or start "
            "the server with a longer context."
        )

    def _request(self, client: Any, request: dict[str, Any], length: int | None) -> Reply:
        import openai

        failure: AgentModelsError
        try:
            return self._negotiate(client, request, length)
        except openai.APIStatusError as error:
            status = error.status_code
            what = f"answered HTTP {status} ({_hiding(client, error.response.text)[:300]})"
            failure = AgentModelsError(f"{self._url} {what}. {self._advice(status)}")
            if status == 413 or (status in (400, 422, 500) and _TOO_MUCH.search(error.response.text.lower())):
                failure = self._too_long(what)
        except openai.APIConnectionError:
            failure = AgentModelsError(
                f"{self._url} gave no answer in {client.max_retries + 1} tries. Check the address, and that "
                "the server is up."
            )
        except (openai.APIError, AttributeError, KeyError, TypeError, ValueError):
            failure = AgentModelsError(
                f"{self._url} did not answer as a chat endpoint does. Its address usually ends in /v1."
            )
        # Raised outside the handler, so that the server's words, which may quote the key, are not chained.
        raise failure

    def _negotiate(self, client: Any, request: dict[str, Any], length: int | None) -> Reply:
        """After a refusal, leave out as little as the server will accept, beginning with what it named."""
        import openai

        optional = {part for part, field in _OPTIONAL.items() if field in request}
        optional |= {_SYSTEM} if has_system_turn(request["messages"]) else set()
        known = self._refused & optional
        untried = [
            known.union(parts)
            for count in range(len(optional) + 1)
            for parts in itertools.combinations(sorted(optional - known), count)
        ]
        while True:
            field, left_out = self._length_field, untried[0]
            sent = {
                name: value for name, value in request.items() if name not in map(_OPTIONAL.get, left_out)
            }
            sent |= {field: length} if length else {}
            sent |= {"messages": without_system_turn(request["messages"])} if _SYSTEM in left_out else {}
            try:
                reply = Reply.read(client.chat.completions.create(**sent))
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if _TOO_MUCH.search(said := error.response.text.lower()):
                    raise
                if not _TOO_LITTLE.search(said):
                    if field == "max_tokens" and "max_completion_tokens" in said:
                        self._length_field = "max_completion_tokens"
                    elif not (untried := untried[1:]):
                        raise
                    untried.sort(key=lambda parts: (len(parts), -sum(p.split()[0] in said for p in parts)))
                    continue
                reply = Reply(ran_out=True, thought=True)
            self._refused |= left_out
            return reply._replace(left_out=left_out)

    def _advice(self, status: int) -> str:
        if status in (401, 403):
            return f"Set {key_variable(self._url)} to a key that it accepts."
        if status == 429 or status >= 500:
            return "Try again later: the replies so far are cached."
        return "Check the model's name, and that the address ends as the server expects, usually in /v1."


def rough_tokens(messages: Conversation) -> int:
    """For telling which of two prompts is the longer: digits and other scripts take more than English."""
    return len(re.findall(r"[A-Za-z]{1,6}|\S", " ".join(str(each["content"]) for each in messages)))


def _words(messages: Conversation) -> int:
    """Less the assistant's, of which a template may rightly drop the thinking."""
    given = (each["content"] for each in messages if each["role"] != "assistant")
    return sum(len(content.split()) for content in given if isinstance(content, str))


def _hiding(client: Any, text: str) -> str:
    return text.replace(client.api_key, "[key]") if len(client.api_key) >= _SHORTEST_SECRET else text
