import json
import logging
import subprocess
import sys
import time
import traceback
import urllib.request
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest
import tiny
from servers import closed_port, completion, serving

import agentmodels as am
from agentmodels.book import start_chapter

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
        state.chat = am.ChatEndpoint(state.url, "m", retries=2, workers=1, cache=True)
        yield state


def error(status, message="no"):
    return status, {"error": {"message": message}}


def test_replies_come_in_order_and_are_cached_by_all_that_decides_them(mock):
    prompts = [f"é {n}" for n in range(9)]
    assert am.ChatEndpoint(mock.url, "m", cache=True).reply(prompts * 2) == [f"re: {p}" for p in prompts * 2]
    assert mock.chat.reply(prompts) and len(mock.requests) == 9 and mock.keys == {f"Bearer {KEY}"}
    mock.chat.reply(prompts[:1], max_new_tokens=5)
    am.ChatEndpoint(mock.url, "other", cache=True).reply(prompts[:1])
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
    mock.script = [completion("")]
    assert mock.chat.reply(["a"]) == ["re: a"]


def reasoning(needs, inline):
    """A server whose model answers only once it has had `needs` tokens."""
    lengths = []

    def answer(_, __, body):
        lengths.append(length := json.loads(body)["max_tokens"])
        if length < needs:
            return completion("<think>A, or" if inline else None, finish="length")
        return completion("<think>A, or not</think>\n\nB" if inline else "B")

    return serving(answer), lengths


@pytest.mark.parametrize("inline", [False, True])
def test_a_reasoning_model_gets_more_room_and_then_an_error(inline):
    server, lengths = reasoning(2000, inline)
    with server as address:
        chat = am.ChatEndpoint(address, "m", workers=1)
        assert chat.choose(["one", "two"], ["A", "B"]).tolist() == [[0, 1], [0, 1]]
        assert lengths == [16, 1040, 4112, 4112] and chat.notes == ["was given more tokens, to think"]
        assert chat.reply(["three"]) == ["B"]
    with reasoning(10**6, inline)[0] as address, pytest.raises(am.AgentModelsError, match="16,416 tokens"):
        am.ChatEndpoint(address, "m").reply(["one"])


def test_only_an_answer_that_thinking_cut_short_is_asked_again(mock):
    status, cut = completion("The answer", finish="length")
    mock.script = [
        (status, cut),
        completion("The answer, at more length."),
        (status, cut),
        (status, cut | {"usage": {"completion_tokens_details": {"reasoning_tokens": 9}}}),
    ]
    assert mock.chat.reply(["a", "b", "c"]) == ["The answer", "The answer", "re: c"]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    "refused",
    [["temperature"], ["seed"], ["system"], ["top_k"], ["top_p"], ["seed", "system", "temperature"]],
)
def test_what_a_server_refuses_is_left_out_and_recorded_also_from_the_cache(refused, named):
    accepted = []

    def answer(_, __, body):
        request = json.loads(body)
        present = {*request, request["messages"][0]["role"]}
        if bad := sorted(present & set(refused)):
            return error(400, f"Unsupported: {bad[0]}" if named else "Bad request")
        accepted.append(present)
        return completion(" ".join(message["content"] for message in request["messages"]))

    talk = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "Hi"}]
    with serving(answer) as address:
        for _ in "12":
            chat = am.ChatEndpoint(address, "m", cache=True)
            assert chat.reply([talk], temperature=1)[0].split() == ["Rules.", "Hi"]
            assert [note.split()[2].rstrip(",") for note in chat.notes] == refused
    assert len(accepted) == 1 and accepted[0] >= {"temperature", "seed", "system", "top_k", "top_p"} - set(
        refused
    )


def test_a_request_that_is_bad_in_another_way_is_an_error(mock):
    mock.script = [error(400, "Rude")] * 2
    with pytest.raises(am.AgentModelsError, match="Rude"):
        mock.chat.reply(["a"])
    assert mock.chat.reply(["a"]) and "temperature" in mock.requests[-1] and not mock.chat.notes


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
        chat = am.ChatEndpoint(f"http://127.0.0.1:{port}/v1", name, cache=True)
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


def test_new_weights_behind_a_name_are_asked_unless_a_call_is_being_resumed(mock, tmp_path, monkeypatch):
    def replies():
        return (chat := am.ChatEndpoint(mock.url, "m", retries=0, workers=1)).reply(["a", "b"]), chat.notes

    mock.script = [completion("old"), error(503)]
    with pytest.raises(am.AgentModelsError):
        replies()
    assert am.ChatEndpoint(mock.url, "m").reply(["a"]) == ["re: a"]
    said, (note,) = replies()
    assert said == ["old", "re: b"] and "earlier attempt" in note
    assert replies() == (["re: a", "re: b"], []) and not list((tmp_path / "cache").rglob("*.safetensors"))
    monkeypatch.setenv("AGENTMODELS_KEEP_REPLIES", "1")
    mock.script = [completion("kept")]
    assert replies() == replies() == (["kept", "re: b"], [])


def test_a_chapter_reuses_replies_only_until_it_has_finished(mock, scratch_folder):
    def run_to(reply, finish=True, **settings):
        mock.script = [completion(reply)]
        said = (run := start_chapter("first", **settings)).load_chat("unused", mock.url, "m").reply(["a"])
        if finish:
            run.finish()
        return said[0]

    assert [run_to("one", False), run_to("two", seed=1), run_to("three"), run_to("four")] == [
        "one",
        "two",
        "one",
        "four",
    ]


def test_a_sample_is_asked_for_from_all_tokens(mock):
    mock.chat.reply(["a"], temperature=0.7)
    assert {"top_p": 1, "top_k": -1, "min_p": 0}.items() <= mock.requests[0].items()


def test_content_may_come_in_parts(mock):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "A?"}]}
    texts = [{"type": "text", "text": text} for text in ("It is ", "B")]
    mock.script = [completion([thinking], "length"), completion([thinking, *texts])]
    assert mock.chat.reply(["a"]) == ["It is B"]


@pytest.mark.parametrize(
    ("url", "variables", "sent"),
    [
        ("https://api.openai.com/v1", {}, KEY),
        ("http://localhost:1/v1", {}, KEY),
        ("http://[::1]:1/v1", {}, KEY),
        ("https://proxy.invalid/v1", {"OPENAI_BASE_URL": "https://proxy.invalid:443/v1/"}, KEY),
        ("http://proxy.invalid/v1", {"OPENAI_BASE_URL": "https://proxy.invalid/v1"}, "none"),
        ("http://api.openai.com/v1", {}, "none"),
        ("https://api.openai.com.invalid/v1", {}, "none"),
        ("https://localhost.invalid/v1", {}, "none"),
        ("https://my-llm.invalid/v1", {"AGENTMODELS_KEY_MY__LLM_INVALID": "its own"}, "its own"),
        ("https://my.llm.invalid/v1", {"AGENTMODELS_KEY_MY__LLM_INVALID": "its own"}, "none"),
    ],
)
def test_a_key_goes_only_where_it_belongs(monkeypatch, url, variables, sent):
    ambient = dict.fromkeys(["OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"], KEY)
    ambient["OPENAI_CUSTOM_HEADERS"] = f"X-Gateway: {KEY}\nauthorization: Bearer {KEY}"
    for name, value in (ambient | variables).items():
        monkeypatch.setenv(name, value)
    http, seen = sys.modules[openai.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]], []
    transport = http.MockTransport(lambda request: seen.append(request.headers) or http.Response(401))
    monkeypatch.setattr(
        openai, "OpenAI", partial(openai.OpenAI, http_client=http.Client(transport=transport))
    )
    with pytest.raises(
        am.AgentModelsError, match="Set OPENAI_API_KEY" if sent == KEY else "Set AGENTMODELS_KEY_"
    ):
        am.ChatEndpoint(url, "m").reply(["a"])
    assert seen[0]["Authorization"] == f"Bearer {sent}" and (KEY in str(seen[0].raw)) == (sent == KEY)
