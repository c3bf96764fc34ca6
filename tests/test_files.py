import errno
import os
import shutil

import pytest

import agentmodels as am
from agentmodels._files import together, write_text


def write_both(root, text, between=lambda: None):
    with together(root, "job") as staged:
        write_text(staged / "a" / "one", text)
        between()
        write_text(staged / "b" / "two", text)


def contents(root):
    return [path.read_text() for path in sorted(root.rglob("*")) if path.is_file()]


def test_files_that_find_no_room_together_all_stay_as_they_were(tmp_path):
    def fill_the_disk():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_both(tmp_path, "old")
    with pytest.raises(am.AgentModelsError, match="No room"):
        write_both(tmp_path, "new", fill_the_disk)
    assert contents(tmp_path) == ["old", "old"]


@pytest.mark.parametrize("edited", [False, True])
def test_a_move_that_was_cut_short_is_finished_before_the_next(tmp_path, monkeypatch, edited):
    write_both(tmp_path, "old")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def move_once(*paths):
            patch.setattr(shutil, "move", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
            os.replace(*paths)  # noqa: PTH105

        patch.setattr(shutil, "move", move_once)
        write_both(tmp_path, "new")
    if edited:
        (tmp_path / "b" / "two").write_text("hers")
        os.utime(tmp_path / "b" / "two", (4e9, 4e9))
    with together(tmp_path, "job"):
        assert contents(tmp_path) == ["new", "hers" if edited else "new"]
