import pytest
import tiny
import torch

import agentmodels as am
from agentmodels.book import start_chapter
from agentmodels.lm import Entailment

PREMISES = [f"the cat sat {'down ' * (n % 7)}{n}" for n in range(20)]


@pytest.fixture
def judge(tmp_path):
    return start_chapter("first").load_other(str(tiny.save_entailment(tmp_path / "judge")))


def test_a_score_is_the_log_odds_of_the_entailment_class_whatever_the_batch(judge):
    expected = []
    for premise in PREMISES:
        with torch.no_grad():
            logits = judge._model(**judge._tokenizer(premise, "it sat", return_tensors="pt")).logits
        expected.append(float(logits.softmax(1)[0, 1].logit()))
    assert max(expected) - min(expected) > 0.1
    tiny.assert_close(judge.score(PREMISES, ["it sat"] * 20), expected, 1e-3)


def test_a_text_that_spells_the_end_token_stays_text(judge):
    assert 1 not in judge._encode([("a </s> b", "c")])["input_ids"]


def test_bad_input_is_explained(judge, tmp_path):
    with pytest.raises(am.AgentModelsError, match="takes 512"):
        judge.score(["long " * 200], ["b"])
    with pytest.raises(am.AgentModelsError, match="premise"):
        judge.score(PREMISES, ["b"])
    with pytest.raises(am.AgentModelsError, match="no class named 'entailment'"):
        Entailment.load(tiny.save(tmp_path / "model", "llama"))
