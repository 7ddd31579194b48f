"""From a detection head's output to boxes: thresholding and NMS. The NumPy reference of `vision/kernels/detect.cu`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trtkit.findings import failure
from trtkit.graph.outputs import oriented
from trtkit.graph.outputs.layout_table import Layout

MAX_CANDIDATES = 30_000  # only the best this many reach NMS, which bounds its time
_MAX_FRACTION = 2  # an NMS plugin passes its input's units on, and no box in pixels is this small


@dataclass(frozen=True)
class Selection:
    """Which candidates become detections. See `Detector` for the meaning of each."""

    confidence: float = 0.25
    iou: float = 0.7
    max_detections: int = 300
    classes: tuple[int, ...] | None = None
    agnostic: bool = False
    multi_label: bool = False

    def __post_init__(self) -> None:
        for name, value in (("confidence", self.confidence), ("iou", self.iou)):
            if not 0 <= value <= 1:
                raise failure("invalid-argument", f"{name} must lie between 0 and 1, not {value!r}")
        if not isinstance(self.max_detections, int) or not 0 < self.max_detections <= MAX_CANDIDATES:
            raise failure(
                "invalid-argument", f"max_detections must be 1 to {MAX_CANDIDATES}, not {self.max_detections!r}"
            )


def select_boxes(
    outputs: Mapping[str, np.ndarray],
    image: int,
    layout: Layout,
    selection: Selection,
    *,
    suppress: bool = True,
) -> np.ndarray:
    """Rows of x1, y1, x2, y2, score and class for one image of a batch, in input pixels and best first.

    The layout's extra columns follow, as the model gives them. An oriented box's corners are those before its turn.
    """
    fields = layout.rows(outputs[layout.boxes][image]).astype(np.float32, copy=False)
    with np.errstate(all="ignore"):
        scores = layout.class_scores(outputs[layout.scores][image])
        if layout.count:
            scores = scores[: max(int(outputs[layout.count][image].item()), 0)]
        rows, columns = _candidates(scores, selection.confidence, is_multi_label(layout, selection))
        boxes = _corners(fields[rows, :4], layout)
        numbers = outputs[layout.labels][image] if layout.labels else fields[:, 5] if layout.labelled else None
        classes = (columns if numbers is None else numbers[rows]).astype(np.float32)
        found = np.column_stack(
            [boxes, scores[rows, columns], classes, fields[rows, fields.shape[1] - layout.extras :]]
        )
        usable = np.isfinite(boxes).all(axis=1) & (classes >= 0) & (classes < 2**24)
        if layout.head == "obb":
            usable &= np.isfinite(found[:, 6])
        if selection.classes is not None:
            usable &= np.isin(np.trunc(classes), selection.classes)
        found = found[usable]
        found = found[np.argsort(-found[:, 4], kind="stable")[:MAX_CANDIDATES]]
        if suppress and layout.needs_nms:
            found = (_suppress_oriented if layout.head == "obb" else _suppress)(found, selection)
        found = found[: selection.max_detections]
    found[:, 5] = np.trunc(found[:, 5])
    return found


def is_multi_label(layout: Layout, selection: Selection) -> bool:
    """A DETR with sigmoids is trained and decoded with every class of a query standing alone."""
    return selection.multi_label or layout.name == "detr-sigmoid"


def _candidates(scores: np.ndarray, confidence: float, multi_label: bool) -> tuple[np.ndarray, np.ndarray]:
    above = scores > np.float32(confidence)
    if multi_label:
        rows, columns = np.nonzero(above)
        return rows, columns
    rows = np.flatnonzero(above.any(axis=1))
    return rows, np.where(above[rows], scores[rows], 0).argmax(axis=1)


def _corners(numbers: np.ndarray, layout: Layout) -> np.ndarray:
    in_pixels = (np.abs(numbers) > _MAX_FRACTION).any(axis=1, keepdims=True) & bool(layout.count)
    numbers = np.where(in_pixels, numbers, numbers * np.array(layout.scale * 2, np.float32))
    if layout.corners:
        return numbers
    centre, half = numbers[:, :2], numbers[:, 2:] * np.float32(0.5)
    return np.hstack([centre - half, centre + half])


def box_iou(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Intersection over union of one corner box with each of `boxes`; NaN between two empty boxes."""
    sides = np.maximum(np.minimum(box[2:4], boxes[:, 2:4]) - np.maximum(box[:2], boxes[:, :2]), 0)
    shared = sides[:, 0] * sides[:, 1]
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    with np.errstate(all="ignore"):
        return shared / ((box[2] - box[0]) * (box[3] - box[1]) + areas - shared)


def _suppress(found: np.ndarray, selection: Selection) -> np.ndarray:
    """Greedy non-maximum suppression of rows that are sorted by score."""
    remaining = np.ones(len(found), bool)
    kept: list[int] = []
    while len(kept) < selection.max_detections and remaining.any():
        best = int(remaining.argmax())
        kept.append(best)
        remaining[best] = False
        others = np.flatnonzero(remaining if selection.agnostic else remaining & (found[:, 5] == found[best, 5]))
        remaining[others[box_iou(found[best], found[others]) > np.float32(selection.iou)]] = False
    return found[kept]


def centres_and_sizes(corners: np.ndarray) -> np.ndarray:
    return np.hstack([(corners[:, :2] + corners[:, 2:4]) * np.float32(0.5), corners[:, 2:4] - corners[:, :2]])


def _suppress_oriented(found: np.ndarray, selection: Selection) -> np.ndarray:
    boxes, groups = np.column_stack([centres_and_sizes(found), found[:, 6]]), found[:, 5] * (not selection.agnostic)
    return found[oriented.survivors(boxes, groups, selection.iou, selection.max_detections)]
