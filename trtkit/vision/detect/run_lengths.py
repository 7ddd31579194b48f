"""Masks in COCO's run-length form, in which pycocotools overlaps them without expanding them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from trtkit.vision.detect.masks import Masks

Rle = dict[str, Any]  # `size`, and `counts` of the pixels outside and inside by turns, down the columns, as text
Size = tuple[int, int]


def from_polygons(polygons: Sequence[np.ndarray], size: Size) -> Rle:
    """The union of polygons, each (points, 2) of x and y, filled as COCO's tools fill them."""
    from pycocotools import mask

    return mask.merge(mask.frPyObjects([polygon.ravel().tolist() for polygon in polygons], *size))


def from_masks(masks: Masks) -> list[Rle]:
    corners = masks.windows[:, :2].tolist()
    return [from_crop(masks.crop(index), left, top, masks.size) for index, (left, top) in enumerate(corners)]


def from_crop(crop: np.ndarray, left: int, top: int, size: Size) -> Rle:
    columns, rows = np.nonzero(np.diff(crop.T, axis=1, prepend=False, append=False))
    edges, repeats = np.unique((columns + left) * size[0] + rows + top, return_counts=True)
    # A run that goes on in the next column ends and starts at one place.
    edges = edges[(repeats == 1) & (edges < size[0] * size[1])]
    return from_counts(np.diff(edges, prepend=0, append=size[0] * size[1]).tolist(), size)


def from_counts(counts: Any, size: Size) -> Rle:
    """From a list or from COCO's text. Raises `ValueError` for counts on which pycocotools would overrun or hang."""
    from pycocotools import mask

    counts = _parsed(counts) if isinstance(counts, str) else counts
    if not isinstance(counts, list) or not all(isinstance(n, int | float) and n >= 0 and n % 1 == 0 for n in counts):
        raise ValueError("its `counts` are not run lengths")
    if sum(counts) != size[0] * size[1]:
        raise ValueError(f"its `counts` cover {sum(counts):,.0f} pixels, but the image has {size[0] * size[1]:,}")
    return mask.frPyObjects({"size": list(size), "counts": list(map(int, counts))}, *size)


def expanded(rle: Rle) -> np.ndarray:
    counts = _parsed(rle["counts"].decode())
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(rle["size"][::-1]).T


def to_masks(rles: Sequence[Rle | None], size: Size) -> Masks:
    """For drawing. One mask at a time is expanded, and None gives an empty one."""
    windows, crops = np.zeros((len(rles), 4), np.int64), [np.zeros((0, 0), bool)] * len(rles)
    for index, rle in enumerate(rles):
        if rle:
            single = Masks.from_array(expanded(rle)[None])
            windows[index], crops[index] = single.windows[0], single.crop(0)
    return Masks.from_crops(size, windows, crops)


def _parsed(text: str) -> list[int]:
    """Each letter has five bits of a signed number, which from the fourth on adds to the last but one."""
    counts: list[int] = []
    value = shift = 0
    for code in (ord(letter) - ord("0") for letter in text):
        if not 0 <= code < 64 or shift > 32:
            raise ValueError("its `counts` are not COCO's compressed run lengths")
        value, shift = value | (code & 31) << shift, shift + 5
        if code < 32:
            counts.append(value - ((code >> 4) << shift) + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
