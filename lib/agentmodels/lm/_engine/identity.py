"""A digest of everything about a model that decides its results."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar, cast

import torch

from agentmodels._cache import code_version, digest
from agentmodels._model_state import has_foreign_hooks, home_of, state_of
from agentmodels.lm._engine.families import is_offloaded

Result = TypeVar("Result")


@dataclass
class Seal:
    """On weights that the library made or loaded. It is whole until someone else can reach them."""

    broken: bool = False


class Identity:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.seal: Seal | None = None
        self._under_seal: dict[str, Any] = {}

    def handed_out(self) -> Any:
        """The model, for someone who may change it in any way."""
        if self.seal:
            self.seal.broken = True
        return self._model

    def weights(self) -> str:
        return self._once_if_sealed(self._weights)

    def current(self) -> str | None:
        """For the cache on disk. None where results must not be kept there."""
        return None if self.seal and self.seal.broken else self.state()

    def state(self) -> str | None:
        """None where results depend on what cannot be seen: hooks, others' code, or weights on disk."""
        model = self._model
        if has_foreign_hooks(model) or is_offloaded(model):
            return None
        state, device = self._once_if_sealed(self._digest), model.device.type
        lowered = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        return state and digest(state, device, lowered and str(torch.get_autocast_dtype(device)))

    def _once_if_sealed(self, compute: Callable[[], Result]) -> Result:
        """Hashing every weight is slow, and under a whole seal once is enough."""
        if not self.seal or self.seal.broken:
            return compute()
        if compute.__name__ not in self._under_seal:
            self._under_seal[compute.__name__] = compute()
        return cast(Result, self._under_seal[compute.__name__])

    def _weights(self) -> str:
        return digest({name: t for name, t in self._model.state_dict().items() if not t.is_meta})

    def _digest(self) -> str | None:
        if (state := state_of(self._model)) is None:
            return None
        homes = {home_of(type(module)) for module in self._model.modules()}
        return digest(state, [version(name) for name in sorted(homes)], code_version("lm"))
