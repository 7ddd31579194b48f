"""Pair the detections of two models one to one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trtkit.graph.outputs.boxes import MAX_CANDIDATES, Selection, box_iou, select_boxes
from trtkit.graph.outputs.layout_table import Layout
from trtkit.graph.outputs.metrics import Outputs
from trtkit.graph.outputs.tolerance import TaskLimits

CONFIDENCE = 0.25
_MIN_PIXELS = 16  # an extra column that reaches this holds coordinates


@dataclass(frozen=True)
class Match:
    """A detection and its partner. `iou` is 0 if it has none. A `tie` has one only by the limits' full width."""

    iou: float = 0.0
    tie: bool = False
    crossed: bool = False  # the partner is below the confidence threshold
    score_change: float = 0.0
    shift: float = 0.0  # of the box, keypoints, mask coefficients or angle, as `Units` measures it


@dataclass(frozen=True)
class Units:
    """What makes errors comparable: coordinates count as a fraction of their box, other columns of their range."""

    least_box: float  # FP16 cannot place a smaller box any more exactly than one of this size
    pixels: np.ndarray  # for each extra column, whether it holds coordinates
    others: float

    @classmethod
    def of(cls, layout: Layout, head: np.ndarray) -> Units:
        peaks = np.abs(layout.extra_columns(head).astype(np.float32)).max(axis=0, initial=0)
        extent = float(np.abs(layout.rows(head)[:, :4]).max(initial=0)) * max(layout.scale)
        pixels = peaks > max(_MIN_PIXELS, extent / 8)
        return cls(max(extent / 16, 1e-6), pixels, float(peaks[~pixels].max(initial=1)))

    def shifts(self, sides: np.ndarray, box_errors: np.ndarray, extra_errors: np.ndarray) -> np.ndarray:
        """Each row's largest error. `sides` are the boxes' widths and heights."""
        sizes = np.maximum(np.sqrt(np.abs(sides.prod(axis=-1, keepdims=True))), self.least_box)
        extras = extra_errors / np.where(self.pixels, sizes, self.others)
        return np.abs(np.hstack([box_errors / sizes, extras])).max(axis=1)


def matches(layout: Layout, limits: TaskLimits, own: Outputs, other: Outputs, image: int) -> Iterator[Match]:
    """For each of `own` detections, best first, the closest of `other` candidates that is still free.

    Candidates are taken before NMS and below the threshold, since rounding alone can change the outcome of either.
    """
    final = layout.name == "nms-free"
    loose = Selection(CONFIDENCE - limits.score_gap, max_detections=MAX_CANDIDATES, multi_label=True)
    strict = Selection(CONFIDENCE, max_detections=MAX_CANDIDATES if final else Selection.max_detections)
    candidates = _sort_corners(select_boxes(other, image, layout, loose, suppress=False))
    units, free = Units.of(layout, own[layout.boxes][image]), np.ones(len(candidates), bool)
    # Final rows end at a threshold or a count of the model's own, beyond which a partner cannot be seen.
    cut_off = max(CONFIDENCE, float(layout.score_columns(other[layout.scores][image]).min(initial=1))) if final else 0
    for row in _sort_corners(select_boxes(own, image, layout, strict)):
        changes = np.abs(candidates[:, 4] - row[4])
        indices = np.flatnonzero(free & (candidates[:, 5] == row[5]) & (changes <= limits.score_gap))
        similar = candidates[indices]
        ious = np.where((similar[:, :4] == row[:4]).all(axis=1), 1, np.nan_to_num(box_iou(row, similar)))
        shifts = units.shifts(row[2:4] - row[:2], similar[:, :4] - row[:4], similar[:, 6:] - row[6:])
        slight = shifts <= 2 * limits.drift
        fits = ((ious >= limits.box_iou) | (slight & (ious > 0.5))) & (
            shifts <= 2 * (1 - limits.box_iou) + limits.drift
        )
        if not fits.any():
            at_the_edge = bool(abs(row[4] - cut_off) <= limits.drift and len(other[layout.boxes][image]))
            yield Match(tie=at_the_edge, crossed=at_the_edge)
            continue
        best = int(np.where(fits, shifts + changes[indices], np.inf).argmin())
        free[indices[best]] = False
        crossed = bool(similar[best, 4] <= CONFIDENCE)
        close = slight[best] or (ious[best] >= (1 + limits.box_iou) / 2 and shifts[best] <= (1 - limits.box_iou) / 4)
        yield Match(
            float(ious[best]), crossed or not close, crossed, float(changes[indices[best]]), float(shifts[best])
        )


def _sort_corners(rows: np.ndarray) -> np.ndarray:
    """With each box's corners in order, since an untrained head gives boxes of negative size."""
    first, second = rows[:, :2], rows[:, 2:4]
    return np.hstack([np.minimum(first, second), np.maximum(first, second), rows[:, 4:]])


def in_order(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Final rows of `actual`, in the order of `expected`. Those whose scores nearly tie may have swapped.

    One that ties with the last may have fallen off the end, and is then taken from `expected`. Of the rows that anyone
    would use, a tenth at most are excused in that way.
    """
    scores = expected[:, 4].astype(np.float64)
    tie = 4 * max(np.abs(scores - actual[:, 4]).max(), float(np.finfo(np.float32).eps))
    result, free = actual.copy(), (expected != actual).any(axis=1)
    near, spare = 1e-3 * np.abs(expected[:, :4]).max(), max(len(scores) // 10, 1)
    for index in np.flatnonzero(free):
        distances = np.where(
            free & (np.abs(scores - scores[index]) <= tie), np.abs(actual - expected[index]).max(axis=1), np.inf
        )
        best = int(distances.argmin())
        last = scores[index] - scores[-1] <= tie and scores[index] > 0  # rows of zeros are only padding
        if last and (scores[index] < 0.01 or (distances[best] > near and (spare := spare - 1) >= 0)):
            result[index] = expected[index]
        elif np.isfinite(distances[best]):
            result[index], free[best] = actual[best], False
    return result
