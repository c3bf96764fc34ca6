"""The published edition, rendered and then read in Chromium with the network off."""

import re
from urllib.parse import unquote, urldefrag, urljoin, urlparse
from urllib.request import url2pathname

import pytest
from axe_playwright_python.sync_playwright import Axe
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from agentmodels.book._chapters import select
from agentmodels.book._site.contents import contents

pytestmark = pytest.mark.browser
TOC = contents(select(with_try_it=True))
PAGES = [TOC["root"], *(entry["file"] for part in TOC["parts"] for entry in part["chapters"])]
REPORT = "reports/HuggingFaceTB--SmolLM2-1.7B"
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
CUT_OFF = """() => [...document.querySelectorAll("article :is(table, img, .sig)")]
    .filter(e => e.offsetWidth && (e.getBoundingClientRect().right > innerWidth
        || e.scrollWidth > e.parentElement.closest("div, section").clientWidth + 1))
    .map(e => e.alt ?? e.textContent.slice(0, 60))"""
SHOWN = """e => [...e.querySelectorAll("img, svg, [role=status]")].map(each => each.outerHTML).join()"""
BROKEN_INTERVALS = r"""() => document.querySelector("article").innerText.match(/\d% to [+−]?\d.{0,9}/g)"""
BROKEN_WORDS = r"""() => [...document.querySelectorAll("article :is(td, th)")].flatMap(cell => {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), broken = [], range = new Range();
    const words = /(?<!\S)[A-Za-z]{2,15}\b(?![_-])/g;
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(words)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
    return broken;
})"""


@pytest.fixture
def visit(site, browser):
    """Opens a page. Any error in the console, and any request beyond the site, fails the test."""
    context, faults = browser.new_context(offline=True, reduced_motion="reduce"), []
    context.on("weberror", lambda error: faults.append(error.error.message))
    context.on("console", lambda message: message.type == "error" and faults.append(message.text))
    context.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))

    def opened(name, size=DESKTOP, scheme="light"):
        page = context.new_page()
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.goto(f"{site.as_uri()}/{name}" + ".html" * (".html" not in name))
        return page

    yield opened
    context.close()
    assert faults == []


@pytest.mark.parametrize("name", [*PAGES, REPORT, "genindex"])
def test_a_page_fits_any_screen_and_can_be_read_in_either_theme(visit, name):
    for size, scheme in [(DESKTOP, "light"), (PHONE, "dark")]:
        page = visit(name, size, scheme)
        assert name == REPORT or page.evaluate("document.documentElement.dataset.theme") == scheme
        page.evaluate("document.querySelectorAll('article details').forEach(each => each.open = true)")
        page.evaluate("new Promise(done => setTimeout(() => requestAnimationFrame(done), 100))")
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert page.evaluate(CUT_OFF) == [] and page.evaluate(BROKEN_INTERVALS) is None
        assert page.evaluate(BROKEN_WORDS) == []
        # Each colour of code is met in the first blocks, and measuring every token takes minutes.
        page.evaluate("[...document.querySelectorAll('.highlight')].slice(3).forEach(each => each.remove())")
        # Opened code fades in, and would be measured halfway.
        page.add_style_tag(content="* { animation: none !important; transition: none !important; }")
        audit = Axe().run(page, options={"runOnly": ["color-contrast", "image-alt"], "iframes": False})
        faint = [node for rule in audit.response["violations"] for node in rule["nodes"]]
        assert [(node["html"][:90], node["failureSummary"][-190:]) for node in faint[:5]] == []


def test_every_link_within_the_site_leads_somewhere(site):
    pages = {path.as_uri(): BeautifulSoup(path.read_bytes(), "html.parser") for path in site.rglob("*.html")}
    pages = {address: page for address, page in pages.items() if "/_static/" not in address}
    places = {address: {"", *(tag["id"] for tag in page(id=True))} for address, page in pages.items()}
    broken = []
    for address, page in pages.items():
        for link in [tag.get("href") or tag["src"] for tag in page.select("[href], [src]")]:
            target, place = urldefrag(urljoin(address, link))
            path = site / url2pathname(urlparse(target).path)
            if target.startswith("file:") and not (
                path.exists() and unquote(place) in places.get(target, [""])
            ):
                broken.append((address.removeprefix(site.as_uri()), link))
    assert len(pages) > len(PAGES) and broken == []


@pytest.mark.parametrize(
    "chapter", [c for c in select() if "data-am-frames" in c.source.read_text()], ids=lambda c: c.name
)
def test_every_slider_and_picker_changes_its_figure(visit, chapter):
    page = visit(f"notebooks/{chapter.source.stem}", PHONE)
    page.evaluate("document.querySelectorAll('details.am-supplement').forEach(fold => fold.open = true)")
    controls = page.locator("article :is(select, input[type=range])").all()
    assert controls and page.locator("[data-am-frames]").count() == 0
    for control in controls:
        figure, shown = control.locator("xpath=ancestor::div[img or *[name()='svg']][1]"), set()
        for key in ("Home", "End"):
            control.press(key)
            shown.add(figure.evaluate(SHOWN))
        assert len(shown) == 2


def test_a_chapter_opens_with_one_note_and_then_what_it_found(visit):
    for chapter in select():
        text = visit(f"notebooks/{chapter.source.stem}").locator("article").inner_text()
        title, _, note, opening = re.split(r"\n+", text.strip())[:4]
        assert (
            title.startswith(f"{int(chapter.source.name[:2])}. {chapter.title}")
            and "published edition" in note
        )
        assert opening == "What this run found"


def test_a_figure_is_enlarged_and_closed_again(visit):
    page = visit("notebooks/08_world_models_streets", PHONE)
    page.get_by_role("button", name="Enlarge").first.click()
    assert page.locator("dialog[open] img").bounding_box()["width"] >= 700
    page.get_by_role("button", name="Close").click()
    expect(page.locator("dialog[open]")).to_have_count(0)


def test_a_swipe_on_the_map_scrolls_the_page_and_no_drag_loses_the_map(visit):
    page = visit("notebooks/08_world_models_streets", PHONE)
    touch, streets = page.context.new_cdp_session(page), page.locator("svg[data-weight]")
    touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def view():
        return [*map(float, streets.get_attribute("viewBox").split())]

    def centred():
        streets.evaluate("map => map.scrollIntoView({block: 'center', behavior: 'instant'})")
        return page.evaluate("scrollY")

    def swipe(*fingers):
        """Each finger goes from one place to another."""
        for kind, share in [("Start", 0), *(("Move", step / 8) for step in range(1, 9))]:
            points = [{"x": x + share * (u - x), "y": y + share * (v - y)} for x, y, u, v in fingers]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    home, top = view(), centred()
    swipe((170, 420, 100, 420), (220, 420, 290, 420))
    zoomed = view()
    assert zoomed[2] < home[2] / 2 and page.evaluate("scrollY") == top

    for _ in range(20):
        page.mouse.move(60, 300)
        page.mouse.down()
        page.mouse.move(330, 600)
        page.mouse.up()
    assert view() == pytest.approx([*home[:2], *zoomed[2:]], abs=1)

    before = view()
    swipe((195, 520, 195, 320))
    page.wait_for_function("top => scrollY > top + 100", arg=top)
    assert view() == before


def test_the_menu_on_a_phone_opens_closes_and_leads_on(visit):
    page = visit(PAGES[0], PHONE)
    link = page.locator(".bd-sidebar-primary").get_by_role("link", name="Scorecard")
    for close in (lambda: page.keyboard.press("Escape"), lambda: page.mouse.click(380, 400)):
        page.locator(".primary-toggle").click()
        expect(link).to_be_in_viewport(ratio=1)
        close()
        expect(link).not_to_be_in_viewport()
    page.locator(".primary-toggle").click()
    link.click()
    expect(page).to_have_url(re.compile("scorecard"))


def test_a_search_and_the_manual_lead_to_the_api(visit):
    entry = re.compile(r"api\.html.*#agentmodels\.LanguageModel\.steer$")
    expect(visit("search.html?q=steer").locator("ul.search a").first).to_have_attribute("href", entry)
    links = visit("book/manual/library").locator("article a:has(code)")
    assert any(link.get_attribute("href").endswith("#agentmodels.load") for link in links.all())
