"""What the chapter concludes, for each way that its verdicts can fall."""

from agentmodels.book._chapter.conclusion import Plan

_DECIDES_NO_NUMBER = True


def _swings(lever: str) -> dict[str, str]:
    opening = lever + " swings the tone of the writing by {value}, "
    return {
        "supported": opening + "against {control} for {against}.",
        "contradicted": opening + "which is less than the {control} of {against}.",
        "inconclusive": opening + "not clearly more than the {control} of {against}.",
    }


CONCLUSION: Plan = {
    "sentiment_neuron": {
        "supported": "One neuron of a pretrained model reads a text's tone {value} of the time, where "
        "{against} manages {control}.",
        "contradicted": "The best neuron reads a text's tone {value} of the time, which is worse than the "
        "{control} of {against}.",
        "inconclusive": "The best neuron reads a text's tone {value} of the time, which this run cannot "
        "tell from the {control} of {against}.",
    },
    "reader_clamping": "Reading and steering are separate tests: clamping that neuron swings the share of "
    "favourable writing by {value}, where a perfect lever would give +100.",
    "sentiment_clamping": _swings("The best lever among the good readers"),
    "direction_steering": _swings("A direction through many units"),
    "toy_clamping": _swings("In a small network that has to remember a review's tone, one memory cell"),
}
