import shutil

import pytest
from filelock import FileLock
from playwright.sync_api import sync_playwright

from agentmodels.book._site.render import render


@pytest.fixture(scope="session")
def site(tmp_path_factory, worker_id):
    """Rendered once for all workers."""
    own = tmp_path_factory.getbasetemp()
    out = (own if worker_id == "master" else own.parent) / "site"
    with FileLock(out.with_suffix(".lock")):
        return out / "html" if (out / "html").exists() else render(out, strict=True).parent


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert found, "Install Chromium, or put it on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)
