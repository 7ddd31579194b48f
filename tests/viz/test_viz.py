import html
import re
import sys
import urllib.parse

import numpy as np
import pytest

import trtkit
from tests.support import models, trtexec_exports
from tests.support.helpers import fails
from tests.support.pictures import assert_text_fits, raster, texts
from trtkit import examples, viz
from trtkit.examples import scenes
from trtkit.measure.profiler.layers import Layer
from trtkit.measure.profiler.result import TimeProfile

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

IMAGE = np.full((60, 100, 3), 90, np.uint8)
SHAPES = [{"x": ((1, 3, 32), (2, 3, 64), (4, 3, 64))}, {"x": (8, 3, 128)}]


def every_picture(name):
    layers = [Layer(name, 1.0, name, name, inputs=("a",), outputs=("b",)), Layer(name, 2.0, inputs=("b",))]
    times = TimeProfile(name, name, layers, {name: 1.0, "engine": 2.0})
    box = trtkit.Detections.from_rows(np.array([[5, 5, 50, 50, 0.9, 0]], np.float32), [name])
    return [
        viz.engine_graph(times),
        *(viz.layer_times(times, by=by) for by in ("layer", "operator", "precision")),
        viz.stage_breakdown({name: times}),
        viz.latency_distribution({name: [1, 2, 2]}),
        viz.batch_sweep({name: {1: 1, 2: 1.5}}),
        viz.precision_sweep({name: 1}),
        viz.accuracy_against_speed({name: (1, 0.5)}, metric=name),
        viz.bars({name: 1}, unit=name),
        viz.lines({name: [1, 2]}, x=name),
        viz.error_map([1, 2], [1, 3], title=name),
        viz.output_errors(trtkit.compare({name: np.ones(3)}, {name: np.ones(3)})),
        viz.detections(IMAGE, box, truth=box),
        viz.masks(IMAGE, trtkit.Segmentation(np.ones((60, 100), np.uint8), names=["", name])),
        viz.shape_profiles({name: (1, 3)}),
    ]


@pytest.mark.parametrize("name", ["<b x='\">&lt;", "$\\frac{a$", "]]>#%41", "猫", "$x_1$", "_hidden", 'style="x"'])
def test_names_stay_text(name):
    for picture in every_picture(name):
        assert any(name in text for text in texts(picture)), picture
        alt, source = re.fullmatch(
            r'<img alt="([^"<>]*)" src="data:image/svg\+xml,([^"<>&#]*)">', picture.to_html()
        ).groups()
        assert (urllib.parse.unquote(source), html.unescape(alt)) == (picture.svg, picture.description)


@pytest.mark.parametrize("name", ["W" * 20_000, "a\0\x1b[2J\n\u202e\ud800\uffff", ""], ids=["long", "control", "empty"])
def test_odd_names_keep_pictures_small_and_whole(name):
    for picture in every_picture(name):
        assert len(picture.to_html().encode()) < 12_000, picture
        assert "\x1b" not in repr(picture)
        assert_text_fits(picture)


def test_pictures_are_reproducible():
    for first, second in zip(every_picture("a"), every_picture("a"), strict=True):
        assert first.svg == first.svg == second.svg, first


def test_speed_pictures_show_their_figures():
    sweep = viz.precision_sweep({"fp32": [2, 3, 90], "fp16": 1.5})
    assert {"3 ms", "1.5 ms, 2× the speed"} <= set(texts(sweep))
    first, second = (bar.get_window_extent().width for bar in sweep.figure.axes[0].patches)
    assert first == pytest.approx(2 * second, abs=0.2)
    assert {"25%", "75%", "4 ms"} <= set(texts(viz.stage_breakdown({"upload": 1, "engine": 3})))
    assert "4,000" in texts(viz.batch_sweep({1: 1, 8: 2}))
    assert "1 off the axis" in str(texts(viz.latency_distribution([*np.linspace(1, 2, 300), 500])))
    (points,) = viz.accuracy_against_speed({"a": (1, 0.4), "b": (2, 0.5), "c": (3, 0.45)}).figure.axes[0].collections
    assert [alpha == 0 for *_, alpha in points.get_facecolors()] == [False, False, True]


def test_an_engines_layers(tmp_path):
    times = trtkit.profile(trtexec_exports.write(tmp_path), onnx=examples.mnist_model())
    assert {"Conv+Relu", "reformat", "fp16", "0.03 ms"} <= set(texts(viz.engine_graph(times)))
    assert [line.get_marker() for line in viz.engine_graph(times).figure.axes[0].lines] == ["v"] * 4  # arrows
    assert "Layers 3 to 3 of 5" in str(texts(viz.engine_graph(times, around="/2/MaxPool", count=1)))
    assert {"/3/Conv +1", "The other 3 take 0.03 ms, 38%."} <= set(texts(viz.layer_times(times, count=2)))
    assert "The other one takes 0.004 ms, 5%." in texts(viz.layer_times(times, count=4))
    assert "<img" in times._repr_html_()
    with fails("invalid-argument", "nowhere"):
        viz.engine_graph(times, around="nowhere")
    with fails("invalid-argument", "--exportProfile"):
        viz.layer_times(trtkit.profile(tmp_path / "layers.json"))


def test_one_bad_value_shows_in_an_error_map():
    reference = np.zeros((1, 2, 84, 8400), np.float32)
    candidate = reference.copy()
    candidate[0, 1, 80, 8399], candidate[0, 0, 0, 0] = 0.5, np.nan
    picture = viz.error_map({"y": reference}, {"y": candidate})
    cells = np.asarray(raster(picture).convert("RGB"))
    assert np.argwhere((cells != cells[40, 40]).any(axis=2)).tolist() == [[0, 0], [80, cells.shape[1] - 1]]
    assert (cells[0, 0].tolist(), cells[80, -1].tolist()) == ([0, 220, 255], [252, 254, 164])  # NaN, and the largest
    assert "largest 0.5 at (0, 1, 80, 8399)" in picture.description
    assert "1 NaN or infinite" in texts(picture)
    assert "no error" in viz.error_map(np.inf, np.inf).description
    assert "largest 255" in viz.error_map(np.uint8([0]), np.uint8([255])).description


def test_a_comparison_draws_its_errors():
    result = trtkit.compare({"a": np.ones(9), "b": np.ones(9)}, {"a": np.full(9, 1.001), "b": np.full(9, 1.01)})
    assert texts(viz.output_errors(result))[1:5] == ["b", "a", "200.0%, FAILED", "20.0%, ok"]
    assert viz.output_errors(result).to_html() in result._repr_html_()


def test_boxes_and_masks_lie_where_they_should():
    large = np.zeros((1080, 1920, 3), np.uint8)
    picture = viz.detections(large, trtkit.Detections.from_rows(np.array([[960, 0, 9999, 540, 0.5, 3]], np.float32)))
    (frame,), (box,) = picture.figure.axes[0].images, picture.figure.axes[0].patches
    assert (list(frame.get_extent()), box.get_bbox().bounds) == ([0, 1920, 1080, 0], (960, 0, 960, 540))
    assert raster(picture).width == 696
    found, truth = np.zeros((2, 60, 100), bool)
    found[:, :60], truth[:, 20:70] = True, True
    picture = viz.masks(IMAGE, found, truth=truth * 255)
    assert {"missed 600 px", "extra 1,200 px", "Dice 0.727, IoU 0.571"} <= set(texts(picture))
    extra, right, missed, background = [0, 170, 255], [90, 90, 90], [255, 190, 0], [20, 20, 20]
    row = np.asarray(raster(picture, 1).convert("RGB"))[0]
    assert row[[0, 30, 65, 90]].tolist() == [extra, right, missed, background]


@pytest.mark.parametrize(
    ("draw", "code"),
    [
        (lambda: viz.bars({}), "invalid-argument"),
        (lambda: viz.bars({"a": -1}), "invalid-argument"),
        (lambda: viz.lines({"a": [1, np.nan]}), "invalid-argument"),
        (lambda: viz.batch_sweep({0: 1}), "invalid-argument"),
        (lambda: viz.precision_sweep({"a": 0}), "invalid-argument"),
        (lambda: viz.latency_distribution([]), "invalid-argument"),
        (lambda: viz.stage_breakdown(TimeProfile("", "")), "invalid-argument"),
        (lambda: viz.accuracy_against_speed({"a": 1}), "invalid-argument"),
        (lambda: viz.engine_graph("model.engine"), "invalid-argument"),
        (lambda: viz.error_map({"a": [1], "b": [1]}, {"a": [1]}), "invalid-argument"),
        (lambda: viz.error_map([1, 2], [1]), "shape-mismatch"),
        (lambda: viz.detections(IMAGE, [[1, 2, 3, 4]]), "invalid-argument"),
        (lambda: viz.masks(IMAGE, np.full((60, 100), 0.7)), "invalid-argument"),
        (lambda: viz.masks(IMAGE, np.zeros((6, 10))), "shape-mismatch"),
        (lambda: viz.shape_profiles(SHAPES, (1, 3)), "invalid-argument"),
        (lambda: viz.shape_profiles(SHAPES, name="y"), "input-name"),
        (lambda: viz.shape_profiles({"x": ((4,), (2,), (8,))}), "profile-invalid"),
        (lambda: viz.install_widget(python=3.10), "invalid-argument"),
        (lambda: viz.shape_widget(SHAPES).static(batch=1), "invalid-argument"),
    ],
)
def test_bad_input_is_refused(draw, code):
    with fails(code):
        draw()


def test_a_picture_is_saved(tmp_path):
    picture = viz.bars({"猫": 1})
    assert picture.save(tmp_path / "a.svg").read_text(encoding="utf-8") == picture.svg
    assert picture.to_html() in picture.save(tmp_path / "a.html").read_text(encoding="utf-8")
    with fails("invalid-argument", ".svg"):
        picture.save(tmp_path / "a.png")


def shown(widget):
    return widget._repr_html_()


def test_moving_a_control_redraws():
    pytest.importorskip("ipywidgets")
    with trtkit.Detector(scenes.digit_yolo()) as detector:
        widget = viz.detection_widget(detector, scenes.digit_scene()[0])
        assert "found nothing" not in shown(widget)
        widget.controls["confidence"].value = 1
        assert "found nothing" in shown(widget)
        assert shown(widget) == widget._screen.value == widget.function(confidence=1, iou=0.7).to_html()
    widget.controls["iou"].value = 0.5
    assert "closed" in shown(widget)


def test_the_mask_and_shape_widgets_have_static_forms(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with trtkit.Segmenter(examples.unet_model()) as segmenter:
        widget = viz.mask_widget(segmenter, examples.nuclei()[0][:96, :96])
        assert "nucleus" in shown(widget)
        assert "only background" in widget.static(threshold=1).description
    with trtkit.Segmenter(models.painter("1, 3, 48, 64")) as segmenter:
        assert list(viz.mask_widget(segmenter, IMAGE).values) == ["opacity"]
    widget = viz.shape_widget(SHAPES)
    assert widget.values == {"axis0": 2, "axis2": 64}
    assert "fits profile 1" in widget.static(axis0=8, axis2=128).description
    assert {"x: (5, 3, 64) fits no profile", "5 is above 4"} <= set(texts(widget.static(axis0=5)))
    with fails("package-missing", "ipywidgets"):
        _ = widget.controls


def test_without_ipywidgets_a_cell_shows_the_picture_and_what_to_install(monkeypatch):
    ipython, outputs = pytest.importorskip("IPython.display"), []
    monkeypatch.setattr(ipython, "display", lambda data, raw: outputs.append(data["text/html"]))
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    widget = viz.shape_widget(SHAPES)
    widget._ipython_display_()
    (page,) = outputs
    assert "axis0 2, axis2 64" in page and "pip install ipywidgets" in page and page.endswith(shown(widget))


def test_the_install_widget_asks_doctor():
    pytest.importorskip("ipywidgets")
    widget = viz.install_widget(tensorrt="10.8")
    assert widget.static(gpu="GTX 1080").codes == trtkit.doctor(gpu="GTX 1080", tensorrt="10.8").codes != []
    assert "RTX 5070" in widget.controls["gpu"].options and "Windows 11" in widget.controls["os"].options
    for name, control in widget.controls.items():
        for option in control.options:
            assert "invalid-argument" not in widget.static(**{name: option}).codes
    widget.controls["driver"].value = "<b>new"
    assert "&lt;b&gt;new" in shown(widget)
    assert "<b>new" not in shown(widget)
