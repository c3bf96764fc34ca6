"""Test whether language models model the agents behind a text."""

from typing import TYPE_CHECKING

from agentmodels._errors import AgentModelsError
from agentmodels._lazy import lazy_attributes as _lazy_attributes

__all__ = [
    "AgentModelsError",
    "ChatEndpoint",
    "LanguageModel",
    "Othello",
    "Probes",
    "SequenceModel",
    "Steering",
    "Streets",
    "World",
    "automata",
    "boundary",
    "compression",
    "datasets",
    "distinction",
    "fit_probes",
    "load",
    "state_after",
]

if TYPE_CHECKING:
    from agentmodels import automata, datasets
    from agentmodels.analysis import Probes, fit_probes
    from agentmodels.automata import SequenceModel, World, boundary, compression, distinction, state_after
    from agentmodels.lm import ChatEndpoint, LanguageModel, Steering, load
    from agentmodels.worlds import Othello, Streets
else:
    __getattr__ = _lazy_attributes(
        __name__,
        dict.fromkeys(["Probes", "fit_probes"], "analysis")
        | dict.fromkeys(["SequenceModel", "World", "automata", "boundary", "compression"], "automata")
        | dict.fromkeys(["distinction", "state_after"], "automata")
        | dict.fromkeys(["ChatEndpoint", "LanguageModel", "Steering", "load"], "lm")
        | dict.fromkeys(["Othello", "Streets"], "worlds")
        | {"datasets": "datasets"},
    )


def __dir__() -> list[str]:
    return __all__
