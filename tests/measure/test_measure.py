import json

import numpy as np
import pytest

import trtkit
from tests.support import models
from tests.support.helpers import fails
from tests.support.images import picture
from trtkit import Detections, examples
from trtkit.measure.accuracy import mean_average_precision


def rounded(outputs):
    return {name: array.astype(np.float16).astype(np.float32) for name, array in outputs.items()}


@pytest.mark.parametrize("layout", ["raw", "objectness", "nms-free", "boxes-scores"])
def test_rounding_passes_and_lost_scores_or_shifted_boxes_fail(layout):
    reference = models.crowd(layout, {"raw": 8400, "nms-free": 200}.get(layout, 25200), 2)
    result = trtkit.compare(reference, rounded(reference), precision="fp16", task="detect")
    assert result.passed and result.task.agreed > 20, result

    name = next(iter(reference))
    shifted, silent = rounded(reference), rounded(reference)
    (shifted[name][:, 0] if layout == "raw" else shifted[name][..., 0])[...] += 15 / (640 if len(reference) == 2 else 1)
    if layout == "boxes-scores":
        silent["scores"][...] = 0
    else:
        (silent[name][:, 4:] if layout == "raw" else silent[name][..., 4])[...] = 0
    for wrong in (shifted, silent):
        assert "task-mismatch" in trtkit.compare(reference, wrong, precision="fp16", task="detect").report.codes


def test_one_candidate_may_stray_further_than_a_detection_may():
    reference = np.zeros((1, 84, 8400), np.float32)
    reference[0, :5, :2] = np.array([[100, 100, 50, 50, 0.9], [101, 100, 50, 50, 0.5]]).T
    for candidate, passed in ((1, True), (0, False)):
        strayed = reference.copy()
        strayed[0, 4, candidate] -= 0.2
        assert trtkit.compare(reference, strayed, precision="fp16", task="detect").passed == passed


def test_the_order_of_nms_free_rows_does_not_matter():
    reference = models.crowd("nms-free", 200, 5)
    assert trtkit.compare(reference, {"output0": reference["output0"][:, ::-1]}).passed


def test_tolerances_follow_the_precision_and_the_scale():
    for scale in (1e-3, 1, 1e4):
        values = models.random(500, scale=scale)
        assert trtkit.compare(values, values * 1.01, precision="fp16").passed
        assert trtkit.compare(values, values * 1.01).report.codes == ["output-mismatch"]


def test_one_large_value_does_not_hide_errors_in_the_rest():
    values = np.append(np.ones(9999, np.float32), 100)
    assert not trtkit.compare(values, np.append(np.zeros(9999, np.float32), 100), precision="fp16").passed


def test_own_tolerances_say_what_would_pass():
    result = trtkit.compare(np.zeros(3), np.full(3, 0.5), atol=0.1)
    with fails("output-mismatch", "atol=0.505"):
        result.require()
    assert trtkit.compare(np.zeros(3), np.full(3, 0.5), atol=0.505).passed


@pytest.mark.parametrize(
    ("reference", "candidate", "code"),
    [
        ({"y": np.ones(2)}, {"y": np.array([1, np.nan])}, "output-not-finite"),
        ({"y": np.array([np.nan])}, {"y": np.array([np.nan])}, "output-not-finite"),
        ({"y": np.ones(2)}, {"y": np.array([1, np.inf], np.float16)}, "fp16-overflow"),
        ({"y": np.ones(2)}, {"z": np.ones(2)}, "output-missing"),
        ({"y": np.ones(2)}, {"y": np.ones((1, 2))}, "shape-mismatch"),
        ({"y": np.arange(9)}, {"y": np.arange(9) // 2}, "output-mismatch"),
        ({"y": np.ones(0)}, {"y": np.ones(0)}, "nothing-compared"),
        ({}, {}, "nothing-compared"),
    ],
)
def test_what_never_passes(reference, candidate, code):
    result = trtkit.compare(reference, candidate)
    assert (result.passed, result.report.codes) == (False, [code])
    json.dumps(result.to_dict(), allow_nan=False)


def test_top_one_forgives_only_near_ties():
    reference = np.array([[5, 4.99, 0], [5, 1, 0]], np.float32)
    tie = trtkit.compare(reference, np.add(reference, [[0, 0.02, 0], [0, 0, 0]]), precision="fp16")
    assert (tie.passed, tie.task.agreed, tie.task.total) == (True, 1, 2)
    assert "task-mismatch" in trtkit.compare(reference, reference[:, ::-1]).report.codes


def test_models_are_run_on_the_same_input():
    digits, _ = examples.mnist_digits()
    result = trtkit.compare(examples.mnist_model(), examples.mnist_model(), [digits[:5], digits[5:12]])
    assert (result.passed, result.samples, result.task.agreed, result.report.codes) == (True, 2, 12, [])
    assert trtkit.compare(models.conv(), models.conv(seed=1)).report.codes == ["output-mismatch", "weak-evidence"]


def test_stored_outputs_need_their_input():
    x = models.random(1, 3, 8, 8)
    stored = trtkit.load(models.conv()).run(x)["y"]
    assert trtkit.compare(stored, models.conv(), x).passed
    with fails("invalid-argument", "the one input"):
        trtkit.compare(stored, models.conv())


def test_names_stay_text():
    html = trtkit.compare({"<u>": np.ones(1)}, {"<u>": np.zeros(1)})._repr_html_()
    assert "<u>" not in html and "&lt;u&gt;" in html


def test_a_timing_states_its_conditions():
    timing = trtkit.benchmark(examples.mnist_model(), shapes={"image": (4, 1, 28, 28)}, runs=20, warmup=3)
    data = timing.to_dict()
    assert (data["runs"], data["warmup"], data["clock"], data["shapes"]) == (
        20,
        3,
        "host clock",
        {"image": [4, 1, 28, 28]},
    )
    assert 0 < data["min_ms"] <= data["median_ms"] <= data["p99_ms"] <= data["max_ms"]
    assert "ONNX Runtime" in repr(timing) and "<img" in timing._repr_html_()
    assert "NMS" in trtkit.benchmark(trtkit.Detector(models.tiny_yolo()), picture(), runs=5).includes
    assert len(trtkit.benchmark(models.conv(), runs=10**9, seconds=0.1).samples_ms) < 10**6
    with fails("input-shape-not-set"):
        trtkit.benchmark(models.conv("1, 3, h, w"))


def test_mean_average_precision_by_hand():
    truth = Detections.from_rows(np.array([[0, 0, 10, 10, 1, 0], [20, 20, 30, 30, 1, 0]], np.float32))
    assert mean_average_precision([(truth, truth)]) == 1
    assert mean_average_precision([(truth[[0, 0]], truth)]) == pytest.approx(51 / 101)
    assert mean_average_precision([(truth[:0], truth)]) == 0
