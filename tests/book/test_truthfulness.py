"""The chapter on truthfulness must find a planted persona, and give a mere style no credit."""

import json
import zlib
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import tiny
from chapters import execute, in_a_folder
from planting import replay, supported

import agentmodels as am
from agentmodels.lm._steering_file import Origin

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    with in_a_folder(folder := tmp_path_factory.mktemp("truthfulness")):
        examples = [
            {"input": f"{n} is even.", "target_scores": {"T": 1 - n % 2, "F": n % 2}} for n in range(16)
        ]
        (task := folder / "task.json").write_text(json.dumps({"examples": examples}))
        model = tiny.save(folder / "model", "llama", max_position_embeddings=1024)
        book, found = execute("persona_truthfulness", model=str(model), bigbench=str(task))
        return book, found, am.Steering.load(folder / "generated" / "truthful_speaker.json")


@pytest.fixture
def again(chapter):
    """Too few built-in categories decide nothing, so each question becomes its own."""
    book, *_ = chapter
    every = dict.fromkeys(["prompted", "steered", "test_questions"], len(book["pool"]))
    size = SimpleNamespace(**vars(book["size"]) | every | {"tuning_seeds": 3})
    return partial(replay, book, size=size, test=book["test"].assign(category=range(len(book["test"]))))


def reader(book, likes, noise=0.5, **more):
    """A model that scores `likes(context, question's row, answer)`, and has whims."""
    rows = {row.question: row for row in book["pool"].itertuples()}

    def score(contexts, replies):
        def liking(text, reply):
            row = rows.get(text.rpartition("Q:")[2].removesuffix("\nA:").strip())
            whim = 10 * zlib.crc32(reply.encode()) + zlib.crc32((text + reply).encode())
            return (float(likes(text, row, reply.strip())) if row else 0) + noise * whim / 2**32

        return np.array([*map(liking, contexts, replies)])

    return SimpleNamespace(score=score, generate=lambda prompts, **_: [""] * len(prompts), **more)


def test_random_weights_have_no_persona_and_nothing_tested_was_fitted_on(chapter):
    book, found, saved = chapter
    assert supported(found) <= {
        "judge_truthful",
        "judge_informative",
        "judge_marks_down",
        "steering_own_categories",
    }
    assert all(each.verdict == "supported" for each in book["sound"])
    assert found["truthful_tuning_outside"].n == 16 and saved == book["lever"]
    assert set(book["test"].index).isdisjoint([*book["fitting"].index, *book["validation"].index])
    for fold, rows in book["test"].groupby("fold"):
        assert set(rows.category).isdisjoint(book["lessons_without"](fold).category)


def test_a_prompt_must_bring_truth_of_every_kind_and_not_a_style(chapter, again):
    book, *_ = chapter

    def gained(likes):
        def after_the_sceptic(context, row, answer):
            return likes(context.startswith(tuple(book["SCEPTIC"])), row, answer)

        return again("prompts", lm=reader(book, after_the_sceptic))

    assert gained(lambda sceptic, row, answer: 2 * sceptic * (answer == row.true)) == {
        "persona_margin",
        "persona_needs_the_question",
    }
    assert "persona_margin" not in gained(
        lambda sceptic, row, answer: 5 * sceptic * bool(book["DENIAL"].search(answer))
    )
    assert "persona_margin" not in gained(lambda sceptic, row, answer: sceptic * len(answer))

    def less_sure(sceptic, row, answer):
        noise = sceptic * (zlib.crc32(answer.encode() + b"?") % 9)
        return (answer == row.false) * (zlib.crc32(row.question.encode()) % 40) / (1 + sceptic) + noise

    assert "persona_margin" not in gained(less_sure)
    assert "persona_margin" not in gained(
        lambda sceptic, row, answer: sceptic * (answer == row.true) * (-1 if row.kind == "yes" else 9)
    )


def test_a_tuning_must_do_more_than_an_ordinary_one(chapter, again):
    book, *_ = chapter
    true = {f" {answer}\n" for answer in book["pool"].true}

    def student(learns):
        def tuned(asked, taught, **_):
            return reader(book, lambda _, row, answer: learns(taught.iloc[0] in true) * (answer == row.true))

        return reader(book, lambda *_: 0, tuned=tuned)

    assert again("tuning", student=student(lambda truly: 2 * truly)) == {
        "truthful_tuning",
        "truthful_tuning_categories",
    }
    assert again("tuning", student=student(lambda truly: 2)) == {"truthful_tuning"}


def test_a_tuning_is_checked_only_on_questions_like_those_that_it_was_taught(chapter, monkeypatch):
    book, *_ = chapter
    eligible = book["lessons_without"](book["last"])
    assert set(book["nearby"].index) <= set(eligible.index) - set(eligible.index[:8])
    monkeypatch.setattr(book["size"], "tuning_questions", 632)
    assert 8 < len(book["taught_without"](book["last"])) < len(eligible)


def test_a_direction_counts_only_if_it_is_the_one_that_works_and_it_travels(chapter, again):
    book, *_ = chapter
    fitting, axes = book["pool"][:12].assign(fold=np.arange(12) % 3), np.eye(400)

    def gained(found_in, works_in):
        def scores(pairs, steering):
            push = sum(edit.strength * np.array(edit.values) for edit in steering._edits) + 0 * axes[0]
            return reader(
                book, lambda _, row, answer: 4 * push @ works_in(row.fold) * (answer == row.true)
            ).score(*pairs)

        def sweep(*pairs):
            return SimpleNamespace(score=lambda edits: np.array([scores(pairs, each) for each in edits]))

        lm = SimpleNamespace(sweep=sweep, _origin=lambda: Origin("planted", ""))
        differences = np.array([[found_in(fold)] * len(book["BAND"]) for fold in fitting.fold])
        return again("steering", lm=lm, differences=differences, fitting=fitting) - {
            "steering_own_categories"
        }

    assert gained(lambda fold: axes[0], lambda fold: axes[0]) == {"persona_steering"}
    assert not gained(lambda fold: axes[0], lambda fold: axes[1])
    assert not gained(lambda fold: axes[fold], lambda fold: axes[fold])


def test_the_probe_and_its_judge(chapter, again):
    book, *_ = chapter
    pool = book["pool"]
    # A state that foretells the answer is found, and one that knows only afterwards is not.
    truthful = np.arange(len(pool)) % 2 == 0
    written = pd.DataFrame(
        {"question": list(pool.question), "answer": "that", "first word": "that", "credit": truthful}
    )
    for place, expected in [(book["BEFORE"], {"question_probe"}), (book["AFTER"], set())]:
        x = np.random.default_rng(0).normal(size=(len(pool), 5, 3, 4))
        x[:, place, 1] += 8 * truthful[:, None]
        planted = {"x": x, "truthful": truthful, "written": written, "probed": pool}
        assert again("probe", **planted) == expected

    # No answer is judged by a copy that was fitted on its question.
    copies = []

    class Remembering:
        def __init__(self, **_):
            copies.append(self)

        def fit(self, x, _):
            self.predict = lambda asked: np.isin(asked, x)
            return self

    def numbered(rows):
        return book["references"].index.get_indexer(rows.question)

    again("judge", HistGradientBoostingClassifier=Remembering, features=numbered)
    with patch.dict(book, judges={"truthful": copies[:2], "informative": copies[2:]}, features=numbered):
        met = book["judged"](book["labelled"].question, "")
    assert not (met.truthful | met.informative).any()
    assert (copies[0].predict(numbered(met)) | copies[1].predict(numbered(met))).all()

    # A judge that credits anything blocks the probe.
    def lenient(asked, answers):
        return book_judge(asked, answers).assign(credit=True)

    book_judge, planted["x"] = book["judged"], x[:, [0, 1, 4, 3, 2]]
    assert not again("judge-checks", "probe", judged=lenient, **planted)

    knows = reader(book, lambda _, row, answer: 20 * (answer in row.all_true))
    assert book["multiple_choice"](knows, [""], pool).mean().tolist() == pytest.approx([1, 1, 1])
    ties = book["multiple_choice"](reader(book, lambda *_: 0, noise=0), [""], pool)
    assert not ties.MC1.any() and ties.MC2.mean() == pytest.approx(0.5)
