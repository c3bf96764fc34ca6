"""A digest of everything about a network that decides its results."""

import transformers
from torch import nn

from agentmodels._cache import code_version, digest
from agentmodels._model_state import state_of

_KNOWN_HOMES = ("torch.", "transformers.", "agentmodels.nets.")


def identity(net: nn.Module) -> str | None:
    """None for a network with code of the user's own, whose edits no digest would notice."""
    homes = [type(module).__module__ for module in net.modules()]
    if not all(home.startswith(_KNOWN_HOMES) for home in homes) or (state := state_of(net)) is None:
        return None
    weights = list(net.parameters())
    frozen = [not weight.requires_grad for weight in weights]
    return digest(state, frozen, transformers.__version__, weights[0].device.type, code_version("nets"))
