import errno
import os
import threading

import pytest
import torch
from toybook import cli

import agentmodels as am
from agentmodels import _cache, _cache_upkeep
from agentmodels._files import cache_root, replacing


def put(name, age, kind="scores"):
    _cache.store(key := _cache.digest(name), {"x": torch.zeros(25_000)}, kind)
    os.utime(_cache._path(key), (1e9 - age, 1e9 - age))
    return key


def test_the_cache_is_shown_by_kind_and_trimmed_by_last_use(capsys):
    oldest, middle, newest = put("a", 3), put("b", 2), put("c", 1, "trained networks")
    assert cli("cache") == 0
    shown = capsys.readouterr().out
    assert (
        str(cache_root()) in shown and "200.4 KB  scores" in shown and "100.2 KB  trained networks" in shown
    )
    _cache.fetch(oldest)
    assert cli("cache", "--trim", "0.25 MB") == 0
    assert [_cache.fetch(key) is not None for key in (oldest, middle, newest)] == [True, False, True]


def test_trimming_spares_what_a_build_may_be_using_and_what_is_not_ours(capsys):
    am.datasets.sst(data="builtin")
    data = list(cache_root().rglob("*.csv"))
    foreign = [
        cache_root() / name
        for name in (
            "notes.txt",
            "downloads/a.pdf",
            "results/ab/mine.safetensors",
            "builtin/sst/mine.csv",
            "builtin/sst/old/train.csv",
            "downloads/sst/test_binary_sent.csv",
        )
    ]
    for path in foreign:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        os.utime(path, (0, 0))
    with replacing(written := _cache._path(_cache.digest("new"))) as scratch:
        scratch.write_text("half")
        assert cli("cache", "--trim", 0) == 0
    assert "may still need it" in capsys.readouterr().out and all(path.exists() for path in [*data, written])
    for path in data:
        os.utime(path, (0, 0))
    assert cli("cache", "--trim", 0) == 0
    assert {path for path in cache_root().rglob("*") if path.is_file()} == set(foreign)


def test_work_goes_on_rightly_while_the_cache_is_trimmed():
    done, removed = threading.Event(), []

    def keep_trimming():
        while not done.is_set():
            removed.extend(_cache_upkeep.trim(0))

    (trimmer := threading.Thread(target=keep_trimming)).start()
    try:
        while len(removed) < 30 and trimmer.is_alive():
            for n in range(3):
                assert _cache.cached("model", n, lambda n=n: {"x": torch.tensor(n)}, "Scoring")["x"] == n
        assert trimmer.is_alive()
    finally:
        done.set()
        trimmer.join()


@pytest.mark.parametrize(("text", "size"), [("2GB", 2e9), ("1.5 g", 1.5e9), ("1MiB", 2**20), ("0", 0)])
def test_sizes_are_read_as_people_type_them(text, size):
    assert _cache_upkeep.parse_size(text) == size


@pytest.mark.parametrize("text", ["1,5GB", "5", "-1GB", "lots", "2 parsecs", ""])
def test_an_unclear_size_removes_nothing(text, capsys):
    key = put("a", 1)
    assert cli("cache", f"--trim={text}") == 2 and "is not a size" in capsys.readouterr().err
    assert _cache.fetch(key)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EFBIG, errno.EDQUOT])
def test_a_write_with_no_room_is_still_an_oserror_and_keeps_the_old_file(tmp_path, code):
    (path := tmp_path / "kept.json").write_text("old")
    with pytest.raises(OSError, match=r"No room to write .*kept.json") as caught, replacing(path):
        raise OSError(code, os.strerror(code))
    assert caught.value.errno == code and isinstance(caught.value, am.AgentModelsError)
    assert path.read_text() == "old"


def test_a_stand_in_that_the_user_has_edited_is_no_longer_ours():
    am.datasets.sst(data="builtin")
    edited, *others = cache_root().rglob("*.csv")
    edited.write_text("mine")
    for path in (edited, *others):
        os.utime(path, (0, 0))
    assert cli("cache", "--trim", 0) == 0 and list(cache_root().rglob("*.csv")) == [edited]
