"""Models × seeds × chapters, in turn or on a cluster. What is done is recorded, and not done again."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agentmodels._cache import digest
from agentmodels._errors import AgentModelsError, unknown
from agentmodels._files import replacing, together, write_text
from agentmodels._progress import say
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapter.settings import Settings
from agentmodels.book._chapters import Chapter, holding, select
from agentmodels.book._runner.execute import require_estimates_fit, require_room, spare_edits
from agentmodels.book._runner.parameters import parse
from agentmodels.book._sweep.cluster import Cluster
from agentmodels.book._sweep.record import SweepRecord, SweptRun, folder_name, record_in, short_digest
from agentmodels.book._sweep.subjects import Subject, find_subjects, served
from agentmodels.book._sweep.tasks import File, Outcome, Task, perform
from agentmodels.lm._chat.journal import keeps_replies


@dataclass(frozen=True)
class _Planned:
    chapter: Chapter
    model: Subject | None
    task: Task
    key: str
    own_data: str
    """A folder's name for the user's files, if it is given any."""

    def __str__(self) -> str:
        model = f", {self.model.name}" if self.model else ""
        return f"{self.chapter.name}{model}, seed {self.task.settings.seed}"

    def folder_in(self, out: Path) -> Path:
        model = folder_name(self.model.name) if self.model else "_no_model"
        return out / "sweep" / model / self.own_data / f"seed-{self.task.settings.seed}"


def sweep(
    names: Sequence[str],
    models: Sequence[str],
    seeds: Sequence[int],
    settings: Settings,
    pairs: Sequence[tuple[str, str]],
    out: Path,
    cluster: Cluster | None,
) -> list[str]:
    """Check everything that can be checked first. Returns the runs that failed."""
    ends = _last_findings(names, {name for name, _ in pairs})
    chapters = select(list(ends))
    if clash := {name for name, _ in pairs} & {field.name for field in fields(settings)}:
        raise AgentModelsError(f"In a sweep, {min(clash)} is set by its own option, and not by -p.")
    given = parse(pairs, chapters)
    for seed in seeds:
        # Only a worker can tell what devices it has.
        replace(replace(settings, device="cpu", force=True) if cluster else settings, seed=seed).check()
    with holding(out):
        record, failed = SweepRecord.load(record_in(out)), []
        found, attempt = find_subjects(models, record), _attempt(out)
        for model in [] if cluster else found:
            require_room(replace(settings, model=model.source))
            require_estimates_fit(chapters, replace(settings, model=model.source), given)
        planned = [
            _plan(chapter, model, replace(settings, seed=seed), given, ends.get(chapter.name), attempt)
            for chapter in chapters
            for seed in dict.fromkeys(seeds)
            for model in _subjects_of(chapter, found, given, record)
        ]
        earlier = [run.model for run in sorted(record.runs, key=lambda run: run.order)]
        order = list(dict.fromkeys([*earlier, *(plan.model and plan.model.name for plan in planned)]))
        # The published data may be within reach this time.
        done = {
            run.key for run in record.runs if settings.data == "builtin" or not run.report.run.stand_in_data
        }
        left = [plan for plan in planned if plan.key not in done]
        say(f"{len(planned)} runs, of which {len(planned) - len(left)} are done already")
        tasks = [plan.task for plan in left]
        outcomes = cluster.results(perform, tasks, settings.device) if cluster and left else _in_turn(left)
        for number, result in outcomes:
            plan, outcome = left[number], Outcome(result, {}) if isinstance(result, str) else result
            _keep(outcome, plan.chapter, plan.folder_in(out))
            if isinstance(outcome.report, str):
                say(f"FAILED {plan}: {outcome.report}")
                failed.append(f"({plan})")
                continue
            run = SweptRun(plan.chapter.name, None, None, plan.key, outcome.report)
            if who := plan.model:
                place = order.index(who.name)
                run = replace(run, model=who.name, parameters=who.parameters, origin=who.origin, order=place)
            record = record.including(run)
            record.save(record_in(out))
            say(f"Done: {plan}, with {len(outcome.report.findings)} findings")
            last, ids = plan.task.last_finding, [found.id for found in outcome.report.findings]
            if last and last not in ids:
                say(f"It ran to its end. {unknown('finding', last, ids)}")
        if not failed:
            _unfinished(out).unlink()
    return failed


def _unfinished(out: Path) -> Path:
    return record_in(out).with_name(".unfinished")


def _attempt(out: Path) -> str:
    """The same from the start of a sweep until all its runs have succeeded."""
    if not _unfinished(out).exists():
        write_text(_unfinished(out), uuid.uuid4().hex)
    return _unfinished(out).read_text()


def _in_turn(planned: Sequence[_Planned]) -> Iterator[tuple[int, Outcome]]:
    for number, plan in enumerate(planned):
        say(f"[{number + 1}/{len(planned)}] {plan}")
        yield number, perform(plan.task)


def _last_findings(names: Sequence[str], given: set[str]) -> dict[str, str | None]:
    """From CHAPTER or CHAPTER:FINDING. A finding is checked against the edition's, if it would have those."""
    ends = {name.partition(":")[0]: name.partition(":")[2] or None for name in names}
    if len(ends) < len(set(names)):
        raise AgentModelsError("Name each chapter once, with the last finding that you want of it.")
    for chapter in select(list(ends)):
        as_published = chapter.edition_findings.exists() and not given & chapter.parameters.keys() - {"sizes"}
        if (last := ends.get(chapter.name)) and as_published:
            known = [finding.id for finding in Report.load(chapter.edition_findings).findings]
            if last not in known:
                raise unknown("finding", last, known)
    return ends


def _subjects_of(
    chapter: Chapter, local: Sequence[Subject], given: dict[str, Any], record: SweepRecord
) -> Sequence[Subject | None]:
    """Whose results the chapter's would be. With an endpoint, they are not those of any --model."""
    if "endpoint" in chapter.parameters and (url := given.get("endpoint")):
        if not (name := given.get("endpoint_model")):
            raise AgentModelsError("Give -p endpoint_model NAME with the endpoint.")
        found = [served(url, name, each) for each in local if chapter.calls("load_model")]
        found = found or [served(url, name, None)]
        for run in record.runs:
            if any(run.model == each.name and run.origin != each.origin for each in found):
                raise AgentModelsError(f"{run.model} was swept at another address. Choose another --out.")
        return found
    if chapter.takes_model and not local:
        raise AgentModelsError(f"{chapter.name} needs a model. Give --model once for each.")
    return local if chapter.takes_model else [None]


def _plan(
    chapter: Chapter,
    model: Subject | None,
    settings: Settings,
    given: dict[str, Any],
    last: str | None,
    attempt: str,
) -> _Planned:
    settings = replace(settings, model=model.source if model else None)
    own = {name: value for name, value in given.items() if name in chapter.parameters}
    addresses = [name for name, value in own.items() if name.endswith("endpoint") and value]
    files = chapter.parameters_naming("file") & own.keys()
    # Beside an endpoint, a model's name is the server's.
    folders = chapter.parameters_naming("folder") - {name.replace("endpoint", "model") for name in addresses}
    packed = {name: _packed(value) if name in files | folders else value for name, value in own.items()}
    task = Task(File.read(chapter.source), settings, packed, last, version("agentmodels"))
    asked = {
        name: [value.name, hashlib.sha256(value.content).hexdigest()] if isinstance(value, File) else value
        for name, value in packed.items()
    }
    # Other weights may be behind an endpoint by the next sweep.
    code = [chapter.steps, task.version, version("torch"), attempt * bool(addresses and not keeps_replies())]
    key = digest(
        chapter.name, code, asdict(settings), model and asdict(model), repr(sorted(asked.items())), last
    )
    data = {name: asked[name] for name in sorted(files) if own[name]}
    label = "-".join([*(folder_name(Path(str(own[name])).name)[:40] for name in data), short_digest(data)])
    return _Planned(chapter, model, task, key, label * bool(data))


def _packed(value: object) -> object:
    """A worker has another working folder, or another disk."""
    try:
        if isinstance(value, str) and value and (path := Path(value).expanduser()).exists():
            return File.read(path) if path.is_file() else str(path.resolve())
    except (OSError, RuntimeError):  # text that no path could be
        pass
    return value


def _keep(outcome: Outcome, chapter: Chapter, folder: Path) -> None:
    spare_edits(chapter.partial_in(folder))
    if not isinstance(outcome.report, str):
        spare_edits(chapter.notebook_in(folder))
    with together(folder, "sweep") as staged:
        for name, content in outcome.files.items():
            with replacing(staged / name) as scratch:
                scratch.write_bytes(content)
    if not isinstance(outcome.report, str):
        chapter.partial_in(folder).unlink(missing_ok=True)
