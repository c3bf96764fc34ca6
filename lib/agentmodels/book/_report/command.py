"""From models' names to one page, with each model's files beside it."""

import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import overload

from agentmodels._errors import AgentModelsError
from agentmodels._files import replacing, saving, together
from agentmodels._progress import say
from agentmodels.book._chapter.settings import Settings, loading_options
from agentmodels.book._report.examining import Examination, examine
from agentmodels.book._report.model_report import ModelReport
from agentmodels.book._report.report_page import GENERATOR, report_page
from agentmodels.book._report.shifts import shifts
from agentmodels.book._report.shipped import published_reports, short_names
from agentmodels.book._report.syllabus import syllabus
from agentmodels.book._sweep.cluster import Cluster
from agentmodels.book._sweep.record import SweepRecord, folder_name
from agentmodels.book._sweep.subjects import Subject, find_subjects
from agentmodels.lm._loading import plan_loading

Name = str | os.PathLike[str]


@overload
def report(
    model: Name,
    *,
    out: Name | None = ...,
    precision: str | None = ...,
    device: str = ...,
    data: str = ...,
) -> ModelReport: ...


@overload
def report(
    model: list[Name],
    *,
    out: Name | None = ...,
    precision: str | None = ...,
    device: str = ...,
    data: str = ...,
) -> list[ModelReport]: ...


def report(
    model: Name | list[Name],
    *,
    out: Name | None = None,
    precision: str | None = None,
    device: str = "auto",
    data: str = "auto",
) -> ModelReport | list[ModelReport]:
    """Do what `agentmodels report` does, and return the answers. A list of models gives a list.

    `model` is a Hub id, a folder, an adapter, "ID@REVISION" or an earlier report's JSON file, and `out` is
    the page. In a list, each may also be "NAME=MODEL" or a pattern of folders.
    """
    alone = not isinstance(model, list | tuple)
    given = model if isinstance(model, list | tuple) else [model]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        raise AgentModelsError("Give each model's id or folder. Save a loaded one with save_pretrained.")
    settings = Settings("standard", device=device, data=data)
    settings = replace(settings, precision=precision or settings.precision)
    subjects = find_models([os.fspath(each) for each in given])
    if alone and len(subjects) > 1:
        raise AgentModelsError(f"{model} names {len(subjects)} models. Put it in a list, and get a list.")
    reports = write_report(subjects, Path(out) if out else None, settings, None)
    return reports[0] if alone else reports


def find_models(given: Sequence[str]) -> list[Subject | ModelReport]:
    """An earlier report stands for its model, which is not run again."""
    if not given:
        raise AgentModelsError("Give at least one model.")
    found: list[Subject | ModelReport] = []
    for saved, group in itertools.groupby(given, lambda name: name.lower().endswith(".json")):
        names = list(group)
        found += map(ModelReport.load, names) if saved else find_subjects(names, SweepRecord([]))
    return found


def write_report(
    models: Sequence[Subject | ModelReport], out: Path | None, settings: Settings, cluster: Cluster | None
) -> list[ModelReport]:
    """All that can be checked is checked first. If a model fails, the page still has the others."""
    labels = _distinct([each.name if isinstance(each, Subject) else each.model for each in models])
    page = (out or _usual_page(labels)).expanduser()
    # Only a worker can tell what devices it has.
    (replace(settings, device="cpu") if cluster else settings).check()
    _require_free(page)
    reports = {
        label: each for label, each in zip(labels, models, strict=True) if isinstance(each, ModelReport)
    }
    tasks = {
        label: Examination(
            each, settings, syllabus(), _json_name(page, label, labels), version("agentmodels")
        )
        for label, each in zip(labels, models, strict=True)
        if isinstance(each, Subject)
    }
    for task in tasks.values():
        _require_replaceable(page.with_name(task.file), list(reports.values()))
        if not cluster:
            options = loading_options(str(task.settled().precision))
            plan_loading(str(task.subject.source), settings.device, **options)
    failed, waiting = dict[str, str](), list(tasks.values())
    results = cluster.results(examine, waiting, settings.device) if cluster and tasks else _in_turn(waiting)
    for number, files in results:
        label = list(tasks)[number]
        if isinstance(files, str):
            say(f"FAILED {label}: {files}")
            failed[label] = files
            continue
        _keep(files, page.with_name(tasks[label].file))
        reports[label] = ModelReport.load(page.with_name(tasks[label].file))
    if own := {label: reports[label] for label in labels if label in reports}:
        _write_page(own, page, [*failed])
    faults = [f"There is no report on {label}: {why}" for label, why in failed.items()]
    faults += [
        f"For {label}, {answer.id} has no answer: {answer.reason}."
        for label in tasks.keys() & reports.keys()
        for answer in reports[label].questions
        if answer.failed
    ]
    if faults:
        raise AgentModelsError("\n".join(faults))
    return list(own.values())


def _in_turn(tasks: Sequence[Examination]) -> Iterator[tuple[int, dict[str, bytes] | str]]:
    for number, task in enumerate(tasks):
        if len(tasks) > 1:
            say(f"Model {number + 1} of {len(tasks)}")
        yield number, examine(task)


def _distinct(names: Sequence[str]) -> list[str]:
    earlier = [names[:place].count(name) for place, name in enumerate(names)]
    return [f"{name} ({count + 1})" if count else name for name, count in zip(names, earlier, strict=True)]


def _usual_page(labels: Sequence[str]) -> Path:
    """One that is free: two models may have one name, and a folder may have been trained since."""
    others = f"-and-{len(labels) - 1}-more" * (len(labels) > 1)
    stem = f"report-{folder_name(short_names(labels[:1])[labels[0]])[:80]}{others}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    kinds = (".html", ".json")
    return next(Path(f"{s}.html") for s in stems if not any(Path(s + kind).exists() for kind in kinds))


def _json_name(page: Path, label: str, labels: Sequence[str]) -> str:
    return f"{page.stem}.{folder_name(label)[-100:]}.json" if len(labels) > 1 else f"{page.stem}.json"


def _require_free(page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise AgentModelsError(f"A report is one page, so give a file such as {page / 'report.html'}.")
    if page.exists() and GENERATOR.encode() not in page.read_bytes():
        raise AgentModelsError(f"{page} is not a report, and would be lost. Move it, or choose another name.")
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=page.parent).close()
    except OSError as error:
        raise AgentModelsError(f"Cannot write {page} ({error.strerror}). Choose another path.") from error


def _require_replaceable(file: Path, given: Sequence[ModelReport]) -> None:
    try:
        if not file.exists() or ModelReport.load(file)._file not in [each._file for each in given]:
            return
    except AgentModelsError:
        pass
    raise AgentModelsError(f"{file} would be lost, and is not this page's own. Choose another name for it.")


def _keep(files: dict[str, bytes], file: Path) -> None:
    with together(file.parent, file.stem) as staged:
        for name, content in files.items():
            with replacing(staged / name) as scratch:
                scratch.write_bytes(content)


def _write_page(own: dict[str, ModelReport], page: Path, failed: Sequence[str]) -> None:
    published = {f"{id} (published)" if id in own else id: each for id, each in published_reports().items()}
    first, *later = own
    moves = shifts(own, [(first, label) for label in later])
    beside = shifts(published | own, [(first, label) for label in published])
    text = report_page(own, published, moves + beside, failed)
    with saving(page) as scratch:
        scratch.write_text(text, encoding="utf-8")
    say(f"The report is at {page}")
