"""Engines of every head, against Ultralytics on the ONNX file and against NumPy around the same engine."""

import numpy as np
import pytest

import trtkit
from benchmarks.clips import write_clip
from benchmarks.heads.agreement import measure
from tests.support import models
from tests.support.efficient_nms import with_efficient_nms
from tests.support.images import picture
from trtkit import examples
from trtkit.examples import scenes
from trtkit.vision.detect.postprocess import detect_on_host
from trtkit.vision.images import read_image
from trtkit.vision.letterboxing import letterbox

pytestmark = pytest.mark.gpu

NAMES = ["yolov8n", "yolov8n-seg", "yolo11n-pose", "obb"]


@pytest.fixture(scope="module")
def photos(test_data):
    return sorted(test_data("data/coco_val128").glob("images/*/*.jpg"))[:16]


@pytest.mark.parametrize("name", NAMES[:3])
def test_an_fp16_engine_finds_what_ultralytics_does(head_model, head_engine, bus, name):
    found = measure(head_model(name), head_engine(name), [bus])
    print(found)
    assert len(found.boxes) >= 4 and (found.missing, found.extra) == (0, 0)
    assert max(found.boxes + found.keypoints) <= 1 and min(found.mask_ious, default=1) >= 0.98


@pytest.mark.parametrize("name", NAMES)
def test_compare_passes_the_engine(head_model, head_engine, photos, name):
    result = trtkit.compare(head_model(name), head_engine(name), images=photos)
    assert result.verdict == "right" and result.task.agreed > 10, result


@pytest.mark.parametrize("name", NAMES[1:])
def test_the_graph_equals_numpy_around_the_same_engine(head_engine, photos, name):
    with trtkit.Detector(head_engine(name)) as detector:
        for path, found in zip(photos, detector.stream(photos), strict=True):
            tensor, placement = letterbox(read_image(path), detector.size)
            outputs = detector.runner.run(tensor)
            expected = detect_on_host(detector.layout, detector.size, (), outputs, 0, placement, detector.selection)
            np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
            if name == "yolo11n-pose":
                np.testing.assert_array_equal(found.keypoints, expected.keypoints)
            if name == "yolov8n-seg":
                assert np.count_nonzero(np.asarray(found.masks) != np.asarray(expected.masks)) <= 2


def test_the_nms_plugin_gives_the_boxes_of_our_own_nms():
    model = with_efficient_nms(scenes.digit_yolo(), iou_threshold=0.7)
    engine = trtkit.build(model, optimization_level=0)
    images = [image for image, _ in scenes.digit_scenes(8)]
    with trtkit.Detector(engine) as detector, trtkit.Detector(scenes.digit_yolo()) as plain:
        assert detector.layout.name == "efficient-nms"
        for found, expected in zip(detector.stream(images), map(plain, images), strict=True):
            assert len(expected) and sorted(found.labels) == sorted(expected.labels)
            np.testing.assert_allclose(np.sort(found.boxes, axis=0), np.sort(expected.boxes, axis=0), atol=1)
    assert trtkit.compare(model, engine, images=images).verdict == "right"


def test_a_detr_with_a_pixel_mask():
    engine = trtkit.build(models.masked_detr(), optimization_level=0)
    for resize in (None, "letterbox"):
        with trtkit.Detector(engine, resize=resize) as detector:
            expected = trtkit.Detector(models.masked_detr(), resize=resize)(picture(32, 64))
            assert len(expected) == 20
            np.testing.assert_allclose(detector(picture(32, 64)).boxes, expected.boxes, atol=0.01)


def test_a_classifier_streams_in_batches():
    shapes = {"image": [(count, 1, 28, 28) for count in (1, 8, 16)]}
    digits = list((examples.mnist_digits()[0][:75, 0] * 255).astype(np.uint8))
    with trtkit.Classifier(trtkit.build(examples.mnist_model(), shapes=shapes, optimization_level=0)) as classifier:
        expected = [result.probabilities for result in map(trtkit.Classifier(examples.mnist_model()), digits)]
        for source in (digits, iter(digits)):
            np.testing.assert_allclose([each.probabilities for each in classifier.stream(source)], expected, atol=0.01)
        assert 16 in classifier._lanes._idle


def test_a_segmenter_takes_frames_from_the_gpus_decoders(photos, tmp_path):
    pytest.importorskip("PyNvVideoCodec")
    clip = write_clip(tmp_path / "clip.mp4", photos, 10, (128, 192))
    with trtkit.Segmenter(trtkit.build(models.painter("2, 3, 128, 192"), optimization_level=0)) as segmenter:
        sides = [list(segmenter.stream([clip, *photos[:3]], decoder=decoder)) for decoder in ("gpu", "cpu")]
    assert [result.decoder for result in sides[0]] == ["PyNvVideoCodec"] * 10 + ["nvImageCodec"] * 3
    for ours, theirs in zip(*sides, strict=True):
        assert np.mean(ours.mask == theirs.mask) > 0.9


def test_a_segmenter_streams_in_batches():
    shapes = {"x": ((1, 3, 32, 32), (4, 3, 64, 64), (4, 3, 64, 64))}
    images = [picture(*size, seed) for seed, size in enumerate([(40, 50)] * 7 + [(20, 20), (150, 70), (150, 70)] * 2)]
    with trtkit.Segmenter(trtkit.build(models.painter(), shapes=shapes, optimization_level=0)) as segmenter:
        for source in (images, iter(images), map(trtkit.DeviceArray.from_numpy, images)):
            for found, image in zip(segmenter.stream(source, batch=4), images, strict=True):
                np.testing.assert_array_equal(found.mask, image[..., ::-1].argmax(axis=2))
                np.testing.assert_array_equal(found.overlay, found.draw(image))
        list(segmenter.stream(images[:4]))
        assert segmenter._lanes._idle[0][-1].network._shape[0] == 4
