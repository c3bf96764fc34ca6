"""The places in a model that can be read or steered: finding them, and hooking them for one pass."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
from torch import nn

from agentmodels._errors import AgentModelsError, unknown

SITES = ("residual", "heads", "attention", "neurons")
_ATTENTION_OUTPUT = re.compile(r"\w*(attn|attention)(\.attention)?\.(o_proj|out_proj|c_proj|dense|wo)")
_MLP_OUTPUT = re.compile(r"((mlp|ffn|feed_forward)\.)?(down_proj|c_proj|fc2|fc_out|dense_4h_to_h|w2)")


@dataclass(frozen=True)
class Site:
    """One layer's share of a site: a module, and whether its input or its output is meant."""

    name: str
    module: nn.Module
    is_input: bool
    heads: int | None

    def shape(self, width: int) -> tuple[int, ...]:
        """The head size comes from the tensor: the model's width / heads is wrong for Qwen3 and Gemma."""
        if self.heads is None:
            return (width,)
        if width % self.heads:
            raise AgentModelsError(
                f"{self.name} cannot be cut into {self.heads} equal parts. Use site='heads'."
            )
        return (self.heads, width // self.heads)


class Sites:
    def __init__(self, model: Any) -> None:
        self._config = model.config.get_text_config()
        self._model = model
        self._stack: tuple[str, nn.ModuleList] | None = None

    def blocks(self) -> tuple[str, nn.ModuleList]:
        """The search walks the whole model, so it is repeated only if the list has moved."""
        with suppress(AttributeError):
            if self._stack and self._model.get_submodule(self._stack[0]) is self._stack[1]:
                return self._stack
        self._stack = self._search()
        return self._stack

    def _search(self) -> tuple[str, nn.ModuleList]:
        modules: dict[str, nn.Module] = dict(self._model.named_modules())
        stacks = [(name, module) for name, module in modules.items() if isinstance(module, nn.ModuleList)]
        depth = getattr(self._config, "num_hidden_layers", None)
        stacks = [pair for pair in stacks if len(pair[1]) == depth] or stacks
        if not stacks:
            raise AgentModelsError(
                "This model has no list of layers to read or steer. It can still be scored."
            )
        return max(
            stacks, key=lambda pair: sum(map(torch.numel, [*pair[1].parameters(), *pair[1].buffers()]))
        )

    @property
    def depth(self) -> int:
        return len(self.blocks()[1])

    def find_all(self, site: str, layers: Iterable[int] | None) -> list[Site]:
        if isinstance(layers, Integral):
            raise AgentModelsError(f"layers must be a list. For one layer, write layers=[{layers}].")
        return [self.find(site, layer) for layer in (self.layers(site) if layers is None else layers)]

    def layers(self, site: str) -> list[int]:
        """Those that can be read together."""
        stack, blocks = self.blocks()
        found = {n: self._in_block(site, f"{stack}.{n}", block) for n, block in enumerate(blocks)}
        kinds = {
            n: ("linear_attn" in place.name, place.heads, _width(place))
            for n, place in found.items()
            if place
        }
        if not kinds:
            experts = site == "neurons" and any("expert" in name for name, _ in blocks.named_modules())
            raise AgentModelsError(
                f"This {self._config.model_type} model has no site {site!r}"
                + (", since a mixture of experts gives each token other neurons" if experts else "")
                + ". Choose another model, or use site='residual'."
            )
        counts = Counter(kinds.values())
        chosen = max(counts, key=lambda kind: (not kind[0], counts[kind]))
        return [n for n, kind in kinds.items() if kind == chosen]

    def skipped(self, site: str) -> str:
        """A sentence on the layers that `layers` leaves out, if there are any."""
        left = sorted(set(range(self.depth)) - set(self.layers(site)))
        return (
            f"Layers whose {site!r} site is missing or of another kind or shape are skipped: "
            f"{', '.join(map(str, left))}."
            if left
            else ""
        )

    def find(self, site: str, layer: int) -> Site:
        stack, blocks = self.blocks()
        if not isinstance(layer, Integral) or not -len(blocks) <= layer < len(blocks):
            raise AgentModelsError(
                f"There is no layer {layer!r}. This model has layers 0 to {len(blocks) - 1}."
            )
        layer = int(layer) % len(blocks)
        if found := self._in_block(site, f"{stack}.{layer}", blocks[layer]):
            return found
        raise AgentModelsError(
            f"Layer {layer} of this {self._config.model_type} model has no site {site!r}. "
            "Choose other layers, or use site='residual'."
        )

    def _in_block(self, site: str, place: str, block: nn.Module) -> Site | None:
        if site not in SITES:
            raise unknown("site", site, SITES)
        if site == "residual":
            return Site(place, block, is_input=False, heads=None)
        pattern = _MLP_OUTPUT if site == "neurons" else _ATTENTION_OUTPUT
        for name, module in block.named_modules():
            if pattern.fullmatch(name):
                owner = block.get_submodule(name.rpartition(".")[0])
                heads = None if site == "neurons" else self._heads(owner, module)
                return Site(f"{place}.{name}", module, is_input=site != "attention", heads=heads)
        return None

    def _heads(self, attention: nn.Module, projection: nn.Module) -> int:
        """The layer's own count, which in a hybrid model is not the configuration's."""
        sizes = (getattr(attention, name, None) for name in ("head_v_dim", "v_head_dim", "head_dim"))
        size, width = next(filter(None, sizes), None), getattr(projection, "in_features", None)
        return int(width // size if width and size else self._config.num_attention_heads)


def _width(site: Site) -> int | None:
    return getattr(site.module, "in_features", None) if site.is_input else None


def with_first(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """A module's inputs or output, with the first tensor changed."""
    if isinstance(value, tuple | list):
        return type(value)([with_first(value[0], change), *value[1:]])
    return change(value)


@contextmanager
def visiting(site: Site, tokens: int, visit: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[None]:
    """Pass the site's values, as [token, width], through `visit`. A site that never runs is an error."""
    calls = 0

    def through(value: torch.Tensor) -> torch.Tensor:
        nonlocal calls
        calls += 1
        # OPT hands its MLP a 2-D tensor, with batch and position already merged.
        if calls > 1 or value.ndim not in (2, 3) or value.shape[:-1].numel() != tokens:
            raise AgentModelsError(
                f"{site.name} does not give one vector for each token. Choose another site."
            )
        return visit(value.reshape(tokens, -1)).reshape(value.shape)

    if site.is_input:
        handle = site.module.register_forward_pre_hook(lambda _, inputs: with_first(inputs, through))
    else:
        handle = site.module.register_forward_hook(lambda _, __, output: with_first(output, through))
    with handle:
        yield
    if not calls:
        raise AgentModelsError(f"This model never calls {site.name}. Use site='residual'.")
