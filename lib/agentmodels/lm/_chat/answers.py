"""What local models and endpoints share in giving a reply, and reading an answer out of one."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import regex

from agentmodels._errors import AgentModelsError, require_texts

ANSWER = "Answer:"
_THINKING = r"(?:\w+[|:])?think(?:ing)?"
# As Qwen and DeepSeek, Mistral, Gemma 4, gpt-oss and Cohere write them.
_THINKING_BEGINS = re.compile(
    rf"<{_THINKING}>|\[THINK\]|<\|channel>thought|<\|channel\|>analysis|<\|START_THINKING\|>"
)
_THINKING_ENDS = re.compile(
    rf"</{_THINKING}>|\[/THINK\]|<channel\|>|<\|channel\|>final<\|message\|>|<\|END_THINKING\|>"
)
_NEGATION = r"\b(?:not|never|neither|nor|than|instead of|except)|n't"
_DENIED_BEFORE = rf"(?i:(?:{_NEGATION})\s+(?:be |option |in |seat )*)[(*\"']*"
_REJECTION = r"(?:is|was|seems|would be) (?:wrong|incorrect)|(?:is|does)(?: not|n't) (?:right|correct|fit)"
_DENIED_AFTER = rf"[)*\"']*\s+(?i:{_REJECTION})\b"
# Before these, and before a verb in -s, "A" is an option and not the article.
_AFTER_AN_OPTION = r"(?:or|and|but|not|over|because|since|rather|(?:w|c|sh)ould|might|must|[a-z]*[^\Wsu]s)\b"


def after_thinking(reply: str) -> str:
    """What follows a model's thinking, which is nothing if it has not finished."""
    *thought, answer = _THINKING_ENDS.split(reply)
    answer = _THINKING_BEGINS.split(answer)[0]
    return answer.lstrip() if thought else answer


def only_ends_thinking(reply: str) -> bool:
    return bool(_THINKING_ENDS.search(reply) and not _THINKING_BEGINS.search(reply))


def parse_answer(reply: str, answers: Sequence[str]) -> str | None:
    """The one answer that a reply gives, after its thinking and its last "Answer:". Otherwise None.

    An answer that the reply rejects, as in "not B", does not count. Nor do the words "A" and "I".
    """
    answers = checked_answers(answers)
    *before, text = re.split(r"(?i)\banswer(?: is|\W{0,3}:)", after_thinking(reply))
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    found = _given(text, answers)
    if len(found) > 1 and before:
        found = _given(text.strip().partition("\n")[0], answers)
    return found.pop() if len(found) == 1 else None


def _given(text: str, answers: Sequence[str]) -> set[str]:
    found, text = set(), unicodedata.normalize("NFC", text)
    # Longest first, and each is then struck out, so that "not sure" is not also read as "sure".
    for answer in sorted(answers, key=len, reverse=True):
        mention = _mention(unicodedata.normalize("NFC", answer))
        # Unlike re, regex takes a vowel sign or an accent for part of a word.
        text = regex.sub(f"{_DENIED_BEFORE}{mention}|{mention}{_DENIED_AFTER}", "_", text)
        text, count = regex.subn(mention, "_", text)
        found |= {answer} if count else set()
    return found


def _mention(answer: str) -> str:
    if not re.fullmatch("[A-Z]", answer):
        return rf"(?<!\w)(?i:{re.escape(answer)})(?!\w)"
    as_a_word = rf"(?! +(?!{_AFTER_AN_OPTION})[a-z])"
    # Within a sentence the article has no capital.
    letter = {"A": rf"(?:(?<=[a-z,] )A|A{as_a_word})", "I": f"I{as_a_word}"}.get(answer, answer)
    return rf"(?<![\w']){letter}(?![\w'])"


def checked_answers(answers: Iterable[str]) -> list[str]:
    answers = require_texts(answers, "answers")
    if len(set(answers)) < max(len(answers), 2) or not all(answers):
        raise AgentModelsError("Give at least two answers, all different and none empty.")
    return answers


def one_for_each(texts: Iterable[str] | None, count: int, name: str) -> list[str]:
    texts = [""] * count if texts is None else require_texts(texts, name)
    if len(texts) != count:
        raise AgentModelsError(f"{name} needs one text for each prompt, not {len(texts)} for {count}.")
    return texts


def until(text: str, stop: Sequence[str]) -> str:
    return text[: min((place for mark in stop if (place := text.find(mark)) >= 0), default=None)]
