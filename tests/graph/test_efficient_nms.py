"""ONNX Runtime's stand-in for the EfficientNMS_TRT plugin, against a plain loop that does what its kernels do."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

import trtkit
from tests.support.efficient_nms import DEFAULTS, OUTPUTS, end_in_plugin, with_efficient_nms
from tests.support.helpers import fails
from trtkit.graph.edits.tail_boundary import runs_on_cpu
from trtkit.graph.source import Source
from trtkit.linter.repairs import rewrite_for
from trtkit.releases.targets import resolve


def plugin_model(feeds, opset=17, **settings):
    shapes = {
        name: ["batch" if name != "anchors" else None, "boxes", *array.shape[2:]] for name, array in feeds.items()
    }
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    graph = helper.make_graph([], "nms", inputs, [])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])
    return end_in_plugin(model, list(feeds), "batch", **settings)


def ordered(box):
    return np.concatenate([np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])])


def iou(first, second):
    first, second = ordered(first), ordered(second)
    shared = np.maximum(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0).prod()
    return shared and shared / ((first[2:] - first[:2]).prod() + (second[2:] - second[:2]).prod() - shared)


def decoded(box, anchor, centred):
    if anchor is not None and centred:
        box = np.concatenate([box[:2] * anchor[2:] + anchor[:2], np.exp(box[2:]) * anchor[2:]])
    elif anchor is not None:
        box = ordered(box) + ordered(anchor)
    return np.concatenate([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2]) if centred else box


def by_loop(boxes, scores, anchors=None, **settings):
    settings = DEFAULTS | settings
    limit, threshold, logits = settings["max_output_boxes"], settings["score_threshold"], settings["score_activation"]
    batch, count, classes = scores.shape[:3]
    rows, counts = np.zeros((batch, limit, 6), np.float32), np.zeros((batch, 1), np.int32)
    for image in range(batch):
        flat, kept = scores[image].ravel(), []
        passes = flat >= np.float32(np.log(threshold / (1 - threshold)) if logits else threshold)
        passes &= np.arange(flat.size) % classes != np.ravel(settings["background_class"])[0]
        flat = np.where(passes, flat, -32768)
        for index in np.argsort(-flat, kind="stable")[:5000]:
            if len(kept) == limit or not (passes[index] or threshold < 0.007):
                break
            number, kind = divmod(index, classes)
            own = boxes[image].reshape(count, -1, 4)[number]
            anchor = None if anchors is None else anchors[image % len(anchors), number]
            box = decoded(own[kind % len(own)], anchor, settings["box_coding"])
            rivals = (row for row in kept if settings.get("class_agnostic") or row[5] == kind)
            if all(iou(box, row[:4]) < settings["iou_threshold"] for row in rivals):
                kept.append(np.array([*box, (1 + np.tanh(flat[index] / 2)) / 2 if logits else flat[index], kind]))
        counts[image], rows[image, : len(kept)] = len(kept), np.reshape(kept, (-1, 6))
    return counts, rows[..., :4], rows[..., 4], rows[..., 5].astype(np.int32)


def random_feeds(boxes=(2, 40, 4), scores=(2, 40, 3), anchors=None):
    random = np.random.default_rng(0)
    feeds = {"boxes": random.uniform(1, 3, boxes), "scores": random.random(scores) ** 3}
    feeds |= {"anchors": random.uniform(1, 2, anchors)} if anchors else {}
    return {name: array.astype(np.float32) for name, array in feeds.items()}


def checked(feeds, **settings):
    results = trtkit.load(plugin_model(feeds, **settings)).run(feeds)
    for name, expected in zip(OUTPUTS, by_loop(**feeds, **settings), strict=True):
        assert (results[name].dtype, results[name].shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(results[name], expected, rtol=1e-5, atol=1e-5)
    return results


@pytest.mark.parametrize(
    ("shapes", "settings"),
    [
        ({}, {}),
        ({}, {"box_coding": 0, "iou_threshold": 0.2}),  # half of these corners are in the wrong order
        ({}, {"class_agnostic": 1}),
        ({}, {"background_class": [0]}),
        ({}, {"score_activation": 1, "score_threshold": 0.6}),
        ({}, {"max_output_boxes": 5}),
        ({}, {"max_output_boxes": 300}),
        ({}, {"iou_threshold": 1.5}),
        ({}, {"opset": 11, "domain": ""}),
        ({}, {"opset": 20, "domain": "trt.plugins"}),
        ({"boxes": (2, 40, 1, 4), "scores": (2, 40, 3, 1)}, {}),
        ({"boxes": (2, 40, 3, 4)}, {}),
        ({"anchors": (1, 40, 4)}, {}),
        ({"anchors": (2, 40, 4)}, {"box_coding": 0}),
    ],
)
def test_it_does_what_the_plugin_does(shapes, settings):
    assert checked(random_feeds(**shapes), **settings)["num_dets"].min() > 1


def test_an_image_without_detections_is_all_zeros():
    assert not any(array.any() for array in checked(random_feeds(), score_threshold=2.0).values())


def test_both_thresholds_are_inclusive():
    boxes = np.array([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]], np.float32)
    scores = np.array([[[0.9], [0.8], [0.25]]], np.float32)
    results = checked({"boxes": boxes, "scores": scores}, box_coding=0, iou_threshold=0.5)
    assert results["det_scores"][0, :3].tolist() == pytest.approx([0.9, 0.25, 0])


@pytest.mark.parametrize(("duplicates", "found"), [(4999, 2), (5000, 1)])
def test_only_the_best_5000_candidates_count(duplicates, found):
    boxes = np.array([[[1, 1, 2, 2]] * duplicates + [[9, 9, 2, 2]]], np.float32)
    scores = np.linspace(0.9, 0.5, duplicates + 1, dtype=np.float32).reshape(1, -1, 1)
    assert checked({"boxes": boxes, "scores": scores})["num_dets"] == found


def test_a_very_low_threshold_lets_the_other_candidates_fill_the_rows():
    results = checked(random_feeds(), score_threshold=0.005, iou_threshold=0.9, max_output_boxes=200)
    assert results["det_scores"].min() == -32768


def test_a_node_that_cannot_be_replaced_is_named():
    with fails("reference-unavailable", "opset 11", "`nms`"):
        trtkit.load(plugin_model(random_feeds(), opset=10))
    with fails("onnx-invalid", "`iou_threshold` must be one number"):
        trtkit.load(plugin_model(random_feeds(), iou_threshold="0.5"))


@pytest.mark.parametrize("target", ["8.5", "10"])
def test_tensorrt_is_given_the_plugin_itself(target):
    model = plugin_model(random_feeds())
    before = model.SerializeToString()
    trtkit.load(model)
    assert rewrite_for(Source(model), resolve(target)).model.SerializeToString() == model.SerializeToString() == before


def test_it_can_be_the_tail_of_a_model_for_a_tensorrt_without_plugins():
    model = plugin_model(random_feeds())
    assert runs_on_cpu(model.graph.node[0], model)


def test_a_real_detector_finds_the_bus_and_the_people(test_data, bus, tmp_path):
    onnx.save(with_efficient_nms(test_data("data/models/yolov8n_dequantised.onnx")), path := tmp_path / "nms.onnx")
    tensor = np.asarray(Image.open(bus).resize((640, 640)), np.float32).transpose(2, 0, 1)[None] / 255
    results = trtkit.load(path).run(tensor)
    assert sorted(results["det_classes"][0, :4]) == [0, 0, 0, 5]
    assert "NonMaxSuppression" in str(trtkit.profile(path, feeds=tensor, runs=1).to_dict())
