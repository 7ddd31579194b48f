"""Cover an image with inputs that a network accepts: one padded input where that fits, or else overlapping tiles."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from trtkit.findings import failure
from trtkit.vision.inputs import ImageInput
from trtkit.vision.preprocess import Placement

OVERLAP = 128
_USUAL_STRIDE = 32
_HOST_SIDE = 4096  # an ONNX model has no profile; tiles keep a huge image from taking all memory


@dataclass(frozen=True)
class Sides:
    """The least and the greatest (height, width) of an input."""

    least: tuple[int, int]
    most: tuple[int, int]


@dataclass(frozen=True)
class Tile:
    """An input of `size` that shows the image at `spot`. It decides only the image's `rows` and `columns`."""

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


def usual_stride(image_input: ImageInput) -> int:
    """As recorded, or else the largest power of two up to 32 that divides every side an engine was built for."""
    built = [
        side for limits in image_input.ranges for shape in (limits.min, limits.opt, limits.max) for side in shape[2:]
    ]
    return image_input.metadata.get("stride") or math.gcd(_USUAL_STRIDE, *(side for side in built if side > 1))


def sides_of(image_input: ImageInput, stride: int, tile: int | Sequence[int] | None = None) -> tuple[Sides, ...]:
    """The sizes that the model takes, cut down to `tile`."""
    fixed = image_input.declared[2:]
    ranges = [(limits.min[2:], limits.max[2:]) for limits in image_input.ranges] or [
        (tuple(max(side, 1) for side in fixed), tuple(_HOST_SIDE if side == -1 else side for side in fixed))
    ]
    if tile is not None:
        limit = list(tile) if isinstance(tile, Sequence) else [tile, tile]
        if len(limit) != 2 or not all(isinstance(side, int) and side >= stride for side in limit):
            raise failure("invalid-argument", f"tile must be a side or (height, width), of at least {stride} pixels")
        ranges = [
            (low, tuple(map(min, high if image_input.ranges else _free(fixed, limit), limit))) for low, high in ranges
        ]
        ranges = [(low, high) for low, high in ranges if low[0] <= high[0] and low[1] <= high[1]]
        if not ranges:
            raise failure("invalid-argument", f"{image_input.model_name} takes no input as small as a tile of {tile}")
    return tuple(Sides((low[0], low[1]), (high[0], high[1])) for low, high in ranges)


def _free(fixed: Sequence[int], limit: Sequence[int]) -> list[int]:
    return [most if side == -1 else side for side, most in zip(fixed, limit, strict=True)]
