"""The kernels for masks, pose, oriented boxes, DETRs and video against their references, also for compute-sanitizer."""

import dataclasses

import numpy as np
import pytest

from tests.support import heads
from trtkit import DeviceArray
from trtkit.cuda.memory import DeviceMemory, Pool
from trtkit.graph.outputs.boxes import Selection
from trtkit.graph.outputs.layouts import recognise
from trtkit.vision.codecs import nvdec
from trtkit.vision.detect.postprocess import Decoder, detect_on_host
from trtkit.vision.preprocess import place, stretch

pytestmark = pytest.mark.gpu

SIZE = (320, 320)
PLACEMENTS = [place((333, 517), SIZE), stretch((97, 701), SIZE), place((1, 1), SIZE)]
TYPES = [np.float32, np.float16]


def both_sides(stream, images, metadata, selection=None, dtype=np.float32, placements=PLACEMENTS):
    """Pairs of detections from the GPU and from NumPy. The batch has a slot to spare, and runs again after none."""
    selection, layout = selection or Selection(), recognise(images[0], SIZE, metadata)
    images = [images[slot % len(images)] for slot in range(len(placements) + 1)]
    outputs = {key: np.concatenate([image[key] for image in images]) for key in images[0]}
    outputs = {key: array.astype(dtype) if array.dtype.kind == "f" else array for key, array in outputs.items()}
    arrays = {key: DeviceArray.from_numpy(array) for key, array in outputs.items()}
    decoder, pairs = Decoder(stream, arrays, layout, selection, SIZE), []
    for confidence in (selection.confidence, 1, selection.confidence):
        settings = dataclasses.replace(selection, confidence=confidence)
        decoder.prepare(placements, settings)
        decoder.enqueue()
        stream.synchronize()
        for slot, found in enumerate(decoder.results(placements)):
            pairs.append((found, detect_on_host(layout, SIZE, (), outputs, slot, placements[slot], settings)))
    assert len(pairs[0][0]) > 5 and not len(pairs[len(placements)][0])
    for found, expected in pairs:
        np.testing.assert_array_equal(found.class_ids, expected.class_ids)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-6)
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3 * (layout.head == "obb"))
    return pairs


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("make", [heads.raw, heads.final])
def test_keypoints(stream, make, dtype):
    images = [heads.of_task("pose", make, seed) for seed in range(2)]
    for found, expected in both_sides(stream, images, {}, dtype=dtype):
        np.testing.assert_array_equal(found.keypoints, expected.keypoints)


def test_keypoints_without_scores(stream):
    images = [{"output0": np.delete(heads.raw("pose"), np.s_[7::3], axis=1)}]
    for found, expected in both_sides(stream, images, {"task": "pose", "kpt_shape": [17, 2]}):
        np.testing.assert_array_equal(found.keypoints, expected.keypoints)


def assert_same_masks(pairs):
    """The sums are in another order, so a logit within rounding of 0 may fall either way."""
    pixels = differing = 0
    for found, expected in pairs:
        np.testing.assert_array_equal(found.masks.windows, expected.masks.windows)
        for index in range(len(found)):
            pixels += found.masks.crop(index).size
            differing += np.count_nonzero(found.masks.crop(index) != expected.masks.crop(index))
    assert differing <= pixels / 100_000


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("make", [heads.raw, heads.final])
def test_masks(stream, make, dtype):
    assert_same_masks(both_sides(stream, [heads.of_task("segment", make, seed) for seed in range(2)], {}, dtype=dtype))


def test_masks_outgrow_their_buffer(stream):
    placements = [place((50, 40), SIZE), place((2500, 3001), SIZE), place((300, 400), SIZE)]
    pairs = both_sides(stream, [heads.of_task("segment")], {}, placements=placements)
    assert pairs[1][0].masks.areas.sum() > 1 << 21
    assert_same_masks(pairs)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("make", "selection"),
    [
        (heads.raw, Selection()),
        (heads.raw, Selection(0.001, 0.3, 3000)),
        (heads.raw, Selection(0.009, 0.8, 2000, agnostic=True, multi_label=True)),
        (heads.final, Selection()),
    ],
)
def test_oriented_boxes(stream, make, selection, dtype):
    images = [heads.of_task("obb", make, seed) for seed in range(2)]
    for found, expected in both_sides(stream, images, {"task": "obb"}, selection, dtype, PLACEMENTS[:2]):
        np.testing.assert_allclose(found.oriented, expected.oriented, atol=1e-3)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("layout", ["rt-detr", "rt-detr-scores", "detr", "detr-sigmoid", "efficient-nms"])
def test_queries(stream, layout, dtype):
    pairs = both_sides(stream, [heads.queries(layout, seed) for seed in range(2)], {}, Selection(0.1), dtype)
    assert len(pairs[0][0]) == 20


def test_a_plugin_with_fractions_and_float_classes(stream):
    outputs = heads.queries("efficient-nms")
    outputs |= {"det_boxes": outputs["det_boxes"] / 320, "det_classes": outputs["det_classes"].astype(np.float32)}
    assert both_sides(stream, [outputs], {}, Selection(0))[0][0].boxes.max() > 300


@pytest.mark.parametrize("sample_bytes", [1, 2])
@pytest.mark.parametrize(("matrix", "full_range", "red"), [(1, False, (63, 102, 240)), (2, True, (76, 85, 255))])
def test_video_planes_to_bgr(stream, sample_bytes, matrix, full_range, red):
    """`red` is the standard's code for pure red."""
    height, width = 38, 70
    planes = np.random.default_rng(0).integers(0, 256, (height * 3 // 2, width))
    planes[0, 0], planes[height, :2] = red[0], red[1:]
    on_gpu = DeviceArray.from_numpy((planes << 8 * (sample_bytes - 1)).astype(f"<u{sample_bytes}"))
    colours = nvdec.colours(matrix, full_range)
    converter = nvdec.Converter(stream, Pool(lambda size: DeviceMemory(stream.context, size)), colours)
    frame = converter.enqueue(
        on_gpu.pointer, on_gpu.pointer + height * width * sample_bytes, (height, width), sample_bytes
    )
    stream.synchronize()
    black, gain, red_v, green_u, green_v, blue_u = colours.factors
    grey = (planes[:height] - black) * gain
    u, v = (np.kron(planes[height:, part::2] - 128, np.ones((2, 2))) for part in (0, 1))
    expected = np.dstack([grey + blue_u * u, grey + green_u * u + green_v * v, grey + red_v * v]).clip(0, 255)
    np.testing.assert_allclose(frame.numpy(), expected, atol=0.501)
    np.testing.assert_allclose(frame.numpy()[0, 0], (0, 0, 255), atol=1)
