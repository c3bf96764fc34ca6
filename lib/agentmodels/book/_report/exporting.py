"""Writing our stimuli as JSON Lines, with a task for lm-eval and a data card."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from agentmodels._errors import AgentModelsError, unknown
from agentmodels._files import saving
from agentmodels.analysis._findings import Finding
from agentmodels.analysis._wording import amount, span
from agentmodels.book._chapter.report import Provenance, Report
from agentmodels.book._chapters import select
from agentmodels.book._report.model_report import strongest_rival
from agentmodels.book._report.shipped import published_reports
from agentmodels.book._report.stimuli import STIMULI, Record

_MODULE = Path(__file__).with_name("lm_eval_task.py")
_TASK = """\
task: agentmodels_{name}
tag: agentmodels
custom_dataset: !function lm_eval_task.load
dataset_kwargs:
  stimuli: {name}
test_split: test
output_type: multiple_choice
doc_to_text: context
doc_to_choice: choices
doc_to_target: label
target_delimiter: ""
num_fewshot: 0
process_results: !function lm_eval_task.{scoring}
metric_list:
  - metric: {metric}
    aggregation: mean
    higher_is_better: true
metadata:
  version: 1
"""
_CARD = """\
# {name}

{about}

They are from agentmodels {version}, at seed 0, under the MIT licence. A program put them together from
model-written phrases, and worked out their answers. No person labelled them.

| File | Items |
|---|---|
{files}

```bash
lm_eval --model hf --model_args pretrained=MODEL,dtype=float32 --include_path . --tasks agentmodels_{name}
```

Give no chat template and no further examples. Items of one `group` are not independent, so lm-eval's standard
error is too small. Our intervals allow for that. In int8 a close item can fall the other way.

| Model | Precision | Our number | 95% interval | Strongest deciding rival |
|---|---|---|---|---|
{numbers}

The number alone is no evidence: it has to beat the rivals, which the chapter `{chapter}` computes. The texts
are short, English and of one form. Keep the test split out of training data.
"""


def export(names: Sequence[str], out: Path) -> list[Path]:
    """A chapter's name stands for all its sets, and no name for every set. Returns the cards."""
    known = [*STIMULI, *dict.fromkeys(each.chapter for each in STIMULI.values())]
    if strays := [name for name in names if name not in known]:
        raise unknown("set of stimuli", strays[0], known)
    chosen = [name for name, each in STIMULI.items() if not names or {name, each.chapter} & set(names)]
    texts = {_MODULE.name: _MODULE.read_text(encoding="utf-8")}
    for name in chosen:
        texts |= _files(name)
    files = {out.expanduser() / name: text.encode() for name, text in texts.items()}
    for path, content in files.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != content):
            raise AgentModelsError(f"{path} differs from ours, and would be lost. Choose another --out.")
    for path, content in files.items():
        with saving(path) as scratch:
            scratch.write_bytes(content)
    return [out / f"{name}.md" for name in chosen]


def _files(name: str) -> dict[str, str]:
    stimuli, splits = STIMULI[name], dict[str, list[Record]]()
    for record in stimuli.records():
        rows = splits.setdefault(f"{name}.{record['split']}.jsonl", [])
        rows.append({"id": f"{record['split']}-{len(rows)}"} | record)
    fields = vars(stimuli) | {"name": name}
    card = _CARD.format(
        **fields,
        version=version("agentmodels"),
        files="\n".join(f"| `{file}` | {len(rows)} |" for file, rows in splits.items()),
        numbers="\n".join(_row(*each) for each in _our_numbers(name)),
    )
    lines = {file: "".join(json.dumps(row) + "\n" for row in rows) for file, rows in splits.items()}
    return lines | {f"{name}.yaml": _TASK.format(**fields), f"{name}.md": card}


def _our_numbers(name: str) -> list[tuple[Provenance, Finding]]:
    """From the published reports, or from its chapter if they do not ask it."""
    edition = Report.load(select([STIMULI[name].chapter])[0].edition_findings)
    reported = [
        (report.run, found)
        for report in published_reports().values()
        for answer in report.questions
        for found in answer.findings
        if found.id == name
    ]
    return reported or [(edition.run, found) for found in edition.findings if found.id == name]


def _row(run: Provenance, found: Finding) -> str:
    name = strongest_rival(found)
    rival = f"{amount(found.controls[name], found.unit)}, {name}"
    numbers = [amount(found.value, found.unit), span(found.low, found.high, found.unit), rival]
    return f"| {' | '.join([str(run.model), run.precision, *numbers])} |"
