import pytest

from agentmodels.book._site.extension import entry_for

NAMES = """load nets.load LanguageModel LanguageModel.score lm.Entailment.score lm.literal fit_probes
datasets.stories"""


@pytest.mark.parametrize(
    ("code", "entry"),
    [
        ('am.load("x")', "load"),
        ("nets.load(path)", "nets.load"),
        ("lm.score(a, b)", "LanguageModel.score"),
        ("agentmodels.lm.literal(text)", "lm.literal"),
        ("fit_probes", "fit_probes"),
        ("am.LanguageModel", "LanguageModel"),
        ("score(a, b)", None),
        ("stories", None),
        ("pip install torch", None),
    ],
)
def test_code_is_linked_only_where_it_names_one_entry(code, entry):
    entries = dict.fromkeys(f"agentmodels.{name}" for name in NAMES.split())
    assert entry_for(code, entries) == (entry and f"agentmodels.{entry}")
