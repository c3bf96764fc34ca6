"""Turning "I want my hat" into "She wants her hat", with pyrealb's words. A doubtful case is refused."""

import contextlib
import functools
import io
import re

# subject: object, possessive, standing alone, reflexive
PRONOUNS = {
    "he": ("him", "his", "his", "himself"),
    "she": ("her", "her", "hers", "herself"),
    "they": ("them", "their", "theirs", "themselves"),
}
_MODALS = {"will", "would", "shall", "should", "can", "cannot", "could", "may", "might", "must", "ought"}
# After "I" or "you": the singular, and the plural.
_AUXILIARIES = {
    "am": ("is", "are"), "are": ("is", "are"), "was": ("was", "were"), "were": ("was", "were"),
    "aren't": ("isn't", "aren't"), "wasn't": ("wasn't", "weren't"), "weren't": ("wasn't", "weren't"),
    "don't": ("doesn't", "don't"), "haven't": ("hasn't", "haven't"),
}  # fmt: skip
_JOINING = {"and", "but", "or"}
# "You" is a subject after these, and else an object.
_BEFORE_A_CLAUSE = {
    "", "that", "if", "when", "because", "since", "so", "what", "how", "why", "where", "though", "although",
    "think", "thinks", "know", "knows", "hope", "sure", "glad", *_JOINING,
}  # fmt: skip
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?|[,;:.!?]")


@functools.cache
def _lexicon() -> dict[str, dict[str, object]]:
    import pyrealb

    return dict(pyrealb.getLexicon("en"))


def _inflected(verb: str, tense: str) -> str:
    import pyrealb

    return str(pyrealb.V(verb, "en").t(tense).realize())


@functools.cache
def _pasts() -> set[str]:
    """Those that are no verb's past but their own, such as "put", are taken for the present."""
    verbs = [word for word, entry in _lexicon().items() if "V" in entry and word not in _MODALS]
    with contextlib.redirect_stderr(io.StringIO()):  # pyrealb complains of the few that have no past
        return {past for verb in verbs if (past := _inflected(verb, "ps")) != verb}


def _is_adverb(word: str) -> bool:
    return "Adv" in _lexicon().get(word, {}) and word not in ("like", "left")


def agreeing(verb: str, pronoun: str) -> str | None:
    """The form of a verb that followed "I" or "you", or None if it is no verb."""
    if verb in _AUXILIARIES:
        return _AUXILIARIES[verb][pronoun == "they"]
    if verb in _MODALS or verb.endswith("n't") or verb in _pasts():
        return verb
    if "V" not in _lexicon().get(verb, {}) or verb == "better":
        return None
    return verb if pronoun == "they" else _inflected(verb, "p")


def _swaps(pronoun: str, listener: str) -> dict[str, str]:
    them, their, theirs, themselves = PRONOUNS[pronoun]
    plural = pronoun == "they"
    return {
        "i": pronoun, "i'm": f"{pronoun} {'are' if plural else 'is'}", "i'd": f"{pronoun}'d",
        "i've": f"{pronoun} {'have' if plural else 'has'}", "i'll": f"{pronoun} will",
        "me": them, "my": their, "mine": theirs, "myself": themselves,
        "we": "they", "we're": "they are", "we've": "they have", "we'll": "they will", "we'd": "they'd",
        "us": "them", "our": "their", "ours": "theirs", "ourselves": "themselves",
        "you": listener, "your": f"{listener}'s", "yours": f"{listener}'s", "yourself": listener,
        "you're": f"{listener} is", "you've": f"{listener} has", "you'll": f"{listener} will",
        "you'd": f"{listener} would",
    }  # fmt: skip


def third_person(text: str, pronoun: str, listener: str) -> str | None:
    """`listener` is the name that takes the place of "you". None where a verb cannot be made to agree."""
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    words, swaps = _WORD.findall(text), _swaps(pronoun, listener)
    told, subject, may_have_second_verb = [], "", False
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        lower, before = word.lower(), before.lower() if before[:1].isalpha() else ""
        if lower in ("i", "you") and before in ("am", "are", "do", "don't") and "?" in text:
            return None
        if subject and not _is_adverb(lower):
            if (verb := agreeing(lower, subject)) is None:
                return None
            told.append(verb)
            subject, may_have_second_verb = "", verb != lower
        elif lower in swaps and word != "US":
            told.append(swaps[lower])
            heads_a_clause = before in _BEFORE_A_CLAUSE or after in _AUXILIARIES
            subject = pronoun if lower == "i" else "he" if lower == "you" and heads_a_clause else ""
            may_have_second_verb |= lower in ("i'm", "i've") and pronoun != "they"
        elif may_have_second_verb and before in _JOINING and agreeing(lower, "he") not in (None, lower):
            return None  # "I am tired and want tea", which is hard to tell from "I want bread and butter"
        else:
            told.append(word)
            may_have_second_verb &= lower != "to" and lower not in _MODALS
    pieces = iter(told)
    changed = _WORD.sub(lambda _: next(pieces), text)
    return None if subject else changed[:1].upper() + changed[1:]
