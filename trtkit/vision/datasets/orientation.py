"""Labels that were drawn on a photo as it is stored, by a tool that ignored its EXIF rotation."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from trtkit.vision.datasets.dataset import Problem

TURNED = Problem("labels-interpreted", "note", "turned the labels of {} to follow the EXIF rotation")

_FLIPS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def quarter_turn(image: Path) -> tuple[bool, bool] | None:
    """Whether to mirror x and y after swapping them, to make the photo upright. None if its sides are not swapped."""
    with Image.open(image) as opened:
        return _FLIPS.get(opened.getexif().get(0x0112, 1))


def turned_points(points: np.ndarray, flips: tuple[bool, bool], size: tuple[int, int]) -> np.ndarray:
    """(..., 2) of x and y in the stored photo, as they lie in the upright one of `size`: height and width."""
    return np.where(flips, size[::-1] - points[..., ::-1], points[..., ::-1])


def turned_mask(mask: np.ndarray, flips: tuple[bool, bool]) -> np.ndarray:
    return mask.T[:: -1 if flips[1] else 1, :: -1 if flips[0] else 1]
