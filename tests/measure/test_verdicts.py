"""A verdict is right, wrong or not established, and says what it rests on."""

import json

import numpy as np
import onnx
import pytest

import trtkit
from tests.support import faults, heads, models
from tests.support.helpers import command_json, fails
from trtkit import examples, graph
from trtkit.graph.variations import reshaped, varied

TINY = models.random(1, 4, 100, scale=1e-7)


@pytest.mark.parametrize(
    ("reference", "candidate"),
    [
        (TINY, 0 * TINY),
        (TINY, -TINY),
        (np.full((4, 100), np.inf), np.full((4, 100), np.inf)),
        (np.full(3, np.nan), np.full(3, np.nan)),
        (np.zeros((1, 300, 6), np.float32), np.zeros((1, 300, 6), np.float32)),
        (np.full((8, 10), 0.1), np.full((8, 10), 0.1)),
    ],
)
def test_what_shows_nothing_does_not_pass(reference, candidate):
    result = trtkit.compare(reference, candidate)
    assert (result.verdict, result.passed) == ("not established", False)
    assert "is not shown to agree" in result.headline()
    json.dumps(result.to_dict(), allow_nan=False)


def test_tiny_values_that_agree_are_evidence():
    assert trtkit.compare(TINY, TINY * np.float32(1.001)).verdict == "right"


def test_a_verdict_says_what_it_rests_on(tmp_path):
    np.save(tmp_path / "x.npy", examples.mnist_digits()[0][:20])
    status, data = command_json(
        "compare", examples.mnist_model(), examples.mnist_model(), "--input", tmp_path / "x.npy"
    )
    assert (status, data["verdict"]) == (0, "right")
    assert data["basis"] == "200 values and 20 top-1 answers from 1 input, and on the shapes 1x1x28x28"
    assert "from 1 random input" in trtkit.compare(models.conv(), models.conv()).basis


def test_outputs_that_ignore_the_input_are_no_evidence():
    model = models.head({"output0": heads.raw("detect")}, 32)
    feeds = [models.random(1, 3, 32, 32, seed=seed) for seed in range(2)]
    shown = trtkit.compare(model, model, feeds)
    assert (shown.verdict, shown.report.codes) == ("not established", ["nothing-compared"])
    probed = trtkit.compare(model, model, feeds[0])
    assert (probed.verdict, probed.report.codes) == ("not established", ["weak-evidence"])


def test_a_batch_shows_that_its_items_are_ignored():
    text = "(float[n, 4] x) => (float[n, 4] y) { z = Mul(x, gain) y = Add(z, bias) }"
    dead, faint = (models.model(text, gain=np.float32(gain), bias=np.float32([9, 3, 1, -4])) for gain in (0, 1e-3))
    assert trtkit.compare(dead, dead, models.random(8, 4)).report.codes == ["nothing-compared"]
    assert trtkit.compare(faint, faint, models.random(8, 4)).verdict == "right"
    assert trtkit.compare(faint, dead, models.random(8, 4)).verdict == "not established"


def test_class_names_must_agree():
    def named(names):
        model = onnx.load(examples.mnist_model())
        onnx.helper.set_model_props(model, {"names": str(names)})
        return model

    digits, feeds = list("0123456789"), examples.mnist_digits()[0][:10]
    reversed_ = trtkit.compare(named(digits), named(digits[::-1]), feeds)
    assert (reversed_.verdict, reversed_.report.codes) == ("wrong", ["class-names-differ"])
    renamed = trtkit.compare(named(digits), named(list("abcdefghij")), feeds)
    assert (renamed.passed, renamed.report.codes) == (True, ["class-names-differ"])


def test_strings_are_compared():
    words = np.array([["a", "b"]])
    assert trtkit.compare(words, words).verdict == "right"
    assert "2 of 2 strings differ" in str(trtkit.compare(words, words[:, ::-1]).report)
    assert trtkit.compare(words, np.ones((1, 2))).report.codes == ["output-mismatch"]


# Dynamic axes


def scaled(reduction, axes, shape="n, 6"):
    text = f"""(float[{shape}] x) => (float[{shape}] y) {{
        s = {reduction}<axes = {axes}>(x) d = Add(s, one) y = Div(x, d) }}"""
    return models.model(text, one=np.float32(3))


REDUCTIONS = ["ReduceMax", "ReduceMin", "ReduceMean", "ReduceL2"]


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_candidate_that_mixes_its_batch_is_found_from_one_item(reduction):
    mixing = scaled(reduction, [0, 1])
    for reference in (scaled(reduction, [1]), scaled(reduction, [1], "1, 6")):
        result = trtkit.compare(reference, mixing, models.random(1, 6))
        assert (result.verdict, result.report[0].where) == ("wrong", "at 3x6")
        assert trtkit.compare(reference, scaled(reduction, [1]), models.random(1, 6)).verdict == "right"


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("size", [4, "dynamic"])
def test_a_model_that_would_mix_its_batch_gets_none(reduction, size):
    for feeds in (None, models.random(1, 6)):
        with fails("edit-changed-outputs"):
            graph.set_batch(scaled(reduction, [0, 1], "1, 6"), size, feeds=feeds)


def test_results_whose_size_depends_on_the_data_are_not_joined():
    text = "(float[{}, 6] x) => (int64[2, ?] y) {{ r = Relu(x) y = NonZero(r) }}"
    single, batched = (models.model(text.format(batch)) for batch in ("1", "n"))
    assert trtkit.compare(single, batched, models.random(1, 6)).verdict == "right"


def test_min_opt_and_max_are_all_compared():
    good = models.model("(float[n, w] x) => (float[n, w] y) { y = Neg(x) }")
    clipped = models.model(
        """(float[n, w] x) => (float[n, w] y) {
            s = Shape<start = 1>(x) f = Cast<to = 1>(s) m = Min(f, most) k = Div(m, f) r = Neg(x) y = Mul(r, k) }""",
        most=np.float32(16),
    )
    shapes = {"x": [(1, 2), (2, 8), (4, 32)]}
    assert trtkit.compare(good, good, shapes=shapes).basis.endswith("on the shapes min 1x2, max 4x32")
    assert trtkit.compare(good, clipped, shapes=shapes).report[0].where == "at max 4x32"


def test_a_candidate_that_fails_at_an_end_is_wrong_and_a_reference_that_does_shows_nothing():
    good, baked = (faults.baked_reshape(target) for target in ([-1, 5, 16], [2, 5, 16]))
    feeds, shapes = models.random(2, 3, 16, 16), {"image": [(1, 3, 16, 16), (2, 3, 16, 16), (2, 3, 16, 16)]}
    assert trtkit.compare(good, baked, feeds, shapes=shapes).verdict == "wrong"
    assert trtkit.compare(baked, baked, feeds, shapes=shapes).verdict == "not established"


def test_a_range_too_large_for_the_cpu_is_named():
    model = models.model("(float[n, w] x) => (float[n, w] y) { y = Neg(x) }")
    result = trtkit.compare(model, model, models.random(1, 8), shapes={"x": [(1, 8), (1, 8), (1, 1 << 26)]})
    assert result.report.codes == ["check-skipped"] and "not compared" in result.report[0].evidence


@pytest.mark.parametrize("array", [models.random(3, 9), np.arange(200, dtype=np.uint8).reshape(4, 50)])
def test_made_up_items_really_differ_and_stay_in_range(array):
    items = reshaped([{"x": array[None]}], {"x": (5, *array.shape)})["x"]
    for statistic in (np.max, np.min, np.mean, np.std):
        assert len(set(statistic(items, axis=(1, 2)))) >= 4
    assert array.min() <= items.min() and items.max() <= array.max() and items.dtype == array.dtype


@pytest.mark.parametrize("array", [np.arange(30), np.float32([1, 1, 1, 0, 0, 0, 0])])
def test_indices_and_masks_stay_valid(array):
    assert sorted(varied(array, 1)) == sorted(array) and (varied(array, 1) != array).any()


# Causes


def test_a_scale_shared_by_boxes_and_scores_is_named_first_and_located():
    plain, quantised = faults.quantised_head()
    result = trtkit.compare(plain, quantised, models.random(1, 3, 64, 64), locate=True)
    assert result.report.codes[:2] == ["int8-shared-scale", "first-divergence"]
    assert "QuantizeLinear" in result.report[0].where and result.report[1].where == result.report[0].where


def test_a_real_pose_model_with_every_tensor_quantised(test_data, bus):
    sides = [test_data(f"data/models/yolo11n-pose_{kind}.onnx") for kind in ("dequantised", "int8")]
    result = trtkit.compare(*sides, images=bus)
    assert (result.verdict, result.report.codes[0]) == ("wrong", "int8-shared-scale")


def test_a_mask_constant_is_named_before_the_nan_that_it_causes():
    from trtkit.graph import fp16, source

    model = faults.masked_attention()
    feeds = {"x": models.random(1, 8, 16), "mask": np.zeros((1, 1, 8), np.float32)}
    report = trtkit.compare(model, fp16.convert(source.read(model))[0], feeds).report
    assert "-1e+12" in report[0].message and "not finite" in report[1].message


# Edits and exports


def test_an_edit_of_a_model_with_constant_outputs_is_not_verified():
    text = "(float[1, 4] x) => (float[1, 4] y) { k = Sub(one, one) y = Mul(x, k) }"
    edit = graph.fold_constants(models.model(text, one=np.float32(1)))
    assert edit.changes and (edit.verdict, edit.report.codes) == ("not established", ["edit-unchecked"])


def test_a_masked_class_hides_no_frozen_branch_from_export():
    torch = pytest.importorskip("torch")

    class Branching(torch.nn.Module):
        def forward(self, x):
            return torch.cat([x * 2 if x.sum() > 0 else x * -5, torch.full((1, 1), -1e9)], 1)

    with fails("export-traced-branch"):
        trtkit.export(Branching(), example=torch.rand(1, 8), exporter="torchscript")


def test_an_export_says_when_it_shows_nothing():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(4, 3)
    good = trtkit.export(layer, example=torch.rand(2, 4), dynamic=True, exporter="torchscript")
    assert good.verdict == "right" and "a batch of one" in good.cases and "from 6 inputs" in good.basis
    torch.nn.init.zeros_(layer.weight)
    dead = trtkit.export(layer, example=torch.rand(2, 4), exporter="torchscript")
    assert (dead.verified, dead.verdict, dead.report.codes) == (False, "not established", ["weak-evidence"])
