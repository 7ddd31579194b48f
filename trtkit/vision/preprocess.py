"""From an image to a model's input: resize, pad and normalise. The NumPy reference of `kernels/letterbox.cu`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trtkit.findings import failure
from trtkit.vision.images import Frame

PADDING = 114  # the grey around a letterboxed image
_GREY_WEIGHTS = (29, 150, 77)  # of blue, green and red, out of 256


@dataclass(frozen=True)
class Scaling:
    """Each channel becomes `(pixel / 255 - mean) / std`. One channel is grey; three are red, green and blue."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, mean: float | Sequence[float], std: float | Sequence[float], channels: int) -> Scaling:
        try:
            means, stds = (tuple(np.broadcast_to(np.asarray(part, float), channels).tolist()) for part in (mean, std))
        except (TypeError, ValueError):
            message = f"mean and std must each be one number, or one for each of the model's {channels} channels"
            raise failure("invalid-argument", message) from None
        if not all(map(math.isfinite, means + stds)) or min(stds) <= 0:
            raise failure("invalid-argument", "mean and std must be finite, and std above 0")
        return cls(means, stds)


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
    """The (channels, height, width) input with the image at `placement`. `padding` or its edge fills the rest."""
    resized = resize(frame.bgr(), placement.new_height, placement.new_width)
    rows, columns = np.arange(size[0]) - placement.top, np.arange(size[1]) - placement.left
    pixels = resized.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    if padding is not None:
        pixels[(rows < 0) | (rows >= placement.new_height)] = padding
        pixels[:, (columns < 0) | (columns >= placement.new_width)] = padding
    grey = len(scaling.mean) == 1
    planes = ((pixels @ np.array(_GREY_WEIGHTS) + 128) >> 8)[None] if grey else pixels.transpose(2, 0, 1)[::-1]
    mean, std = (np.array(part, np.float32)[:, None, None] for part in (scaling.mean, scaling.std))
    return (planes.astype(np.float32, order="C") / np.float32(255) - mean) / std


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Bilinear resizing of height x width x channels bytes, rounded as OpenCV does, since training used that."""
    if pixels.shape[:2] == (height, width):
        return pixels
    left, right, left_weight, right_weight = _taps(pixels.shape[1], width)
    upper, lower, upper_weight, lower_weight = _taps(pixels.shape[0], height)

    def share(rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        lines = pixels[rows]
        blend = lines.take(left, axis=1) * left_weight[:, None] + lines.take(right, axis=1) * right_weight[:, None]
        return ((blend >> 4) * weight[:, None, None]) >> 16

    return ((share(upper, upper_weight) + share(lower, lower_weight) + 2) >> 2).astype(np.uint8)


def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each new sample, the two old ones that it blends and their weights out of 2048."""
    position = ((np.arange(new) + 0.5) * (old / new) - 0.5).astype(np.float32)
    first = np.floor(position)
    fraction = position - first
    weights = [np.rint(part * 2048).astype(np.int32) for part in (1 - fraction, fraction)]
    index = first.astype(np.intp)
    return index.clip(0, old - 1), (index + 1).clip(0, old - 1), weights[0], weights[1]
