"""From mask coefficients and prototypes to masks in the image: in NumPy, and with `kernels/instances.cu`."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from trtkit.cuda.arrays import DeviceArray
from trtkit.cuda.compiler import Kernel
from trtkit.cuda.memory import PinnedMemory, host_array
from trtkit.cuda.streams import Stream
from trtkit.vision.detect.masks import Masks, word_counts
from trtkit.vision.gpu_preprocess import KERNELS, DeviceSettings, pointers
from trtkit.vision.preprocess import Placement

_FIRST_CAPACITY = 1 << 16  # words for each image, which hold boxes of two million pixels
_BLOCKS, _THREADS = 512, 64


def windows_of(boxes: np.ndarray) -> np.ndarray:
    """The pixels that each box's mask may cover, as Ultralytics crops it."""
    windows = np.ceil(boxes).astype(np.int64)
    np.maximum(windows[:, 2:], windows[:, :2], out=windows[:, 2:])
    return windows


def decode_masks(
    boxes: np.ndarray, coefficients: np.ndarray, prototypes: np.ndarray, size: tuple[int, int], placement: Placement
) -> Masks:
    """A pixel is in a mask where the logits, enlarged bilinearly from the prototypes' grid, are above 0.

    `boxes` are in the image's pixels, and `size` is the input's.
    """
    windows, crops = windows_of(boxes), []
    prototypes, (gain_x, gain_y) = prototypes.astype(np.float32, copy=False), placement.gain
    down = _between(placement.height, gain_y, placement.top, size[0], prototypes.shape[1])
    across = _between(placement.width, gain_x, placement.left, size[1], prototypes.shape[2])
    with np.errstate(all="ignore"):
        for (left, top, right, bottom), weights in zip(windows.tolist(), coefficients, strict=True):
            logits = np.tensordot(weights, prototypes, 1)
            first, second, weight = (part[top:bottom] for part in down)
            rows = logits[first] + (logits[second] - logits[first]) * weight[:, None]
            first, second, weight = (part[left:right] for part in across)
            crops.append(rows[:, first] + (rows[:, second] - rows[:, first]) * weight > 0)
    return Masks.from_crops((placement.height, placement.width), windows, crops)


def _between(pixels: int, gain: float, offset: int, side: int, extent: int) -> tuple[np.ndarray, ...]:
    """For each image pixel along one axis, the prototype pixels on either side and the weight of the second."""
    in_input = (np.arange(pixels, dtype=np.float32) + np.float32(0.5)) * np.float32(gain) + np.float32(offset)
    position = np.clip(in_input * np.float32(extent / side) - np.float32(0.5), 0, extent - 1)
    first = position.astype(np.intp)
    return first, np.minimum(first + 1, extent - 1), position - np.floor(position)


class _Prototypes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_uint64), ("extents", ctypes.c_int * 3), ("scale", ctypes.c_float * 2))


class MaskDecoder:
    """Writes the bits of `decode_masks` straight to pinned host memory, which grows when an image needs more.

    `addresses` are those of the requests, the kept detections and their counts.
    """

    def __init__(
        self,
        stream: Stream,
        head: ctypes.Structure,
        prototypes: DeviceArray,
        size: tuple[int, int],
        addresses: Sequence[int],
        defines: tuple[str, ...],
    ) -> None:
        self._stream, (self._batch, count, height, width) = stream, prototypes.shape
        self._target = DeviceSettings(stream, 16)
        self._reserve(_FIRST_CAPACITY)
        grid = _Prototypes(prototypes.pointer, (count, width, height), (width / size[1], height / size[0]))
        arguments: list[Any] = [head, grid, *pointers(*addresses, self._target.pointer)]
        kernel = Kernel(stream.context, KERNELS / "instances.cu", "instance_masks", defines)
        self.enqueue = functools.partial(kernel.launch, stream, (_BLOCKS, self._batch, 1), (_THREADS, 1, 1), arguments)

    def _reserve(self, capacity: int) -> None:
        memory = PinnedMemory(self._stream.context, 4 * self._batch * capacity)
        self._words = host_array(memory, (self._batch, capacity), np.dtype("<u4"))
        self._target.set(struct.pack("Qq", memory.device_pointer(), capacity))

    def masks(self, slot: int, boxes: np.ndarray, placement: Placement) -> Masks:
        """A copy of one image's masks. Synchronise the stream first."""
        windows = windows_of(boxes)
        counts = word_counts(windows)
        ends = counts.cumsum()
        total = int(ends[-1]) if len(ends) else 0
        if total > self._words.shape[1]:
            self._reserve(1 << total.bit_length())
            self.enqueue()
            self._stream.synchronize()
        return Masks((placement.height, placement.width), windows, self._words[slot, :total].copy(), ends - counts)
