"""`window` and `paint` give exactly what their NumPy twins give. These also run under compute-sanitizer."""

import numpy as np
import pytest

from tests.support.images import picture
from trtkit import DeviceArray
from trtkit.cuda.memory import Buffer
from trtkit.graph.outputs import masks
from trtkit.vision.gpu_preprocess import Window, upload
from trtkit.vision.images import as_frame
from trtkit.vision.preprocess import Placement, Scaling, to_tensor
from trtkit.vision.segment.gpu import Painter
from trtkit.vision.segment.overlay import paint
from trtkit.vision.segment.tiles import SizeRange, cover

pytestmark = pytest.mark.gpu

BASE = picture(131, 203)
FRAMES = [
    as_frame(BASE),
    as_frame(BASE[::-1, 3::2], "rgb"),
    as_frame(BASE[..., 0]),
    as_frame(BASE.astype(np.uint16) * 257),
    as_frame(BASE[:1, :1]),
]


def tiles_of(frame):
    return cover(frame.size, (SizeRange((32, 32), (80, 96)),), 16, 32)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("scaling", [Scaling.of((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 3), Scaling.of(0, 1, 1)])
def test_window(stream, scaling, dtype):
    step, staging = Window(stream, np.dtype(dtype), scaling), Buffer(stream.context)
    for frame in FRAMES:
        pixels = upload(stream, staging, frame, copy=False)
        stretched = [(Placement(*frame.size, *size, 0, 0), size) for size in ((28, 28), (225, 223))]
        for placement, size in [(tile.spot, tile.size) for tile in tiles_of(frame)] + stretched:
            target = DeviceArray.empty((len(scaling.mean), *size), dtype)
            step.enqueue(target.pointer, size, pixels, placement)
            stream.synchronize()
            np.testing.assert_array_equal(target.numpy(), to_tensor(frame, placement, size, scaling).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("classes", [1, 2, 21])
def test_paint_with_ties_and_nan(stream, classes, dtype):
    step, staging = Painter(stream, np.dtype(dtype), classes, 100), Buffer(stream.context)
    values = np.array([-np.inf, -2, 0, 0.3, 0.31, 5, np.inf, np.nan], dtype)
    scores = np.random.default_rng(0).choice(values, (classes, 256, 320))
    for frame in FRAMES:
        pixels = upload(stream, staging, frame, copy=False)
        mask, overlay = (DeviceArray.empty(shape, np.uint8) for shape in (frame.size, (*frame.size, 3)))
        for tile in tiles_of(frame):
            part = DeviceArray.from_numpy(
                scores[:, -tile.spot.top :, -tile.spot.left :][:, : tile.size[0], : tile.size[1]]
            )
            step.enqueue(part.pointer, tile, 0.3, pixels, mask.pointer, overlay.pointer)
            stream.synchronize()
        expected = masks.labels(scores[:, : frame.size[0], : frame.size[1]], 0.3)
        np.testing.assert_array_equal(mask.numpy(), expected)
        np.testing.assert_array_equal(overlay.numpy(), paint(frame.bgr(), expected, 100))
