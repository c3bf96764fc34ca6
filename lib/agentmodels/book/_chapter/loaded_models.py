"""The models that a run uses, and what it records of them."""

import re
import warnings
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentmodels._errors import AgentModelsError
from agentmodels.book._chapter.settings import loading_options

if TYPE_CHECKING:
    from agentmodels.lm import ChatEndpoint, EncoderDecoder, Entailment, LanguageModel


class Models:
    def __init__(self, device: str, precision: str, work: object) -> None:
        """`work` tells this run from others, so that it resumes only its own."""
        self._device, self._precision, self._work = device, precision, work
        self.revisions: dict[str, str | None] = {}
        self._precisions: list[str] = []
        self._notes: list[str] = []
        self.to_tune: set[str] = set()
        self.noise_floor = 0.0
        self._served: list[ChatEndpoint] = []
        self._loaded: weakref.WeakValueDictionary[tuple[str, str], LanguageModel] = (
            weakref.WeakValueDictionary()
        )

    def precision(self) -> str:
        """Of the weights that ran, which may not be what was asked for."""
        return " and ".join(dict.fromkeys(self._precisions)) or "float32"

    def notes(self) -> list[str]:
        served = [f"{chat.model} {note}." for chat in self._served for note in chat.notes]
        return list(dict.fromkeys([*self._notes, *served]))

    def check(self, name: str, need: str) -> str:
        """Without fetching weights. Returns a note on any layers that will be skipped."""
        from agentmodels.lm._checkpoints import explaining_failure, find_causal_model
        from agentmodels.lm._engine.sites import Sites
        from agentmodels.lm._lora import tuning_targets
        from agentmodels.lm._placement import skeleton

        with explaining_failure(name):
            network = skeleton(find_causal_model(name).config)
        if need == "tuning":
            tuning_targets(network)
            self.to_tune.add(name)
            return ""
        if note := Sites(network).skipped(need):
            warnings.filterwarnings("ignore", re.escape(note))
            self._notes.append(note := f"{note} Figures show the other layers side by side.")
        return note

    def load(self, name: str, four_bit: bool) -> "LanguageModel":
        """One that is still in use is not loaded again."""
        from agentmodels.lm import load
        from agentmodels.lm._chat.templates import TODAY, tells_the_date

        exact = name in self.to_tune and self._precision in ("int8", "auto")
        options = loading_options("float32" if exact else self._precision)
        options["four_bit"] |= four_bit
        key = name, str(options)
        lm = self._loaded[key] = self._loaded.get(key) or load(name, device=self._device, **options)
        self.record(name, lm)
        self._precisions.append(_precision_of(lm._engine.model))
        # A chapter applies the floor itself, and says so on each card.
        lm._told_of_noise, self.noise_floor = True, max(self.noise_floor, lm.noise_floor())
        if tells_the_date(lm.tokenizer):
            self._notes.append(f"The chat template was told that the date is {TODAY:%Y-%m-%d}.")
        return lm

    def load_any(self, name: str) -> "LanguageModel | Entailment":
        from agentmodels.lm._checkpoints import find_model
        from agentmodels.lm._entailment import Entailment, entailment_class

        if entailment_class(find_model(name).config) is None:
            return self.load(name, False)
        self.record(name, judge := Entailment.load(name, device=self._device))
        return judge

    def connect(self, endpoint: str | None, name: str | None) -> "ChatEndpoint":
        from agentmodels.lm import ChatEndpoint

        if not endpoint or not name:
            raise AgentModelsError("Give both an endpoint and the name of a model there, or neither.")
        self._served.append(ChatEndpoint(endpoint, name))
        self._served[-1]._begin(self._work)
        self.revisions[f"{name} (endpoint)"] = None
        return self._served[-1]

    def finish(self) -> None:
        for chat in self._served:
            chat._finish()

    def record(self, name: str, lm: "LanguageModel | EncoderDecoder | Entailment") -> None:
        if lm.revision:
            self.revisions[name] = lm.revision
            return
        # A folder is recorded by its name and weights, since its path means nothing to anyone else.
        name, weights = Path(name).resolve().name, f"weights:{lm._identity.weights()}"
        if self.revisions.setdefault(name, weights) != weights:
            self.revisions[f"{name} ({weights[8:14]})"] = weights


def _precision_of(model: Any) -> str:
    from agentmodels.lm._int8.conversion import MOST_LEFT_OUT, share_outside
    from agentmodels.lm._int8.layer import is_int8

    if is_int8(model):
        return "int8"
    if getattr(model, "is_loaded_in_4bit", False):
        # bitsandbytes passes over fused experts.
        left = share_outside(model, (each for each in model.modules() if hasattr(each, "quant_state")))
        rest = str(model.dtype).removeprefix("torch.")
        return "4bit" if left <= MOST_LEFT_OUT else f"{rest} with some layers in 4bit"
    if getattr(model, "is_quantized", False):
        return str(getattr(model.quantization_method, "value", model.quantization_method))
    return str(model.dtype).removeprefix("torch.")
