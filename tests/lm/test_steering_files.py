import json
import resource
import warnings
from pathlib import Path

import gguf
import numpy as np
import pytest
import tiny
from stored import holds

import agentmodels as am

SAMPLE = Path(__file__).parents[1] / "formats" / "steering-1.json"


def test_format_1_opens_whole():
    assert am.Steering.load(SAMPLE) == 20 * am.Steering.add(
        "heads", 3, [0.1, -2.5, 1e-30], head=2
    ) - 0.5 * am.Steering.clamp("neurons", -1, 1402, 7, positions="all")


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_saved_steering_comes_back_exactly(tmp_path, count):
    vectors = np.random.default_rng(0).normal(size=(count, 8)).astype(np.float32)
    steering = sum(
        (am.Steering.add("heads", np.int64(1), v, head=np.int64(0)) for v in vectors), am.Steering()
    )
    (np.float32(0.3) * steering).save(tmp_path / "new" / "mine.json")
    assert am.Steering.load(tmp_path / "new" / "mine.json") == np.float32(0.3) * steering


def test_sum_adds_steerings_and_nothing_else():
    one, other = (am.Steering.add("residual", layer, [1.0]) for layer in (0, 1))
    assert sum([one, other]) == one + other
    with pytest.raises(TypeError):
        1 + one


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 4', "format 4.*Upgrade"),
        ('"edits"', '"findings"', "edits: Field required"),
        ("-2.5", "NaN", "finite"),
        ("-2.5", '"much"', r"edits\.0\.values\.1"),
        ('"heads"', '"head"', "Did you mean 'heads'"),
        ("[7.0]", "[]", "exactly one"),
        ('"strength": 20.0', '"strenght": 20.0', "strenght"),
        ("\n]}", "", "JSONDecodeError"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, old, new, message):
    (path := tmp_path / "mine.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(am.AgentModelsError, match=rf"mine\.json.*{message}"):
        am.Steering.load(path)


def test_a_path_that_cannot_be_used_is_explained(tmp_path):
    with pytest.raises(am.AgentModelsError, match="Cannot read"):
        am.Steering.load(tmp_path / "absent.json")
    with pytest.raises(am.AgentModelsError, match="Cannot write"):
        am.Steering().save(tmp_path)


def test_format_2_opens_whole():
    assert am.Steering.load(SAMPLE.with_name("steering-2.json")) == (
        am.Steering.set("heads", 1, [[1, 2], [3, 4]], head=0, positions=[3, -1])
        + 0.5 * am.Steering.remove("residual", 0, [0, 2, 0], positions="all")
    )


def test_a_control_vector_has_each_layers_sum_under_its_own_number(tmp_path):
    one, other = (am.Steering.add("residual", layer, [1, 2], positions="all") for layer in (1, 5))
    (one + 2 * other + 0.5 * one).to_gguf(tmp_path / "mine.gguf")
    stored = gguf.GGUFReader(tmp_path / "mine.gguf")
    assert {t.name: t.data.tolist() for t in stored.tensors} == {
        "direction.1": [1.5, 3],
        "direction.5": [2, 4],
    }
    assert stored.fields["general.architecture"].contents() == "controlvector"


@pytest.mark.parametrize(
    ("steering", "cause"),
    [
        (am.Steering(), "changes nothing"),
        (am.Steering.add("residual", 1, [1]), "every token"),
        (am.Steering.add("residual", 0, [1], positions="all"), "no layer 0"),
        (am.Steering.add("residual", -1, [1], positions="all"), "no layer -1"),
        (am.Steering.add("heads", 1, [1], positions="all"), "not on 'heads'"),
        (am.Steering.remove("residual", 1, [1], positions="all"), "only add"),
        (am.Steering.clamp("residual", 1, 0, 1, positions="all"), "only add"),
    ],
)
def test_what_a_control_vector_cannot_hold_is_refused(tmp_path, steering, cause):
    with pytest.raises(am.AgentModelsError, match=cause):
        steering.to_gguf(tmp_path / "mine.gguf")
    assert not (tmp_path / "mine.gguf").exists()


def test_a_control_vector_that_cannot_be_written_whole_leaves_the_old_one(tmp_path):
    steering, path = am.Steering.add("residual", 1, np.ones(512), positions="all"), tmp_path / "mine.gguf"
    steering.to_gguf(path)
    whole, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (10, len(whole) // 2, len(whole) - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(am.AgentModelsError, match="No room"):
                (2 * steering).to_gguf(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == whole and list(tmp_path.iterdir()) == [path]
    for unusable in (tmp_path, path / "below"):
        with pytest.raises(am.AgentModelsError, match="Cannot write"):
            steering.to_gguf(unusable)


def test_a_saved_steering_names_its_model_and_another_warns(tmp_path):
    made_for, renamed, other = (
        am.load(tiny.save(tmp_path / name, seed=seed))
        for name, seed in [("a/mine", 0), ("copy", 0), ("b/mine", 1)]
    )
    am.Steering.add("residual", 0, np.ones(32)).save(path := tmp_path / "v.json", model=made_for)
    (2 * am.Steering.load(path) + am.Steering()).save(path)
    assert '"name": "mine"' in path.read_text() and str(tmp_path) not in path.read_text()
    with warnings.catch_warnings(action="error"), renamed.steer(steering := am.Steering.load(path)):
        pass
    for lm in (other, made_for.untrained(5)):
        with pytest.warns(UserWarning, match="made for mine"), lm.steer(steering):
            pass
    with pytest.warns(UserWarning, match="made for mine"):
        other.sweep(["a"], ["b"]).score([steering])


def test_format_3_opens_whole(tmp_path):
    (steering := am.Steering.load(sample := SAMPLE.with_name("steering-3.json"))).save(
        tmp_path / "again.json"
    )
    on_phrases = am.Steering.add("residual", 0, [3, 4], phrases=["is away", "sees"])
    assert steering == am.Steering.add("residual", 1, [1, 2]) + on_phrases
    assert steering._origins[0].name == "us/model"
    assert holds(
        json.loads((tmp_path / "again.json").read_text())["models"], json.loads(sample.read_text())["models"]
    )
