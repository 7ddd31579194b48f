"""Each kernel gives exactly what its NumPy twin gives. These also run under compute-sanitizer."""

import dataclasses

import numpy as np
import pytest

from tests.support import models
from tests.support.engines import Foreign
from tests.support.images import array_forms, picture
from trtkit import DeviceArray
from trtkit.cuda.arrays import DeviceView
from trtkit.cuda.memory import Buffer
from trtkit.graph.outputs.boxes import Selection
from trtkit.graph.outputs.layouts import recognise
from trtkit.vision.detect.postprocess import Decoder, decode
from trtkit.vision.gpu_preprocess import Letterbox
from trtkit.vision.images import as_frame
from trtkit.vision.letterboxing import letterbox
from trtkit.vision.preprocess import place

pytestmark = pytest.mark.gpu


def on_gpu(stream, frames, size, dtype=np.float32, copy=False):
    target = DeviceArray.from_numpy(np.full((len(frames) + 1, 3, *size), np.nan, dtype))
    step = Letterbox(stream, target)
    step.configure([step.load(slot, frame, copy=copy)[0] for slot, frame in enumerate(frames)])
    step.enqueue()
    stream.synchronize()
    result = target.numpy()
    assert (result[-1] == dtype(np.float32(114) / 255)).all()
    return result[:-1]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("size", [(640, 640), (97, 131)])
def test_letterbox_on_odd_sizes(stream, size, dtype):
    shapes = [(1, 1), (1, 999), (999, 1), (2, 3), (333, 517), (1080, 810), (1280, 1280), (641, 639), (2161, 3841), size]
    images = [picture(*shape) for shape in shapes]
    expected = np.concatenate([letterbox(image, size)[0] for image in images]).astype(dtype)
    np.testing.assert_array_equal(on_gpu(stream, list(map(as_frame, images)), size, dtype), expected)


@pytest.mark.parametrize(("wrap", "copy"), [(np.asarray, False), (Foreign, False), (Foreign, True)])
def test_letterbox_on_every_form_of_array(stream, wrap, copy):
    forms = array_forms(picture(75, 101))
    frames = [as_frame(wrap(array), channels) for _, array, channels, _ in forms]
    for (name, _, _, bgr), frame, result in zip(
        forms, frames, on_gpu(stream, frames, (64, 96), copy=copy), strict=True
    ):
        np.testing.assert_array_equal(result, letterbox(bgr, (64, 96))[0][0], name)
        np.testing.assert_array_equal(frame.bgr(), bgr, name)


def test_strided_device_arrays_are_packed(stream):
    view = models.random(5, 7, 9).transpose(2, 0, 1)[::-2, 1:]
    target, source, staging = DeviceArray.empty(view.shape, view.dtype), Foreign(view), Buffer(stream.context)
    DeviceView.of(source).pack(stream, target.pointer, staging)
    stream.synchronize()
    np.testing.assert_array_equal(target.numpy(), view)


def check_decoding(stream, name, images, selection, dtype=np.float32):
    layout = recognise(images[0], (640, 640), {}, name)
    outputs = {key: np.concatenate([image[key] for image in images]).astype(dtype) for key in images[0]}
    placements = [place((333 + 400 * slot, 517), (640, 640)) for slot in range(len(images))]
    decoder = Decoder(stream, {key: DeviceArray.from_numpy(array) for key, array in outputs.items()}, layout, selection)
    counts = []
    for confidence in (selection.confidence, 1, selection.confidence):  # a run must leave nothing to the next
        decoder.configure(placements, confidence, selection.iou)
        decoder.enqueue()
        stream.synchronize()
        for slot, placement in enumerate(placements):
            expected = decode(outputs, slot, layout, placement, dataclasses.replace(selection, confidence=confidence))
            np.testing.assert_array_equal(decoder.rows(slot), expected)
            counts.append(len(expected))
    return counts[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", ["raw", "raw-transposed", "objectness", "nms-free", "boxes-scores"])
def test_decoding_every_layout(stream, name, dtype):
    images = [models.crowd(name, 2101, 7, seed) for seed in range(2)]
    assert check_decoding(stream, name, images, Selection(iou=0.45), dtype) == 300


@pytest.mark.parametrize(
    ("name", "candidates", "classes", "selection"),
    [
        ("raw", 1, 1, Selection(0)),
        ("raw", 1023, 30, Selection(0, 0.3, 1500)),
        ("raw", 1024, 30, Selection(0, 0.3, 1500)),
        ("raw", 1025, 30, Selection(0, 0.3, 1500)),
        ("raw", 8400, 80, Selection(0.001, 0.1, agnostic=True)),
        ("raw", 8400, 80, Selection(0.001, 0.7, multi_label=True)),
        ("raw", 8400, 20, Selection(0.001, 0.02, agnostic=True, multi_label=True)),
        ("raw", 8400, 80, Selection(0.5, 0.5, 1, classes=(3, 79))),
        ("objectness", 25200, 2, Selection(0.01, 0.2, 3000)),
        ("nms-free", 3000, 9, Selection(0, max_detections=2500)),
        ("nms-free", 300, 9, Selection(classes=(1, 4))),
    ],
)
def test_decoding_crowds(stream, name, candidates, classes, selection):
    assert check_decoding(stream, name, [models.crowd(name, candidates, classes)], selection) > 0


@pytest.mark.parametrize("name", ["raw", "objectness", "nms-free"])
def test_decoding_ignores_what_is_not_finite(stream, name):
    clean, spoiled = models.crowd(name, 500, 3), models.crowd(name, 500, 3)
    values = spoiled["output0"].ravel()
    values[::37], values[::101], values[::103], values[::11] = np.nan, np.inf, -np.inf, 0
    assert check_decoding(stream, name, [clean, spoiled], Selection()) > 0
