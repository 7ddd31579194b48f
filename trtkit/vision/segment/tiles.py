"""Cover an image with inputs that a network accepts: one padded input where that fits, or else overlapping tiles."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

from trtkit.vision.letterboxing import Placement


@dataclass(frozen=True)
class Sides:
    """The least and the greatest (height, width) of an input."""

    least: tuple[int, int]
    most: tuple[int, int]


@dataclass(frozen=True)
class Tile:
    """An input of `size` that shows the image at `spot`. It decides the image's `rows` and `columns`, and no more."""

    size: tuple[int, int]
    spot: Placement
    rows: range
    columns: range


def round_up(length: int, stride: int) -> int:
    return -(-length // stride) * stride


@functools.lru_cache(maxsize=64)
def cover(image: tuple[int, int], choices: tuple[Sides, ...], stride: int, overlap: int) -> tuple[Tile, ...]:
    """Tiles of one size that decide each pixel once, within whichever of `choices` needs the fewest, then the smallest.

    Tiles start at multiples of the stride, so each sees the pooling grid that the whole image would have.
    """
    plans = [
        [_cut(image[axis], sides.least[axis], sides.most[axis], stride, overlap) for axis in (0, 1)]
        for sides in choices
    ]
    (height, down), (width, across) = min(
        plans, key=lambda axes: (len(axes[0][1]) * len(axes[1][1]), axes[0][0] * axes[1][0])
    )
    return tuple(
        Tile((height, width), Placement(*image, *image, -left, -top), rows, columns)
        for (top, rows), (left, columns) in itertools.product(down, across)
    )


def _cut(length: int, least: int, most: int, stride: int, overlap: int) -> tuple[int, list[tuple[int, range]]]:
    """Along one axis: the tiles' length, and each one's start with the part that it decides."""
    longest = max(most // stride * stride, least)
    if length <= longest:
        return min(max(round_up(length, stride), least), longest), [(0, range(length))]
    if longest % stride or longest < 2 * stride:  # no grid to keep to, or no room to overlap on it
        stride = 1
        least = longest
    padded, overlap = round_up(length, stride), min(round_up(overlap, stride), longest // 2 // stride * stride)
    count = -(-(padded - overlap) // (longest - overlap))
    side = round_up(max(-(-(padded + (count - 1) * overlap) // count), least), stride)
    starts = [(padded - side) // stride * index // (count - 1) * stride for index in range(count)]
    seams = [0, *(min((before + side + after) // 2, length) for before, after in itertools.pairwise(starts)), length]
    parts = itertools.starmap(range, itertools.pairwise(seams))
    return side, [(start, part) for start, part in zip(starts, parts, strict=True) if part]
