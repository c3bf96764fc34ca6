"""Things with rules, from which text can be generated and against which it can be judged."""

from agentmodels.worlds._acting import guess_again, play
from agentmodels.worlds._adventure import Adventure
from agentmodels.worlds._alchemy import Alchemy
from agentmodels.worlds._arithmetic import Arithmetic
from agentmodels.worlds._encyclopedia import Encyclopedia
from agentmodels.worlds._household import Household
from agentmodels.worlds._nested_household import NestedHousehold
from agentmodels.worlds._othello import Othello
from agentmodels.worlds._role_play import MENTAL_STATES, TRAITS, Character, Conversation, Scene, Turn
from agentmodels.worlds._seating import Seating
from agentmodels.worlds._streets.implied_map import ImpliedMap
from agentmodels.worlds._streets.network import Streets

__all__ = [
    "MENTAL_STATES",
    "TRAITS",
    "Adventure",
    "Alchemy",
    "Arithmetic",
    "Character",
    "Conversation",
    "Encyclopedia",
    "Household",
    "ImpliedMap",
    "NestedHousehold",
    "Othello",
    "Scene",
    "Seating",
    "Streets",
    "Turn",
    "guess_again",
    "play",
]
