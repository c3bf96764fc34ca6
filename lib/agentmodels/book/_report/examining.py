"""Putting the report's questions to one model."""

import gc
import itertools
import math
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import torch

from agentmodels._devices import resolve_device
from agentmodels._errors import AgentModelsError, no_room
from agentmodels._progress import say
from agentmodels.analysis._findings import Finding
from agentmodels.analysis._items import packed
from agentmodels.analysis._wording import amount, answer_for, why_unsettled
from agentmodels.book._chapter.loaded_models import Models
from agentmodels.book._chapter.report import Provenance, items_beside
from agentmodels.book._chapter.settings import Settings
from agentmodels.book._report.examples import examples
from agentmodels.book._report.excerpt import Excerpt
from agentmodels.book._report.model_report import Answer, ModelReport, State, edit_beside
from agentmodels.book._report.syllabus import Question, Syllabus
from agentmodels.book._sweep.subjects import Subject
from agentmodels.datasets._registry import Unreachable
from agentmodels.lm import LanguageModel
from agentmodels.lm._engine.families import evaluating
from agentmodels.lm._model import DEFAULT_PACK_SIZE
from agentmodels.lm._precision import sample_ids

# In float32 this many weights take 3 GB.
_MOST_IN_FLOAT32 = 750_000_000


@dataclass(frozen=True)
class Examination:
    """All that a worker with another disk needs."""

    subject: Subject
    settings: Settings
    syllabus: Syllabus
    file: str
    """The name of its JSON file."""
    version: str

    def settled(self) -> Settings:
        """With the model, and a precision for the machine that this is called on."""
        settings = replace(self.settings, model=self.subject.source)
        if settings.precision or (self.subject.parameters or 0) <= _MOST_IN_FLOAT32:
            return replace(settings, precision=settings.precision or "float32")
        on_a_cpu = resolve_device(settings.device).type == "cpu"
        return replace(settings, precision="auto" if on_a_cpu else "bfloat16")


def examine(task: Examination) -> dict[str, bytes] | str:
    """The report's files by name, or else why there are none."""
    if task.version != (here := version("agentmodels")):
        return f"The worker has agentmodels {here}. Install {task.version} on every node."
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _Examiner(task, Path(scratch)).files()
    except AgentModelsError as error:
        return str(error)
    except Exception as error:  # the other models still get their page
        return f"{type(error).__name__}: {error}"
    finally:
        gc.collect()  # or its weights would stay in memory beside the next model's


class _Examiner:
    def __init__(self, task: Examination, folder: Path) -> None:
        self._task, self._folder, self._started = task, folder, time.monotonic()
        self._settings, self._questions = task.settled(), task.syllabus.question
        self._settings.check()
        say(f"Loading {task.subject.name}")
        self._models = Models(self._settings.device, str(self._settings.precision), None)
        self._lm = self._models.load(str(self._settings.model), four_bit=False)
        say(f"It runs in {self._models.precision()}")
        self._answers: dict[str, Answer] = {}
        self._items: dict[str, pd.DataFrame] = {}

    def files(self) -> dict[str, bytes]:
        speed, runs = _tokens_a_second(self._lm), list[Provenance]()
        alike = itertools.groupby(self._questions, lambda q: (q.chapter, self._task.syllabus.sizes_of(q)))
        for (chapter, sizes), questions in alike:
            excerpt = Excerpt(chapter, self._settings, sizes, self._models, self._folder)
            for question in questions:
                place = f"[{len(self._answers) + 1}/{len(self._questions)}]"
                say(f"{place} {question.question} ({self._time_left(speed)})")
                answer = self._answer(question, excerpt)
                self._answers[question.id] = replace(answer, code=self._task.syllabus.code_of(question))
                say(f"      {answer}")
            runs.append(excerpt.run._provenance())
            excerpt.close()
        run = replace(
            runs[-1],
            profile="report",
            datasets={name: source for each in runs for name, source in each.datasets.items()},
            stand_in_data=any(each.stand_in_data for each in runs),
            seconds=round(time.monotonic() - self._started, 1),
            changed_sizes={},
            notes=[],
        )
        subject, file = self._task.subject, Path(self._task.file)
        report = ModelReport(subject.name, list(self._answers.values()), subject.parameters or 0, run)
        edits = {
            edit_beside(file, each.id).name: (self._folder / each.saves).read_bytes()
            for each in self._questions
            if each.saves and self._answers[each.id].state == "reproduced"
        }
        return {file.name: report._json().encode(), items_beside(file).name: packed(self._items)} | edits

    def _time_left(self, speed: float) -> str:
        left = [each for each in self._questions if each.id not in self._answers]
        askable = [each for each in left if not self._obstacle(each, {})]
        sure = sum(each.tokens for each in askable if not each.after or each.after in self._answers)
        most = sum(each.tokens + each.tokens_if_able for each in askable)
        least, longest = (math.ceil(1000 * tokens / speed / 60) for tokens in (sure, most))
        return f"about {least} min left" + f", or {longest} if it can be asked everything" * (longest > least)

    def _obstacle(self, question: Question, found: Mapping[str, Finding]) -> str:
        """An edit says nothing in a model that cannot do the task, and takes most of the time."""
        if (earlier := self._answers.get(question.after or "")) and earlier.state != "reproduced":
            return f"it needs a yes to “{earlier.question}”, and the answer is {answer_for(earlier.state)}"
        for id, level in question.needs.items():
            if (check := found.get(id)) and check.value < level:
                return (
                    f"it needs “{check.claim.rstrip('.')}” to hold in {level:.0%} of {check.quantity}, and "
                    f"that holds in {amount(check.value, check.unit)}"
                )
        return ""

    def _answer(self, question: Question, excerpt: Excerpt) -> Answer:
        run, earlier = excerpt.run, set(excerpt.run._findings)
        obstacle = partial(self._obstacle, question, run._findings)
        run.more_rivals[question.id] = question.rivals
        self._lm._engine.worker.pack_size = question.pack_size or DEFAULT_PACK_SIZE
        answer = Answer(question.id, question.question, "not testable here")
        try:
            excerpt.execute(question.cells, stop=obstacle)
        except (MemoryError, torch.OutOfMemoryError, Unreachable):  # these say nothing of the model
            raise
        except Exception as error:  # a strange model can break a chapter's code in any way
            if full := no_room(error):
                raise full from error
            answer = self._ended_by(error, answer)
        new = {id: found for id, found in run._findings.items() if id not in earlier}
        self._items |= {id: found._items for id, found in new.items()}
        answer = replace(answer, findings=[each._stored() for each in new.values()], data=[*run._datasets])
        if answer.reason or (found := new.get(question.id)) is None:
            return replace(answer, reason=answer.reason or obstacle())
        if set(found.blocked_by) - set(question.checks):
            return replace(answer, reason=found.reason)
        low, high = (None if math.isnan(end) else end for end in (found.low, found.high))
        state, reason = _judged(found, new, question.checks)
        shown = examples(question.id, excerpt.variables, found._items.outcome.tolist())
        return replace(
            answer, state=state, reason=reason, value=found.value, low=low, high=high, examples=shown
        )

    def _ended_by(self, error: Exception, answer: Answer) -> Answer:
        if isinstance(error, AgentModelsError):
            text = str(error).replace(str(self._settings.model), self._task.subject.name).strip().rstrip(".")
            return replace(answer, reason=text[:1].lower() + text[1:])
        # Its text may hold a path, so it stays out of the page.
        say(f"      {type(error).__name__}: {error}")
        return replace(answer, reason=f"the chapter's code failed with {type(error).__name__}", failed=True)


def _judged(found: Finding, beside: Mapping[str, Finding], checks: Mapping[str, str]) -> tuple[State, str]:
    if any(test.verdict == "contradicted" for test in found.tests):
        return "not reproduced", ""
    if found.blocked_by:
        return "unsettled", ", and ".join(checks[id] for id in found.blocked_by)
    if found.state == "inconclusive":
        return "unsettled", why_unsettled(found)
    doubts = [checks[id] for id in checks if id in beside and beside[id].verdict not in (None, "supported")]
    return "reproduced", ", and ".join(doubts)


def _tokens_a_second(lm: LanguageModel) -> float:
    engine = lm._engine
    ids, last = sample_ids(engine.model, lm._encoder, "sample"), engine.sites.find_all("residual", [-1])
    # The first time round, the engine tries its shortcuts on the model.
    with evaluating(engine.model):
        engine.planner.trusts_tree([ids])
    engine.worker.cache, started = False, time.perf_counter()
    list(engine.read([ids], last, [[len(ids) - 1]], ()))
    engine.worker.cache = True
    return len(ids) / (time.perf_counter() - started)
