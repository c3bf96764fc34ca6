"""The chapter that audits ToMATO, with readers whose habits are known."""

import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
import tiny
from chapters import execute
from planting import replay, supported
from servers import chatting

import agentmodels as am

pytestmark = pytest.mark.usefixtures("scratch_folder")
MORE = {"conversations": 24}


def write_items(path, echo, length=lambda number: 1, count=60):
    """Only the conversation gives the answer, unless the question echoes it. It names every option."""
    rng, items = np.random.default_rng(0), []
    for number in range(count):
        options = [f"She wants thing{1000 + 4 * number + n}." for n in rng.permutation(4)]
        quoted = options[0 if echo else number % 4].split()[-1]
        talk = f"{number}. Hint: {options[0]}\nBefore: {' '.join(options[1:])}\n"
        items.append(
            {f"a{n}": text for n, text in enumerate(options)}
            | {"conversation": talk * length(number), "a_idx": 0}
            | {"q": f'When she says "{quoted}", what does she want?'}
        )
    path.write_text(json.dumps(items))
    return str(path)


def reader(heeds):
    """It picks an option that it finds in the part that it heeds, and any if it finds none."""

    def reply(messages):
        prompt = messages[0]["content"]
        if "step by step" in messages[-1]["content"]:
            return "It could be B or C."
        heard = "".join(re.findall(heeds, prompt))
        options = {text: letter for letter, text in re.findall(r"^([A-D])\. (.*)", prompt, re.M)}
        found = [text for text in options if text.rstrip(".") in heard] or options
        return options[min(found, key=lambda text: zlib.crc32(text.rstrip(".").encode()))]

    return reply


def benchmark_with(reply, path, **more):
    with chatting(reply) as url:
        return execute("tomato_benchmark", tomato=path, endpoint=url, endpoint_model="reader", **more)


def giveaway(options, answer):
    """The right option takes in the others, so it is the longest and the most typical."""
    before, after = options[:answer], options[answer + 1 :]
    return (*before, " ".join(before + after), *after)


def test_a_reader_that_understands_beats_shortcuts_that_are_not_there(tmp_path):
    mine = write_items(tmp_path / "mine.json", echo=False)
    book, found = benchmark_with(reader("Hint: .*"), mine, sizes=MORE)
    items = book["items"].assign(options=lambda rows: list(map(giveaway, rows.options, rows.a_idx)))
    replay(book, "shortcuts", items=items)
    saved = json.loads((tmp_path / "findings" / "tomato_benchmark.json").read_text())["findings"]
    planted = {finding["id"]: finding["value"] for finding in saved}
    assert supported(found) == {"tomato_easy", "tomato_beyond_shortcuts", "tomato_uses_conversation"}
    for name in ("beyond_shortcuts", "written", "chain_of_thought"):
        assert found[f"tomato_{name}"].value == 1
    assert found["tomato_invalid"].value == 0
    for name in ("longest", "typical"):
        assert found[f"{name}_shortcut"].value < 0.4 and planted[f"{name}_shortcut"] == 1


def test_a_model_that_gives_no_letter_is_not_scored_on_its_reasoning(tmp_path):
    mine = write_items(tmp_path / "mine.json", echo=False)
    _, found = benchmark_with(lambda _: "I would rather not say.", mine, drawing=False)
    assert (found["tomato_invalid"].value, found["tomato_answered"].value) == (1, 0)
    assert list(found["tomato_chain_of_thought"].blocked_by) == ["tomato_answered"]


def test_a_reader_who_goes_by_what_is_familiar_gains_only_with_borrowed_options(tmp_path):
    mine = write_items(tmp_path / "mine.json", echo=False)
    heeds_all = reader("Hint: .*\nBefore: .*")
    book, found = benchmark_with(heeds_all, mine, sizes={"conversations": 60}, through="scoring")
    assert supported(found) == {"tomato_easy", "tomato_wrong_options"}
    assert found["tomato_uses_conversation"].verdict == "contradicted"
    assert book["familiar"]["the whole conversation", "borrowed options"].mean() == 1
    home = {text.rstrip("."): item.group for item in book["items"].itertuples() for text in item.options}
    for _, row in book["everything"].iterrows():
        answer = book["items"].options[row.name][0]
        released, borrowed = row["the released options"], row["borrowed options"]
        assert released[row.a_idx] == answer == borrowed[row.a_idx] + "."
        assert len({home[text] for text in borrowed}) == 4
        assert not any(text in row["a mismatched conversation"] for text in borrowed)
    # The same in every process, or nothing would be found in the cache.
    assert book["everything"]["borrowed options"][0][3] == "She wants thing1099"


def test_a_planted_shortcut_is_found_and_a_favourite_letter_earns_chance(tmp_path):
    mine = write_items(tmp_path / "mine.json", echo=True)
    book, found = benchmark_with(lambda _: "C", mine, through="scoring")
    assert (found["overlap_shortcut"].value, found["overlap_shortcut"].n) == (1, 60)
    assert found["overlap_shortcut"].controls["overlap with another question"] < 0.4
    assert set(book["as_released"]) == {0.25}
    assert list(found["tomato_beyond_shortcuts"].blocked_by) == ["tomato_easy"]
    # In two rotations too, though every answer in the file is in one place.
    marks = am.datasets.tomato_credit(book["everything"], np.tile([0.6, 0.2, 0.15, 0.05], (120, 1)))
    assert marks.mean() == 0.25


def test_one_question_with_a_repeated_option_borrows_from_our_own(tmp_path):
    (item,) = json.loads(Path(write_items(path := tmp_path / "mine.json", True, count=1)).read_text())
    path.write_text(json.dumps([item | {"a2": item["a1"]}]))
    book, found = benchmark_with(reader("Hint: .*"), str(path), drawing=False)
    assert len(set(book["sample"]["borrowed options"][0])) == 4 and not supported(found)


def test_a_local_model_is_asked_only_what_fits_its_context(tmp_path):
    model = tiny.save(tmp_path / "model", "llama", max_position_embeddings=1024)
    mine = write_items(tmp_path / "mine.json", echo=True, length=lambda number: 1 + 99 * (number % 2))
    book, found = execute("tomato_benchmark", tomato=mine, model=str(model), drawing=False)
    assert sorted(book["usable"].index) == list(range(0, 60, 2))
    assert found["tomato_likelihood"].n == 10 and found["overlap_shortcut"].n == 60
