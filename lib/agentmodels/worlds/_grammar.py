"""Turning "I want my hat" into "She wants her hat", by rule. Odd sentences come out oddly."""

import re

# subject: object, possessive, standing alone, reflexive
PRONOUNS = {
    "he": ("him", "his", "his", "himself"),
    "she": ("her", "her", "hers", "herself"),
    "they": ("them", "their", "theirs", "themselves"),
}
_UNCHANGED = frozenset(
    """
    will would shall should can cannot could may might must ought was were had did went got said saw
    knew thought felt made took came left told found gave kept lost met heard bought brought forgot and
    or
    """.split()  # noqa: SIM905
)
_ADVERBS = frozenset(
    """
    also always never often still just even only really now already sometimes too
    """.split()  # noqa: SIM905
)
_IRREGULAR = {"am": "is", "have": "has", "don't": "doesn't", "haven't": "hasn't"}
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")


def agreeing(verb: str, pronoun: str) -> str:
    """The form of a verb that followed "I"."""
    if pronoun == "they":
        return {"am": "are", "was": "were", "wasn't": "weren't"}.get(verb, verb)
    if verb in _IRREGULAR:
        return _IRREGULAR[verb]
    if verb in _UNCHANGED or "'" in verb or not verb.islower() or re.search(r"[^e]ed$", verb):
        return verb
    if re.search(r"[^aeiou]y$", verb):
        return verb[:-1] + "ies"
    return verb + ("es" if re.search(r"(s|sh|ch|x|z|o)$", verb) else "s")


def third_person(text: str, pronoun: str, listener: str) -> str:
    """`listener` is the name that takes the place of "you"."""
    them, their, theirs, themselves = PRONOUNS[pronoun]
    plural = pronoun == "they"
    swaps = {
        "i": pronoun, "i'm": f"{pronoun} {'are' if plural else 'is'}", "i'd": f"{pronoun} would",
        "i've": f"{pronoun} {'have' if plural else 'has'}", "i'll": f"{pronoun} will",
        "me": them, "my": their, "mine": theirs, "myself": themselves,
        "we": "they", "we're": "they are", "we've": "they have", "we'll": "they will", "we'd": "they would",
        "us": "them", "our": "their", "ours": "theirs", "ourselves": "themselves",
        "you": listener, "your": f"{listener}'s", "yours": f"{listener}'s", "yourself": listener,
        "you're": f"{listener} is", "you've": f"{listener} has", "you'll": f"{listener} will",
    }  # fmt: skip
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    subject, subject_ends = "", 0

    def swap(found: re.Match[str]) -> str:
        nonlocal subject, subject_ends
        word, lower = found[0], found[0].lower()
        before = subject if text[subject_ends : found.start()].isspace() else ""
        subject, subject_ends = (before if lower in _ADVERBS else lower), found.end()
        if lower in swaps and word != "US":
            return swaps[lower]
        if before == "you":
            return {"are": "is", "were": "was", "have": "has", "do": "does", "don't": "doesn't"}.get(
                word, word
            )
        return agreeing(word, pronoun) if before == "i" and lower not in _ADVERBS else word

    changed = _WORD.sub(swap, text)
    return changed[:1].upper() + changed[1:]
