"""Labels that were drawn on a photo as it is stored, by a tool that ignored its EXIF rotation."""

from __future__ import annotations

from pathlib import Path

from PIL import Image

from trtkit.vision.datasets.dataset import Problem

TURNED = Problem("labels-interpreted", "note", "turned the labels of {} to follow the EXIF rotation")

_FLIPS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def quarter_turn(image: Path) -> tuple[bool, bool] | None:
    """Whether to mirror x and y after swapping them, to make the photo upright. None if its sides are not swapped."""
    with Image.open(image) as opened:
        return _FLIPS.get(opened.getexif().get(0x0112, 1))
