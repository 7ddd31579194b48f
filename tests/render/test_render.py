import base64
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.support import models
from tests.support.helpers import ROOT
from tests.support.pictures import assert_text_fits, highlighted_nodes, raster, styled, texts
from trtkit import viz
from trtkit.graph import diagram
from trtkit.render import figures, images, nodes, style

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def modules_after(code):
    script = f"import sys, trtkit\n{code}\nprint(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()


def test_text_and_json_need_no_matplotlib():
    code = """
model = trtkit.examples.mnist_model()
edit = trtkit.graph.rename(model, {"image": "x"})
for result in trtkit.benchmark(model, runs=2), trtkit.compare(model, model), trtkit.profile(model, runs=2), edit:
    result.to_text(), result.to_dict()
trtkit.viz.Picture("<svg/>", "nothing").to_html()
"""
    assert "matplotlib" not in modules_after(code)


def test_drawing_needs_no_pyplot():
    assert "matplotlib.pyplot" not in modules_after("trtkit.viz.error_map([1], [2]).svg")


def test_the_users_settings_neither_apply_nor_change():
    plain = viz.bars({"a": 1}).svg
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "savefig.bbox": "tight"}):
        before = dict(dict.items(matplotlib.rcParams))  # reading "backend" in the usual way would choose one
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: viz.bars({"a": 1}).svg, range(8))) == {plain}
        assert dict(dict.items(matplotlib.rcParams)) == before


def test_a_restyled_figure_is_what_shows_and_saves(tmp_path):
    picture = viz.lines({"a": [1, 10, 1000]})
    before = picture.to_html()
    picture.figure.axes[0].set(title="Mine", yscale="log")
    picture.figure.set_size_inches(5, 4)
    assert picture._repr_html_() != before
    assert "Mine" in texts(picture) and 'width="360"' in picture.svg and "mathdefault" not in "".join(texts(picture))
    assert picture.save(tmp_path / "a.svg").read_text(encoding="utf-8") == picture.svg
    picture.figure.savefig(tmp_path / "a.png", dpi=100)
    assert Image.open(tmp_path / "a.png").size == (500, 400)


def test_a_picture_without_a_figure_keeps_its_svg():
    picture = viz.Picture("<svg/>", "nothing")
    assert (picture.svg, picture.description, picture.figure) == ("<svg/>", "nothing", None)


def test_the_dark_theme_leaves_a_chosen_background_alone():
    picture = viz.bars({"a": 1})
    assert "fill:#111" in picture.svg.partition("prefers-color-scheme:dark")[2]
    picture.figure.set_facecolor("lightyellow")
    assert "prefers-color-scheme" not in picture.svg


def test_a_share_lies_on_its_bar():
    picture = viz.stage_breakdown({"a long label for the row": {"upload": 1, "engine": 1}})
    places = {part.text: float(part.get("x")) for part, _ in styled(picture, "text")}
    start, end = places["a long label for the row"] + 6, places["2 ms"] - 6
    assert places["50%"] == pytest.approx(start + 0.75 * (end - start), abs=1)


@settings(max_examples=15)
@given(st.lists(st.floats(-1e90, 1e90), min_size=1, max_size=4))
def test_an_axis_holds_its_values(values):
    picture = viz.lines({"a": values})
    low, high = picture.figure.axes[0].get_ylim()
    assert all(low <= viz.arguments.finite(value) <= high for value in values)
    assert_text_fits(picture)


@pytest.mark.parametrize("value", [0, 1e-99, 1, 1e99])
def test_extreme_and_equal_values_are_drawn(value):
    for picture in (
        viz.bars({"a": value}),
        viz.stage_breakdown({"a": value}),
        viz.latency_distribution([value, value]),
        viz.batch_sweep({value + 1: value or 1}),
        viz.accuracy_against_speed({"a": (value or 1, value), "b": (value or 1, value)}),
        viz.error_map([0, 0], [value, np.nan]),
        viz.error_map([0], [np.nan]),
    ):
        assert_text_fits(picture)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 3000, 3), (3000, 1, 3)])
def test_thin_images_are_drawn(shape):
    mask = np.ones(shape[:2])
    assert raster(viz.masks(np.zeros(shape, np.uint8), mask, truth=mask), 1).size >= (1, 1)


@pytest.mark.parametrize("text", ["i" * 500, "W" * 500, "猫" * 500, "/model/conv" * 50])
def test_long_text_loses_its_middle(text):
    with style.applied():
        short = figures.shorten(f"<{text}>", 200)
        assert short.startswith("<") and short.endswith(">") and "…" in short
        assert 170 < figures.text_width(short) <= 200


def test_few_colours_stay_exact_and_photographs_are_compressed():
    random = np.random.default_rng(0)
    pixels = random.integers(100, 110, (16, 3), np.uint8)[random.integers(0, 16, (40, 40))]
    kind, _, content = images.data_uri(Image.fromarray(pixels)).partition(",")
    assert kind == "data:image/png;base64"
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(content))).convert("RGB"), pixels)
    assert images.data_uri(Image.fromarray(random.integers(0, 255, (40, 40), np.uint8))).startswith("data:image/jpeg")


def test_overlapping_edges_get_their_own_tracks():
    shown = dict.fromkeys(range(1, 6), nodes.Node("Add", "add"))
    with style.applied():
        lines = nodes.draw(shown, [(1, 3), (2, 4), (3, 5), (0, 1), (7, 8)], 400, 300).lines
    assert [line.get_xdata()[1] for line in lines] == [-16, -16, -24, -16]
    assert [line.get_linestyle() == "-" for line in lines] == [False, True, True, True]


def test_a_diagram_highlights_the_marked_nodes():
    model = models.model("(float[1] x) => (float[1] y) { a = Relu(x)  b = Neg(a)  y = Add(a, b) }")
    html = diagram.draw(model, {1}, "fault", most=2)
    assert 'alt="fault (2 of 3 nodes): Neg b"' in html and len(highlighted_nodes(html)) == 1
    del model.graph.node[:]
    assert not highlighted_nodes(diagram.draw(model))
