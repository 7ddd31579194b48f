"""What a converted Darknet model computes: against OpenCV 4, and against NumPy where OpenCV differs from Darknet."""

import itertools

import numpy as np
import onnx
import pytest
from PIL import Image

import trtkit
from benchmarks.darknet import seeded_weights
from tests.support.darknet import conv, errors, head, in_opencv, layer, network, with_opencv_epsilon, write
from trtkit.exporter.darknet import cfg, convert, decoding
from trtkit.graph import fp16
from trtkit.graph.outputs.boxes import box_iou
from trtkit.graph.reference import Evaluator
from trtkit.graph.source import read

BATCH = np.random.default_rng(0).random((2, 3, 32, 48), np.float32)
MODELS = "data/models/darknet"
EVERY_KIND = network(
    conv(8, stride=2, activation="mish"),
    conv(8, groups=4, activation="swish"),
    layer("shortcut", from_=-2, activation="leaky"),
    layer("maxpool", size=2, stride=2),
    layer("route", layers=-1, groups=2, group_id=1),
    conv(8, 5, "relu", pad=0, padding=2),
    layer("maxpool", size=2, stride=1),
    layer("maxpool", size=5, stride=1),
    layer("route", layers="-1,-2,3"),
    conv(8, 1, "tanh"),
    conv(8, 1, "logistic"),
    layer("sam", from_=-2),
    layer("avgpool"),
    layer("scale_channels", from_=-2),
    layer("dropout", probability=0.2),
    head(mask="1,2", scale_x_y=1.2),
    layer("route", layers=-3),
    layer("upsample", stride=2),
    head(mask="0", activation="logistic", scale_x_y=2, new_coords=1),
)


def photos(test_data, count):
    paths = sorted(test_data("data/coco_val128/images/val2017").iterdir())[:count]
    return [Image.open(path).convert("RGB") for path in paths]


def as_batch(images, side):
    pixels = np.stack([image.resize((side, side)) for image in images])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 255


def assert_matches_opencv(path, weights, batch, folder, **settings):
    ours = trtkit.load(trtkit.export(path, weights=weights, dynamic=True, **settings)).run(batch)["output"]
    theirs = in_opencv(path, with_opencv_epsilon(path, weights, folder / "opencv.weights"), batch, folder)
    assert (ours[..., 4:5] * ours[..., 5:]).max() > 0.25
    assert max(errors(ours, theirs)) < 1e-3
    return theirs


@pytest.mark.parametrize("opset", [11, 18])
def test_every_common_layer_matches_opencv(tmp_path, opset):
    path, weights = write(tmp_path, EVERY_KIND)
    onnx.checker.check_model(trtkit.export(path, weights=weights, opset=opset).model, full_check=True)
    assert_matches_opencv(path, weights, BATCH, tmp_path, opset=opset)


def test_yolo_fastest_matches_opencv_in_its_outputs_and_its_boxes(test_data, tmp_path):
    path, images = test_data(f"{MODELS}/yolo-fastest-1.1-xl.cfg"), photos(test_data, 3)
    weights = path.with_suffix(".weights")
    tables = assert_matches_opencv(path, weights, as_batch(images, 320), tmp_path)
    detector = trtkit.Detector(trtkit.export(path, weights=weights))
    for image, table in zip(images, tables, strict=True):
        found = detector(image.resize((320, 320)))
        corners = np.hstack([table[:, :2] - table[:, 2:4] / 2, table[:, :2] + table[:, 2:4] / 2]).clip(0, 320)
        assert found.scores[0] == pytest.approx(table[:, 5:].max(), abs=1e-3)
        for box, score, number in zip(found.boxes, found.scores, found.class_ids, strict=True):
            assert box_iou(box, corners[np.abs(table[:, 5 + number] - score) < 1e-3]).max() > 0.999


def test_yolo_fastest_finds_the_bus_with_no_arguments(test_data, bus):
    path = test_data(f"{MODELS}/yolo-fastest-1.1-xl.cfg")
    found = trtkit.Detector(trtkit.export(path, weights=path.with_suffix(".weights")))(bus)
    assert sorted(found.labels[:4]) == ["bus", "person", "person", "person"]


@pytest.mark.parametrize("name", ["yolov4-tiny", pytest.param("yolov4", marks=pytest.mark.slow)])
def test_seeded_weights_match_opencv_and_survive_fp16(test_data, tmp_path, name):
    path, images, weights = test_data(f"{MODELS}/{name}.cfg"), photos(test_data, 2), tmp_path / "seeded.weights"
    weights.write_bytes(seeded_weights(path, images, size=(160, 160)))
    assert_matches_opencv(path, weights, as_batch(images, 160), tmp_path, size=160)
    exported = trtkit.export(path, weights=weights, size=160)
    assert trtkit.compare(exported, fp16.convert(read(exported))[0], images=images).verdict == "right"


def layer_outputs(folder, *layers):
    path, weights = write(folder, network(*layers, head()))
    names = [features.name for features in convert.structure(cfg.read(path), 17).outputs[: len(layers)]]
    results = Evaluator(read(trtkit.export(path, weights=weights, dynamic=True, opset=17)), names)({"images": BATCH})
    return [results[name] for name in names]


def test_a_dilated_convolution_with_two_strides_and_batch_normalisation(tmp_path):
    (actual,) = layer_outputs(tmp_path, conv(1, activation="linear", dilation=2, stride_x=2))
    bias, scale, mean, variance, *kernel = np.fromfile(tmp_path / "net.weights", "<f4", 31, offset=20)
    padded, expected = np.pad(BATCH, [(0, 0), (0, 0), (2, 2), (2, 2)]), 0
    for (channel, y, x), weight in np.ndenumerate(np.reshape(kernel, (3, 3, 3))):
        expected += weight * padded[:, channel, 2 * y : 2 * y + 32, 2 * x : 2 * x + 48 : 2]
    np.testing.assert_allclose(actual[:, 0], (expected - mean) / np.sqrt(variance + 1e-5) * scale + bias, atol=1e-5)


def test_the_variance_gets_darknets_epsilon(tmp_path):
    path, weights = write(tmp_path, network(conv(1, 1), head()))
    values = np.fromfile(weights, "<f4")
    values[5:12] = [0, 1, 0, 0, 1, 1, 1]
    values.tofile(weights)
    folded = {tensor.name: tensor for tensor in trtkit.export(path, weights=weights).model.graph.initializer}
    np.testing.assert_allclose(onnx.numpy_helper.to_array(folded["0_convolutional/weight"]), 1e-5**-0.5, rtol=1e-6)


def test_a_route_takes_its_group_from_each_layer(tmp_path):
    first, second, both = layer_outputs(tmp_path, conv(4), conv(6), layer("route", layers="0,1", groups=2, group_id=1))
    np.testing.assert_array_equal(both, np.hstack([first[:, 2:], second[:, 3:]]))


def test_a_shortcut_adds_the_channels_that_both_have(tmp_path):
    few, many, own, total = layer_outputs(tmp_path, conv(2), conv(6), conv(4), layer("shortcut", from_="0,-2"))
    np.testing.assert_allclose(total, own + many[:, :4] + np.hstack([few, 0 * few]), atol=1e-6)


def test_scaling_by_position_and_an_upsample_with_a_scale(tmp_path):
    layers = (conv(4), conv(1), layer("scale_channels", from_=0, scale_wh=1), layer("upsample", stride=3, scale=0.5))
    features, factors, _, larger = layer_outputs(tmp_path, *layers)
    np.testing.assert_allclose(larger, (features * factors / 2).repeat(3, axis=2).repeat(3, axis=3))


@pytest.mark.parametrize(("kind", "reduce"), [("maxpool", np.max), ("local_avgpool", np.mean)])
@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 2, 2), (4, 3, 3), (2, 3, 1), (3, 2, 0)])
def test_pooling_leaves_out_its_padding(tmp_path, kind, reduce, size, stride, padding):
    (actual,) = layer_outputs(tmp_path, layer(kind, size=size, stride=stride, padding=padding))
    assert actual.shape[2:] == tuple((side + padding - size) // stride + 1 for side in (32, 48))
    for y, x in np.ndindex(actual.shape[2:]):
        top, left = y * stride - padding // 2, x * stride - padding // 2
        window = BATCH[..., max(top, 0) : top + size, max(left, 0) : left + size]
        np.testing.assert_allclose(actual[..., y, x], reduce(window, axis=(2, 3)), atol=1e-6)


@pytest.mark.parametrize("kind", ["reorg", "reorg3d"])
def test_reorg_follows_darknets_index_arithmetic(tmp_path, kind):
    before, after = layer_outputs(tmp_path, conv(4, stride=4), layer(kind, stride=2))
    channels, height, width = (before if kind == "reorg" else after).shape[1:]
    indices = []
    for k, y, x in itertools.product(range(channels), range(height), range(width)):
        offset, channel = divmod(k, channels // 4)
        indices.append(2 * x + offset % 2 + 2 * width * (2 * y + offset // 2 + 2 * height * channel))
    assert after.shape == (2, 16, 4, 6)
    np.testing.assert_array_equal(after.reshape(2, -1), before.reshape(2, -1)[:, indices])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
        ("relu6", lambda x: x.clip(0, 6)),
        ("relie", lambda x: np.maximum(x, 0.01 * x)),
        ("elu", lambda x: np.where(x < 0, np.expm1(x), x)),
    ],
)
def test_activations_over_a_wide_range(tmp_path, name, function):
    layers = (conv(8), layer("upsample", stride=1, scale=10), layer("shortcut", from_=-1, activation=name))
    _, half, actual = layer_outputs(tmp_path, *layers)
    np.testing.assert_allclose(actual, function(2 * half.astype(np.float64)), atol=1e-5)


def test_no_tensor_overflows_in_fp16(tmp_path):
    path, weights = write(tmp_path, network(layer("upsample", stride=1, scale=500), conv(8, 1, "mish"), head()))
    half = fp16.convert(read(trtkit.export(path, weights=weights)))[0]
    exponents = [node.input[0] for node in half.graph.node if node.op_type in ("Softplus", "Exp")]
    results = Evaluator(read(half), exponents)({"images": BATCH[:1]})
    assert all(np.isfinite(np.exp(results[name])).all() for name in exponents)
    assert results["output"].max() == pytest.approx(decoding.MAX_SIDE, rel=0.01)


@pytest.mark.rtx
@pytest.mark.slow
def test_deploy_builds_every_common_layer(tmp_path):
    path, weights = write(tmp_path, EVERY_KIND)
    shapes = {"images": ((1, 3, 64, 64), (2, 3, 64, 64), (4, 3, 64, 64))}
    result = trtkit.deploy(path, tmp_path / "out", weights=weights, shapes=shapes, require="built")
    result.require()
    assert read(result.onnx).inputs["images"].shape == (-1, 3, 64, 64)
