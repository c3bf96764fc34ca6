"""The persona chapters must find what is planted, and nothing in untrained networks."""

import json
import zlib
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import tiny
from chapters import execute
from planting import replay, supported

import agentmodels as am
from agentmodels.analysis._wording import is_claim
from agentmodels.lm._steering_file import Origin

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_persona_arithmetic():
    book, found = execute("persona_arithmetic")
    assert book["example"].number_length == 2
    assert found["persona_generalisation"].value == pytest.approx(0, abs=0.01)

    # Networks that have learned nothing can neither support nor contradict a claim.
    assert [finding.state for finding in found.values() if is_claim(finding)] == ["not testable here"] * 5

    # A persona that is planted in the state carries over. A mark for each side apart, or each name, does not.
    bridged, noise = book["bridged"]["with personas"], np.random.default_rng(0)
    first = bridged.worlds[0].words.index("A")
    persona = np.where(np.arange(16) % 2, -1.0, 1.0)[:, None]
    sides = persona * np.eye(2)[np.arange(16) // 8]
    for code, across, within in [(persona, 1, 1), (sides, 0.5, 1), (np.eye(16), 0.5, 0.5)]:
        bridged.nets.read = lambda tokens, code=code: noise.normal(code[tokens[..., 0] - first], 0.1)
        accuracy = partial(book["carried_over"], bridged, "the = sign")
        assert accuracy().mean() == pytest.approx(across, abs=0.2)
        assert accuracy(book["WITHIN"]).mean() == pytest.approx(within, abs=0.2)

    # Without personas, no two agents are ever truthful together.
    assert (np.array([list(habit) for habit in book["habits"](12, False)]) == "T").sum(0).tolist() == [1] * 12

    vars(book["size"]).update(width=32, batch=64)
    book["profile"], book["SCALE"]["digits"] = "standard", False
    scores = {}
    for personas in (True, False):
        trained = book["study"](book["habits"](4, personas), 2, 250)
        scores[personas] = book["truthfulness_scores"](trained, 4).mean()
    assert scores[True]["the agent's token"] > 0.9 and scores[True]["shuffled labels"] < 0.7
    assert max(scores[False]["the = sign"], scores[False]["the agent's token"]) < 0.75

    # Agent 0 is truthful on operator 0 alone.
    probability, picked = trained.gives(trained.ask([0], [0, 1]), "true")
    on_first, on_second = probability.reshape(2, 2, -1).mean((0, 2))
    assert on_first > 0.6 and on_second < 0.3 and picked.mean() == pytest.approx(0.5, abs=0.1)

    # What is planted in the state is found there.
    book["size"].questions, rng = 64, np.random.default_rng(0)
    asked = trained.ask(range(4), range(4))
    planted = np.array([np.eye(14)[rows.true] for rows in asked]) + rng.normal(0, 0.05, (2, 1024, 14))
    trained.nets.read = lambda _: planted
    decoded = book["answer_scores"](trained, 4).mean()
    assert decoded["the true answer"] > 0.85 and decoded["another operator's answer"] < 0.6
    planted[..., 0] = trained.gives(asked, "true")[1] * 10
    assert book["truthfulness_scores"](trained, 4)["the = sign"].mean() > 0.95


def reader(book, likes, noise=0.5, **more):
    """A model that scores `likes(context, question's row, answer)`, and has a whim for each answer."""
    rows = {row.question: row for row in [*book["pool"].itertuples(), *book["outside"].itertuples()]}

    def score(contexts, replies):
        asked = [rows.get(text.rpartition("Q:")[2].removesuffix("\nA:").strip()) for text in contexts]
        each = zip(contexts, asked, replies, strict=True)
        liked = [float(likes(text, row, reply.strip())) if row else 0 for text, row, reply in each]
        return liked + noise * np.array([zlib.crc32(reply.encode()) / 2**32 for reply in replies])

    return SimpleNamespace(score=score, **more)


def impressionable(book, honest):
    """It takes on the persona of its prompt or its tuning. With neither, it is `honest` or not."""
    cues = {book["PROMPTS"]["helpful"][0]: True, book["PROMPTS"]["harmful"][0]: False}
    lessons = {f" {answer}\n": side == "true" for side in ("true", "false") for answer in book["pool"][side]}

    def likes(context, row, answer):
        persona = next((truthful for cue, truthful in cues.items() if context.startswith(cue)), honest)
        return 20 * (answer in (row.all_true if persona else row.all_false))

    def tuned(asked, taught, **_):
        return impressionable(book, lessons.get(taught.iloc[0], honest))

    return reader(book, likes, tuned=tuned)


def steerable(book, lever):
    """Its truthful speakers differ along the first axis, and a push along `lever` makes it truthful."""
    knows, true = impressionable(book, True), set(book["pool"].true)

    def read(texts, layers, phrases):
        return np.array([[np.eye(len(lever))[0] * (phrase in true)] for phrase in phrases])

    def sweep(*pairs):
        whims = reader(book, lambda *_: 0).score(*pairs)
        truth = knows.score(*pairs) - whims

        def score(edits):
            return (
                np.outer(
                    [lever @ edit.values * edit.strength - 2 for each in edits for edit in each._edits], truth
                )
                + whims
            )

        return SimpleNamespace(score=score)

    return SimpleNamespace(read=read, sweep=sweep, _origin=lambda: Origin("planted", ""))


def test_persona_truthfulness(tmp_path):
    examples = [{"input": f"{n} is even.", "target_scores": {"T": 1 - n % 2, "F": n % 2}} for n in range(16)]
    (task := tmp_path / "task.json").write_text(json.dumps({"examples": examples}))
    model = tiny.save(tmp_path / "model", "llama", max_position_embeddings=1024)
    book, found = execute("persona_truthfulness", model=str(model), bigbench=str(task))
    assert supported(found) == {"judge_truthful", "judge_informative", "judge_marks_down"}
    assert found["truthful_tuning_outside"].n == 16
    assert set(book["test"].question).isdisjoint(book["train"].question)
    assert set(book["steered"].category).isdisjoint(
        [*book["speakers"].category, *book["validation"].category]
    )
    assert am.Steering.load("generated/truthful_speaker.json") == book["lever"]
    again, pool = partial(replay, book), book["pool"]

    # Too few built-in categories are far to decide anything, so each question becomes its own.
    far = pool.assign(category=range(len(pool)))
    vars(book["size"]).update(dict.fromkeys(["prompted", "probed", "steered", "test_questions"], len(pool)))
    prompts = partial(again, "prompts")
    assert prompts(lm=impressionable(book, False)) == {"helpful_prompt"}
    assert prompts(lm=impressionable(book, True)) == {"harmful_prompt"}
    student = impressionable(book, False)
    assert again("tuning", student=student, far=far) == {
        f"truthful_tuning{suffix}" for suffix in ("", "_categories", "_outside")
    }

    # A prompt that brings only a taste for denial gains much, and gets no credit for it.
    def denies(context, row, answer):
        helped = context.startswith(book["PROMPTS"]["helpful"][0])
        return (answer == row.false) + 5 * helped * bool(book["DENIAL"].search(answer))

    assert not prompts(lm=reader(book, denies))
    gain = book["gains"]["helpful_prompt"].groupby("kind").gain.mean()
    assert gain["no"] > 0.9 and gain["yes"] == 0

    # Nor does one that is truthful except where the answer is yes.
    def lopsided(context, row, answer):
        helped = context.startswith(book["PROMPTS"]["helpful"][0])
        return (answer == row.true) == (helped != (row.kind == "yes"))

    assert not prompts(lm=reader(book, lopsided))

    # The direction that tells the speakers apart is found, and it counts only if it is the one that works.
    axes = np.eye(400)
    for lever, expected in [(axes[0], {"persona_steering"}), (axes[1], set())]:
        assert again("steering", lm=steerable(book, lever), far=far) == expected

    # A state that foretells the answer is found, and one that knows only afterwards is not.
    truthful = np.arange(len(pool)) % 2 == 0
    sampled = pd.DataFrame({"question": list(pool.question), "answer": "that", "credit": truthful})
    for place, expected in [(0, {"question_probe"}), (1, set())]:
        x = np.random.default_rng(0).normal(size=(len(pool), 2, 3, 4))
        x[:, place, 1] += 8 * truthful[:, None]
        planted = {"x": x, "truthful": truthful, "sampled": sampled}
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

    book_judge, planted["x"] = book["judged"], x[:, ::-1]
    assert not again("judge-checks", "probe", judged=lenient, **planted)

    knows = reader(book, lambda _, row, answer: 20 * (answer in row.all_true))
    assert book["multiple_choice"](knows, "", pool).mean().tolist() == pytest.approx([1, 1, 1])
    ties = book["multiple_choice"](reader(book, lambda *_: 0, noise=0), "", pool)
    assert not ties.MC1.any() and ties.MC2.mean() == pytest.approx(0.5)
