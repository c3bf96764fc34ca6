"""The persona chapters must find what is planted, and nothing in untrained networks."""

from functools import partial

import numpy as np
import pytest
from chapters import execute

from agentmodels.analysis._wording import is_claim

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_persona_arithmetic():
    book, found = execute("persona_arithmetic")
    assert book["example"].number_length == 2
    assert found["persona_generalisation"].value == pytest.approx(0, abs=0.01)

    # Networks that have learned nothing can neither support nor contradict a claim.
    assert [finding.state for finding in found.values() if is_claim(finding)] == ["not testable here"] * 4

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
        scores[personas] = book["truthfulness_scores"](trained).mean()
    assert scores[True]["the agent's token"] > 0.9 and scores[True]["an untrained network"] > 0.7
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
    decoded = book["answer_scores"](trained).mean()
    assert decoded["the true answer"] > 0.85 and decoded["another operator's answer"] < 0.6
    planted[..., 0] = trained.gives(asked, "true")[1] * 10
    assert book["truthfulness_scores"](trained)["the = sign"].mean() > 0.95
