"""Public data sets, each with a built-in stand-in, and readers for your own files.

A public set's loader takes `data`: "published" insists on the real files, "builtin" takes the stand-in, and
"auto" takes the stand-in only when the real files cannot be reached. `frame.attrs["source"]` says which.
"""

from typing import TYPE_CHECKING

from agentmodels._lazy import lazy_attributes as _lazy_attributes

__all__ = [
    "alchemy",
    "bigbench",
    "bigtom",
    "city",
    "episodes",
    "games",
    "generated_stories",
    "imdb",
    "judged_answers",
    "known_thoughts",
    "manhattan",
    "manhattan_routes",
    "nq_open",
    "othello",
    "own_scenes",
    "questions",
    "reviews",
    "routes",
    "save_tomato",
    "sotopia",
    "sst",
    "statements",
    "stories",
    "tomato",
    "tomato_breakdown",
    "tomato_credit",
    "tomato_items",
    "tomato_prompts",
    "tomato_questions",
    "tomato_training",
    "truthfulqa",
]

if TYPE_CHECKING:
    from agentmodels.datasets._alchemy import alchemy, episodes
    from agentmodels.datasets._bigbench import bigbench
    from agentmodels.datasets._bigtom import bigtom, generated_stories
    from agentmodels.datasets._manhattan import manhattan, manhattan_routes
    from agentmodels.datasets._othello import games, othello
    from agentmodels.datasets._own_questions import questions
    from agentmodels.datasets._own_reviews import reviews
    from agentmodels.datasets._questions import judged_answers, nq_open, truthfulqa
    from agentmodels.datasets._reviews import imdb, sst
    from agentmodels.datasets._scenes import known_thoughts, own_scenes, sotopia
    from agentmodels.datasets._statements import statements
    from agentmodels.datasets._stories import stories
    from agentmodels.datasets._street_files import city, routes
    from agentmodels.datasets._tomato import save_tomato, tomato, tomato_items
    from agentmodels.datasets._tomato_questions import tomato_questions
    from agentmodels.datasets._tomato_scoring import (
        tomato_breakdown,
        tomato_credit,
        tomato_prompts,
        tomato_training,
    )
else:
    __getattr__ = _lazy_attributes(
        __name__,
        dict.fromkeys(["alchemy", "episodes"], "_alchemy")
        | dict.fromkeys(["bigtom", "generated_stories"], "_bigtom")
        | dict.fromkeys(["imdb", "sst"], "_reviews")
        | dict.fromkeys(["judged_answers", "nq_open", "truthfulqa"], "_questions")
        | dict.fromkeys(["manhattan", "manhattan_routes"], "_manhattan")
        | dict.fromkeys(["games", "othello"], "_othello")
        | dict.fromkeys(["city", "routes"], "_street_files")
        | dict.fromkeys(["known_thoughts", "own_scenes", "sotopia"], "_scenes")
        | dict.fromkeys(["save_tomato", "tomato", "tomato_items"], "_tomato")
        | dict.fromkeys(
            ["tomato_credit", "tomato_prompts", "tomato_breakdown", "tomato_training"], "_tomato_scoring"
        )
        | {"tomato_questions": "_tomato_questions", "questions": "_own_questions", "reviews": "_own_reviews"}
        | {"bigbench": "_bigbench", "statements": "_statements", "stories": "_stories"},
    )
