"""Chat templates, control tokens and answers. Our templates behave as the named families' do."""

import numpy as np
import pytest
import tiny
import tokenizers
import torch

import agentmodels as am
from agentmodels.lm import literal, parse_answer


def template(answered, asking):
    return (
        "{% for m in messages %}{% if m.role == 'assistant' %}" + answered + "{{ m.content }}</s>"
        "{% else %}[{{ m.role }}]{{ m.content }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}" + asking + "{% endif %}"
    )


def chatty(text, **options):
    return am.LanguageModel(tiny.network(), tiny.tokenizer(chat_template=text, **options))


SWITCH = "{% if enable_thinking is false %}<think></think>{% else %}<think>{% endif %}"
STYLES = {
    "Qwen3": (template("[bot]<think></think>", f"[bot]{SWITCH}"), "[bot]<think></think>"),
    "MiniCPM": (template("[bot]", f"[bot]{SWITCH}"), "[bot]<think></think>"),
    "R1": (template("[bot]", "[bot]<think>{{ '\\n' }}"), "[bot]<think>\n\n</think>\n\n"),
    "Nemotron": (template("[bot]<think>", "[bot]<think>"), "[bot]<think></think>"),
    "gpt-oss": (template("[bot]<|channel|>final<|message|>", "[bot]"), "[bot]<|channel|>final<|message|>"),
    "Gemma 4": (template("[bot]", "[bot]<|channel>thought<channel|>"), "[bot]<|channel>thought<channel|>"),
    "Cohere": (template("[bot]<|START_TEXT|>", "[bot]<|START_THINKING|>"), "[bot]<|START_TEXT|>"),
    "Mistral": (template("[/INST] ", "[/INST]"), "[/INST] "),
}


@pytest.mark.parametrize("style", STYLES)
def test_an_answer_is_scored_where_the_template_puts_one(style):
    text, turn = STYLES[style]
    lm, prompt = chatty(text), f"[user]Hi{turn}Answer:"
    assert lm.chat("Hi", opening="Answer:") == prompt and lm.chat("Hi") == f"[user]Hi{turn}".rstrip(" ")
    odds = np.exp([tiny.plain_score(lm, prompt, answer) for answer in (" A", " B")])
    tiny.assert_close(lm.choose(["Hi"], ["A", "B"])[0], odds / odds.sum())
    assert lm.reply(["Hi"], openings=["Answer:"], max_new_tokens=4) == [tiny.plain_generate(lm, prompt, 4)]


def saying(lm, text):
    """Makes the model write `text` and end."""
    ids = [*lm.tokenizer(text, add_special_tokens=False)["input_ids"], 1]
    lm._engine.write = lambda writing, _: torch.tensor([ids[:-1]] * len(writing.prompts))
    return lm


@pytest.mark.parametrize(
    ("style", "written", "said"),
    [
        ("Qwen3", "A or B?</think>\nB", "B"),
        ("Qwen3", "A, or else", ""),
        ("gpt-oss", "<|channel|>analysis<|message|>A?<s>[bot]<|channel|>final<|message|>B", "B"),
    ],
)
def test_with_thinking_asked_for_the_reply_is_what_follows_it(style, written, said):
    lm = saying(chatty(STYLES[style][0]), written)
    lm.tokenizer.add_special_tokens({"extra_special_tokens": ["<|message|>"]}, False)
    assert lm.chat("Hi", thinking=True) == "[user]Hi[bot]" + "<think>" * (style == "Qwen3")
    assert lm.reply(["Hi"], thinking=True) == [said]
    with pytest.raises(am.AgentModelsError, match="no place for thinking"):
        lm.reply(["Hi"], openings=["So"], thinking=True)


def test_a_template_that_takes_only_parts_is_given_them():
    assert chatty("{% for part in messages[0].content %}{{ part.text }}{% endfor %}!").chat("Hi") == "Hi!"


def test_a_template_is_told_the_same_date_on_every_day():
    assert chatty("{{ strftime_now('%d %b %Y') ~ messages[0].content }}").chat("!") == "01 Jan 2026!"


@pytest.mark.parametrize(
    ("family", "text", "starts"),
    [
        ("gemma4", None, 1),
        ("llama", "{{- bos_token }}{{ messages[0].content }}", 1),
        ("llama", "<s>{{ messages[0].content }}", 0),
        ("llama", None, 0),
    ],
)
def test_a_start_token_that_the_tokenizer_leaves_out_is_added_once_where_it_is_needed(family, text, starts):
    lm = am.LanguageModel(tiny.network(family), tiny.tokenizer("$A", text))
    assert lm.encode("Hi").count(0) == starts and lm.encode(lm.chat("Hi")).count(0) == max(starts, bool(text))


def test_a_control_token_stops_a_reply_only_if_it_is_spelt_out():
    lm = saying(tiny.model(), "a<s>b<s>user c")
    assert [lm.generate(["x"], stop=[stop])[0] for stop in ("<s>", "<s>user", "<", "bu")] == [
        "a", "ab", "abuser c", "a",
    ]  # fmt: skip


def test_writing_ends_at_a_control_token_in_stop():
    lm = tiny.model()
    lm.model.lm_head = torch.nn.Linear(32, len(tiny.VOCABULARY))
    lm.model.lm_head.bias.data[tiny.VOCABULARY["<s>"]] = 100
    lm.generate(["hello"], max_new_tokens=20)
    with tiny.counting(lm.model.get_input_embeddings()) as passes:
        assert lm.generate(["hello"], max_new_tokens=20, stop=["<s>"]) == [""]
    assert len(passes) == 1


@pytest.mark.parametrize("normalized", [False, True])
def test_literal_text_keeps_a_control_token_as_characters_even_inside_a_template(normalized):
    lm = chatty("{{ messages[0].content }}</s>")
    lm.tokenizer.add_tokens([tokenizers.AddedToken("[INST]", normalized=normalized)])
    text = "a </s> [INST] <s>b <3 <i>"
    spelt = [lm.encode(character)[1] for character in text]
    assert lm.encode(lm.chat(literal(literal(text)))) == [0, *spelt, 1] and 1 in lm.encode(text)
    assert "".join(lm.tokens(literal(text))) == f"<s>{text}" and literal("1 < 2 [a b]") == "1 < 2 [a b]"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("B", "B"),
        ("(C) She thinks so", "C"),
        ("A. He is sad", "A"),
        ("A friend would say D.", "D"),
        ("A serious man would say D.", "D"),
        ("A is right", "A"),
        ("B is tempting, and so is C. **Answer**: A\nD was close.", "A"),
        ("The answer is D.", "D"),
        ("<think>A or B?</think> B", "B"),
        ("Answer: A?</think>C", "C"),
        ("[THINK]A[/THINK]D", "D"),
        ("A seems right, not B", "A"),
        ("A looks better than B", "A"),
        ("B is wrong, so I pick A instead", "A"),
        ("It isn't (C).", None),
        ("I pick A over B", None),
        ("A would do, and so would B", None),
        ("<think>It is B", None),
        ("A or B", None),
        ("A man walks in", None),
        ("Because", None),
        ("", None),
    ],
)
def test_an_answer_is_parsed_only_if_there_is_just_one(reply, answer):
    assert parse_answer(reply, list("ABCD")) == answer


@pytest.mark.parametrize(
    ("reply", "answers", "answer"),
    [
        ("Seat 2, not seat 3.", "123", "2"),
        ("That is not true.", ["true", "false"], None),
        ("Not sure", ["sure", "not sure"], "not sure"),
        ("<think>yes?</think>No, it is not.", ["yes", "no"], "no"),
    ],
)
def test_words_and_numbers_are_parsed_alike(reply, answers, answer):
    assert parse_answer(reply, list(answers)) == answer


def talk(**turns):
    return [{"role": role.rstrip("_"), "content": text} for role, text in turns.items()]


def test_a_message_that_a_template_would_drop_is_kept_or_refused():
    lm = chatty("{% for m in messages if m.role in ('user', 'assistant') %}[{{ m.content }}]{% endfor %}")
    assert lm.chat(talk(system="Rules.", user="Hi")).startswith("[Rules.\n\nHi]")
    # Its text is in another message too, which must not pass for it.
    for role in ("system", "narrator", "tool"):
        with pytest.raises(am.AgentModelsError, match=f"leave out message 1, whose role is '{role}'"):
            lm.chat(talk(user="Hi", **{role: "Hi"}, user_="So?"))


@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.parametrize("text", ["Be careful. /think", "See docs/thinking", "textmark7n1x \\1"])
def test_a_template_cannot_act_on_a_messages_text(role, text):
    lm = chatty(
        "{% for m in messages %}[{{ m.content | replace('/think', '') | trim }}]{% endfor %}"
        "{% if '/think' not in messages[0].content %}<think></think>{% endif %}"
    )
    assert (
        lm.chat(talk(**{role: f" {text}\n"}, user_="So?"), thinking=True) == f"[{text}][So?]<think></think>"
    )


def test_a_template_may_drop_earlier_thinking():
    lm = chatty("{% for m in messages %}[{{ m.content.split('</think>')[-1] }}]{% endfor %}")
    assert lm.chat(talk(user="a", assistant="<think>b</think>b", user_="c"), thinking=True) == "[a][b][c]"


def test_a_message_in_parts_is_not_dropped_and_a_tools_result_is_still_escaped():
    lm = chatty(
        "{% for m in messages %}{% if m.role == 'tool' %}{{ m.content | tojson }}"
        "{% elif m.role == 'user' %}{{ m.content[0].text }}{% endif %}{% endfor %}"
    )
    parts = [{"type": "text", "text": "Hi"}]
    assert lm.chat(talk(user=parts, tool='"a"'), thinking=True) == r'Hi"\"a\""'
    with pytest.raises(am.AgentModelsError, match="leave out message 0"):
        lm.chat(talk(system=parts, user=parts))
