"""The runner, on real kernels."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import psutil
import pytest
from toybook import FINDING, add_chapter, cli

import agentmodels as am
from agentmodels._files import sources_root
from agentmodels.book._chapters import holding, select

AWKWARD = 'a "quote", \\n {braces} $HOME é\n123'


def printed(path):
    cells = nbformat.read(path, 4).cells
    return "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", []))


def test_a_failure_is_named_and_kept_and_later_chapters_still_run(book, capfd):
    add_chapter(book, "01_broken", "print('got this far')", "total = 1 / 0", started=False)
    add_chapter(book, "02_killed", "import os\nos._exit(9)", started=False)
    add_chapter(book, "03_unfinished", "pass", started=False)
    progress = "import time, tqdm.auto\nfor _ in tqdm.auto.trange(2, desc='Toiling'): time.sleep(0.01)"
    add_chapter(
        book,
        "04_sound",
        "print(sys.executable, word, sep='|')",
        progress,
        "run.dataset(am.datasets.sst);",
        "am.Steering().save(run.output('made.json'))",
        FINDING,
    )
    out = Path("odd {name} $HOME")
    (out / "findings").mkdir(parents=True)
    (out / "findings" / "broken.json").write_text("an earlier run")

    arguments = [
        "--out",
        out,
        "--seed",
        4,
        "--data",
        "builtin",
        "-p",
        "word",
        AWKWARD,
        "-p",
        "sizes",
        "{items: 12}",
    ]
    assert cli("run", *arguments) == 1

    assert (out / "generated" / "made.json").exists()
    terminal = capfd.readouterr().err
    assert "broken, code cell 3 (`total = 1 / 0`): ZeroDivisionError: division by zero" in terminal
    assert "killed, code cell 2 (`import os`): the kernel died" in terminal
    assert "unfinished saved no findings" in terminal and "Failed: broken, killed, unfinished." in terminal
    assert "Toiling" in terminal and "stand-in" in terminal and "Traceback" not in terminal
    assert printed(out / "notebooks" / "01_broken.partial.ipynb") == "got this far\n"
    assert (out / "findings" / "broken.json").read_text() == "an earlier run"

    sound = out / "notebooks" / "04_sound.ipynb"
    assert printed(sound) == f"{sys.executable}|{AWKWARD}\n"
    assert "stand-in data replaces sst" in sound.read_text() and "widget" not in sound.read_text()
    report = json.loads((out / "findings" / "sound.json").read_text())
    assert (report["run"]["seed"], report["run"]["stand_in_data"], report["findings"][0]["n"]) == (
        4,
        True,
        12,
    )
    assert report["run"]["steps"] == select(["sound"])[0].steps
    assert not (out / "notebooks" / "04_sound.partial.ipynb").exists() and not Path("findings").exists()


def test_a_chapter_runs_from_python_and_its_findings_come_with_their_items(book):
    told = "stimuli=[f'{word} {seed + n}' for n in range(size.items)])"
    add_chapter(book, "01_first", "assert word != 'fail'", FINDING.removesuffix(")") + f", {told}")
    found = am.book.run_chapter(
        "first", seed=np.int64(5), word=AWKWARD, sizes={"items": np.int64(9)}, out="kept"
    )
    assert (found["gain"].state, found["gain"].n) == ("supported", 9)
    assert found["gain"].items.stimulus.tolist() == [f"{AWKWARD} {n}" for n in range(5, 14)]
    assert Path("kept/findings/first.json").exists()
    with pytest.raises(am.AgentModelsError, match=r"code cell 3.*AssertionError"):
        am.book.run_chapter("first", word="fail")
    assert {path.name for path in Path().iterdir()} <= {"kept", "source", "cache"}
    for bad, cause in [
        ({"wrod": 1}, "Did you mean 'word'"),
        ({"sizes": 3}, "a mapping"),
        ({"seed": -1}, "seed"),
    ]:
        with pytest.raises(am.AgentModelsError, match=cause):
            am.book.run_chapter("first", **bad)


TRAINING = """\
import os, signal
import numpy as np
from agentmodels.nets import LSTM, _training, train
_training._SECONDS_BETWEEN_CHECKPOINTS = 0
schedule = _training._schedule
def watched(step, steps):
    if word == "kill" and step == 3:
        os.killpg(os.getpgid(os.getppid()), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    print(step, end=" ")
    return schedule(step, steps)
_training._schedule = watched
train(LSTM(4, 4), np.eye(4, dtype=int), steps=6, batch_size=2, learning_rate=0.1);
"""


def command_in(book, *arguments):
    launcher = (
        "import pathlib, sys; from agentmodels import _files, cli; "
        "_files._SOURCES = pathlib.Path(sys.argv[1]); cli.main(sys.argv[2:])"
    )
    return [sys.executable, "-c", launcher, book, *arguments]


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_during_a_chapter_ends_the_whole_run_in_one_line(book, sent, status):
    waits = "import sys, time\nprint('Waiting', file=sys.stderr, flush=True)\ntime.sleep(600)"
    add_chapter(book, "01_first", "print('done')", waits, started=False)
    add_chapter(book, "02_second", started=False)
    with subprocess.Popen(
        command_in(book, "build"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "Waiting\n" in iter(process.stderr.readline, "")
        process.send_signal(sent)
        # The kernels hold this pipe too, so its end shows that none outlived the run.
        rest = process.stderr.read().strip()
    assert process.returncode == status
    assert rest == "Interrupted. Finished work is cached, so a new run resumes." * (sent == signal.SIGINT)
    assert printed("_build/notebooks/01_first.partial.ipynb") == "done\n"
    assert not list(Path("_build").rglob("02_*"))


@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("print('x' * 300_000)", "01_first.partial.ipynb"),
        (
            "import torch, agentmodels._cache as c\nc.store('ab', {'x': torch.zeros(99_999)})",
            "ab.safetensors",
        ),
        ("open('mine', 'wb').write(bytes(300_000))", "a file of that cell"),
    ],
)
def test_a_write_with_no_room_names_its_file_and_says_how_to_free_space(book, cell, file):
    add_chapter(book, "01_first", cell, started=False)
    done = subprocess.run(
        command_in(book, "run"),
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert re.search(rf"No room to write \S*{file} \(File too large\).*cache --trim", done.stderr)
    assert not list(Path().rglob("*.tmp"))


def test_a_killed_run_resumes_from_the_cache(book):
    add_chapter(book, "01_first", TRAINING, FINDING)
    command = command_in(book, "run", "-p", "word", "kill")
    assert subprocess.run(command, start_new_session=True, capture_output=True).returncode == -signal.SIGKILL
    assert not Path("_build/findings/first.json").exists()
    assert cli("run") == 0
    assert printed("_build/notebooks/01_first.ipynb") == "3 4 5 "


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["frist"], "Unknown chapter 'frist'. Did you mean 'first'?"),
        (["-p", "wrod", "x"], "Unknown parameter 'wrod'. Did you mean 'word'?"),
        (["-p", "seed", "one"], "'seed' takes a whole number"),
        (["-p", "sizes", "12"], "'sizes' takes a mapping"),
        (["-p", "profile", "fast"], "Unknown profile 'fast'"),
        (["--seed", "-1"], "seed must be"),
        (["--device", "cuda:99"], "'cuda:99' is not available"),
        (["--model", f"{os.sep}no{os.sep}such{os.sep}model"], "Cannot load the model"),
        (["--profile", "paper", "--device", "cpu"], "--force"),
    ],
)
def test_bad_arguments_stop_the_run_before_it_starts(book, capsys, arguments, message):
    add_chapter(book, "01_first")
    assert cli("build", *arguments) == 2
    error = capsys.readouterr().err
    assert message in error and len(error.splitlines()) == 1
    assert not Path("_build").exists()


def test_a_run_cannot_overwrite_the_source_or_another_run(book, capsys):
    add_chapter(book, "01_first")
    assert cli("run", "--out", sources_root()) == 2
    assert "would overwrite" in capsys.readouterr().err
    with holding(Path("_build")):
        assert cli("run") == 2
    assert "Another command is using" in capsys.readouterr().err


def test_help_and_list_import_nothing_heavy():
    script = (
        "import sys, toybook; toybook.cli('--help'); toybook.cli('list'); "
        "print(sorted({'torch', 'transformers', 'pandas', 'papermill', 'scipy'} & set(sys.modules)))"
    )
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True)
    assert "encyclopedia: The incoherent encyclopedia" in shown and shown.endswith("[]\n")


def test_an_endpoint_that_holds_a_secret_is_refused_before_anything_is_written(tmp_path, capsys):
    options = ["-p", "endpoint", "http://me:hunter22@127.0.0.1/v1", "-p", "endpoint_model", "m"]
    assert cli("run", "world_models_games", "--out", tmp_path / "out", *options) == 2
    assert "hunter22" not in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_chapter_finds_its_imports_done_and_no_kernel_outlives_the_run(book):
    looks = "import sys\nprint('wave' in sys.modules)"
    add_chapter(book, "01_first", looks, "import wave", started=False)
    add_chapter(book, "02_second", looks, "import wave", "import no_such_module", started=False)
    before = set(psutil.Process().children())
    assert cli("run") == 1
    assert printed("_build/notebooks/01_first.partial.ipynb") == "False\n"
    assert printed("_build/notebooks/02_second.partial.ipynb") == "True\n"
    assert "No module named 'no_such_module'" in Path("_build/notebooks/02_second.partial.ipynb").read_text()
    assert set(psutil.Process().children()) <= before


def test_a_failed_notebook_with_nan_in_an_output_is_valid_json(book):
    shown = "display({'text/plain': ''}, metadata={'loss': float('nan')}, raw=True)"
    add_chapter(book, "01_first", "limit = float('inf')", shown, "1 / 0", started=False)
    path = book / "notebooks" / "01_first.ipynb"
    path.write_text(path.read_text().replace("word: str | None = None", "word: float = 0.0"))
    assert cli("run", "-p", "word", "nan") == 1
    json.loads(Path("_build/notebooks/01_first.partial.ipynb").read_text(), parse_constant=pytest.fail)


REPORT = str(Path(__file__).parents[1] / "formats" / "findings-2.json")
# It writes a file and a report as a chapter does, with no torch to import.
WRITING = f"""\
import json, os, pathlib
(made := pathlib.Path(os.environ["_AGENTMODELS_OUT"], "generated")).mkdir(exist_ok=True)
(made / "vector").write_text(str(seed))
assert seed != 9
report = json.loads(pathlib.Path({REPORT!r}).read_text())
report["run"]["seed"] = seed
display({{"text/plain": ""}}, metadata={{"agentmodels_report": report}}, raw=True)
"""


def test_a_run_leaves_all_its_files_or_none_and_keeps_an_edited_notebook(book, capfd):
    def seeds():
        report = json.loads(Path("_build/findings/first.json").read_text())
        injected = re.search(r'"seed = (\d)', notebook.read_text())[1]
        return {int(Path("_build/generated/vector").read_text()), report["run"]["seed"], int(injected)}

    add_chapter(book, "01_first", WRITING, started=False)
    notebook, earlier = Path("_build/notebooks/01_first.ipynb"), Path("_build/notebooks/earlier")
    assert cli("run", "--seed", 1) == 0 and cli("run", "--seed", 9) == 1 and seeds() == {1}
    assert cli("run", "--seed", 2) == 0 and seeds() == {2} and not earlier.exists()
    notebook.write_text(hers := notebook.read_text().replace("seed = 2", "seed = 2  # mine"))
    assert cli("run", "--seed", 3) == 0 and seeds() == {3}
    assert [path.read_text() for path in earlier.iterdir()] == [
        hers
    ] and "is kept as" in capfd.readouterr().err
