"""What the chapter concludes, for each way that its verdicts can fall."""

from agentmodels.book._chapter.conclusion import Plan

_DECIDES_NO_NUMBER = True


def _versions(opening: str, side: str) -> dict[str, str]:
    return {
        "supported": opening + ", against {control} for {against}.",
        "contradicted": opening + ", though it is {control} for {against}.",
        "inconclusive": f"{opening}, not clearly {side} {{control}} for {{against}}.",
    }


CONCLUSION: Plan = {
    "board_edit": _versions(
        "When a disc is turned over inside a network of random play, {value} of the changed moves follow "
        "the new board",
        "above",
    ),
    "othello_flattered_compression": _versions(
        "That network treats two random games that reach one position alike {value} of the time",
        "below",
    ),
    "othello_random_data": _versions("On strategic games its recall is {value}", "above"),
    "seating_capability": _versions(
        "In seating puzzles, the chat model names {value} of seats rightly", "above"
    ),
    "capable_yet_incoherent": _versions(
        "Small networks that have just learned those puzzles treat two descriptions of one state alike "
        "{value} of the time",
        "below",
    ),
}
