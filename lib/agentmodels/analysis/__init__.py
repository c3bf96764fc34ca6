"""Probes, intervals and figures."""

from typing import TYPE_CHECKING

from agentmodels._lazy import lazy_attributes as _lazy_attributes

__all__ = [
    "PALETTE",
    "Estimate",
    "Probes",
    "estimate",
    "fit_probes",
    "paired_difference",
    "plot_estimates",
    "plot_rows",
    "plot_simplex",
    "plot_word_z",
    "select_probe",
    "show",
    "show_dialogue",
    "show_table",
    "show_tokens",
    "split_groups",
    "word_z",
    "words_in",
]

if TYPE_CHECKING:
    from agentmodels.analysis._display import show, show_dialogue, show_table, show_tokens
    from agentmodels.analysis._intervals import Estimate, estimate, paired_difference
    from agentmodels.analysis._plots import PALETTE, plot_estimates, plot_rows, plot_simplex, plot_word_z
    from agentmodels.analysis._probes import Probes, fit_probes, select_probe
    from agentmodels.analysis._splits import split_groups
    from agentmodels.analysis._words import word_z, words_in
else:
    __getattr__ = _lazy_attributes(
        __name__,
        dict.fromkeys(["show", "show_dialogue", "show_table", "show_tokens"], "_display")
        | dict.fromkeys(["Estimate", "estimate", "paired_difference"], "_intervals")
        | dict.fromkeys(["PALETTE", "plot_estimates", "plot_rows", "plot_simplex", "plot_word_z"], "_plots")
        | dict.fromkeys(["Probes", "fit_probes", "select_probe"], "_probes")
        | dict.fromkeys(["word_z", "words_in"], "_words")
        | {"split_groups": "_splits"},
    )
