"""Means over rectangles of a tensor, and of an image as each kind of resizing would leave it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image


class Box(NamedTuple):
    top: float
    left: float
    bottom: float
    right: float

    @property
    def size(self) -> tuple[float, float]:
        return self.bottom - self.top, self.right - self.left

    def part(self, fractions: Box) -> Box:
        return Box(*(np.array(self[:2] * 2) + np.array(fractions) * (self.size * 2)))


WHOLE = Box(0, 0, 1, 1)

# Where the new samples lie among the old ones, for the ways of resizing that skip pixels and do not average them.
_SAMPLERS = (
    lambda old, new: (np.arange(new) + 0.5) * (old / new) - 0.5,  # bilinear in OpenCV and torch
    lambda old, new: np.floor(np.arange(new) * (1 / (new / old))),  # nearest in OpenCV and torch
    lambda old, new: np.floor((np.arange(new) + 0.5) * (old / new)),  # nearest in Pillow
    lambda old, new: np.linspace(0, old - 1, new),  # bilinear with aligned corners
    lambda old, new: np.arange(new) * (old / new),  # bilinear without the half pixel, as many CUDA kernels have it
)


class Areas:
    """Means over any rectangles of a height x width x channels array, from its running sums."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.box = Box(0, 0, *pixels.shape[:2])
        self._sums = np.zeros((pixels.shape[0] + 1, pixels.shape[1] + 1, pixels.shape[2]))
        inner = self._sums[1:, 1:]
        inner[...] = pixels
        np.cumsum(inner, axis=1, out=inner)
        for row in range(1, len(inner)):  # several times faster than cumsum along this axis
            inner[row] += inner[row - 1]

    def grid(self, box: Box, cells: tuple[int, int]) -> np.ndarray:
        sums = self._sums
        for start, end, count in zip(box[:2], box[2:], cells, strict=True):
            edges = np.linspace(start, end, count + 1)
            index = edges.astype(int).clip(0, len(sums) - 2)
            weight = (edges - index)[:, None, None]
            sums = (
                np.diff(sums[index] * (1 - weight) + sums[index + 1] * weight, axis=0) * (count / (end - start))
            ).swapaxes(0, 1)
        return sums


class SourceImage:
    """The image that the tensor was made from. `side` is about the tensor's."""

    def __init__(self, bgr: np.ndarray, side: int) -> None:
        self.size, self._bgr = (bgr.shape[0], bgr.shape[1]), np.ascontiguousarray(bgr)
        self._smooth = Areas(np.asarray(Image.fromarray(self._bgr).resize((side, side), Image.Resampling.BILINEAR)))
        self._sampled: dict[object, list[np.ndarray]] = {}  # a cache of `sampled`

    def averaged(self, fractions: Box, cells: tuple[int, int]) -> np.ndarray:
        return self._smooth.grid(self._smooth.box.part(fractions), cells)

    def sampled(self, size: tuple[int, int], fractions: Box, cells: tuple[int, int]) -> list[np.ndarray]:
        """The same grid after each sampler made the image this size. Of fine texture, each keeps something else."""
        if (size, fractions, cells) not in self._sampled:
            grids = self._sampled[size, fractions, cells] = []
            for sampler in _SAMPLERS:
                pixels = self._bgr
                for axis, new in enumerate(size):
                    pixels = _sample(pixels, sampler(self.size[axis], new), axis)
                areas = Areas(pixels)
                grids.append(areas.grid(areas.box.part(fractions), cells))
        return self._sampled[size, fractions, cells]


def _sample(pixels: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    first = np.floor(positions).astype(int)
    near, weight = pixels.take(first, axis, mode="clip"), (positions - first).astype(np.float32)
    if not weight.any():
        return near
    weight = weight.reshape(-1, *[1] * (2 - axis))
    return near * (1 - weight) + pixels.take(first + 1, axis, mode="clip") * weight
