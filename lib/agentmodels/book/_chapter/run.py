"""What a notebook holds while it runs: its settings, its inputs and its findings."""

import base64
import os
import platform
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
import torch
from IPython.display import display
from numpy.typing import ArrayLike

from agentmodels._devices import resolve_device
from agentmodels._errors import AgentModelsError, unknown
from agentmodels._files import read_data_file, together
from agentmodels._progress import kernel_shell
from agentmodels.analysis._findings import Kind, Published, Role
from agentmodels.analysis._items import packed
from agentmodels.analysis._measuring import Measured, Need, current_cell, finding
from agentmodels.analysis._plots import use_book_style
from agentmodels.analysis._wording import finding_card, findings_table, is_claim, summary
from agentmodels.book._chapter.conclusion import Answer, Plan, conclude
from agentmodels.book._chapter.loaded_models import Models
from agentmodels.book._chapter.notices import conclusion_box, notice, stand_in_warning
from agentmodels.book._chapter.paper_needs import check_needs
from agentmodels.book._chapter.report import ITEMS_KEY, OUTPUT_KEY, Provenance, Report
from agentmodels.book._chapter.session import Session
from agentmodels.book._chapter.settings import (
    LAST_FINDING_VARIABLE,
    OUT_VARIABLE,
    PAPER_MODEL,
    RUNNER_FLAG,
    Settings,
)
from agentmodels.book._chapter.sizes import Sizes
from agentmodels.book._chapters import select
from agentmodels.datasets._registry import all_within_reach, registry

if TYPE_CHECKING:
    from agentmodels.automata import Score
    from agentmodels.lm import ChatEndpoint, EncoderDecoder, Entailment, LanguageModel
    from agentmodels.worlds import Streets

Data = TypeVar("Data", pd.DataFrame, "Streets")
_SKIPPED = "A quick run skips the supplement. To run it, set supplement = True, or add -p supplement true."


def start_chapter(
    chapter: str,
    *,
    profile: str = "quick",
    model: str | None = None,
    device: str = "auto",
    seed: int = 0,
    data: str = "auto",
    sizes: Mapping[str, int] | None = None,
    force: bool = False,
    supplement: bool = False,
) -> "Run":
    """Check a notebook's parameters, set the figure style, and begin its record."""
    settings = Settings(profile, model, device, seed, data, force)
    settings.check()
    use_book_style()
    return Run(chapter, settings, dict(sizes or {}), supplement or profile != "quick", Session(chapter))


class Run:
    """One run of one chapter. Get it from `start_chapter`."""

    def __init__(
        self,
        _chapter: str,
        _settings: Settings,
        _changed_sizes: dict[str, int],
        _supplement: bool,
        _session: Session,
    ) -> None:
        self._chapter, self._settings = _chapter, _settings
        self._in_book = [chapter for chapter in select() if chapter.name == _chapter]
        self.supplement: bool = _supplement
        """Whether to run the supplement: at `standard` and `paper`, or when it was asked for."""
        self._sizes = Sizes(_chapter, _settings.profile, _changed_sizes)
        self.device = resolve_device(_settings.device)
        self._started = time.monotonic()
        self._models = Models(
            _settings.device,
            _settings.precision_on(self.device.type),
            [_chapter, asdict(_settings), repr(_changed_sizes)],
        )
        self._datasets: dict[str, dict[str, object]] = {}
        self._data = _settings.data
        self._data_notes: list[str] = []
        self._findings: dict[str, Measured] = {}
        self._untested: dict[str, str] = {}
        self._session = _session

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator of its own for each purpose, so that running a cell twice gives the same result."""
        return np.random.default_rng([self._settings.seed, *purpose.encode()])

    def sizes(self, **by_profile: tuple[int, int, int]) -> SimpleNamespace:
        """From name=(quick, standard, paper), this run's sizes, with the `sizes` parameter applied."""
        return self._sizes.choose(by_profile)

    def paper_needs(
        self,
        *,
        gpu_gb: float,
        ram_gb: float,
        disk_gb: float,
        hours: float,
        untrained_copy: bool = False,
        tuned_copy: bool = False,
    ) -> None:
        """Declare, in plain numbers, what `paper` takes beside the model. A run that cannot fit is refused.

        An untrained copy of the model is kept in RAM, and a tuned one is loaded with `for_tuning`.
        """
        # The runner has done this for all its chapters, before the first.
        if (
            self._settings.profile == "paper"
            and (shell := kernel_shell())
            and not os.environ.get(RUNNER_FLAG)
        ):
            given = shell.user_ns | {"sizes": self._sizes.changed()}
            check_needs(self._in_book, self._settings, given, print)

    def check_model(self, small: str, need: str, paper: str = PAPER_MODEL) -> None:
        """Refuse now the model that `load_model` would give, if it lacks a site or cannot have "tuning"."""
        if note := self._models.check(self._model_name(small, paper), need):
            self._show(notice(note, warning=True), note)

    def _model_name(self, small: str, paper: str) -> str:
        return str(self._settings.model or (paper if self._settings.profile == "paper" else small))

    def load_model(
        self, small: str, paper: str = PAPER_MODEL, *, for_tuning: bool = False
    ) -> "LanguageModel":
        """The model that the reader asked for, or else the profile's default.

        `for_tuning` never loads it in int8. Unless a precision was asked for, it takes four bits where there
        is CUDA and bitsandbytes.
        """
        four_bit = for_tuning and self._settings.tunes_in_four_bits(self.device.type)
        self._models.to_tune |= {self._model_name(small, paper)} if for_tuning else set()
        return self._models.load(self._model_name(small, paper), four_bit)

    def load_chat(
        self, small: str, endpoint: str | None, endpoint_model: str | None
    ) -> "LanguageModel | ChatEndpoint":
        """The endpoint if one is given, or else what `load_model` gives. Both have `reply` and `choose`."""
        if not endpoint and not endpoint_model:
            return self.load_model(small)
        return self._models.connect(endpoint, endpoint_model)

    def load_other(
        self, name: str | None, endpoint: str | None = None
    ) -> "LanguageModel | ChatEndpoint | Entailment":
        """A second model, whatever the `model` setting is: from the endpoint if one is given.

        A classifier that has a class named "entailment" comes as an `Entailment`.
        """
        return self._models.load_any(name) if name and not endpoint else self._models.connect(endpoint, name)

    def output(self, name: str) -> Path:
        """Where to save a file that the chapter makes: under generated/, beside findings/."""
        return Path(os.environ.get(OUT_VARIABLE, "")) / "generated" / name

    def load_encoder_decoder(self, name: str) -> "EncoderDecoder":
        from agentmodels.lm import EncoderDecoder

        loaded = EncoderDecoder.load(name, device=str(self.device))
        self._models.record(str(name), loaded)
        return loaded

    def dataset(self, loader: Callable[..., Data], *arguments: str) -> Data:
        """Call one of `am.datasets`' loaders, and record what it gave.

        With `data="auto"`, a run has either the published data or the stand-ins, and never some of each.
        """
        if self._data == "auto":
            named = {name for chapter in self._in_book for name in chapter.loaders}
            self._data = "auto" if all_within_reach(sorted(named & registry().keys())) else "builtin"
        data = self._record_data(loader(*arguments, data=self._data))
        self._data = "builtin" if any(each["stand_in"] for each in self._datasets.values()) else "published"
        return data

    def own_dataset(self, reader: Callable[[str], Data], path: str) -> Data:
        """Read the user's file with one of `am.datasets`' readers. No published figure is then shown.

        Its texts are made `literal`, so that none becomes a control token.
        """
        data = reader(path)
        if isinstance(data, pd.DataFrame):
            for column in data.select_dtypes(["object", "string"]).columns.difference(["route"]):
                data[column] = data[column].map(_literal)
            for note in data.attrs.get("notes", ()):
                self._show(notice(note, warning=True), note)
                self._data_notes += [note] * (note not in self._data_notes)
        return self._record_data(data)

    def _record_data(self, data: Data) -> Data:
        source = dict(data.attrs["source"] if isinstance(data, pd.DataFrame) else data._source)
        name = source.pop("name")
        if source["stand_in"] and name not in self._datasets:
            self._show(notice(warning := stand_in_warning([name]), warning=True), warning)
        self._datasets[name] = source
        return data

    def finding(
        self,
        id: str,
        claim: str,
        outcomes: ArrayLike,
        *,
        kind: Kind,
        controls: Mapping[str, ArrayLike],
        against: str | Sequence[str] | None = None,
        margin: float | None = None,
        groups: ArrayLike | None = None,
        unit: str = "%",
        needs: Iterable[Need] = (),
        role: Role = "claim",
        quantity: str = "",
        counts: str = "",
        stimuli: ArrayLike | None = None,
        responses: ArrayLike | None = None,
        supplement: bool = False,
    ) -> Measured:
        """As `am.finding`, and also record and display it. One in nats has the models' noise as its floor.

        The `stimuli` are saved, so other people's texts go by their ids. A finding of the `supplement` is a
        description or a check, and is displayed by `show_supplement`.
        """
        found = finding(
            id, claim, outcomes, kind=kind, controls=controls, against=against, margin=margin,
            groups=groups, unit=unit, needs=needs, role=role, quantity=quantity, counts=counts,
            stimuli=stimuli, responses=responses, floor=self._models.noise_floor if unit == "nats" else 0.0,
        )  # fmt: skip
        if supplement and is_claim(found):
            raise AgentModelsError(
                f"{id}: a claim belongs in the main line. Make it a description or a check."
            )
        found = self._findings[id] = replace(found, published=self._published(id), supplement=supplement)
        if not supplement:
            self._show(finding_card(found), summary(found))
        if id == os.environ.get(LAST_FINDING_VARIABLE):
            self.finish()
            # papermill takes this for a clean end. IPython would add advice on how to quit.
            warnings.filterwarnings("ignore", "To exit: use")
            raise SystemExit(0)
        return replace(found, _shown_by_cell=current_cell())

    def scored_finding(
        self,
        id: str,
        claim: str,
        score: "Score",
        *,
        kind: Kind,
        controls: Mapping[str, "Score"],
        against: str | Sequence[str] = (),
        needs: Iterable[Need] = (),
        role: Role = "claim",
        quantity: str = "",
        margin: float | None = None,
        supplement: bool = False,
    ) -> Measured | None:
        """`finding` for the metrics of `automata`, on the trials that the deciding controls used too.

        With no such trial, nothing is recorded or returned. Each trial's prefixes are saved as its stimulus.
        """
        deciding = [against] if isinstance(against, str) else list(against)
        for name in deciding:
            if name not in controls:
                raise unknown("deciding control", name, controls)
            if not np.array_equal(score.groups, controls[name].groups):
                raise AgentModelsError(f"{id}: the deciding control must come from the same trials and seed.")
        used = ~np.isnan(score.outcomes + sum(controls[name].outcomes for name in deciding))
        if not used.any():
            self._findings.pop(id, None)
            self._untested[id] = claim
            text = f"Not tested, since no trial could be used: {claim}"
            self._show(notice(text, warning=True), text)
            return None
        levels: dict[str, ArrayLike] = {name: other.value for name, other in controls.items() if other.used}
        levels |= {name: controls[name].outcomes[used] for name in deciding}
        return self.finding(
            id, claim, score.outcomes[used], kind=kind, against=against, controls=levels,
            groups=score.groups[used], needs=needs, role=role, quantity=quantity, margin=margin,
            counts="independent trials", supplement=supplement,
            stimuli=np.array(score._given, dtype=object)[used] if score._given else None,
        )  # fmt: skip

    def show_supplement(self) -> None:
        """End the supplement with the table of its findings, and say if it was skipped."""
        if not self.supplement:
            self._show(notice(_SKIPPED), _SKIPPED)
        # A file of the reader's may call for one of its tests.
        if found := [each for each in self._findings.values() if each.supplement]:
            self._show(findings_table(found, anchored=True), "\n".join(map(summary, found)))

    def finish(self, *, conclusion: Plan | None = None, answer: Answer | None = None) -> None:
        """Display the conclusion and the main line's findings, and save all with their items under findings/.

        `conclusion` maps two to five findings' ids to a sentence for each verdict, with blanks such as
        {value}. It opens with the `answer`: the ids of the "claims" that decide the chapter's question, and a
        clause each for "yes" and "no". In a notebook that did not run from top to bottom, nothing is saved.
        """
        path = Path("findings") / f"{self._chapter}.json"
        if objection := self._session.objection(self._findings, path):
            self._show(notice(objection, warning=True), objection)
            return
        said = None
        if conclusion is not None or answer is not None:
            # Only a quick run can be told that a standard one has enough.
            chapters = self._in_book if self._settings.profile == "quick" else []
            edition = [each.edition_findings for each in chapters if each.edition_findings.exists()]
            published = [found for file in edition for found in Report.load(file).findings]
            said = conclude(conclusion or {}, self._findings, self._untested, answer, published)
        # Asked again, since other data may have been loaded after a finding was recorded.
        findings = [
            replace(found._stored(), published=self._published(id)) for id, found in self._findings.items()
        ]
        report = Report(self._provenance(), findings, said)
        items = packed({id: found._items for id, found in self._findings.items()})
        carried: dict[str, object] = {OUTPUT_KEY: report.to_json()}
        if os.environ.get(RUNNER_FLAG):
            carried[ITEMS_KEY] = base64.b64encode(items).decode()
        else:
            with together(path.parent, self._chapter) as staged:
                report.save(staged / path.name, items)
        self._session.saved(report.run)
        self._models.finish()
        if said:
            self._show(conclusion_box(said), said)
        main = [found for found in findings if not found.supplement]
        self._show(findings_table(main), "\n".join(f"{found.id}: {found.state}" for found in main), carried)

    def _show(self, html: str, text: str, metadata: dict[str, object] | None = None) -> None:
        display({"text/html": html, "text/plain": text}, metadata=metadata, raw=True)

    def _provenance(self) -> Provenance:
        libraries = ("agentmodels", "numpy", "scikit-learn", "torch", "transformers")
        return Provenance(
            self._settings.profile,
            self._settings.seed,
            ", ".join(self._models.revisions) or None,
            ", ".join(filter(None, self._models.revisions.values())) or None,
            device=torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else self.device.type,
            datasets=self._datasets,
            stand_in_data=any(source["stand_in"] for source in self._datasets.values()),
            versions={"python": platform.python_version()} | {name: version(name) for name in libraries},
            seconds=round(time.monotonic() - self._started, 1),
            changed_sizes=self._sizes.changed(),
            precision=self._models.precision(),
            notes=self._models.notes() + self._data_notes,
        )

    def published_table(self, table: str) -> list[dict[str, str | float]]:
        """The rows of one of this chapter's published tables, or none if the data is not the paper's."""
        tables = read_data_file("published_tables.toml").get(self._chapter, {})
        if table not in tables:
            raise unknown("published table", table, tables)
        return list(tables[table]) if self._on_published_data() else []

    def _published(self, id: str) -> Published | None:
        figure = read_data_file("published.toml").get(self._chapter, {}).get(id)
        return Published(**figure) if figure and self._on_published_data() else None

    def _on_published_data(self) -> bool:
        return not any(source["stand_in"] or source.get("own") for source in self._datasets.values())


def _literal(cell: object) -> object:
    from agentmodels.lm import literal

    if isinstance(cell, tuple):
        return tuple(map(_literal, cell))
    return literal(cell) if isinstance(cell, str) else cell
