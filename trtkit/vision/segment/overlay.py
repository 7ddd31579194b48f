"""Painting a mask on its image: the NumPy reference of `kernels/masks.cu`."""

from __future__ import annotations

import numpy as np

from trtkit.findings import failure
from trtkit.graph.outputs.masks import MAX_CLASSES
from trtkit.vision.draw import class_colour

PALETTE = np.array([class_colour(number - 1)[::-1] for number in range(MAX_CLASSES)], np.uint8)
"""BGR for each class. Class 0 is the background, and is never painted."""


def weight_for(opacity: float) -> int:
    """Opacity out of 256, so that blending is exact in integers."""
    if not 0 <= opacity <= 1:
        raise failure("invalid-argument", f"opacity is from 0 to 1, not {opacity!r}")
    return round(opacity * 256)


def paint(bgr: np.ndarray, mask: np.ndarray, weight: int) -> np.ndarray:
    """A new image with each class's colour blended over its pixels."""
    picture, covered = np.array(bgr, order="C"), mask > 0
    under, over = picture[covered].astype(np.int32), PALETTE[mask[covered]].astype(np.int32)
    picture[covered] = (under * (256 - weight) + over * weight + 128) >> 8
    return picture
