import re

import pytest
import tiny
import torch

import agentmodels as am
from agentmodels._files import sources_root


@pytest.mark.parametrize("site", ["residual", "heads", "attention", "neurons"])
def test_site_names_are_the_modules_that_are_read(site):
    for family in ("llama", "gpt2", "opt"):
        lm = tiny.model(family)
        expected = tiny.module_at(lm.model, family, site, 1)
        assert [lm.model.get_submodule(name) for name in lm.site_names(site, [-1])] == [expected]


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2"])
def test_baukit_reads_the_same_activations(family, monkeypatch):
    baukit = pytest.importorskip("baukit")
    lm, text = tiny.model(family), "the cat sat"
    for site in ("residual", "heads", "attention", "neurons"):
        names = lm.site_names(site)
        with torch.no_grad(), baukit.TraceDict(lm.model, names, retain_input=True) as traces:
            lm.model(torch.tensor([lm.encode(text)]))
        values = [
            traces[name].input if site in ("heads", "neurons") else traces[name].output for name in names
        ]
        tiny.assert_close(torch.cat(values)[:, -1].numpy(), lm.read([text], site).reshape(len(names), -1))

    monkeypatch.setattr(am, "load", lambda *_, **__: lm, raising=False)
    page, variables = (sources_root() / "book" / "manual" / "baukit.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], variables)
    tiny.assert_close(variables["theirs"], variables["ours"])
