"""Running one pack through the model, as a prefix tree or as a plain batch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from transformers import DynamicCache

from agentmodels._model_state import has_foreign_hooks
from agentmodels.lm._engine.direct import own_pass
from agentmodels.lm._engine.edits import Edit, Where
from agentmodels.lm._engine.families import cache_keyword, input_device, tree_mask
from agentmodels.lm._engine.packing import Prompt, Tree
from agentmodels.lm._engine.sites import Site, visiting

PlacedEdits = Sequence[tuple[Site, Edit]]


class _AllRead(Exception):
    """Ends a forward pass once the last layer wanted has run."""


class Forward:
    """One call of the model on `inputs`, with edits in place. Tokens are numbered as the model sees them."""

    where: Where
    inputs: dict[str, Any]

    def __init__(self, model: Any, edits: PlacedEdits, remember: bool) -> None:
        self.model, self.edits = model, edits
        self.keyword = cache_keyword(model) if remember else None
        self.memory: Any = None

    def _attach_edits(self, hooks: ExitStack) -> None:
        def apply(site: Site, edit: Edit, values: torch.Tensor) -> torch.Tensor:
            return edit.apply(values, site.shape(values.shape[1]), self.where)

        for site, edit in self.edits:
            hooks.enter_context(visiting(site, len(self.where.last), partial(apply, site, edit)))

    def _call(self) -> Any:
        inputs = {
            name: value.to(input_device(self.model)) if isinstance(value, torch.Tensor) else value
            for name, value in self.inputs.items()
        }
        with own_pass():
            if self.keyword is None:
                return self.model(**inputs, use_cache=False)
            output = self.model(**inputs, use_cache=True, **{self.keyword: self.memory})
        self.memory = output.get(self.keyword)
        return output

    def read(self, sites: Sequence[Site], wanted: Sequence[int]) -> list[torch.Tensor]:
        """For each site, float32 [wanted, width] on the CPU."""
        found: dict[int, torch.Tensor] = {}

        def keep(index: int, values: torch.Tensor) -> torch.Tensor:
            found[index] = values[list(wanted)].float()
            if len(found) == len(sites):
                raise _AllRead
            return values

        with suppress(_AllRead), ExitStack() as hooks:
            self._attach_edits(hooks)
            for index, site in enumerate(sites):
                hooks.enter_context(visiting(site, len(self.where.last), partial(keep, index)))
            self._call()
        return [found[index].cpu() for index in range(len(sites))]

    def logits(self, wanted: Sequence[int]) -> torch.Tensor:
        """float32 [wanted, vocabulary].

        Rows are dropped on their way into the output head, so the model still applies its own scaling
        or capping afterwards.
        """
        narrowed = False

        def narrow(_: object, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...] | None:
            nonlocal narrowed
            if inputs[0].ndim != 3 or inputs[0].shape[:2] != self.inputs["input_ids"].shape:
                return None
            narrowed = True
            return (inputs[0].flatten(0, 1)[list(wanted)][None], *inputs[1:])

        with ExitStack() as hooks:
            if (head := self.model.get_output_embeddings()) is not None and not has_foreign_hooks(head):
                hooks.enter_context(head.register_forward_pre_hook(narrow))
            self._attach_edits(hooks)
            logits: torch.Tensor = self._call().logits.flatten(0, 1)
        return (logits if narrowed else logits[list(wanted)]).float()


class Pass(Forward, ABC):
    """A pack of prompts."""

    nodes: list[list[int]]
    """For each prompt, the number of each of its tokens."""

    @abstractmethod
    def extend(self, tokens: torch.Tensor) -> list[int]:
        """Append a token to each prompt, and return the numbers that the next pass gives them."""


class TreePass(Pass):
    def __init__(
        self, model: Any, prompts: Sequence[Prompt], edits: PlacedEdits, remember: bool = False
    ) -> None:
        super().__init__(model, edits, remember)
        # Built without the model's config, so that it keeps every key: windows are the mask's business.
        self.memory = DynamicCache() if remember else None
        tree = Tree(prompts)
        self.nodes, self.where = tree.nodes, tree.where
        self._positions = tree.positions
        self._tips_see = tree.sees[[nodes[-1] for nodes in tree.nodes]]
        self._set_inputs(tree.tokens, tree.sees, tree.positions)

    def _set_inputs(self, tokens: torch.Tensor, sees: torch.Tensor, positions: torch.Tensor) -> None:
        mask = tree_mask(self.model, sees, positions, self._positions)
        self.inputs = {"input_ids": tokens[None], "position_ids": positions[None], "attention_mask": mask}

    def extend(self, tokens: torch.Tensor) -> list[int]:
        positions = self._tips_see.sum(1)
        self._positions = torch.cat([self._positions, positions])
        self._tips_see = torch.cat([self._tips_see, torch.eye(len(tokens), dtype=torch.bool)], dim=1)
        self.where = Where.after_prompt(len(tokens))
        self._set_inputs(tokens, self._tips_see, positions)
        return list(range(len(tokens)))


class PlainPass(Pass):
    """Prompts of one length. Without a cache, `extend` has the model read them again from the start."""

    def __init__(
        self, model: Any, prompts: Sequence[Prompt], edits: PlacedEdits, remember: bool = False
    ) -> None:
        super().__init__(model, edits, remember)
        self._tokens = torch.tensor([prompt.tokens for prompt in prompts])
        self._marks = torch.tensor([prompt.path for prompt in prompts])[..., 1:]
        self._set_inputs(0)

    def _set_inputs(self, start: int) -> None:
        tokens = self._tokens[:, start:].contiguous()
        self.nodes = torch.arange(tokens.numel()).view(tokens.shape).tolist()
        last, from_end, bits = self._marks[:, start:].flatten(0, 1).T
        self.where = Where(
            last.bool(), torch.arange(start, self._tokens.shape[1]).repeat(len(tokens)), from_end, bits
        )
        self.inputs = {"input_ids": tokens}

    def extend(self, tokens: torch.Tensor) -> list[int]:
        self._tokens = torch.cat([self._tokens, tokens[:, None]], dim=1)
        self._marks = torch.cat([self._marks, torch.tensor([1, 0, 0]).expand(len(tokens), 1, 3)], dim=1)
        self._set_inputs(0 if self.memory is None else self._tokens.shape[1] - 1)
        return [nodes[-1] for nodes in self.nodes]
