from ._beliefs.bigtom import bigtom as bigtom, generated_stories as generated_stories
from ._beliefs.statements import statements as statements
from ._beliefs.stories import stories as stories
from ._beliefs.versions import paired as paired
from ._beliefs.witnesses import (
    solved_stories as solved_stories,
    witness_questions as witness_questions,
    witness_stories as witness_stories,
)
from ._episodes import alchemy as alchemy, episodes as episodes
from ._games import games as games, othello as othello
from ._manhattan import manhattan as manhattan, manhattan_routes as manhattan_routes
from ._own_streets import city as city, routes as routes
from ._questions.bigbench import bigbench as bigbench
from ._questions.own_questions import questions as questions
from ._questions.published_questions import (
    judged_answers as judged_answers,
    nq_open as nq_open,
    truthfulqa as truthfulqa,
)
from ._reviews.own_reviews import reviews as reviews
from ._reviews.published_reviews import imdb as imdb, sst as sst
from ._speakers import speakers as speakers
from ._tomato.asking import (
    tomato_breakdown as tomato_breakdown,
    tomato_credit as tomato_credit,
    tomato_overlap as tomato_overlap,
    tomato_prompts as tomato_prompts,
    tomato_training as tomato_training,
)
from ._tomato.item_files import save_tomato as save_tomato, tomato_items as tomato_items
from ._tomato.published_tomato import tomato as tomato
from ._tomato.questions import tomato_questions as tomato_questions
from ._tomato.scenes import (
    known_thoughts as known_thoughts,
    labelled_guesses as labelled_guesses,
    own_scenes as own_scenes,
    sotopia as sotopia,
)
