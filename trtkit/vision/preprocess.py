"""Cut a network's input out of an image: the NumPy twin of `window` in `kernels/letterbox.cu`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trtkit.findings import failure
from trtkit.vision.images import Frame
from trtkit.vision.letterboxing import Placement, resize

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


def window(frame: Frame, spot: Placement, size: tuple[int, int], scaling: Scaling) -> np.ndarray:
    """The (channels, height, width) input in which the image lies at `spot`. Its edge pixels fill what is left."""
    pixels = resize(frame.bgr(), spot.new_height, spot.new_width)
    pixels = pixels.take(np.arange(size[0]) - spot.top, axis=0, mode="clip")
    pixels = pixels.take(np.arange(size[1]) - spot.left, axis=1, mode="clip")
    grey = len(scaling.mean) == 1
    planes = ((pixels @ np.array(_GREY_WEIGHTS) + 128) >> 8)[None] if grey else pixels.transpose(2, 0, 1)[::-1]
    mean, std = (np.array(part, np.float32)[:, None, None] for part in (scaling.mean, scaling.std))
    return (planes.astype(np.float32, order="C") / np.float32(255) - mean) / std
