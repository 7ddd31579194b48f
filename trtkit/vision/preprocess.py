"""From an image to a model's input: resize, pad and normalise. The NumPy reference of `kernels/letterbox.cu`."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtkit.findings import failure
from trtkit.vision.images import Frame

PADDING = 114  # the grey around a letterboxed image
_GREY_WEIGHTS = (29, 150, 77)  # of blue, green and red, out of 256


def as_size(size: Any, name: str = "size") -> tuple[int, int]:
    """Parse an argument that is one side length, or (height, width)."""
    try:
        height, width = map(operator.index, np.broadcast_to(size, 2))
    except (TypeError, ValueError):
        height = width = 0
    if min(height, width) < 1:
        raise failure("invalid-argument", f"{name} must be a side or (height, width) in pixels, not {size!r}")
    return height, width


def per_channel(name: str, value: Any, channels: int, *, positive: bool = False) -> np.ndarray:
    """Parse an argument that is one finite number, or one for each channel."""
    try:
        numbers = np.broadcast_to(np.asarray(value, np.float64).ravel(), channels)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        expected = "a number or three" if channels == 3 else "a number"
        raise failure("invalid-argument", f"{name} must be {expected}, not {value!r}")
    if positive and numbers.min() <= 0:
        raise failure("invalid-argument", f"{name} must be above 0")
    return numbers


@dataclass(frozen=True)
class Scaling:
    """Each channel becomes `(pixel / 255 - mean) / std`. One channel is grey; three are red, green and blue."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, mean: Any, std: Any, channels: int) -> Scaling:
        means, stds = per_channel("mean", mean, channels), per_channel("std", std, channels, positive=True)
        return cls(tuple(means.tolist()), tuple(stds.tolist()))


@dataclass(frozen=True)
class Placement:
    """Where an image lies in the input: resized to `new_height` x `new_width`, with its corner at `left`, `top`."""

    height: int
    width: int
    new_height: int
    new_width: int
    left: int
    top: int

    @property
    def gain(self) -> tuple[float, float]:
        """Input pixels for each image pixel, along x and y."""
        return self.new_width / self.width, self.new_height / self.height

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Corner boxes in input pixels, mapped back to the image and clipped to it."""
        shift, gain = np.array([self.left, self.top] * 2, np.float32), np.array(self.gain * 2, np.float32)
        return np.clip((boxes - shift) / gain, np.float32(0), np.array([self.width, self.height] * 2, np.float32))


@functools.lru_cache(maxsize=256)
def place(image_size: tuple[int, int], size: tuple[int, int]) -> Placement:
    """The letterbox: as large as fits without stretching, and centred. Both sizes are (height, width)."""
    scale = min(size[0] / image_size[0], size[1] / image_size[1])
    new_height, new_width = (max(round(side * scale), 1) for side in image_size)
    return Placement(*image_size, new_height, new_width, (size[1] - new_width) // 2, (size[0] - new_height) // 2)


def stretch(image_size: tuple[int, int], size: tuple[int, int]) -> Placement:
    """The image filling the whole input."""
    return Placement(*image_size, *size, 0, 0)


def to_tensor(
    frame: Frame, placement: Placement, size: tuple[int, int], scaling: Scaling, padding: int | None = None
) -> np.ndarray:
    """The (channels, height, width) input with the image at `placement`. Without `padding`, its edge is repeated."""
    resized = resize(frame.bgr(), placement.new_height, placement.new_width)
    rows, columns = np.arange(size[0]) - placement.top, np.arange(size[1]) - placement.left
    pixels = resized.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    if padding is not None:
        pixels[(rows < 0) | (rows >= placement.new_height)] = padding
        pixels[:, (columns < 0) | (columns >= placement.new_width)] = padding
    grey = len(scaling.mean) == 1
    planes = ((pixels @ np.array(_GREY_WEIGHTS) + 128) >> 8)[None] if grey else pixels.transpose(2, 0, 1)[::-1]
    mean, std = np.array([scaling.mean, scaling.std], np.float32)[:, :, None, None]
    return (planes.astype(np.float32, order="C") / np.float32(255) - mean) / std


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Bilinear resizing of height x width x channels bytes, rounded as OpenCV does, since training used that."""
    if pixels.shape[:2] == (height, width):
        return pixels
    left, right, left_weight, right_weight = _taps(pixels.shape[1], width)
    upper, lower, upper_weight, lower_weight = _taps(pixels.shape[0], height)

    def weighted_rows(rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        lines = pixels[rows]
        blend = lines.take(left, axis=1) * left_weight[:, None] + lines.take(right, axis=1) * right_weight[:, None]
        return ((blend >> 4) * weight[:, None, None]) >> 16

    return ((weighted_rows(upper, upper_weight) + weighted_rows(lower, lower_weight) + 2) >> 2).astype(np.uint8)


def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each new sample, the two old ones that it blends and their weights out of 2048."""
    position = ((np.arange(new) + 0.5) * (old / new) - 0.5).astype(np.float32)
    first = np.floor(position)
    fraction = position - first
    weights = [np.rint(part * 2048).astype(np.int32) for part in (1 - fraction, fraction)]
    index = first.astype(np.intp)
    return index.clip(0, old - 1), (index + 1).clip(0, old - 1), weights[0], weights[1]
