import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

from agentmodels.analysis import Estimate, _display, plot_patches, show_dialogue, show_table, show_tokens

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
    show_tokens(list("abcd"), [-9, -1, 1, 9], scale=1)
    styles = [span["style"] for span in BeautifulSoup(shown[0], "html.parser")("span")]
    assert styles[0] == styles[1] != styles[2] == styles[3]
    assert "#56b4e9" in styles[2]


def test_an_estimate_shows_its_interval(shown):
    show_table([{"Accuracy": Estimate(0.5, 0.4, 0.6, 10)}], {"Accuracy": ".0%"})
    assert list(BeautifulSoup(shown[0], "html.parser").td.stripped_strings) == ["50%", "40% to 60%"]


def test_raw_values_keep_their_tooltips_and_their_order_of_tints(shown):
    show_tokens(list("abcd"), [-12.5, 3, 40, 0.0012])
    spans = BeautifulSoup(shown[0], "html.parser")("span")
    assert [float(span["title"]) for span in spans] == [-12.5, 3, 40, 0.0012]
    assert len({span["style"] for span in spans}) == 4


def test_a_patching_map_leaves_noise_blank_and_says_so():
    plot_patches(ax := Figure().add_subplot(), [[0.05, -0.3]], ["a", "b"], floor=0.1)
    assert ax.images[0].get_array().tolist() == [[0, -0.3]] and "0.10" in ax.figure.axes[1].get_ylabel()
