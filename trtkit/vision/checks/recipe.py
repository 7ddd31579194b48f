"""What a model expects of its input."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtkit.findings import failure

CHOICES = {
    "channels": ("rgb", "bgr", "grey"),
    "layout": ("nchw", "nhwc"),
    "resize": ("letterbox", "letterbox-corner", "stretch", "crop"),
}
LUMA = np.array([0.114, 0.587, 0.299])  # of blue, green and red


@dataclass(frozen=True, eq=False)
class Recipe:
    """A value is `(pixel * scale - mean) / std`. `mean`, `std` and `padding` have one item for each channel."""

    size: tuple[int, int] | None
    channels: str
    layout: str
    resize: str
    scale: float
    mean: np.ndarray
    std: np.ndarray
    padding: np.ndarray

    @property
    def depth(self) -> int:
        return len(self.mean)

    def ordered(self, bgr: np.ndarray) -> np.ndarray:
        """Pixels with the model's channels on their last axis."""
        if self.channels == "grey":
            return bgr @ LUMA[:, None]
        return bgr[..., ::-1] if self.channels == "rgb" else bgr

    def values(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels * self.scale - self.mean) / self.std

    def as_seen(self, values: np.ndarray) -> np.ndarray:
        """The BGR image that the model takes these height x width x channels values to be."""
        pixels = np.nan_to_num((values * self.std + self.mean) / self.scale).clip(0, 255).round().astype(np.uint8)
        return np.repeat(pixels, 3, axis=2) if self.depth == 1 else np.ascontiguousarray(self.ordered(pixels))


def recipe(size: Any, scale: Any, mean: Any, std: Any, padding: Any, **words: str) -> Recipe:
    for name, word in words.items():
        if word not in CHOICES[name]:
            raise failure("invalid-argument", f"{name} must be one of {', '.join(CHOICES[name])}, not {word!r}")
    depth = 1 if words["channels"] == "grey" else 3
    (factor,), spread = _numbers("scale", scale, 1), _numbers("std", std, depth)
    if factor <= 0 or (spread <= 0).any():
        raise failure("invalid-argument", "scale and std must be above 0")
    numbers = {"mean": _numbers("mean", mean, depth), "std": spread, "padding": _numbers("padding", padding, depth)}
    return Recipe(None if size is None else as_size(size), scale=float(factor), **words, **numbers)  # type: ignore[arg-type]


def as_size(size: int | Sequence[int]) -> tuple[int, int]:
    try:
        height, width = (operator.index(side) for side in np.broadcast_to(size, 2))
    except (TypeError, ValueError):
        height = width = 0
    if min(height, width) < 1:
        raise failure("invalid-argument", f"size must be a side or (height, width) in pixels, not {size!r}")
    return height, width


def _numbers(name: str, given: Any, count: int) -> np.ndarray:
    try:
        numbers = np.broadcast_to(np.asarray(given, np.float64).ravel(), count)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise failure("invalid-argument", f"{name} must be a number{' or three' * (count == 3)}, not {given!r}")
    return numbers
