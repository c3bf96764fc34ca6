from . import (
    analysis as analysis,
    automata as automata,
    book as book,
    datasets as datasets,
    lm as lm,
    nets as nets,
    worlds as worlds,
)
from ._errors import AgentModelsError as AgentModelsError
from .analysis import Probes as Probes, finding as finding, fit_probes as fit_probes
from .automata import (
    SequenceModel as SequenceModel,
    World as World,
    boundary as boundary,
    compression as compression,
    distinction as distinction,
    state_after as state_after,
)
from .book import report as report
from .lm import (
    ChatEndpoint as ChatEndpoint,
    Direction as Direction,
    LanguageModel as LanguageModel,
    Steering as Steering,
    direction as direction,
    load as load,
)
from .worlds import Othello as Othello, Streets as Streets
