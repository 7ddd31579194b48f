"""Common mistakes in mapping a network's boxes back to the image, and what each does to correct boxes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from trtkit.findings import Finding, error
from trtkit.vision.preprocess import place

Mistakes = tuple[Finding, ...]
Transform = Callable[[np.ndarray], np.ndarray]

_CONVERT = "convert first: x1 = cx - w / 2, y1 = cy - h / 2, x2 = cx + w / 2, y2 = cy + h / 2"
_UNDO = "map each corner as (x - left) / gain and (y - top) / gain"
PADDING = error("box-padding-not-removed", "the letterbox's padding is still in the boxes", help=_UNDO)
SCALE = error("box-scale-not-undone", "the boxes are at the network's scale, not the image's", help=_UNDO)
NORMALISED = error("box-scale-not-undone", "the boxes are fractions, not pixels", help="multiply them by the size")
CENTRES = error("box-format", "centre, width and height are read as corners", help=_CONVERT)
SWAPPED = error("box-axes-transposed", "x and y are swapped", help="x comes first, but a shape is (height, width)")
TRANSPOSED = error("box-axes-transposed", "there is a box in each column, not in each row", help="transpose the array")
_SIZES = error("box-format", "the boxes hold a width and a height, not a second corner", help="add x1 and y1 to them")
_OFF_CENTRE = error("box-format", "the centre is taken for the top left corner", help=_CONVERT)


def _centres(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


_FORMATS: list[tuple[Mistakes, Transform]] = [
    ((), lambda boxes: boxes),
    ((CENTRES,), _centres),
    ((_SIZES,), lambda boxes: np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])),
    ((_OFF_CENTRE,), lambda boxes: boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) / 2),
]


def variants(
    expected: np.ndarray, image_size: tuple[int, int], size: tuple[int, int]
) -> Iterator[tuple[Mistakes, np.ndarray, float]]:
    """Mistakes, the boxes that they give, and the length of an image pixel in those. The first has no mistake."""
    placement = place(image_size, size)
    # Ultralytics pads only up to a multiple of 32 where the model allows it.
    height, width = placement.new_height, placement.new_width
    tight = height + (size[0] - height) % 32, width + (size[1] - width) % 32
    limits = np.array(image_size[::-1] * 2)
    for canvas in dict.fromkeys((size, tight)):
        placement = place(image_size, canvas)
        gain, pad = np.array(placement.gain * 2), np.array([placement.left, placement.top] * 2)
        mappings = _mappings(gain, pad, limits, np.array(canvas[::-1] * 2))
        for (wrong, factor, shift), (misread, convert), swap in itertools.product(mappings, _FORMATS, ((), (SWAPPED,))):
            order = [1, 0, 3, 2] if swap else [0, 1, 2, 3]
            mistakes, raw = (*misread, *swap, *wrong), expected * gain + pad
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
    """Right and wrong mappings from the network's pixels to the image's: the mistakes, a factor and a shift."""
    facts = f"gain = {gain[0]:.4g}, left = {pad[0]}, top = {pad[1]}"

    def mistake(finding: Finding, message: str = "") -> Mistakes:
        return (replace(finding, message=message or finding.message, evidence=facts),)

    one, zero, stretched = np.ones(4), np.zeros(4), image / canvas
    yield (), 1 / gain, -pad / gain
    yield mistake(PADDING), 1 / gain, zero
    yield mistake(SCALE), one, -pad
    yield mistake(PADDING) + mistake(SCALE), one, zero
    yield mistake(PADDING, "the padding is subtracted after scaling, not before"), 1 / gain, -pad
    yield mistake(PADDING, "the padding of both sides is subtracted, not that of one"), 1 / gain, -2 * pad / gain
    yield mistake(PADDING, "the boxes are scaled as if the image had been stretched, padding and all"), stretched, zero
    yield mistake(SCALE, "the boxes are multiplied by the gain, not divided"), gain, -pad * gain
    yield (NORMALISED,), 1 / gain / image, -pad / gain / image
    yield (*mistake(PADDING), NORMALISED), 1 / canvas, zero
    if (pad[0] > 0) != (pad[1] > 0):
        yield mistake(SWAPPED, "the paddings of x and y are swapped"), 1 / gain, -pad[::-1] / gain
