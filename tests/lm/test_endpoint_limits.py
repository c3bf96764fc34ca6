"""Servers' limits on prompts and replies, as real servers apply them. A word is two tokens here."""

import json
from contextlib import contextmanager

import pytest
from servers import completion, serving

import agentmodels as am

CONTEXT = 2048


@contextmanager
def server(reply, **card):
    """`reply` takes the prompt's tokens and the limit, and gives a refusal, or the words and tokens read."""
    limits = []

    def answer(_, __, body):
        if not body:
            return 200, {"object": "list", "data": [{"id": "m", "object": "model", **card}]}
        request = json.loads(body)
        limits.append(limit := request.get("max_tokens"))
        found = reply(2 * len(request["messages"][-1]["content"].split()), limit)
        if isinstance(found, str):
            return 400, {"error": {"message": found}}
        words, read = found
        status, said = completion(
            " ".join(words[:limit]), "length" if len(words) > (limit or CONTEXT) else "stop"
        )
        return status, said | {"usage": {"prompt_tokens": read}}

    with serving(answer) as address:
        yield am.ChatEndpoint(address, "m", workers=1), limits


def thinks(count):
    """After a template that has opened the thinking."""
    return ["A", "perhaps?", *["hm"] * count, "</think>", "B"]


@pytest.mark.parametrize("count", [30, 2000])
def test_thinking_that_shows_only_its_end_is_given_room(count):
    with server(lambda tokens, _: (thinks(count), tokens)) as (chat, _):
        assert chat.choose(["one", "two"], ["A", "B"]).tolist() == [[0, 1]] * 2 and chat.reply(["3"]) == ["B"]


@pytest.mark.parametrize(("count", "tried"), [(50, [3, 1027, 3]), (10**5, [3, 1027, 4099, 16387, 3])])
def test_a_long_reply_with_no_thinking_is_cut_as_asked_and_looked_into_once(count, tried):
    with server(lambda tokens, _: (["la"] * count, tokens)) as (chat, limits):
        assert chat.reply(["one", "two"], max_new_tokens=3) == ["la la la"] * 2 and limits == tried
        assert bool(chat.notes) == (count > 50)


@pytest.mark.parametrize(
    "refusal",
    [
        "Could not finish: max_tokens or model output limit was reached.",
        "'max_tokens': integer below minimum value",
    ],
)
def test_a_limit_that_is_refused_as_too_small_is_raised(refusal):
    with server(lambda tokens, limit: refusal if limit < 200 else (["B"], tokens)) as (chat, _):
        assert chat.reply(["one"]) == ["B"]


def like_vllm(words):
    def reply(tokens, limit):
        over = tokens + (limit or 1) > CONTEXT
        return f"This model's maximum context length is {CONTEXT} tokens." if over else (words, tokens)

    return reply


def test_thinking_gets_what_room_the_context_has():
    with server(like_vllm(thinks(1500))) as (chat, _):
        assert chat.reply(["one"]) == ["B"]
    with (
        server(like_vllm(["<think>", *thinks(3000)[:-2]])) as (chat, _),
        pytest.raises(am.AgentModelsError, match="all of its context"),
    ):
        chat.reply(["one"])


LIMITED = {
    "refuses, with the reply's room": like_vllm(["B"]),
    "refuses the prompt": lambda tokens, _: (
        "exceeds the available context size" if tokens > CONTEXT else (["B"], tokens)
    ),
    "cuts": lambda tokens, _: (["B"], min(tokens, CONTEXT)),
    "cuts at an odd length": lambda tokens, _: (["B"], min(tokens, 2001)),
    "cuts to half": lambda tokens, _: (["B"], tokens if tokens <= CONTEXT else CONTEXT // 2 + 2),
}


@pytest.mark.parametrize("kind", LIMITED)
@pytest.mark.parametrize("card", [{}, {"max_model_len": CONTEXT}, {"meta": {"n_ctx": CONTEXT}}])
def test_a_prompt_past_the_context_does_not_fit_and_gets_no_answer(kind, card):
    prompts = ["word " * count for count in (1, 9000, 512, 1100, 900, 300)]
    with server(LIMITED[kind], **card) as (chat, _):
        assert chat.fits(prompts).tolist() == [True, False, True, False, True, True]
        assert chat.reply(prompts[::2]) == ["B"] * 3
        for prompt in (prompts[1], prompts[3]):
            with pytest.raises(am.AgentModelsError, match="Shorten the prompt"):
                chat.reply([prompt])


def test_fitting_leaves_room_for_the_reply_and_asks_little():
    with server(LIMITED["refuses the prompt"], max_model_len=CONTEXT) as (chat, limits):
        assert chat.fits(["word " * 1020, *["word " * 500] * 50]).tolist() == [False] + [True] * 50
        assert len(limits) <= 5


def test_a_server_that_drops_the_oldest_turns_is_noticed():
    def answer(_, __, body):
        lengths = [2 * len(each["content"].split()) for each in json.loads(body)["messages"]] if body else []
        while sum(lengths) > CONTEXT:
            lengths.pop(0)
        return 200, completion("B")[1] | {"usage": {"prompt_tokens": sum(lengths)}}

    talk = [{"role": ("user", "assistant")[turn % 2], "content": "word " * 67} for turn in range(31)]
    with serving(answer) as address:
        assert am.ChatEndpoint(address, "m").fits([talk, talk[:9]]).tolist() == [False, True]


def test_a_short_prompt_of_many_tokens_does_not_fit():
    def answer(_, __, body):
        return (400, {"error": "context length"}) if body.count(b"7") > CONTEXT else completion("B")

    with serving(answer) as address:
        assert am.ChatEndpoint(address, "m").fits(["word " * 1000, "7" * 3000]).tolist() == [True, False]


def test_an_easy_answer_does_not_show_that_a_model_never_thinks():
    with server(lambda tokens, _: (thinks(30) if tokens > 2 else ["B"], tokens)) as (chat, _):
        assert chat.choose(["easy", "very hard"], ["A", "B"]).tolist() == [[0, 1]] * 2
