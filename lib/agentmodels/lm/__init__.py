"""Reading, scoring, sampling and steering Hugging Face models, which are left unmodified."""

from agentmodels.lm._chat.answers import parse_answer
from agentmodels.lm._chat.endpoint import ChatEndpoint
from agentmodels.lm._direction import Direction, direction
from agentmodels.lm._encoder_decoder import EncoderDecoder
from agentmodels.lm._entailment import Entailment
from agentmodels.lm._loading import load
from agentmodels.lm._model import LanguageModel
from agentmodels.lm._results import Trace
from agentmodels.lm._steering import Steering, Sweep
from agentmodels.lm._text import literal

__all__ = [
    "ChatEndpoint",
    "Direction",
    "EncoderDecoder",
    "Entailment",
    "LanguageModel",
    "Steering",
    "Sweep",
    "Trace",
    "direction",
    "literal",
    "load",
    "parse_answer",
]
