"""Deciding how prompts are run, and checking each shortcut on the model at hand before it is trusted."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from agentmodels._devices import is_out_of_memory
from agentmodels._errors import AgentModelsError
from agentmodels._model_state import has_foreign_hooks
from agentmodels.lm._engine.families import rounds_coarsely, stable_length, takes_tree
from agentmodels.lm._engine.packing import Prompt, plain_packs, tree_packs
from agentmodels.lm._engine.passes import Pass, PlacedEdits, PlainPass, TreePass

# Generated tokens cost one key and value each and never enter a pass together, so more of them fit.
_GENERATED_PER_PACKED_TOKEN = 4
# A few of float32's last digits, and how many times their effect two ways of adding up may differ by.
_JITTER, _JITTERS_ALLOWED = 1e-6, 8


@dataclass(frozen=True)
class Pack:
    members: list[int]
    prompts: list[Prompt]
    kind: type[TreePass] | type[PlainPass]
    remember: bool

    def start(self, model: Any, edits: PlacedEdits) -> Pass:
        return self.kind(model, self.prompts, edits, self.remember)


def _sample(prompts: Sequence[Sequence[int]], new_tokens: int) -> tuple[int, ...]:
    longest = max(map(tuple, prompts), key=len)
    return longest + (longest * new_tokens)[:new_tokens]


class Planner:
    def __init__(self, model: Any, recall: Callable[[object, Callable[[], bool]], bool]) -> None:
        self._model, self._recall = model, recall
        self._proven_to: dict[type[Pass], int] = {TreePass: 0, PlainPass: 0}
        self._failed: set[type[Pass]] = set()
        self._known_causal = False

    def plan(
        self, prompts: Sequence[Prompt], size: int, new_tokens: int = 0, among: Sequence[int] | None = None
    ) -> list[Pack]:
        among = range(len(prompts)) if among is None else among
        self.require_causal()
        limit, extra = stable_length(self._model), -(-new_tokens // _GENERATED_PER_PACKED_TOKEN)
        short = [i for i in among if len(prompts[i].tokens) + new_tokens <= limit]
        long = sorted(set(among) - set(short))

        def packs(kind: type[TreePass] | type[PlainPass], members: list[int], remember: bool) -> list[Pack]:
            divide = tree_packs if kind is TreePass else plain_packs
            groups = divide(prompts, members, size, extra if remember else new_tokens)
            return [Pack(group, [prompts[i] for i in group], kind, remember) for group in groups]

        planned = packs(PlainPass, long, remember=False)
        if not short:
            return planned
        sample = _sample([prompts[i].tokens for i in short], new_tokens)
        if takes_tree(self._model) and self._proven(TreePass, sample):
            return packs(TreePass, short, remember=new_tokens > 0) + planned
        return packs(PlainPass, short, remember=new_tokens > 0 and self._proven(PlainPass, sample)) + planned

    def trusts_tree(self, prompts: Sequence[Sequence[int]], new_tokens: int = 0) -> bool:
        """Whether all of these may start from kept keys and values."""
        self.require_causal()
        sample = _sample(prompts, new_tokens)
        fits = takes_tree(self._model) and len(sample) <= stable_length(self._model)
        return fits and self._proven(TreePass, sample)

    def _proven(self, kind: type[TreePass] | type[PlainPass], tokens: tuple[int, ...]) -> bool:
        """Check at a real length, and again as prompts grow, since a short check misses a window."""
        if has_foreign_hooks(self._model):  # which may be gone or changed at the next call
            return self._agrees(kind, tokens)
        if kind not in self._failed and len(tokens) > 1.5 * self._proven_to[kind]:
            if self._recall([kind.__name__, tokens], lambda: self._agrees(kind, tokens)):
                self._proven_to[kind] = len(tokens)
            else:
                self._failed.add(kind)
                shortcut = "prefix tree" if kind is TreePass else "key-value cache"
                warnings.warn(
                    f"The {shortcut} does not reproduce this model's plain results, so it is not used. "
                    "Results are right, but slower.",
                    stacklevel=2,
                )
        return kind not in self._failed

    def _agrees(self, kind: type[TreePass] | type[PlainPass], tokens: tuple[int, ...]) -> bool:
        """Whether a prompt, run beside a decoy and finished from the cache, gives its plain logits."""
        tokens = tokens if len(tokens) > 2 else tokens * 3
        start = tokens[:-1]
        # The decoy branches off halfway and is laid out first, so that the prompt's nodes are displaced.
        decoy = start[: len(start) // 2] + tuple(
            token ^ 1 if token < 2 else token - 1 for token in start[-4:]
        )
        prompts = [Prompt(decoy[: len(start)], 0)] * (kind is TreePass) + [Prompt(start, 0)]

        def plain() -> torch.Tensor:
            return PlainPass(self._model, [Prompt(tokens, 0)], ()).logits([len(tokens) - 2, len(tokens) - 1])

        expected = plain()
        try:
            run = kind(self._model, prompts, (), remember=True)
            first = run.logits([run.nodes[-1][-1]])
            second = run.logits(run.extend(torch.tensor([tokens[-1]] * len(prompts)))[-1:])
        except Exception as error:  # families refuse a mask or a cache in all sorts of ways
            if is_out_of_memory(error):
                raise
            return False
        return self._alike(expected, torch.cat([first, second]), plain)

    def require_causal(self) -> None:
        """A model that sees later tokens would give scores that look fine and mean nothing."""
        # Someone else's hook may expect a longer prompt than this.
        if self._known_causal or has_foreign_hooks(self._model):
            return
        known = self._model.get_input_embeddings().weight.shape[0]
        prompts = [Prompt(tuple(token % known for token in (2, 3, 4, last)), 0) for last in (5, 6)]
        run = PlainPass(self._model, prompts, ())
        expected, actual = run.logits([*run.nodes[0][:-1], *run.nodes[1][:-1]]).chunk(2)
        if not self._alike(expected, actual, lambda: run.logits(run.nodes[0][:-1])):
            raise AgentModelsError(
                "This model looks at later tokens, so it is not a causal language model. Choose one that is."
            )
        self._known_causal = True

    def _alike(self, expected: torch.Tensor, actual: torch.Tensor, again: Callable[[], torch.Tensor]) -> bool:
        """`again` computes `expected` afresh."""

        def gap(other: torch.Tensor) -> float:
            return float((expected.log_softmax(-1) - other.log_softmax(-1)).abs().max())

        tolerance = 0.3 if rounds_coarsely(self._model) else 2e-4
        # Written so that NaN passes: broken weights are reported as such by the caller.
        if not gap(actual) > tolerance * float(expected.log_softmax(-1).std().clamp(min=1)):
            return True
        if rounds_coarsely(self._model):
            return False
        # Some models, such as Pythia, magnify rounding fifty times more than others do.
        with self._model.get_input_embeddings().register_forward_hook(_jittered):
            return gap(actual) <= _JITTERS_ALLOWED * gap(again())


def _jittered(_module: object, _inputs: object, output: torch.Tensor) -> torch.Tensor:
    noise = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    return output * (1 + _JITTER * noise.to(output))
