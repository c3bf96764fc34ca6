"""Conversations, and the prompts that a model's chat template makes of them."""

import datetime
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from jinja2 import TemplateError

from agentmodels._errors import AgentModelsError, require_list
from agentmodels.lm._chat.answers import after_thinking

Messages = Sequence[Mapping[str, str]]
Conversation = list[dict[str, str]]
# What a template is told when it asks for today's date, so that a prompt is the same on any day.
TODAY = datetime.datetime(2026, 1, 1)
_TOLD = {f"%{letter}": TODAY.strftime(f"%{letter}") for letter in "aAbBcdDeFHIjmMpSTxXyYzZ"} | {"%-d": "1"}
# transformers hands a template only plain data, so the function that tells the date is written in Jinja.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f" | replace('{directive}', '{text}')" for directive, text in _TOLD.items())
    + " }}{% endmacro %}"
)
_QUESTION, _ANSWER, _TEXT = "questionmark7", "answermark7", "textmark7n"
_MARK = re.compile(rf"{_TEXT}(\d+)x")
_OPENS_THINKING = re.compile(r"<((?:\w+[|:])?think(?:ing)?)>(\s*)$")
_CLOSES_THINKING = re.compile(r"(</[^<>]*think[^<>]*>|<channel\|>)\s*$")


def as_conversations(conversations: Iterable[str | Messages]) -> list[Conversation]:
    """A string is one message from the user."""
    found = []
    for given in require_list(conversations, "conversations", "strings or of lists of messages"):
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
        messages = require_list(messages, "A conversation", "messages, each with a 'role' and a 'content'")
        if not messages or not all(
            isinstance(m, Mapping) and {"role", "content"} <= set(m) for m in messages
        ):
            raise AgentModelsError("Give at least one message, each with a 'role' and a 'content'.")
        found.append([dict(message) for message in messages])
    return found


def has_system_turn(messages: Conversation) -> bool:
    return len(messages) > 1 and messages[0]["role"] == "system"


def without_system_turn(messages: Conversation) -> Conversation:
    first, second, *rest = messages
    return [{**second, "content": f"{first['content']}\n\n{second['content']}"}, *rest]


def template_of(tokenizer: Any) -> str:
    return str(getattr(tokenizer, "chat_template", None) or "")


def tells_the_date(tokenizer: Any) -> bool:
    return "strftime_now" in template_of(tokenizer)


def chat_prompts(
    tokenizer: Any, conversations: Sequence[Conversation], openings: Sequence[str], thinking: bool = False
) -> list[str]:
    """Each ends where the answer begins, with its opening. With `thinking`, where the turn begins."""
    if not template_of(tokenizer):
        prompts = ["".join(message["content"] + "\n\n" for message in each) for each in conversations]
    else:
        prompts = [_prompt(tokenizer, messages, thinking) for messages in conversations]
        dropped, added = ("", "") if thinking else _way_to_the_answer(tokenizer)
        # A space belongs to the token of the word after it, so with no opening the model writes it.
        prompts = [
            prompt.removesuffix(dropped) + (added if opening else added.rstrip(" "))
            if prompt.endswith(dropped)
            else prompt
            for prompt, opening in zip(prompts, openings, strict=True)
        ]
    return [prompt + opening for prompt, opening in zip(prompts, openings, strict=True)]


def opened_thinking(prompt: str) -> str:
    """The tag with which a prompt has already begun the model's thinking, if it has."""
    return found[0] if (found := _OPENS_THINKING.search(prompt[-40:])) else ""


def _render(tokenizer: Any, messages: Conversation, thinking: bool, asking: bool = True) -> str:
    # The switch has one name in Qwen's and SmolLM's templates, and another in DeepSeek's and Granite's.
    switches: dict[str, Any] = {"enable_thinking": thinking, "thinking": thinking}
    if tells_the_date(tokenizer):
        switches["chat_template"] = _FIXED_CLOCK + tokenizer.get_chat_template()
    write = partial(tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=asking, **switches)
    text, last = str(write(messages)), messages[-1]["content"]
    if isinstance(last, str) and last.strip() not in text:
        # Some templates for images take only a list of parts, and drop a plain string unseen.
        with suppress(TemplateError, TypeError):
            parts = write(
                [{**each, "content": [{"type": "text", "text": each["content"]}]} for each in messages]
            )
            return str(parts) if last.strip() in parts and "'type'" not in parts else text
    return text


def _prompt(tokenizer: Any, messages: Conversation, thinking: bool) -> str:
    """The template is given marks, and the texts take their places afterwards, so it can act on none."""
    texts, marks = list(map(_said, messages)), [f"{_TEXT}{place}x" for place in range(len(messages))]
    marked = list(map(_marked, messages, texts, marks))
    try:
        shown = set(map(int, _MARK.findall(prompt := _render(tokenizer, marked, thinking))))
        if not (lost := [place for place, text in enumerate(texts) if text and place not in shown]):
            # What a tool has sent is data, which a template may rightly quote or escape.
            given = [
                own if own["role"] == "tool" else each for own, each in zip(messages, marked, strict=True)
            ]
            prompt = prompt if given == marked else _render(tokenizer, given, thinking)
            return _MARK.sub(lambda found: texts[int(found[1])], prompt)
        role = messages[lost[0]]["role"]
        cause = f"it would leave out message {lost[0]}, whose role is {role!r}. Put its text in a user's."
    except (TemplateError, TypeError) as error:
        lost, cause = [0], str(error)
    # Gemma and early Mistral templates have no system role.
    if (
        lost[0] == 0
        and has_system_turn(messages)
        and all(isinstance(m["content"], str) for m in messages[:2])
    ):
        return _prompt(tokenizer, without_system_turn(messages), thinking)
    raise AgentModelsError(f"The model's chat template refuses these messages: {cause}")


def _marked(message: dict[str, Any], text: str, mark: str) -> dict[str, Any]:
    def swap(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {**part, "text": swap(part["text"])} if "text" in part else part
        if isinstance(part, str):
            return mark.join(part.rsplit(text, 1))
        return list(map(swap, part)) if isinstance(part, list) else part

    return {**message, "content": swap(message["content"])} if text else message


def _said(message: Mapping[str, Any]) -> str:
    """Less the spaces around it and an assistant's thinking, which a template may rightly drop."""
    if isinstance(content := message["content"], list):
        return next(
            (str(part["text"]).strip() for part in content if isinstance(part, Mapping) and part.get("text")),
            "",
        )
    if not isinstance(content, str):
        return ""
    return (after_thinking(content) if message["role"] == "assistant" else content).strip()


def _way_to_the_answer(tokenizer: Any) -> tuple[str, str]:
    """What to take off the end of the template's prompt, and what to add, to stand where an answer begins.

    It is learnt on a dummy turn, since some templates write earlier turns otherwise once an answer follows.
    """
    asked = [{"role": "user", "content": _QUESTION}]
    prompt = answered = ""
    with suppress(TemplateError, TypeError):
        prompt = _render(tokenizer, asked, False).rpartition(_QUESTION)[2]
        answered = _render(
            tokenizer, [*asked, {"role": "assistant", "content": _ANSWER}], False, asking=False
        )
    before, found, _ = answered.rpartition(_QUESTION)[2].partition(_ANSWER)
    added = before.removeprefix(prompt) if found and before.startswith(prompt) else None
    if opened := _OPENS_THINKING.search(prompt + (added or "")):
        return "", f"{added or ''}{opened[2]}</{opened[1]}>{opened[2] * 2}"
    if added is not None:
        return "", added
    if not found or _CLOSES_THINKING.search(prompt):
        return "", ""
    shared = len(os.path.commonprefix([prompt, before]))  # noqa: RUF071
    return prompt[shared:], before[shared:]
