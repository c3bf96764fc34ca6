"""What a run says of itself: what ran, on which data, and what it found."""

import re
from collections.abc import Iterable

from agentmodels.analysis._html import block, escape
from agentmodels.book._chapter.report import Provenance


def conclusion_box(conclusion: str) -> str:
    style = "border-left:4px solid #0072B2;background:#0072B21A;padding:.6em .9em;margin:.6em 0"
    # A conclusion with no answer has its sentences on one line.
    answer, *parts = conclusion.splitlines()
    if not parts:
        answer, parts = "", re.split(r"(?<=\.) (?=[A-Z“])", conclusion)
    lead = f'<p style="margin:.3em 0;font-size:1.1em">{escape(answer)}</p>' * bool(answer)
    items = "".join(f"<li>{escape(part)}</li>" for part in parts)
    listed = f'<ul style="margin:.3em 0 0;padding-left:1.2em">{items}</ul>'
    return block(f"<b>What this run found</b>{lead}{listed}", style)


def stand_in_warning(datasets: Iterable[str]) -> str:
    return (
        f"Built-in stand-in data replaces {' and '.join(datasets)}. It is generated from model-written "
        "phrases, so the results show how the method works and cannot be compared with any published figure."
    )


def notice(text: str, *, warning: bool = False) -> str:
    colour = "#E69F00" if warning else "#888888"
    return block(
        escape(text), f"border-left:4px solid {colour};background:{colour}1A;padding:.5em .8em;margin:.6em 0"
    )


def provenance_text(run: Provenance, opening: str = "The stored results come from") -> str:
    device = {"cpu": "a CPU", "mps": "an Apple GPU"}.get(run.device, run.device)
    model = f", with {run.model}" if run.model else ""
    if run.precision != "float32":
        # Only causal models have a choice of precision, so among several it need not be that of all.
        several = ", " in (run.model or "")
        model += f" (causal models in {run.precision})" if several else f" in {run.precision}"
    version = f" of agentmodels {run.versions['agentmodels']}" if "agentmodels" in run.versions else ""
    changed = ", ".join(f"{name} = {value}" for name, value in run.changed_sizes.items())
    text = f"{opening} a {run.profile} run{version} on {device}{model}, seed {run.seed}."
    text += f" Sizes were changed: {changed}." if changed else ""
    own = [name for name, source in run.datasets.items() if source.get("own")]
    text += f" The data is from {' and '.join(own)}." if own else ""
    text += "".join(f" {note}" for note in run.notes)
    return text + (" Its samples are small, so expect wide intervals." if run.profile == "quick" else "")
