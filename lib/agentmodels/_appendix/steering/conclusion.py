"""What the chapter concludes, for each way that its verdicts can fall."""

from agentmodels.book._chapter.conclusion import Plan

_DECIDES_NO_NUMBER = True


CONCLUSION: Plan = {
    "awareness_steering": {
        "supported": "One vector changes which belief the model reports: it raises the log-odds of the new"
        " state of things by {value}, against {control} for {against}.",
        "contradicted": "The awareness direction moves the reported belief by {value}, which is less than "
        "the {control} of {against}.",
        "inconclusive": "The awareness direction moves the reported belief by {value}, which this run "
        "cannot tell from the {control} of {against}.",
    },
    "belief_not_reality": {
        "supported": "It moves answers about reality less, by {control}.",
        "contradicted": "But it moves answers about reality further still, by {control}, so it is no lever"
        " on belief alone.",
        "inconclusive": "But it moves answers about reality by {control}, so nothing shows that it is a "
        "lever on belief alone.",
        "not testable here": "Nor can this run say whether it is about belief.",
    },
    "balanced_steering": {
        "supported": "It carries over to stories whose words give nothing away, where it gives {value}.",
        "contradicted": "On stories whose words give nothing away it gives {value}, less than {against}.",
        "inconclusive": "On stories whose words give nothing away it gives {value}, which is not clearly "
        "more than {against}.",
        "not testable here": "Its effect on balanced stories is not testable here.",
    },
    "reasoning_gain": {
        "supported": "The best of the paper's directions improves reasoning: {value} of answers are right,"
        " up from {controls[no steering]}.",
        "contradicted": "The paper's directions do not improve reasoning: with the best, {value} of "
        "answers are right, against {control} with {against}.",
        "inconclusive": "None of the paper's directions is shown to improve reasoning: with the best, "
        "{value} of answers are right, against {controls[no steering]} unsteered.",
    },
    "small_unaware_steering": {
        "supported": "In small networks that were trained to answer with reality, a push does repair the "
        "fault, from {controls[no steering]} of stories right to {value}, where a plain constant gives "
        "{controls[the best constant]}.",
        "contradicted": "In small networks that were trained to answer with reality, a push gets {value} "
        "of stories right, fewer than {against}.",
        "inconclusive": "In small networks that were trained to answer with reality, a push takes the "
        "stories right from {controls[no steering]} to {value}, which is not clearly more than the "
        "{control} of {against}.",
    },
}
