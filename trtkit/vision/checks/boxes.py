"""`check_boxes`: which mistake was made in mapping a detector's boxes back to the image."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from trtkit.findings import Finding, error, note, warning
from trtkit.vision.checks import box_mistakes as mistakes
from trtkit.vision.checks import box_rows
from trtkit.vision.checks.recipe import as_size
from trtkit.vision.checks.result import PicturedReport
from trtkit.vision.detect.detector import Detector
from trtkit.vision.images import as_frame


def check_boxes(
    bgr_image: Any, boxes: Any, reference: Any = None, *, size: int | Sequence[int] | None = None
) -> PicturedReport:
    """Name each mistake in the boxes that your own code found in an image.

    Args:
        boxes: rows that start with x1, y1, x2, y2 in the image's pixels: an array, a list, a `.npy` file, or a
            `.txt` or `.csv` file with a box on each line.
        reference: the right boxes in that form, `Detections`, or a model or `Detector` to find them with. Without
            it, only boxes that are impossible in this image are noticed.
        size: the network's input, as a side or (height, width); by default the reference model's, or 640.
    """
    frame = as_frame(bgr_image)
    given, sideways = box_rows.read(boxes, "boxes")
    is_model = isinstance(reference, str | os.PathLike) and not os.fspath(reference).lower().endswith(box_rows.SUFFIXES)
    if is_model or hasattr(reference, "graph") or hasattr(reference, "backend"):
        if isinstance(reference, Detector):
            size, reference = size or reference.size, reference(frame)
        else:
            with Detector(reference, size=size) as detector:
                size, reference = detector.size, detector(frame)
    network = as_size(640 if size is None else size)
    right = np.zeros((0, 4)) if reference is None else box_rows.read(reference, "reference")[0]
    findings = [mistakes.SIDEWAYS] if sideways else []
    if not len(given) and len(right):
        advice = "run check_preprocessing on the input, and compare the confidence thresholds"
        findings.append(
            error("boxes-unmatched", f"there are no boxes, but the reference has {len(right)}", help=advice)
        )
    elif not len(given):
        findings.append(warning("nothing-compared", "there are no boxes to check", help="use an image with objects"))
    elif len(right):
        findings += _compared(given, right, frame.size, network)
    elif reference is not None:
        advice = "compare the confidence thresholds, and check that both come from the same image"
        findings.append(
            error("boxes-unmatched", f"the reference has no boxes, but there are {len(given)}", help=advice)
        )
    else:
        findings += _impossible(given, frame.size, network)
    bgr = frame.bgr()
    return PicturedReport(
        findings, _drawn(bgr, right, "#2fd04a"), _drawn(bgr, given, "#ff9d00"), ("Reference", "Your boxes")
    )


def _compared(
    given: np.ndarray, right: np.ndarray, image_size: tuple[int, int], size: tuple[int, int]
) -> list[Finding]:
    """The fewest mistakes that turn the right boxes into the given ones."""
    extents = np.maximum((right[:, 2:] - right[:, :2]).mean(axis=1), 1)
    count = (min(len(given), len(right)) + 1) // 2  # either side may have boxes that the other lacks
    tried = []
    for findings, boxes, unit in mistakes.variants(right, image_size, size):
        gaps = np.abs(given[:, None] - boxes).mean(axis=2) / unit
        nearest = np.argsort(gaps.min(axis=0))[:count]
        best = gaps.min(axis=0)[nearest]
        tried.append((float(best.mean()), float((best / (0.1 * extents[nearest] + 2)).mean()), findings))
    plausible = [item for item in tried if item[1] <= 1]
    if not plausible:
        return [
            error(
                "boxes-unmatched",
                "the boxes differ from the reference in a way that no usual mistake explains",
                evidence=f"the nearest are {tried[0][0]:.0f} pixels off; the input was taken to be {size}",
                help="check `size`, run check_preprocessing, and make sure that an output of (84, 8400) is "
                "transposed, not reshaped, into rows",
            )
        ]
    least = min(gap for gap, _, _ in plausible)
    close = (item for item in plausible if item[0] <= 1.5 * least + 0.75)
    return list(min(close, key=lambda item: (len(item[2]), item[0]))[2])


def _impossible(given: np.ndarray, image_size: tuple[int, int], size: tuple[int, int]) -> Iterator[Finding]:
    height, width = image_size
    limits = np.array([width, height]) * 1.02 + 2

    def likely(finding: Finding, evidence: str) -> Finding:
        return error(finding.code, f"likely, {finding.message}", evidence=evidence, help=finding.help)

    far = given.reshape(-1, 2).max(axis=0)
    outside = f"boxes reach x={far[0]:.0f}, y={far[1]:.0f} in an image of {width}x{height}"
    if inverted := int((given[:, 2:] < given[:, :2]).any(axis=1).sum()):
        yield likely(mistakes.CENTRES, f"{inverted} of {len(given)} boxes end before they begin")
    elif far.max() <= 1.5 < min(image_size):
        yield likely(mistakes.NORMALISED, "no coordinate is above 1.5")
    elif (far > limits).any():
        unscaled = max(size) > max(image_size) and (far > limits).all()
        # Padding that is left in moves boxes along the shorter side, by up to half of the difference.
        padded = np.maximum(limits, (width + height) / 2 * 1.02 + 2)
        swapped = (far[::-1] <= limits).all() and (far > padded).any()
        yield likely(mistakes.SWAPPED if swapped else mistakes.SCALE if unscaled else mistakes.PADDING, outside)
    advice = "give `reference`: the model, or boxes that are known to be right"
    yield note("weak-evidence", "without reference boxes, only impossible boxes are noticed", help=advice)


def _drawn(bgr: np.ndarray, boxes: np.ndarray, colour: str) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(bgr[..., ::-1]))
    pen, line = ImageDraw.Draw(picture), max(round(max(picture.size) / 160), 1)
    for box in boxes.clip(-1e5, 1e5):
        (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
        pen.rectangle((left, top, right, bottom), outline=colour, width=line)
    return np.array(np.asarray(picture)[..., ::-1], order="C")
