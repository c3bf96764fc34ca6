"""What the chapter concludes, for each way that its verdicts can fall."""

from agentmodels.book._chapter.conclusion import Plan

_DECIDES_NO_NUMBER = True


def _versions(opening: str) -> dict[str, str]:
    return {
        "supported": opening + ", against {control} for {against}.",
        "contradicted": opening + ", which is less than the {control} for {against}.",
        "inconclusive": opening + ", not clearly above the {control} for {against}.",
    }


def _steering(what: str) -> dict[str, str]:
    return _versions(f"Adding a direction for {what} swings the answer by {{value}}")


def _reading(what: str) -> dict[str, str]:
    return _versions(
        f"From a line that gives nothing away, the model's state tells {what} {{value}} of the time"
    )


_NEGATION = (
    "On average, a plain description moves a line by {controls[alone]} the right way, and one that is denied "
    "by {value}."
)
OF_OUR_TRAITS: Plan = {
    "wants_reading": _reading("what the speaker wants"),
    "wants_steering": _steering("what she wants"),
    "knows_steering": _steering("what she knows"),
    "intends_steering": _steering("what she means to do"),
    "negation": _NEGATION,
}
OF_YOUR_TRAIT: Plan = {
    "own_reading": _reading("your trait"),
    "own_steering": _steering("it"),
    "negation": _NEGATION,
}
