"""What the paper profile will need, shown and checked before it starts."""

from collections.abc import Callable, Mapping
from typing import Any

from agentmodels.book._chapter.settings import PAPER_MODEL, Settings, loading_options

_DECIDES_NO_NUMBER = True


def check_estimates(
    sizes: Mapping[str, Mapping[str, int]],
    settings: Settings,
    parameters: Mapping[str, Any],
    show: Callable[[str], None],
    *,
    here: bool = True,
) -> None:
    """`sizes` are by chapter. Unless `here`, the machine is the one that the profile names."""
    from agentmodels.book._costs.budget import Machine, cost_of, require_fit, table
    from agentmodels.book._costs.chapters import COSTS
    from agentmodels.book._costs.networks import Pretrained

    machine = Machine.here(settings.device) if here else Machine(gpu=24e9, ram=32e9)
    device = "cuda" if machine.gpu else "cpu"
    precision = settings.precision_on(device)
    lm = Pretrained(settings.model or PAPER_MODEL, **loading_options(precision))
    costs = {
        name: cost_of(name, own, lm, parameters, settings.tunes_in_four_bits(device))
        for name, own in sizes.items()
        if name in COSTS
    }
    if costs:
        show(table(costs))
        require_fit(costs, machine)
