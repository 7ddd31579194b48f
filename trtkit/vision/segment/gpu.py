"""The `window` and `paint` kernels, which take everything that changes as arguments."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from trtkit.cuda.compiler import Kernel
from trtkit.cuda.memory import DeviceMemory
from trtkit.cuda.streams import Stream
from trtkit.vision.gpu_preprocess import KERNELS, DevicePixels
from trtkit.vision.letterboxing import Placement
from trtkit.vision.preprocess import Scaling
from trtkit.vision.segment.masks import PALETTE
from trtkit.vision.segment.tiles import Tile

_BLOCK = (32, 8, 1)


class _Scaling(ctypes.Structure):
    _fields_ = (("mean", ctypes.c_float * 3), ("std", ctypes.c_float * 3), ("channels", ctypes.c_int))


class _Picture(ctypes.Structure):
    _fields_ = (("words", ctypes.c_uint64 * 9),)  # packed by `DevicePixels.placed`


class _Tile(ctypes.Structure):
    _fields_ = (("geometry", ctypes.c_int * 8), ("classes", ctypes.c_int), ("cut", ctypes.c_float))


class _Canvas(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("mask", "overlay", "palette", "blue")),
        ("strides", ctypes.c_int64 * 3),
        *((name, ctypes.c_int) for name in ("width", "weight")),
    )


def _grid(height: int, width: int) -> tuple[int, int, int]:
    return -(-width // _BLOCK[0]), -(-height // _BLOCK[1]), 1


class Window:
    """Fills a (channels, height, width) input of `dtype` as `windows.window` does."""

    def __init__(self, stream: Stream, dtype: np.dtype[Any], scaling: Scaling) -> None:
        self._stream, self._scaling = stream, _Scaling(scaling.mean, scaling.std, len(scaling.mean))
        defines = ("HALF_INPUT",) if dtype == np.float16 else ()
        self._kernel = Kernel(stream.context, KERNELS / "letterbox.cu", "window", defines)

    def enqueue(self, target: int, size: tuple[int, int], pixels: DevicePixels, spot: Placement) -> None:
        picture = _Picture.from_buffer_copy(pixels.placed(spot))
        arguments: list[Any] = [ctypes.c_uint64(target), picture, *map(ctypes.c_int, size[::-1]), self._scaling]
        self._kernel.launch(self._stream, _grid(*size), _BLOCK, arguments)


class Painter:
    """Writes a tile's part of a mask and an overlay from scores of `dtype`, as `masks.labels` and `paint` do."""

    def __init__(self, stream: Stream, dtype: np.dtype[Any], classes: int, weight: int) -> None:
        self._stream, self._classes, self._weight = stream, classes, weight
        defines = ("HALF_OUTPUT",) if dtype == np.float16 else ()
        self._kernel = Kernel(stream.context, KERNELS / "masks.cu", "paint", defines)
        self._palette = DeviceMemory(stream.context, PALETTE.nbytes)
        stream.upload(self._palette.pointer, PALETTE.ctypes.data, PALETTE.nbytes)

    def enqueue(self, scores: int, tile: Tile, cut: float, pixels: DevicePixels, mask: int, overlay: int) -> None:
        """An `overlay` of 0 leaves it out."""
        rows, columns, spot = tile.rows, tile.columns, tile.spot
        geometry = (*tile.size[::-1], -spot.left, -spot.top, columns.start, rows.start, columns.stop, rows.stop)
        canvas = _Canvas(mask, overlay, self._palette.pointer, pixels.blue, pixels.strides, spot.width, self._weight)
        arguments: list[Any] = [ctypes.c_uint64(scores), _Tile(geometry, self._classes, cut), canvas]
        self._kernel.launch(self._stream, _grid(len(rows), len(columns)), _BLOCK, arguments)
