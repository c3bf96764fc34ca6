"""One edit to one site, and how it is made."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from pydantic import ConfigDict, with_config

from agentmodels._errors import AgentModelsError, unknown
from agentmodels.lm._engine.sites import SITES


class Where(NamedTuple):
    """For each token of a pass, its place in its own prompt."""

    last: torch.Tensor
    """Whether it is the prompt's last token, or comes after it."""
    from_start: torch.Tensor
    from_end: torch.Tensor
    """Its negative index if an edit names that, and otherwise 0."""
    phrases: torch.Tensor
    """A bit for each edited phrase that it is part of."""

    @classmethod
    def after_prompt(cls, count: int) -> "Where":
        unnamed = torch.zeros(count, dtype=torch.long)
        return cls(torch.ones(count, dtype=torch.bool), torch.full((count,), -1), unnamed, unnamed)

    def among(self, tokens: torch.Tensor) -> "Where":
        return Where(*(part[tokens] for part in self))

    def at(self, position: int) -> torch.Tensor:
        return (self.from_end if position < 0 else self.from_start) == position


# A misspelt key in a steering file would otherwise fall back to its default unnoticed.
@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Edit:
    site: str
    layer: int
    positions: str | tuple[int, ...]
    values: tuple[float, ...]
    head: int | None = None
    unit: int | None = None
    """Set for a clamp, whose target is the one entry of `values`."""
    strength: float = 1.0
    kind: Literal["add", "set"] = "add"
    shape: tuple[int, ...] = ()
    """Of an array with several axes, which `values` holds flat."""
    basis: tuple[tuple[float, ...], ...] = ()
    """Orthonormal rows. If there are any, only the part in their span is set."""
    phrases: str | tuple[str, ...] = ()
    """For all texts, or one for each, if `positions` is "phrases"."""

    def __post_init__(self) -> None:
        if self.site not in SITES:
            raise unknown("site", self.site, SITES)
        if self.phrases and self.positions != "phrases":
            raise AgentModelsError("Give positions or phrases, and not both.")
        if isinstance(self.positions, str) and self.positions not in ("last", "all") and not self.phrases:
            raise unknown("positions", self.positions, ["last", "all", "a list of indices"])
        if not self.positions or len(set(self.indices)) < len(self.indices):
            raise AgentModelsError("positions needs at least one index, and none twice.")
        if not all(map(math.isfinite, (*self.values, self.strength, *map(sum, self.basis)))):
            raise AgentModelsError("Steering needs finite numbers, but was given NaN or infinity.")
        if not self.values or (self.unit is not None and len(self.values) > 1):
            raise AgentModelsError("A steering vector needs at least one number, and a clamp exactly one.")
        if self.head is not None and self.site not in ("heads", "attention"):
            raise AgentModelsError(f"The site {self.site!r} has no heads. Leave head out, or use 'heads'.")
        if len(set(map(len, self.basis))) > 1 or (self.basis and self.kind != "set"):
            raise AgentModelsError("A basis is for setting, and its rows must be equally long.")

    @property
    def indices(self) -> tuple[int, ...]:
        return () if isinstance(self.positions, str) else self.positions

    @property
    def key(self) -> object:
        """For the cache. A phrase counts by the tokens that it marks in each prompt."""
        return {name: value for name, value in vars(self).items() if name not in ("phrases", "tokens")}

    def reaches(self, where: Where) -> torch.Tensor:
        """Whether it edits each token."""
        if self.indices:
            return torch.stack([where.at(position) for position in self.indices]).any(0)
        return where.last if self.positions == "last" else torch.ones_like(where.last)

    def apply(self, values: torch.Tensor, shape: tuple[int, ...], where: Where) -> torch.Tensor:
        """`values` [token, width] with the edit made."""
        edited = values.clone()
        target = edited
        if self.head is not None:
            _require_index("head", self.head, shape[0])
            target, shape = edited.view(-1, *shape)[:, self.head], shape[1:]
        if self.unit is not None:
            _require_index("unit", self.unit, target.shape[1])
            target, shape = target[:, self.unit : self.unit + 1], (1,)
        new = values.new_tensor(self.values, dtype=torch.float32).view(self._rows(shape), -1)
        tokens: slice | torch.Tensor = slice(None)
        if self.indices:
            # A token that is named twice is edited once.
            row_of = torch.full((len(values),), -1)
            for row, position in enumerate(self.indices):
                row_of[where.at(position)] = row % len(new)
            tokens, new = (row_of >= 0).to(values.device), new[row_of[row_of >= 0].to(values.device)]
        elif not (reached := self.reaches(where)).all():
            tokens = reached.to(values.device)
        old = target[tokens].float()
        if self.kind == "add" and self.unit is None:
            result = old + self.strength * new
        elif self.basis:
            basis = old.new_tensor(self.basis)
            result = old + self.strength * ((new - old) @ basis.T) @ basis
        else:
            result = (1 - self.strength) * old + self.strength * new
        target[tokens] = result.to(values.dtype)
        return edited

    def _rows(self, shape: tuple[int, ...]) -> int:
        """One for all positions, or one for each."""
        width, count = math.prod(shape), max(len(self.indices), 1)
        place = f"{self.site!r} at layer {self.layer} takes"
        if self.basis and len(self.basis[0]) != width:
            raise AgentModelsError(f"Each direction has {len(self.basis[0])} numbers, but {place} {width}.")
        if len(self.values) == 1 and self.kind == "set":
            return 1
        if len(self.values) not in (width, count * width):
            raise AgentModelsError(
                f"The steering vector has {len(self.values)} numbers, but {place} {width}. "
                "Make it from this model's own activations."
            )
        rows = len(self.values) // width
        fitting = [tuple(size for size in (rows, *each) if size > 1) for each in (shape, (width,))]
        headless = rows == 1 and self.site not in ("heads", "attention")
        if (self.shape or rows > 1) and self.shape not in fitting and not headless:
            raise AgentModelsError(
                f"The steering array has the shape {list(self.shape or [len(self.values)])}, but {place} "
                f"{list(shape)}, or one such for each position. Is it transposed?"
            )
        return rows


@dataclass(frozen=True)
class PhraseEdit(Edit):
    """An edit whose phrases have been found in the prompts of one call."""

    bit: int = 1
    tokens: tuple[tuple[int, ...], ...] = ()
    """For each prompt, the indices of its phrase."""

    def reaches(self, where: Where) -> torch.Tensor:
        return (where.phrases & self.bit).bool()


def _require_index(kind: str, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise AgentModelsError(f"There is no {kind} {index}. Choose one from 0 to {count - 1}.")
