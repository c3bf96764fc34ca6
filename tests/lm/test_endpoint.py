import json
import logging
import subprocess
import sys
import time
import traceback
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
from servers import closed_port, completion, serving

import agentmodels as am

KEY = "sk-a-secret-for-the-tests"


@pytest.fixture
def mock(monkeypatch):
    """Gives the answers in `script` in turn, and then echoes."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    state = SimpleNamespace(script=[], requests=[], keys=set())

    def answer(path, headers, body):
        state.requests.append(request := json.loads(body))
        state.keys.add(headers["Authorization"])
        return (
            state.script.pop(0) if state.script else completion(f"re: {request['messages'][-1]['content']}")
        )

    with serving(answer) as address:
        state.url = f"{address}/v1"
        state.chat = am.ChatEndpoint(state.url, "m", retries=2, workers=1)
        yield state


def error(status, message="no"):
    return status, {"error": {"message": message}}


def test_replies_come_in_order_and_are_cached_by_all_that_decides_them(mock):
    prompts = [f"é {n}" for n in range(9)]
    assert am.ChatEndpoint(mock.url, "m").reply(prompts * 2) == [f"re: {p}" for p in prompts * 2]
    assert mock.chat.reply(prompts) and len(mock.requests) == 9 and mock.keys == {f"Bearer {KEY}"}
    mock.chat.reply(prompts[:1], max_new_tokens=5)
    am.ChatEndpoint(mock.url, "other").reply(prompts[:1])
    mock.chat.reply(prompts[:1] * 2, temperature=1)
    mock.chat.reply(prompts[:1], temperature=1, seed=1)
    assert len(mock.requests) == 14 and len({request["seed"] for request in mock.requests[-3:]}) == 3


def test_rate_limits_are_retried_a_bounded_number_of_times(mock):
    mock.script = [error(429), error(503)]
    assert mock.chat.reply(["a"]) == ["re: a"] and len(mock.requests) == 3
    mock.script = [completion("kept"), *[error(429)] * 3]
    with pytest.raises(am.AgentModelsError, match=r"HTTP 429.*cached"):
        mock.chat.reply(["b", "c"])
    assert len(mock.requests) == 7 and mock.chat.reply(["b", "c"]) == ["kept", "re: c"]


def test_an_empty_reply_is_asked_again_and_never_cached(mock):
    mock.script = [completion(None), completion(" "), (200, {"choices": []})]
    assert mock.chat.reply(["a"]) == [""] and len(mock.requests) == 3
    mock.script = [completion("", finish="length")]
    assert mock.chat.reply(["a"]) == [""] and len(mock.requests) == 4
    mock.script = [completion("")]
    assert mock.chat.reply(["a"]) == ["re: a"]


def test_a_server_that_wants_the_newer_length_field_gets_it(mock):
    mock.script = [error(400, "Use 'max_completion_tokens' instead.")]
    assert mock.chat.reply(["a", "b"], max_new_tokens=7) == ["re: a", "re: b"]
    assert [request.get("max_completion_tokens") for request in mock.requests] == [None, 7, 7]


def test_the_key_is_written_nowhere(mock, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    mock.script = [completion(f"Your key is {KEY}"), error(401, f"Wrong key: {KEY}")]
    said = mock.chat.reply(["a"])
    with pytest.raises(am.AgentModelsError, match="Set OPENAI_API_KEY") as refused:
        mock.chat.reply(["b"])
    files = [path.read_bytes().decode("latin1") for path in (tmp_path / "cache").rglob("*.safetensors")]
    assert files and refused.value.__context__ is None
    assert KEY not in str(
        [said, vars(mock.chat), caplog.text, traceback.format_exception(refused.value), files]
    )


@pytest.mark.parametrize(
    "body", ["a page", {"choices": [{"message": {"content": ["parts"]}}]}, {"choices": [{}]}]
)
def test_something_else_at_the_address_is_explained(mock, body):
    mock.script = [(200, body)]
    with pytest.raises(am.AgentModelsError, match="did not answer as a chat endpoint"):
        mock.chat.reply(["a"])


def test_a_server_that_is_down_is_explained():
    with pytest.raises(am.AgentModelsError, match="no answer in 1 tries"):
        am.ChatEndpoint(f"http://127.0.0.1:{closed_port()}/v1", "m", retries=0).reply(["a"])


@pytest.mark.parametrize(
    "url", [f"http://me:{KEY}@127.0.0.1/v1", f"http://127.0.0.1/v1?key={KEY}", KEY, "127.0.0.1:80"]
)
def test_an_address_with_a_secret_or_no_scheme_is_refused_unquoted(url):
    with pytest.raises(am.AgentModelsError) as refused:
        am.ChatEndpoint(url, "m")
    assert KEY not in str(refused.value)


def test_a_local_model_replies_through_the_same_method():
    lm, talk = tiny.model(), [{"role": "user", "content": "Hi"}]
    assert lm.reply(["Hi", talk], max_new_tokens=4) == lm.generate([lm.chat(talk)] * 2, max_new_tokens=4)
    with pytest.raises(am.AgentModelsError, match="each with a 'role'"):
        lm.reply(talk)


@pytest.mark.server
def test_a_real_server_gives_what_the_model_gives_locally(tmp_path):
    name, port = "HuggingFaceTB/SmolLM2-135M-Instruct", closed_port()
    prompts = ["What is the capital of France?", "Is ice cold? Reply with only yes or no."]
    expected = am.load(name, device="cpu").reply(prompts, max_new_tokens=8)
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        name,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"], stdout=log, stderr=log)
    try:
        for _ in range(240):
            assert server.poll() is None, (tmp_path / "log").read_text()
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                break
            except OSError:
                time.sleep(0.5)
        chat = am.ChatEndpoint(f"http://127.0.0.1:{port}/v1", name)
        assert chat.reply(prompts, max_new_tokens=8) == expected and "Paris" in expected[0]
    finally:
        server.kill()
        server.wait()
    assert chat.reply(prompts, max_new_tokens=8) == expected


def test_an_endpoint_is_asked_for_its_opening_and_one_that_ignores_it_gives_nothing(mock):
    mock.script = [
        completion("Sure! (I feel odd.)\n“Hello.” Bye"),
        completion("(I feel something else) Hello"),
    ]
    replies = mock.chat.reply(["a", "b"], openings=['(I feel odd.) "'] * 2, stop=["”"])
    assert replies == ["Hello.", ""] and mock.requests[0]["messages"][0]["content"].endswith(
        '(I feel odd.) "'
    )
    mock.script = [completion("No."), completion("Perhaps")]
    assert mock.chat.choose(["c", "d"], ["yes", "no"]).tolist() == [[0, 1], [0, 0]]
