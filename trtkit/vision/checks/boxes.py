"""`check_boxes`: which mistake was made in mapping a detector's boxes back to the image."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trtkit.findings import Finding, error, note, notices, warning
from trtkit.vision.checks import box_mistakes as mistakes
from trtkit.vision.checks import box_rows
from trtkit.vision.checks.result import SHOWN_SIDE, BoxCounts, PicturedReport
from trtkit.vision.detect.detector import DEFAULT_SIZE, Detector
from trtkit.vision.detect.result import Detections
from trtkit.vision.draw import Colour, outline_boxes
from trtkit.vision.images import as_frame
from trtkit.vision.preprocess import as_size

_UPRIGHT_ONLY = warning(
    "check-skipped",
    "the boxes are oriented, and only the upright boxes around them were checked, not their angles",
    help="for each box, give the least and the greatest x and y of its four corners",
)


def check_boxes(
    bgr_image: Any, boxes: Any, reference: Any = None, *, size: int | Sequence[int] | None = None
) -> PicturedReport:
    """Name each mistake in the boxes that your own code found in an image.

    Args:
        bgr_image: an array as `cv2.imread` gives it, a path or a PIL image.
        boxes: rows that start with x1, y1, x2, y2 in the image's pixels: an array, a list, a `.npy` file, or a
            `.txt` or `.csv` file with a box on each line.
        reference: known-good boxes in that form, `Detections`, or a model or `Detector` to find them with. Without
            it, only boxes that are impossible in this image are noticed.
        size: the network's input, as a side or (height, width); by default the reference model's, or 640.

    Returns:
        A `Report` with a finding for each mistake. Its `expected` and `actual` are BGR images with the reference's
        boxes and with yours. With a reference, `counts` has the number of boxes `given`, `expected` and `matched`.

    Raises:
        TrtkitError: `image-invalid` if the image cannot be read, `file-not-found` or `file-unreadable` for a file of
            boxes, or `invalid-argument` for a bad `size` or rows that are not boxes.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> image, truth = scenes.digit_scene()
        >>> trtkit.check_boxes(image, truth.boxes + [0, 105, 0, 105], truth, size=160).codes
        ['box-padding-not-removed']
    """
    with notices.collecting() as noticed:
        frame = as_frame(bgr_image)
        actual, transposed = box_rows.read(boxes, "boxes")
    is_model = isinstance(reference, str | os.PathLike) and not os.fspath(reference).lower().endswith(box_rows.SUFFIXES)
    if isinstance(reference, Detector):
        size, reference = reference.size if size is None else size, reference(frame)
    elif is_model or hasattr(reference, "graph") or hasattr(reference, "backend"):
        with Detector(reference, size=size) as detector:
            size, reference = detector.size, detector(frame)
    input_size = as_size(DEFAULT_SIZE if size is None else size)
    with notices.collecting() as also_noticed:
        expected = np.zeros((0, 4)) if reference is None else box_rows.read(reference, "reference")[0]
    findings = [mistakes.TRANSPOSED] if transposed else []
    if _is_oriented(boxes) or _is_oriented(reference):
        findings.append(_UPRIGHT_ONLY)
    if _is_oriented(boxes) and reference is None:  # they may reach beyond the image
        actual = actual.clip(0, frame.size[::-1] * 2)
    counts = None
    if len(actual) and reference is None:
        findings += _check_without_reference(actual, frame.size, input_size)
    else:
        found, matched = _check_against_reference(actual, expected, frame.size, input_size)
        findings, counts = findings + found, BoxCounts(len(actual), len(expected), matched)
    bgr = frame.bgr()
    pictures = _draw(bgr, expected, (47, 208, 74)), _draw(bgr, actual, (255, 157, 0))
    return PicturedReport([*findings, *noticed, *also_noticed], *pictures, ("Reference", "Your boxes"), counts)


def _is_oriented(boxes: Any) -> bool:
    return isinstance(boxes, Detections) and boxes.oriented is not None


def _check_against_reference(
    actual: np.ndarray, expected: np.ndarray, image_size: tuple[int, int], size: tuple[int, int]
) -> tuple[list[Finding], int]:
    """The fewest mistakes that turn the expected boxes into the actual ones, and how many boxes then match."""
    if not len(actual) and not len(expected):
        return [warning("nothing-compared", "there are no boxes to check", help="use an image with objects")], 0
    if not len(actual):
        advice = "run check_preprocessing on the input, and compare the confidence thresholds"
        return [error("boxes-unmatched", f"there are no boxes, but the reference has {len(expected)}", help=advice)], 0
    if not len(expected):
        advice = "compare the confidence thresholds, and check that both come from the same image"
        return [error("boxes-unmatched", f"the reference has no boxes, but you have {len(actual)}", help=advice)], 0
    extents = np.maximum((expected[:, 2:] - expected[:, :2]).mean(axis=1), 1)
    count = (min(len(actual), len(expected)) + 1) // 2  # either side may have boxes that the other lacks
    tried = []
    for findings, boxes, unit in mistakes.variants(expected, image_size, size):
        gaps = np.abs(actual[:, None] - boxes).mean(axis=2) / unit
        nearest = np.argsort(gaps.min(axis=0))[:count]
        best = gaps.min(axis=0)[nearest]
        tried.append((float(best.mean()), float((best / (0.1 * extents[nearest] + 2)).mean()), findings, boxes, unit))
    plausible = [item for item in tried if item[1] <= 1]
    if not plausible:
        finding = error(
            "boxes-unmatched",
            "the boxes differ from the reference in a way that no usual mistake explains",
            evidence=f"the nearest are {tried[0][0]:.0f} pixels off; the input was taken to be {size}",
            help="check `size`, run check_preprocessing, and make sure that an output of (84, 8400) is "
            "transposed, not reshaped, into rows",
        )
        return [finding], _matched(actual, expected, extents, 1)
    min_gap = min(item[0] for item in plausible)
    close = (item for item in plausible if item[0] <= 1.5 * min_gap + 0.75)
    _, _, findings, boxes, unit = min(close, key=lambda item: (len(item[2]), item[0]))
    counts = BoxCounts(len(actual), len(expected), _matched(actual, boxes, extents, unit))
    if 3 * counts.matched >= 2 * max(len(actual), len(expected)):  # a score near the threshold adds or drops a few
        return list(findings), counts.matched
    message = f"even allowing for the other mistakes, {counts}" if findings else str(counts)
    advice = "compare the confidence thresholds, and check that NMS runs and that both come from the same image"
    return [*findings, error("boxes-unmatched", message, help=advice)], counts.matched


def _matched(actual: np.ndarray, boxes: np.ndarray, extents: np.ndarray, unit: float) -> int:
    """The number of pairs, one to one and nearest first, that are within a tenth of the box's size."""
    gaps = np.abs(actual[:, None] - boxes).mean(axis=2) / unit / (0.1 * extents + 2)
    count = 0
    while gaps.min() <= 1:
        row, column = np.unravel_index(gaps.argmin(), gaps.shape)
        gaps[row], gaps[:, column], count = np.inf, np.inf, count + 1
    return count


def _check_without_reference(
    actual: np.ndarray, image_size: tuple[int, int], size: tuple[int, int]
) -> Iterator[Finding]:
    height, width = image_size
    limits = np.array([width, height]) * 1.02 + 2

    def likely(finding: Finding, evidence: str) -> Finding:
        return error(finding.code, f"likely, {finding.message}", evidence=evidence, help=finding.help)

    far = actual.reshape(-1, 2).max(axis=0)
    outside = f"boxes reach x={far[0]:.0f}, y={far[1]:.0f} in an image of {width}x{height}"
    if inverted := int((actual[:, 2:] < actual[:, :2]).any(axis=1).sum()):
        yield likely(mistakes.CENTRES, f"{inverted} of {len(actual)} boxes end before they begin")
    elif far.max() <= 1.5 and min(image_size) > 1:
        yield likely(mistakes.NORMALISED, "no coordinate is above 1.5")
    elif (far > limits).any():
        unscaled = max(size) > max(image_size) and (far > limits).all()
        # Padding that is left in moves boxes along the shorter side, by up to half of the difference.
        padded = np.maximum(limits, (width + height) / 2 * 1.02 + 2)
        if (far[::-1] <= limits).all() and (far > padded).any():
            yield likely(mistakes.SWAPPED, outside)
        else:
            yield likely(mistakes.SCALE if unscaled else mistakes.PADDING, outside)
    advice = "give `reference`: the model, or known-good boxes"
    yield note("weak-evidence", "without reference boxes, only impossible boxes are noticed", help=advice)


def _draw(bgr: np.ndarray, boxes: np.ndarray, colour: Colour) -> np.ndarray:
    return outline_boxes(bgr, boxes, [colour] * len(boxes), max(bgr.shape[:2]) / SHOWN_SIDE)
