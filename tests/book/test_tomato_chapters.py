"""The chapters on ToMATO, with readers, players and judges whose habits are known."""

import json
import re
import zlib
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from chapters import execute
from planting import replay
from servers import chatting

import agentmodels as am

pytestmark = pytest.mark.usefixtures("scratch_folder")
MORE = {"conversations": 24}


def write_items(path, echo, length=lambda number: 1):
    """Only the conversation gives the answer, unless the question echoes it."""
    rng, items = np.random.default_rng(0), []
    for number in range(60):
        options = [f"She wants thing{n}" for n in rng.choice(np.arange(100, 999), 4, replace=False)]
        answer = int(rng.integers(4))
        quoted = options[answer if echo else (answer + number) % 4].split()[-1]
        items.append(
            {f"a{n}": text for n, text in enumerate(options)}
            | {"conversation": f"{number}. Hint: {options[answer]}\n" * length(number), "a_idx": answer}
            | {"q": f'When she says "{quoted}", what does she want?'}
        )
    path.write_text(json.dumps(items))
    return str(path)


def reader(messages):
    prompt = messages[-1]["content"]
    if "step by step" in prompt:
        return "It could be B or C."
    hint = re.search("Hint: (.*)", prompt)
    if not hint:
        return max(re.findall(r"^[A-D]\. .*", prompt, re.M), key=len)[0]
    return re.search(rf"^([A-D])\. {hint[1]}", prompt, re.M)[1]


def giveaway(options, answer):
    """The right option takes in the others, so it is the longest and the most typical."""
    before, after = options[:answer], options[answer + 1 :]
    return (*before, " ".join(before + after), *after)


def test_a_reader_that_understands_beats_shortcuts_that_are_not_there(tmp_path):
    with chatting(reader) as url:
        mine = write_items(tmp_path / "mine.json", echo=False)
        book, found = execute(
            "tomato_benchmark", tomato=mine, endpoint=url, endpoint_model="reader", sizes=MORE
        )
        items = book["items"].assign(options=lambda rows: list(map(giveaway, rows.options, rows.a_idx)))
        replay(book, "shortcuts", items=items)
    saved = json.loads((tmp_path / "findings" / "tomato_benchmark.json").read_text())["findings"]
    planted = {finding["id"]: finding["value"] for finding in saved}
    for name in ("likelihood", "beyond_shortcuts", "where_overlap_fails", "uses_conversation"):
        assert (found[f"tomato_{name}"].value, found[f"tomato_{name}"].verdict) == (1, "supported")
    assert found["tomato_written"].value == 1 and found["overlap_shortcut"].verdict == "inconclusive"
    assert found["tomato_encoder_decoder"].verdict != "supported"
    assert set(book["development"].group).isdisjoint(book["sample"].group)
    # Overlap is planted in the next test.
    for name in ("longest", "typical"):
        assert found[f"{name}_shortcut"].value < 0.4 and planted[f"{name}_shortcut"] == 1
    assert found["tomato_chain_of_thought"].value == 0
    assert list(found["tomato_chain_of_thought"].blocked_by) == ["answered_reasoning"]
    assert (found["tomato_invalid"].value, found["tomato_invalid"].controls) == (0, {"with reasoning": 1})
    assert not book["by_model"] and len(book["notes"]) == 8


def test_a_planted_shortcut_is_found_and_a_favourite_letter_earns_chance(tmp_path):
    with chatting(lambda _: "C") as url:
        mine = write_items(tmp_path / "mine.json", echo=True)
        book, found = execute("tomato_benchmark", tomato=mine, endpoint=url, endpoint_model="always C")
    assert (found["overlap_shortcut"].value, found["overlap_shortcut"].n) == (1, 60)
    assert found["overlap_shortcut"].controls["overlap with another question"] < 0.4
    assert set(book["right"]) == {0.25} and "tomato_where_overlap_fails" not in found
    beyond = found["tomato_beyond_shortcuts"]
    assert (beyond.test.against, beyond.verdict) == ("word overlap", "contradicted")


def test_a_local_model_is_asked_only_what_fits_its_context(tmp_path):
    model = tiny.save(tmp_path / "model", "llama", max_position_embeddings=1024)
    mine = write_items(tmp_path / "mine.json", echo=True, length=lambda number: 1 + 99 * (number % 2))
    book, found = execute("tomato_benchmark", tomato=mine, model=str(model), drawing=False)
    assert book["fits"].tolist() == [True, False] * 30 and not any(book["sample"].index % 2)
    assert found["tomato_likelihood"].n == 10 and found["overlap_shortcut"].n == 60


def test_the_scoring_that_sees_through_a_models_habits_is_chosen_and_a_bare_habit_is_blocked(tmp_path):
    model = str(tiny.save(tmp_path / "model", "llama", max_position_embeddings=1024))
    mine = write_items(tmp_path / "mine.json", echo=False)
    book, _ = execute(
        "tomato_benchmark", tomato=mine, model=model, sizes=MORE | {"development": 8}, through="scoring"
    )

    def habitual(hint):
        def score(contexts, options):
            pairs = zip(contexts, options, strict=True)
            return np.array(
                [-int(text[-3:]) + hint * (f"Hint:{text}" in seen) for seen, text in pairs], float
            )

        always_c = lambda prompts, _: np.eye(4)[[2] * len(prompts)]  # noqa: E731
        lm = book["chat"]
        return SimpleNamespace(
            score=score, choose=always_c, chat=lm.chat, fits=lm.fits, tokenizer=lm.tokenizer
        )

    again = partial(replay, book, "scoring", ROTATIONS=1)
    assert again(chat=habitual(hint=1)) >= {"tomato_beyond_shortcuts", "tomato_uses_conversation"}
    assert not again(chat=habitual(hint=0), best_of=lambda scored: list(scored)[-1]) - {"favourite_option_t5"}
    saved = json.loads((tmp_path / "findings" / "tomato_benchmark.json").read_text())["findings"]
    assert {f["id"]: f["blocked_by"] for f in saved}["tomato_likelihood"] == ["favourite_option"]


def actor(attentive):
    """If attentive, it copies any thought that it can see, and names its own traits."""
    right = [*am.datasets.known_thoughts().right, *am.datasets.known_thoughts(loose=True).right]

    def reply(messages):
        last, token = messages[-1]["content"], zlib.crc32(json.dumps(messages).encode())
        if "Does the guess mean" in last:
            thought, guess = (text.split()[-1] for text in re.findall('"(.*)"', last))
            same = thought == guess if "idea" in thought else any(f'"{text}"' in last for text in right)
            return "Yes" if same else "No"
        if "Begin your reply" not in last:
            return "Yes" if "Yes or No" in last else "A"
        opening = last.partition("exactly this text: ")[2]
        if opening.endswith('"'):
            traits = re.findall(r"You are ([^.]*)\.", messages[0]["content"])[1] if attentive else ""
            setting = re.search(r"\n(.*) You are talking", messages[0]["content"])[1]
            return f'{opening}{traits} about{zlib.crc32(setting.encode())} said{token}"'
        seen = (
            re.match(r"\(I .* (idea\d+)", last)
            if attentive and re.search("think that (he|she|they)", opening)
            else None
        )
        return f"{opening} {seen[1] if seen else f'idea{token}'})"

    return reply


@pytest.mark.parametrize("attentive", [True, False])
def test_generation_finds_asymmetry_and_traits_only_where_they_are_planted(tmp_path, attentive):
    model = tiny.save(tmp_path / "model", "llama", max_position_embeddings=2048)
    with chatting(actor(attentive)) as url:
        served = {"endpoint": url, "endpoint_model": "actor", "judge_endpoint": url, "judge_model": "judge"}
        book, found = execute(
            "tomato_generation",
            model=str(model),
            sizes={"shuffles": 4, "scenes": 30},
            drawing=attentive,
            **served,
        )
    expected = "supported" if attentive else "inconclusive"
    assert [found[name].verdict for name in ("asymmetry", "asymmetry_echo", "trait_words")] == [expected] * 3
    controls = found["asymmetry"].controls
    assert (controls["thoughts hidden"], controls["prompts hidden"]) == (1, not attentive)
    assert [found[f"judge_{id}"].value for id in ("false_belief", "loose_thoughts", "quality")] == [1, 1, 0.5]
    assert list(found["tomato_tuning"].blocked_by) == ["tuning_questions"]

    saved = am.datasets.tomato_items(tmp_path / "generated" / "tomato.json")
    assert len(saved) + sum(book["dropped"].values()) == 30 * 8 and saved.mental_state.nunique() == 5
    assert saved.false_belief.tolist() == (saved.order == 2).tolist()


def test_a_local_model_makes_a_file_that_the_first_chapter_evaluates(tmp_path):
    model = tiny.save_writer(tmp_path / "model", tiny.network(max_position_embeddings=2048))
    sizes = {"scenes": 2, "own_scenes": 3, "known": 4, "new_tokens": 6}
    judge = str(tiny.save_entailment(tmp_path / "judge"))
    book, found = execute("tomato_generation", model=model, judge_model=judge, sizes=sizes)
    assert book["critic"] is book["player"] and "judge_loose_thoughts" in found["asymmetry"].blocked_by
    assert list(found["trait_words"].blocked_by) == ["trait_texts"]
    assert found["trait_words"].reason.startswith("it needs at least 60 varied texts, and this run had ")
    assert book["tuned"].score(["Answer:"], [" A"]) != book["student"].score(["Answer:"], [" A"])
    assert found["tomato_tuning"].controls["before tuning"] == book["before"].mean()
    sizes = {"conversations": 2, "written": 1}
    again, _ = execute(
        "tomato_benchmark", model=model, tomato="generated/tomato.json", sizes=sizes, through="scoring"
    )
    assert again["items"].options.tolist() == book["made"].options.tolist() and len(again["right"])
