"""Compare detectors by their boxes. Coordinates of hundreds of pixels would otherwise hide any change to the scores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trtkit.findings.terminal import plural
from trtkit.graph.outputs.boxes import MAX_CANDIDATES, Selection, box_iou, select_boxes
from trtkit.graph.outputs.differences import Difference, difference
from trtkit.graph.outputs.layouts import Layout, likely_layouts, recognise
from trtkit.graph.outputs.metrics import Metric, MetricContext, Outputs, TaskScore
from trtkit.graph.outputs.tolerance import TaskLimits, Tolerance
from trtkit.graph.tensors import is_float

_CONFIDENCE = 0.25
_MIN_CANDIDATES = 4  # a mean over fewer would be as noisy as one candidate
_MIN_PIXEL_EXTENT = 4  # boxes in pixels reach beyond this, and most other outputs that fit a layout do not


class MatchedBoxes(Metric):
    """Each side's detections must have a match among the other's candidates: same class, high IoU, similar score.

    Matching ignores NMS and lowers the confidence threshold, since rounding alone can change the outcome of either.
    """

    no_evidence = (
        "neither side found a box, so no boxes were matched",
        "give images that show what the model detects",
    )

    def __init__(self, tolerance: Tolerance, layout: Layout) -> None:
        super().__init__(tolerance)
        self._layout = layout
        self._ious: list[float] = []
        self._missing = self._extra = 0

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        if context.requested:
            return cls(context.tolerance, recognise(outputs, context.size, context.metadata))
        floats = {name: array for name, array in outputs.items() if is_float(array.dtype) and array.size}
        # A head may have other outputs beside it, so each is also tried alone.
        for group in (floats, *({name: array} for name, array in floats.items())):
            layouts = likely_layouts(group, context.size, context.metadata)
            ranked = [item for item in layouts if item.name == "nms-free" and _is_sorted(outputs[item.boxes])]
            for layout in ranked or layouts:
                in_pixels = layout.rows(outputs[layout.boxes][0])[:, :4].max() > _MIN_PIXEL_EXTENT
                if ranked or in_pixels or context.metadata.get("task") == "detect":
                    return cls(context.tolerance, layout)
        return None

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        layout, limits = self._layout.resized(expected[self._layout.boxes].shape), self.tolerance.task
        if limits is None:
            yield from self._every_value(layout, expected, actual)
            return
        others = {name: array for name, array in expected.items() if name not in (layout.boxes, layout.scores)}
        yield from super().add(others, actual)
        for image in range(len(expected[layout.boxes])):
            if layout.name != "nms-free":  # its rows come in the order of their scores, which rounding shuffles
                yield from self._candidates(layout, limits, expected, actual, image)
            ious = list(_matches(layout, limits, expected, actual, image))
            self._ious += [iou for iou in ious if iou]
            self._missing += ious.count(0)
            self._extra += list(_matches(layout, limits, actual, expected, image)).count(0)

    def _every_value(self, layout: Layout, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        """For two sides that compute the same thing, and differ by no more than the order of their arithmetic."""
        name = layout.scores
        scores, other = (np.array([layout.score_columns(item) for item in side[name]]) for side in (expected, actual))
        yield difference(f"{name} (scores)", scores, other, self.tolerance, scale=1)
        if layout.name == "nms-free" and _is_sorted(expected[name]):
            pairs = zip(expected[name], actual[name], strict=True)
            actual = {**actual, name: np.array([_in_order(*pair) for pair in pairs]).reshape(actual[name].shape)}
        yield from super().add(expected, actual)

    def _candidates(
        self, layout: Layout, limits: TaskLimits, expected: Outputs, actual: Outputs, image: int
    ) -> Iterator[Difference]:
        """Every score, and the boxes of confident candidates. Of the other boxes, which are noisy, only the median."""
        scores, other_scores = (layout.class_scores(side[layout.scores][image]) for side in (expected, actual))
        scale = limits.candidate_gap / self.tolerance.share
        found = difference(f"{layout.scores} (scores)", scores, other_scores, self.tolerance, scale=scale)
        changes = np.abs(scores - other_scores)[np.maximum(scores, other_scores) > _CONFIDENCE]
        mean = float(changes.sum() / max(changes.size, _MIN_CANDIDATES))
        yield self._with_limit(found, "the mean change of confident scores", mean, limits.mean_candidate_gap)

        boxes, other_boxes = (layout.rows(side[layout.boxes][image])[:, :4] for side in (expected, actual))
        confident = np.minimum(scores.max(axis=1), other_scores.max(axis=1)) > _CONFIDENCE
        name, extent = f"{layout.boxes} (boxes)", float(np.abs(boxes).max())
        found = difference(name, boxes[confident], other_boxes[confident], self.tolerance, scale=extent)
        median = float(np.median(np.abs(boxes.astype(np.float32) - other_boxes).max(axis=1)))
        yield self._with_limit(found, "the median error", median, found.allowed)

    def _with_limit(self, found: Difference, what: str, value: float, limit: float) -> Difference:
        """`found`, marked as failed if `value` exceeds `limit`. A user's `atol` or `rtol` disables this check."""
        if not found.passed or value <= limit or self.tolerance.elementwise:
            return found
        detail = f"{what} is {value:.3g}; {limit:.3g} is allowed"
        return replace(
            found, max_error=max(found.max_error, value), allowed=limit, problem="output-mismatch", detail=detail
        )

    def score(self) -> TaskScore | None:
        if self.tolerance.task is None:
            return None
        agreed = len(self._ious)
        total = agreed + self._missing + self._extra
        figures = {"missing": self._missing, "extra": self._extra, "mean_iou": float(np.mean(self._ious or [0]))}
        summary = f"{plural(agreed, 'box matches', 'boxes match')}, {self._missing} missing, {self._extra} extra"
        if agreed:
            summary += f"; mean IoU {figures['mean_iou']:.3f}"
        passed = total - agreed <= self.tolerance.task.unmatched_boxes * total
        return TaskScore("detect", agreed, total, passed, summary, figures)


def _matches(layout: Layout, limits: TaskLimits, own: Outputs, other: Outputs, image: int) -> Iterator[float]:
    """For each of `own` detections, the IoU with its match in `other`, or 0."""
    loose = Selection(_CONFIDENCE - limits.score_gap, max_detections=MAX_CANDIDATES, multi_label=True)
    candidates = _sort_corners(select_boxes(other, image, layout, loose, suppress=False))
    for row in _sort_corners(select_boxes(own, image, layout, Selection(_CONFIDENCE))):
        similar = candidates[(candidates[:, 5] == row[5]) & (np.abs(candidates[:, 4] - row[4]) <= limits.score_gap)]
        best = float(np.nan_to_num(box_iou(row, similar), nan=1).max(initial=0))
        yield best if best >= limits.box_iou else 0


def _is_sorted(output: np.ndarray) -> bool:
    """Whether each image's rows are sorted by descending score, as final detections are."""
    return output.shape[1] > 1 and bool((np.diff(output[..., 4]) <= 0).all())


def _sort_corners(rows: np.ndarray) -> np.ndarray:
    """With each box's corners in order, since an untrained head gives boxes of negative size."""
    first, second = rows[:, :2], rows[:, 2:4]
    return np.hstack([np.minimum(first, second), np.maximum(first, second), rows[:, 4:]])


def _in_order(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """`actual` in the order of `expected`. Rows whose scores nearly tie may have swapped, or fallen off the end."""
    scores = expected[:, 4].astype(np.float64)
    tie = 4 * max(np.abs(scores - actual[:, 4]).max(), float(np.finfo(np.float32).eps))
    result = actual.copy()
    for index in np.flatnonzero((expected != actual).any(axis=1)):
        tied = actual[np.abs(scores - scores[index]) <= tie]
        if scores[index] - scores[-1] <= tie and scores[index] > 0:  # rows of zeros are only padding
            result[index] = expected[index]
        else:
            result[index] = tied[np.abs(tied - expected[index]).max(axis=1).argmin()]
    return result
