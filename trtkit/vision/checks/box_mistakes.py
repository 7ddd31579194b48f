"""The usual mistakes on the way from a network's boxes to the image's, and what each does to right boxes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from trtkit.findings import Finding, error
from trtkit.vision.preprocess import place

Mistakes = tuple[Finding, ...]
Step = Callable[[np.ndarray], np.ndarray]

_CONVERT = "convert first: x1 = cx - w / 2, y1 = cy - h / 2, x2 = cx + w / 2, y2 = cy + h / 2"
_UNDO = "map each corner as (x - left) / gain and (y - top) / gain"
PADDING = error("box-padding-not-removed", "the letterbox's padding is still in the boxes", help=_UNDO)
SCALE = error("box-scale-not-undone", "the boxes are at the network's scale, not the image's", help=_UNDO)
NORMALISED = error("box-scale-not-undone", "the boxes are fractions, not pixels", help="multiply them by the size")
CENTRES = error("box-format", "centre, width and height are read as corners", help=_CONVERT)
SWAPPED = error(
    "box-axes-transposed", "x and y are swapped", help="x comes first, while an image's shape is (height, width)"
)
SIDEWAYS = error("box-axes-transposed", "there is a box in each column, not in each row", help="transpose the array")
_SIZES = error("box-format", "the boxes hold a width and a height, not a second corner", help="add x1 and y1 to them")
_OFF_CENTRE = error("box-format", "the centre is taken for the top left corner", help=_CONVERT)


def _centres(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


_FORMATS: list[tuple[Mistakes, Step]] = [
    ((), lambda boxes: boxes),
    ((CENTRES,), _centres),
    ((_SIZES,), lambda boxes: np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])),
    ((_OFF_CENTRE,), lambda boxes: boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) / 2),
]


def variants(
    right: np.ndarray, image_size: tuple[int, int], size: tuple[int, int]
) -> Iterator[tuple[Mistakes, np.ndarray, float]]:
    """Mistakes, the boxes that they give, and the length of an image pixel in those. The first has no mistake."""
    placement = place(image_size, size)
    # Ultralytics pads only up to a multiple of 32 where the model allows it.
    tight = (
        placement.new_height + (size[0] - placement.new_height) % 32,
        placement.new_width + (size[1] - placement.new_width) % 32,
    )
    limits = np.array(image_size[::-1] * 2)
    for canvas in dict.fromkeys((size, tight)):
        placement = place(image_size, canvas)
        gain, pad = np.array(placement.gain * 2), np.array([placement.left, placement.top] * 2)
        ways = itertools.product(_mappings(gain, pad, limits, np.array(canvas[::-1] * 2)), _FORMATS, (False, True))
        for (wrong, factor, shift), (misread, convert), swap in ways:
            order = [1, 0, 3, 2] if swap else [0, 1, 2, 3]
            mistakes, raw = (*misread, *[SWAPPED] * swap, *wrong), right * gain + pad
            # Boxes may be misread before they are mapped, or after.
            early, late = convert(raw)[:, order] * factor + shift, convert(raw * factor + shift)[:, order]
            for boxes in (early, late) if misread or swap else (early,):
                unit = float((gain * factor).mean())
                yield mistakes, boxes, unit
                if ((clipped := boxes.clip(0, limits)) != boxes).any() and (clipped[:, 2:] != clipped[:, :2]).all():
                    yield mistakes, clipped, unit


def _mappings(
    gain: np.ndarray, pad: np.ndarray, image: np.ndarray, canvas: np.ndarray
) -> Iterator[tuple[Mistakes, np.ndarray, np.ndarray]]:
    """Ways from the network's pixels, each as a factor and a shift."""
    facts = f"gain = {gain[0]:.4g}, left = {pad[0]}, top = {pad[1]}"

    def told(finding: Finding, message: str = "") -> Finding:
        return error(finding.code, message or finding.message, evidence=facts, help=finding.help)

    one, zero, padding, scale = np.ones(4), np.zeros(4), told(PADDING), told(SCALE)
    yield (), 1 / gain, -pad / gain
    yield (padding,), 1 / gain, zero
    yield (scale,), one, -pad
    yield (padding, scale), one, zero
    yield (told(PADDING, "the padding is subtracted after scaling, not before"),), 1 / gain, -pad
    yield (told(PADDING, "the padding of both sides is subtracted, not that of one"),), 1 / gain, -2 * pad / gain
    yield (
        (told(PADDING, "the boxes are scaled as if the image had been stretched, padding and all"),),
        image / canvas,
        zero,
    )
    yield (told(SCALE, "the boxes are multiplied by the gain, not divided"),), gain, -pad * gain
    yield (NORMALISED,), 1 / gain / image, -pad / gain / image
    yield (padding, NORMALISED), 1 / canvas, zero
    if (pad[0] > 0) != (pad[1] > 0):
        yield (told(SWAPPED, "the paddings of x and y are swapped"),), 1 / gain, -pad[::-1] / gain
