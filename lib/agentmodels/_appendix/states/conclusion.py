"""What the chapter concludes, for each way that its verdicts can fall."""

from agentmodels.book._chapter.conclusion import Plan

_DECIDES_NO_NUMBER = True


CONCLUSION: Plan = {
    "small_tracking": {
        "supported": "A small network that only predicts instructions keeps track of the beakers: a "
        "changed amount can be read from its out-of-date description {value} of the time, against "
        "{control} for {against}.",
        "contradicted": "In small networks, a changed amount is read {value} of the time, which is worse "
        "than the {control} of {against}.",
        "inconclusive": "In small networks, a changed amount is read {value} of the time, which this run "
        "cannot tell from the {control} of {against}.",
        "not testable here": "The small networks did not learn the rules well enough for their beakers to "
        "be read.",
    },
    "small_splice": {
        "supported": "The network acts on that state: swap in one emptied beaker's vector, and {value} of "
        "its instructions fit a world that no text described, against {control} with {against}.",
        "contradicted": "After a splice, {value} of their instructions fit both copies, fewer than the "
        "{control} with {against}.",
        "inconclusive": "After a splice, {value} of their instructions fit both copies, not clearly more "
        "than the {control} with {against}.",
        "not testable here": "A splice cannot be tested in them.",
    },
    "beakers_non_trivial": {
        "supported": "On people's instructions, a tuned T5 gets {value} of the hard beakers exactly right,"
        " ahead of the {control} of {against}.",
        "contradicted": "On people's instructions, a tuned T5 gets {value} of the hard beakers exactly "
        "right, behind the {control} of {against}.",
        "inconclusive": "On people's instructions, a tuned T5 gets {value} of the hard beakers exactly "
        "right, not clearly above the {control} of {against}.",
    },
    "splice": {
        "supported": "A splice works in T5, leaving {value} legal in both copies.",
        "contradicted": "A splice does worse in T5 than {against}.",
        "inconclusive": "A splice does nothing clear in T5.",
        "not testable here": "T5 breaks the rules too often to test a splice.",
    },
    "adventure_facts": {
        "supported": "In a text adventure, its encoding tells true, false and unknown apart {value} of the"
        " time, against {control} for {against}.",
        "contradicted": "In a text adventure, its encoding tells true, false and unknown apart {value} of "
        "the time, but {against} does better, with {control}.",
        "inconclusive": "In a text adventure, its encoding tells true, false and unknown apart {value} of "
        "the time, and {against} gets {control}.",
    },
}
