import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest

import agentmodels as am
from agentmodels._files import write_text
from agentmodels.book import start_chapter
from agentmodels.cli import main
from agentmodels.datasets import _registry

CONTENT, REPACK = b"the published file\n" * 100, b"a repack"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def site(monkeypatch):
    """A local server, and a registry whose one data set lives there."""
    state = SimpleNamespace(status=200, body=CONTENT, promised=None, requests=0, first=[])
    monkeypatch.setattr(_registry, "_SECONDS_BEFORE_RETRIES", (0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.first.pop(0) if state.first else state.status)
            self.send_header("Content-Length", str(state.promised or len(state.body)))
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.file = {
            "path": "toy/file.txt",
            "sha256": sha256(CONTENT),
            "url": f"http://127.0.0.1:{server.server_port}/file.txt",
            "alternatives": [{"path": "toy/repack.txt", "sha256": sha256(REPACK)}],
        }
        entry = {"title": "Toy", "credit": "Credit", "terms": "Terms", "files": [state.file]}
        monkeypatch.setattr(_registry, "read_data_file", lambda name: {"toy": entry})
        yield state
        server.shutdown()


def disconnect(site):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        site.file["url"] = f"http://127.0.0.1:{probe.getsockname()[1]}/file.txt"


def locate(data="auto"):
    def write_stand_in(folder):
        write_text(folder / "stand-in", "made up")
        return [folder / "stand-in"]

    return _registry.locate("toy", data, write_stand_in)


def in_mirror(tmp_path, monkeypatch, name, content):
    (tmp_path / "mirror" / "toy").mkdir(parents=True)
    (tmp_path / "mirror" / "toy" / name).write_bytes(content)
    monkeypatch.setenv("AGENTMODELS_DATA", str(tmp_path / "mirror"))


def test_a_file_is_downloaded_once(site):
    assert locate().paths[0].read_bytes() == CONTENT
    assert locate("published").source() == {
        "name": "toy",
        "stand_in": False,
        "files": {"file.txt": sha256(CONTENT)},
    }
    assert site.requests == 1


@pytest.mark.parametrize(("name", "content"), [("file.txt", CONTENT), ("repack.txt", REPACK)])
def test_the_mirror_comes_first(site, tmp_path, monkeypatch, name, content):
    in_mirror(tmp_path, monkeypatch, name, content)
    assert locate().paths[0].read_bytes() == content
    assert site.requests == 0


def test_a_file_absent_from_the_mirror_is_downloaded(site, tmp_path, monkeypatch):
    in_mirror(tmp_path, monkeypatch, "other.txt", b"")
    assert locate().paths[0].read_bytes() == CONTENT


@pytest.mark.parametrize(
    "fail",
    [disconnect, lambda site: setattr(site, "status", 503), lambda site: setattr(site, "promised", 10**6)],
    ids=["closed port", "server error", "cut short"],
)
def test_only_auto_falls_back_and_it_says_so(site, fail, capsys):
    fail(site)
    assert locate().stand_in
    assert "built-in stand-in for toy" in capsys.readouterr().err
    with pytest.raises(am.AgentModelsError, match=r"Cannot download.*AGENTMODELS_DATA"):
        locate("published")


def test_a_download_is_tried_again_unless_that_cannot_help(site):
    site.first = [404]
    assert locate().stand_in and site.requests == 1
    site.first = [503, 429]
    assert not locate().stand_in and site.requests == 4


def test_a_run_that_began_on_a_stand_in_keeps_to_it(site):
    def loader(data):
        frame = pd.DataFrame()
        frame.attrs["source"] = {"name": "toy", "stand_in": locate(data).stand_in, "files": {}}
        return frame

    site.first, run = [503] * 3, start_chapter("first")
    assert [run.dataset(loader).attrs["source"]["stand_in"] for _ in "12"] == [True, True]
    assert run._provenance().stand_in_data


def test_a_chapter_with_one_set_out_of_reach_uses_stand_ins_for_all(mirror, monkeypatch):
    def without_imdb(name, found=_registry.published_files):
        if name == "imdb":
            raise _registry.Unreachable("Gone.")
        return found(name)

    monkeypatch.setattr(_registry, "published_files", without_imdb)
    assert start_chapter("sentiment_neuron").dataset(am.datasets.sst).attrs["source"]["stand_in"]
    assert not start_chapter("belief_probing").dataset(am.datasets.bigtom).attrs["source"]["stand_in"]


def test_builtin_asks_no_server(site):
    assert locate("builtin").stand_in and site.requests == 0


def test_a_wrong_download_is_an_error_and_is_not_kept(site):
    site.body = b"<html>Please log in</html>"
    with pytest.raises(am.AgentModelsError, match="wrong checksum"):
        locate()
    assert _registry.whereabouts("toy") == "not downloaded"


def test_a_wrong_mirror_file_is_an_error_and_is_left_alone(site, tmp_path, monkeypatch):
    in_mirror(tmp_path, monkeypatch, "file.txt", b"edited")
    with pytest.raises(am.AgentModelsError, match=r"file\.txt has the wrong checksum"):
        locate()
    assert (tmp_path / "mirror" / "toy" / "file.txt").read_bytes() == b"edited"


def test_a_damaged_download_is_replaced_and_never_covered_by_a_stand_in(site):
    locate().paths[0].write_bytes(b"damaged")
    path = locate().paths[0]
    assert path.read_bytes() == CONTENT
    path.write_bytes(b"damaged")
    disconnect(site)
    with pytest.raises(am.AgentModelsError, match="wrong checksum"):
        locate()


def test_a_mistyped_mirror_is_an_error(site, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTMODELS_DATA", str(tmp_path / "nowhere"))
    with pytest.raises(am.AgentModelsError, match="not a folder"):
        locate()


def test_the_data_command(site, capsys):
    for arguments, status, expected in [
        ([], 0, "toy: Toy [not downloaded]"),
        (["--download"], 0, "toy: Toy [downloaded]"),
        (["tyo"], 2, "Did you mean 'toy'"),
    ]:
        with pytest.raises(SystemExit) as stopped:
            main(["data", *arguments])
        assert stopped.value.code == status and expected in "".join(capsys.readouterr())
