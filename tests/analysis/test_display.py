import pytest
from bs4 import BeautifulSoup

from agentmodels.analysis import Estimate, _display, show_dialogue, show_table, show_tokens

HOSTILE = '<script>alert(1)</script> **bold** $5 & $6 "x"'


@pytest.fixture
def shown(monkeypatch):
    pages = []
    monkeypatch.setattr(_display, "display", lambda data, **_: pages.append(data["text/html"]))
    return pages


def test_text_stays_text(shown):
    show_tokens([HOSTILE], [0.0])
    show_dialogue([HOSTILE] * 2, [(1, HOSTILE, HOSTILE)])
    show_table([{HOSTILE: HOSTILE}])
    for html in shown:
        page = BeautifulSoup(html, "html.parser")
        assert HOSTILE in page.text and not page.script
        assert "tex2jax_ignore" in page.div["class"]
    assert page.td["data-label"] == HOSTILE


def test_line_breaks_and_control_characters_cannot_break_out_of_the_block(shown):
    show_tokens(["a\n\n# b\x00", "\n"], [0, 0])
    assert BeautifulSoup(shown[0], "html.parser").text == "a↵ ↵ # b\N{REPLACEMENT CHARACTER}↵ "


def test_tints_follow_the_sign_and_saturate(shown):
    show_tokens(list("abcd"), [-9, -1, 1, 9])
    styles = [span["style"] for span in BeautifulSoup(shown[0], "html.parser")("span")]
    assert styles[0] == styles[1] != styles[2] == styles[3]
    assert "#56b4e9" in styles[2]


def test_an_estimate_shows_its_interval(shown):
    show_table([{"Accuracy": Estimate(0.5, 0.4, 0.6, 10)}], {"Accuracy": ".0%"})
    assert list(BeautifulSoup(shown[0], "html.parser").td.stripped_strings) == ["50%", "40% to 60%"]
