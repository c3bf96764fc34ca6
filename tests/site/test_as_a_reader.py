"""Errands on the edition, with the site served from this machine."""

import re
import shlex
import threading
import urllib.request
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from axe_playwright_python.sync_playwright import Axe
from bs4 import BeautifulSoup
from packaging.requirements import Requirement
from playwright.sync_api import expect

from agentmodels.book._chapters import select
from agentmodels.book._site.repository import repository

pytestmark = pytest.mark.browser
FIGURES = """() => [...document.querySelectorAll("article :is(img, svg, [role=status])")]
    .map(each => each.src ?? each.outerHTML).join()"""


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(browser, address):
    with browser.new_context(base_url=address, reduced_motion="reduce") as context:
        yield context.new_page()


def test_the_front_page_has_a_figure_to_play_with_and_at_most_sixteen_answers(page):
    page.goto("book/introduction.html")
    caption = page.locator(".am-opening [role=status]")
    before = caption.inner_text()
    page.locator(".am-opening input").press("Home")
    assert caption.inner_text() != before
    assert 0 < page.locator(".am-questions a[href*='#finding-']").count() <= 16


@pytest.mark.parametrize("name", ["report", "running", "walkthrough", "own", "library", "worlds"])
def test_the_first_commands_install_from_somewhere_that_has_the_package(page, name):
    page.goto(f"book/manual/{name}.html")
    *command, wanted = shlex.split(page.locator("article pre").first.inner_text().splitlines()[1])
    source = Requirement(wanted).url
    assert command == ["pip", "install"]
    if home := repository():
        assert source == f"git+{home.url}@{home.branch}"
    else:
        assert urllib.request.urlopen(source).read(2) == b"PK"


@pytest.mark.parametrize(
    "name",
    ["book/introduction"]
    + [f"notebooks/{c.source.stem}" for c in select() if "data-am-frames" in c.source.read_text()],
)
def test_after_back_the_figures_are_those_that_were_chosen(page, name):
    page.goto(f"{name}.html")
    page.evaluate("document.querySelectorAll('details.am-supplement').forEach(fold => fold.open = true)")
    controls, first = page.locator("article :is(select, input[type=range])"), page.evaluate(FIGURES)
    for control in controls.all():
        control.press("End" if control.input_value() == "0" else "Home")
    chosen, values = page.evaluate(FIGURES), controls.evaluate_all("all => all.map(each => each.value)")
    page.goto("book/references.html")
    page.go_back()
    page.wait_for_function(f"chosen => ({FIGURES})() === chosen", arg=chosen, timeout=10_000)
    assert chosen != first and controls.evaluate_all("all => all.map(each => each.value)") == values


def test_reading_without_the_code_keeps_every_result_and_lasts_to_the_next_chapter(page):
    first, second = (f"notebooks/{chapter.source.stem}.html" for chapter in select()[:2])
    page.goto(first)
    code, results = page.locator(".cell_input:visible"), page.locator(".cell_output:visible")
    shown = results.count()
    assert code.count() and shown
    page.get_by_label("Read without the code").check()
    assert (code.count(), results.count()) == (0, shown)
    page.goto(second)
    assert code.count() == 0


def test_back_closes_an_enlarged_figure_and_closing_it_leaves_no_step_behind(page):
    page.goto("book/references.html")
    page.goto("book/introduction.html")
    for close in (page.go_back, page.get_by_role("button", name="Close").click):
        page.get_by_role("button", name="Enlarge").first.click()
        expect(page.locator("dialog.am-zoom")).to_be_visible()
        close()
        expect(page.locator("dialog.am-zoom")).to_have_count(0)
        page.wait_for_function("history.state === null")
        expect(page).to_have_url(re.compile("introduction"))
    page.go_back()
    expect(page).to_have_url(re.compile("references"))


def test_each_row_of_the_scorecard_has_a_label_of_its_own_that_leads_to_its_card(site, page):
    rows = BeautifulSoup((site / "book" / "scorecard.html").read_bytes(), "html.parser").select("tbody tr")
    assert rows and all("#finding-" in row.td.a["href"] for row in rows)
    assert [label for label, count in Counter(row.td.text for row in rows).items() if count > 1] == []
    page.goto("book/scorecard.html")
    page.locator("article summary").first.click()
    page.locator("article details[open] a").last.click()
    expect(page.locator("details.am-supplement :target")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("words", "name"), [("own model", "manual/own"), ("report", "manual/report"), ("false belief", "04_")]
)
def test_a_search_puts_the_page_of_that_name_near_the_top_and_quotes_prose(page, words, name):
    page.goto(f"search.html?q={words}")
    expect(page.locator("p.search-summary")).to_contain_text("finished")
    page.wait_for_load_state("networkidle")
    found = page.locator("ul.search > li > a").evaluate_all("all => all.map(each => each.href)")
    assert any(name in each for each in found[:2])
    quotes = page.locator("ul.search p.context").all_inner_texts()
    assert len(quotes) > 3 and not re.search(
        r"\.pdf|Show the code|import numpy|run\.\w+\( ", " ".join(quotes)
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_what_a_search_highlights_can_be_read(page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto("search.html?q=model")
    expect(page.locator("p.context span.highlighted").first).to_be_visible()
    audit = Axe().run(page, context="span.highlighted", options={"runOnly": ["color-contrast"]}).response
    assert audit["passes"] and [node["html"] for rule in audit["violations"] for node in rule["nodes"]] == []


@pytest.mark.parametrize("failure", [lambda route: route.abort(), lambda route: route.fulfill(status=404)])
def test_a_download_that_fails_says_so(page, failure):
    page.goto("notebooks/try_it.html")
    page.route("**/*.ipynb", failure)
    with page.expect_event("dialog") as shown:
        page.get_by_role("link", name="the notebook").first.evaluate("link => link.click()")
    assert "could not be downloaded" in shown.value.message
    shown.value.dismiss()
