"""Turning frames upright, as a video's display matrix asks, without moving any pixels."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trtkit.vision.video.decoders import Pixels

if TYPE_CHECKING:
    import av

_WITH_MATRIX = {"mov", "matroska"}


class Orientation(NamedTuple):
    """Swap rows and columns if `transposed`, then step through each forwards (1) or backwards (-1)."""

    transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    def apply(self, pixels: Pixels) -> Pixels:
        if isinstance(pixels, np.ndarray):
            return (pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.row_step, :: self.column_step]
        axes = (1, 0, 2) if self.transposed else (0, 1, 2)
        view = copy.copy(pixels)
        view.shape, strides = tuple(pixels.shape[axis] for axis in axes), [pixels.strides[axis] for axis in axes]
        for axis, step in enumerate((self.row_step, self.column_step)):
            if step < 0:
                view.pointer += (view.shape[axis] - 1) * strides[axis]
                strides[axis] *= -1
        view.strides, view.contiguous = tuple(strides), pixels.contiguous and self == UPRIGHT
        return view


UPRIGHT = Orientation()


def find_orientation(stream: av.VideoStream, keyframe: av.Packet) -> Orientation | None:
    """None if `keyframe` does not decode. PyAV shows the matrix only on a frame, so this decodes one on the CPU."""
    import av

    if _WITH_MATRIX.isdisjoint(stream.container.format.name.split(",")):
        return UPRIGHT
    context = stream.codec_context
    try:
        frames = context.decode(keyframe) or context.decode(None)
    except av.FFmpegError:
        return None
    finally:
        context.flush_buffers()
    if not frames:
        return None
    matrix = frames[0].side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return UPRIGHT
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # (x, y) is shown at (ax + cy, bx + dy)
    if abs(b) > abs(a):
        return Orientation(True, -1 if b < 0 else 1, -1 if c < 0 else 1)
    return Orientation(False, -1 if d < 0 else 1, -1 if a < 0 else 1)
