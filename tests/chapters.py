"""Running a real notebook in the test's process, on its paper branch at tiny sizes."""

import re
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest

from agentmodels._files import read_data_file
from agentmodels.book import _notebooks
from agentmodels.book._chapter.report import Report
from agentmodels.book._chapters import select

TINY = {
    "encyclopedia": {
        "seeds": 8,
        "units": 64,
        "steps": 250,
        "documents": 2000,
        "probe_documents": 300,
        "test_documents": 300,
        "written_documents": 300,
        "edited_documents": 30,
    },
    "sentiment_neuron": {
        "train_sentences": 60,
        "validation_sentences": 20,
        "test_sentences": 40,
        "reviews": 8,
        "review_characters": 250,
        "openings": 8,
        "samples": 1,
        "new_tokens": 2,
        "strengths": 2,
        "random_units": 2,
        "runners_up": 1,
        "toy_seeds": 1,
        "toy_units": 8,
        "toy_steps": 2,
        "mlstm_units": 8,
        "mlstm_steps": 3,
        "mlstm_batch": 4,
        "mlstm_window": 16,
    },
    "entity_states": {
        "small_seeds": 2,
        "small_steps": 2,
        "tuning_examples": 16,
        "batch": 8,
        "train_episodes": 120,
        "validation_episodes": 8,
        "test_episodes": 16,
        "splices": 16,
        "random_edits": 2,
        "samples": 1,
        "tuning_games": 4,
        "train_games": 40,
        "test_games": 8,
    },
    "belief_probing": {
        "test_stories": 24,
        "fitting_stories": 16,
        "inferred_stories": 12,
        "stories": 24,
        "other_stories": 4,
        "generated_stories": 8,
        "permutations": 2,
    },
    "belief_steering": {
        "fitting_stories": 4,
        "validation_stories": 2,
        "test_stories": 4,
        "silent_stories": 2,
        "patched_stories": 1,
        "subspace_steps": 1,
        "random_directions": 2,
        "strengths": 1,
        "stories": 20,
        "other_stories": 3,
    },
    "persona_arithmetic": {
        "operands": 3,
        "offsets": 10,
        "layers": 1,
        "width": 8,
        "batch": 8,
        "steps": 2,
        "probe_steps": 2,
        "seeds": 8,
        "probe_seeds": 1,
        "bridge_seeds": 8,
        "count_seeds": 1,
        "questions": 8,
    },
    "persona_truthfulness": {
        "questions": 48,
        "prompted": 8,
        "paraphrased": 1,
        "all_answers": 1,
        "probe_repeats": 1,
        "tuning_seeds": 1,
        "tuning_questions": 8,
        "probed": 12,
        "speaker_questions": 6,
        "validation_questions": 2,
        "steered": 4,
        "random_directions": 2,
        "random_finalists": 1,
        "test_questions": 16,
        "free_answers": 2,
        "new_tokens": 2,
    },
    "world_models_streets": {
        "seeds": 1,
        "intersections": 10,
        "longest": 16,
        "routes": 600,
        "test_routes": 40,
        "layers": 1,
        "width": 16,
        "heads": 2,
        "batch": 16,
        "steps": 150,
        "prefixes": 40,
        "trials": 10,
        "table_trials": 10,
        "samples": 2,
        "journeys": 4,
        "mapped": 10,
    },
    "world_models_games": {
        "random_games": 16,
        "test_games": 8,
        "layers": 1,
        "width": 16,
        "batch": 4,
        "steps": 2,
        "tournament_steps": 2,
        "small_steps": 2,
        "boards": 60,
        "random_edits": 2,
        "puzzle_seeds": 1,
        "puzzle_steps": 2,
        "prefixes": 10,
        "probed": 2,
        "trials": 4,
        "table_trials": 2,
        "samples": 2,
        "network_puzzles": 40,
        "thinking_puzzles": 1,
        "thinking_tokens": 2,
        "puzzles": 16,
        "questions": 2,
        "reply_tokens": 60,
    },
    "tomato_benchmark": {
        "conversations": 10,
        "mismatched": 2,
        "options_only": 10,
        "written": 10,
        "reply_tokens": 2,
        "reasoning_tokens": 3,
    },
    "tomato_generation": {
        "scenes": 8,
        "own_scenes": 1,
        "turns": 2,
        "own_turns": 4,
        "new_tokens": 3,
        "known": 18,
        "ablated": 2,
        "answered": 6,
        "shuffles": 2,
        "tuning_items": 2,
        "test_conversations": 1,
    },
    "who_is_speaking": {
        "train_cases": 2,
        "validation_cases": 1,
        "test_cases": 2,
        "claims": 2,
        "hard_cases": 1,
        "patched_cases": 1,
        "patched_layers": 2,
        "strengths": 1,
        "random_directions": 2,
        "new_tokens": 2,
    },
    "bdi_world": {
        "seeds": 1,
        "units": 48,
        "width": 16,
        "steps": 600,
        "documents": 1000,
        "test_documents": 1000,
        "random_edits": 2,
    },
    "why_models_fail": {
        "seeds": 1,
        "label_seeds": 1,
        "units": 8,
        "width": 8,
        "label_steps": 2,
        "context_steps": 2,
        "depth_steps": 2,
        "longest_plan": 3,
        "test_documents": 300,
    },
}


# The least that each chapter runs on, for a device that is slow or a model that is large.
LEAST = {
    "encyclopedia": {"seeds": 1, "steps": 2, "documents": 200, "probe_documents": 60, "test_documents": 60},
    "sentiment_neuron": {"train_sentences": 16, "test_sentences": 8},
    "entity_states": {"small_seeds": 1, "train_episodes": 40, "splices": 4, "train_games": 20},
    "belief_probing": {"stories": 8, "test_stories": 4, "inferred_stories": 2},
    "belief_steering": {"stories": 5},
    "persona_arithmetic": {"seeds": 2, "bridge_seeds": 2},
    "world_models_streets": {"steps": 2, "routes": 200, "prefixes": 10, "trials": 4},
    "world_models_games": {"puzzles": 2, "reply_tokens": 2},
    "tomato_benchmark": {"conversations": 1, "options_only": 2, "written": 2},
    "tomato_generation": {"scenes": 2, "own_scenes": 3, "known": 4, "new_tokens": 4},
    "bdi_world": {"steps": 2, "documents": 200, "test_documents": 100},
    "why_models_fail": {"test_documents": 20},
}


def listed_findings(chapter):
    """The ids in public_findings.txt, and apart from them those marked "?", which need a parameter."""
    names = re.findall(
        rf"^{chapter}:(\w+)(\??)$", Path(__file__).with_name("public_findings.txt").read_text(), re.M
    )
    return ({name for name, mark in names if mark == wanted} for wanted in ("", "?"))


@contextmanager
def in_a_folder(folder):
    """For a run that a module's tests share, which their own fixtures do not reach."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("AGENTMODELS_CACHE", str(folder / "cache"))
        patch.delenv("AGENTMODELS_DATA", raising=False)
        yield


def execute(name, *, through=None, drawing=True, **parameters):
    """Run a notebook's cells and its solutions in this process. Returns its variables and findings.

    It stops after the last cell that has the tag `through`. Then, or without `drawing`, no figure is drawn.
    """
    (chapter,) = select([name])
    cells, variables = nbformat.read(chapter.source, 4).cells, {"__name__": "__main__"}
    parameters |= {
        "profile": "paper",
        "force": True,
        "device": parameters.get("device", "cpu"),
        "data": "builtin",
        "sizes": TINY[chapter.name] | parameters.get("sizes", {}),
    }
    if through:
        cells = cells[: 1 + max(n for n, cell in enumerate(cells) if through in _notebooks.tags(cell))]
    for cell in cells:
        solutions = re.findall(r"```python\n(.*?)```", cell.source, re.S)
        if (drawing and not through) or not (solutions or "drawing" in _notebooks.tags(cell)):
            for code in [cell.source] if cell.cell_type == "code" else solutions:
                exec(code, variables)
        if "parameters" in _notebooks.tags(cell):
            variables.update(parameters)
    if through:
        return variables, dict(variables["run"]._findings)
    report = Report.load(chapter.findings_in(chapter.source.cwd()))
    found, (always, sometimes) = {finding.id for finding in report.findings}, listed_findings(name)
    assert found <= always | sometimes, "add the new ids to public_findings.txt"
    if not any(source.get("own") for source in report.run.datasets.values()):
        assert always | set(read_data_file("published.toml").get(name, ())) <= found
    assert not [each.id for each in report.findings if each.counts in ("items", "groups of items")]
    return variables, {finding.id: finding for finding in report.findings}
