import base64
import io
import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from PIL import Image

from agentmodels import AgentModelsError
from agentmodels.analysis import _frames, plot_simplex, show_frames

HOSTILE = "</script><b>$x$ <!-- \"'&amp;"
COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr(_frames, "display", lambda data, metadata, raw: outputs.append((data, metadata)))
    return outputs


def blank(*_):
    return plt.figure(figsize=(1, 1))


def parts(data):
    page = BeautifulSoup(data["text/html"], "html.parser")
    return page, json.loads(page.select_one("[data-am-frames]")["data-am-frames"])


def picture(encoded):
    return Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")


def test_each_choice_has_its_frame_and_the_still_is_the_start(shown):
    def draw(colour, inches):
        figure = Figure(figsize=(inches, 1))
        figure.add_axes((0, 0, 1, 1), facecolor=colour)
        return figure

    controls = {"slider": ("Inches", np.arange(1, 4)), "picker": ("Colour", COLOURS)}
    show_frames(draw, "A patch.", **controls, caption="{} {}".format, start=["blue", 2])
    ((data, metadata),) = shown
    page, payload = parts(data)
    assert [(c["slides"], c["at"]) for c in payload["controls"]] == [(False, 1), (True, 1)]
    assert [text for _, text in payload["frames"]] == [f"{c} {n}" for c in COLOURS for n in (1, 2, 3)]
    for source, text in [*payload["frames"], (data["image/png"], "blue 2")]:
        colour, inches = text.split()
        assert picture(source).width == 150 * int(inches)
        assert picture(source).getpixel((75, 75)) == COLOURS[colour]
    assert metadata == {"image/png": {"alt": "A patch.", "width": 200}}
    assert data["text/plain"] == "A patch.\nColour: blue; Inches: 2\nblue 2"
    assert page.img["src"] == "data:image/png;base64," + data["image/png"]


def test_without_its_script_the_output_is_one_picture_and_text_stays_text(shown):
    show_frames(blank, HOSTILE, picker=(HOSTILE, [HOSTILE, "b"]), caption=lambda name: f"{name}\n\n\0")
    page, payload = parts(shown[0][0])
    marked = f"{HOSTILE}↵ ↵ \N{REPLACEMENT CHARACTER}"
    assert [tag.name for tag in page() if tag.name != "div"] == ["img", "script"]
    assert page.img["alt"] == HOSTILE and page.div.text == f"{HOSTILE}: {HOSTILE}{marked}"
    assert payload["controls"][0]["names"][0] == HOSTILE and payload["frames"][0][1] == marked
    assert str(page.script) == _frames._SCRIPT and "tex2jax_ignore" in page.div["class"]


def test_a_caption_that_is_a_list_has_a_line_for_each_text_and_no_more(shown):
    show_frames(blank, "A.", slider=("N", [0]), caption=lambda _: [HOSTILE, "b\nc"])
    page, payload = parts(shown[0][0])
    assert payload["frames"][0][1].split("\n") == [HOSTILE, "b↵ c"]
    assert [tag.name for tag in page() if tag.name != "div"] == ["img", "br", "script"]


def test_the_output_repeats_has_no_ids_and_leaves_no_figure_open(shown):
    before = plt.get_fignums()
    for _ in range(2):
        show_frames(blank, "Nothing.", slider=("Strength", (0.1 * n for n in (0, 3))))
    page, payload = parts(shown[0][0])
    assert shown[0] == shown[1] and not page.select("[id]") and plt.get_fignums() == before
    assert payload["controls"][0]["names"] == ["0", "0.3"]


def test_a_triangle_leaves_room_for_fifty_frames(shown):
    figure, ax = plt.subplots(figsize=(5, 3.5), layout="constrained")
    path = np.random.default_rng(0).dirichlet([2, 2, 2], 11)
    plot_simplex(ax, "ABO", {"Ideal": path, "Network": path[::-1]})
    show_frames(lambda _: figure, "A triangle.", slider=("Step", [0]))
    assert 50 * len(parts(shown[0][0])[1]["frames"][0][0]) < 1_000_000


def test_too_much_is_refused_before_the_rest_is_drawn(shown):
    drawn = []
    with pytest.raises(AgentModelsError, match=r"1 MB at frame 4 of 100\. Give the controls fewer"):
        show_frames(
            lambda n: drawn.append(n) or blank(),
            "A.",
            slider=("N", range(100)),
            caption=lambda _: "a" * 300_000,
        )
    assert len(drawn) == 4 and not shown


def test_the_limit_counts_the_still_and_its_caption_too(shown):
    with pytest.raises(AgentModelsError, match="1 MB"):
        show_frames(blank, "A.", slider=("N", [0]), caption=lambda _: "a" * 400_000)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slider": None}, "Give a picker, a slider or both"),
        ({"slider": range(3)}, "slider needs a label"),
        ({"slider": ("N", [])}, "slider needs a label"),
        ({"slider": ("N", 3)}, "slider needs a label"),
        ({"picker": ("one", "two")}, "picker needs a label"),
        ({"picker": ("Unordered", {"a", "b"})}, "picker needs a label"),
        ({"start": (5,)}, r"such as \(0,\), not \(5,\)"),
        ({"start": (0, 1)}, "start needs"),
        ({"start": 1}, "start needs"),
        ({"alt": ""}, "alt a text"),
        ({"caption": "Fixed"}, "must be functions"),
        ({"draw": lambda _: None}, "Figure, not NoneType"),
    ],
)
def test_bad_arguments_are_explained(changes, message):
    with pytest.raises(AgentModelsError, match=message):
        show_frames(**{"draw": blank, "alt": "Nothing.", "slider": ("N", [0, 1])} | changes)
