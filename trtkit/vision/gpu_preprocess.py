"""Uploading images, and the preprocessing kernels of `kernels/letterbox.cu`.

For `Letterbox`, what changes from image to image lives in device memory and not in kernel arguments, so one captured
graph serves every image size.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trtkit.cuda.arrays import DeviceArray, DeviceView, span
from trtkit.cuda.compiler import Kernel
from trtkit.cuda.memory import Buffer, DeviceMemory
from trtkit.cuda.streams import Stream
from trtkit.vision.images import Frame
from trtkit.vision.preprocess import PADDING, Placement, Scaling, place

KERNELS = Path(__file__).with_name("kernels")

BLOCK = (32, 8, 1)
_PICTURE = struct.Struct("Qqqqdd6i")
_PLAIN = Scaling.of(0, 1, 3)


class DeviceSettings:
    """A small block of device memory that is uploaded only when its content changes."""

    def __init__(self, stream: Stream, size: int) -> None:
        self._stream, self._memory, self._content = stream, DeviceMemory(stream.context, size), b""
        self.pointer = self._memory.pointer

    def set(self, content: bytes) -> None:
        if content != self._content:
            self._stream.upload(self.pointer, np.frombuffer(content, np.uint8).ctypes.data, len(content))
            self._content = content


class DevicePixels(NamedTuple):
    """An image in device memory: the address of its first blue sample, and strides as in `Frame.layout`."""

    blue: int
    strides: tuple[int, int, int]

    def pack(self, placement: Placement) -> bytes:
        """The kernels' `Picture` struct, packed."""
        steps = (placement.width / placement.new_width, placement.height / placement.new_height)
        geometry = (
            placement.width,
            placement.height,
            placement.new_width,
            placement.new_height,
            placement.left,
            placement.top,
        )
        return _PICTURE.pack(self.blue, *self.strides, *steps, *geometry)


def upload(stream: Stream, buffer: Buffer, frame: Frame, *, copy: bool) -> DevicePixels:
    """Upload a frame's pixels. Unless `copy` is set, a frame already on the GPU is read in place."""
    array = frame.array
    if isinstance(array, DeviceView):
        first = array.pointer if frame.settled else array.address(stream, buffer, copy=copy)
    else:
        # Strides cost the kernel nothing, so a view is uploaded with its gaps unless they are most of it.
        start, size = span(array.shape, array.strides, array.itemsize)
        if size > 4 * array.nbytes:
            return upload(stream, buffer, Frame(array.copy(), frame.rgb), copy=copy)
        first = buffer.reserve(size) - start
        stream.upload(first + start, array.ctypes.data + start, size)
    offset, strides = frame.layout()
    return DevicePixels(first + offset, strides)


class Letterbox:
    """Fills `target`, a (batch, channels, height, width) array, from frames. `fit` places an image in the input."""

    def __init__(
        self,
        stream: Stream,
        target: DeviceArray,
        scaling: Scaling = _PLAIN,
        fit: Callable[[tuple[int, int], tuple[int, int]], Placement] = place,
        padding: int | None = PADDING,
    ) -> None:
        self._stream, self._target, self._fit = stream, target, fit
        self._batch, _, height, width = target.shape
        self._size = (height, width)
        self._buffers = [Buffer(stream.context) for _ in range(self._batch)]
        self._pictures = DeviceSettings(stream, self._batch * _PICTURE.size)
        self.enqueue = functools.partial(
            Kernel(stream.context, KERNELS / "letterbox.cu", "letterbox", defines(target.dtype, scaling)).launch,
            stream,
            (*grid(height, width)[:2], self._batch),
            BLOCK,
            [
                *pointers(target.pointer, self._pictures.pointer),
                *map(ctypes.c_int, (width, height)),
                pack_scaling(scaling, padding),
            ],
        )

    def load(self, slot: int, frame: Frame, *, copy: bool) -> tuple[bytes, Placement]:
        """Upload a frame, as `upload` does, and return its packed `Picture` and its placement."""
        placement = self._fit(frame.size, self._size)
        return upload(self._stream, self._buffers[slot], frame, copy=copy).pack(placement), placement

    def configure(self, pictures: Sequence[bytes]) -> None:
        """Give the kernel the pictures that `load` returned. The rest of the batch becomes plain padding."""
        self._pictures.set(b"".join(pictures).ljust(self._batch * _PICTURE.size, b"\0"))


def pointers(*addresses: int) -> list[Any]:
    return [ctypes.c_uint64(address) for address in addresses]


class _Scaling(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_float * 3) for name in ("mean", "std")),
        ("divisor", ctypes.c_float),
        *((name, ctypes.c_int) for name in ("channels", "blue_first", "padding")),
    )


def pack_scaling(scaling: Scaling, padding: int | None) -> ctypes.Structure:
    """The kernels' `Scaling` struct."""
    border = -1 if padding is None else padding
    return _Scaling(scaling.mean, scaling.std, scaling.divisor, len(scaling.mean), scaling.bgr, border)


def defines(dtype: np.dtype[Any], scaling: Scaling) -> tuple[str, ...]:
    """The macros that `letterbox.cu` is compiled with."""
    half = ("HALF_INPUT",) if dtype == np.float16 else ()
    return half if scaling.interpolation == "opencv" else (*half, f"PILLOW_{scaling.interpolation.upper()}")


class _Picture(ctypes.Structure):
    _fields_ = (("words", ctypes.c_uint64 * 9),)  # packed by `DevicePixels.pack`


class Window:
    """Fills a (channels, height, width) input of `dtype` as `preprocess.to_tensor` does."""

    def __init__(self, stream: Stream, dtype: np.dtype[Any], scaling: Scaling, padding: int | None = None) -> None:
        self._stream, self._scaling = stream, pack_scaling(scaling, padding)
        self._kernel = Kernel(stream.context, KERNELS / "letterbox.cu", "window", defines(dtype, scaling))

    def enqueue(self, target: int, size: tuple[int, int], pixels: DevicePixels, placement: Placement) -> None:
        picture = _Picture.from_buffer_copy(pixels.pack(placement))
        arguments: list[Any] = [ctypes.c_uint64(target), picture, *map(ctypes.c_int, size[::-1]), self._scaling]
        self._kernel.launch(self._stream, grid(*size), BLOCK, arguments)


def grid(height: int, width: int) -> tuple[int, int, int]:
    return -(-width // BLOCK[0]), -(-height // BLOCK[1]), 1
