import hashlib
import json
from pathlib import Path

import pytest

from agentmodels import _steps
from agentmodels._cache import source_files

REVIEWED = json.loads((Path(__file__).parent / "steps.json").read_text())


@pytest.mark.parametrize("step", _steps.VERSIONS)
def test_each_change_to_a_cached_step_has_been_weighed(step):
    source = "".join(file.read_text(encoding="utf-8") for file in source_files(step))
    found = hashlib.sha256(source.encode()).hexdigest()[:16]
    assert found == REVIEWED[step], (
        f"{step} has changed. If its results can differ, raise its version in _steps.py and publish again. "
        f"Either way, put {found} in tests/steps.json."
    )


def test_a_run_is_outdated_only_by_a_step_that_it_may_have_used(monkeypatch):
    before = dict(_steps.VERSIONS)
    monkeypatch.setitem(_steps.VERSIONS, "lm", before["lm"] + 1)
    assert _steps.outdated(before) == ["lm"] and "lm" in _steps.outdated(None)
    assert _steps.outdated({"nets": before["nets"]}) == _steps.outdated({}) == []
