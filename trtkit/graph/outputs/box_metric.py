"""Compare detectors by their boxes, with any keypoints, mask coefficients or angle that go with them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trtkit.findings.terminal import plural
from trtkit.graph.outputs.boxes import MAX_CANDIDATES, Selection, select_boxes
from trtkit.graph.outputs.differences import Difference, difference
from trtkit.graph.outputs.extra_columns import layouts_with_extras
from trtkit.graph.outputs.layout_fits import likely_layouts, scaled
from trtkit.graph.outputs.layout_table import QUERY_LAYOUTS, Layout
from trtkit.graph.outputs.layouts import recognise
from trtkit.graph.outputs.matching import CONFIDENCE, Match, Units, in_order, matches
from trtkit.graph.outputs.metrics import Metric, MetricContext, Outputs, TaskScore
from trtkit.graph.outputs.tolerance import TaskLimits, Tolerance
from trtkit.graph.tensors import is_float

_MIN_CANDIDATES = 4  # a mean over fewer would be as noisy as one candidate
_MIN_PIXEL_EXTENT = 4  # boxes in pixels reach beyond this, and most other outputs that fit a layout do not
_BEST_SCORES = 50
_SCORE_NOISE = 0.002  # FP16 sigmoids are no finer than this
_EXTRAS = {"pose": "keypoints", "segment": "mask coefficients", "obb": "angles"}


class MatchedBoxes(Metric):
    """Each side's detections need a partner of their own on the other: same class, high IoU, similar score.

    The limits for one pair are wide enough for the worst that rounding does, so only a few pairs may need all of that
    width, and most pairs must be far closer.
    """

    no_evidence = (
        "neither side found a box, so no boxes were matched",
        "give images that show what the model detects",
    )
    unit = ("box", "boxes")

    def __init__(self, tolerance: Tolerance, layout: Layout, task: str = "") -> None:
        super().__init__(tolerance)
        self._layout, self._extras = layout, _EXTRAS.get(task, "other columns")
        self._forward: list[Match] = []
        self._backward: list[Match] = []
        self._low_scores: list[float] = []

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        layout = _head(outputs, context)
        if context.requested and not (layout and layout.extras):
            layout = recognise(outputs, context.size, context.metadata)
        return cls(context.tolerance, layout, context.metadata.get("task", "")) if layout else None

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        layout, limits = self._layout.resized(expected[self._layout.boxes].shape), self.tolerance.task
        if not expected[layout.boxes].size:
            return
        if limits is None:
            yield from self._every_value(layout, expected, actual)
            return
        others = {name: array for name, array in expected.items() if name not in layout.outputs}
        yield from super().add(others, actual)
        if _is_set(layout):
            for name in layout.outputs:
                if not (np.isfinite(expected[name]).all() and np.isfinite(actual[name]).all()):
                    yield difference(name, expected[name], actual[name], self.tolerance)
            expected, actual = ({layout.scores: _final_rows(layout, side)} for side in (expected, actual))
            layout = Layout("nms-free", layout.scores, layout.scores, expected[layout.scores].shape[1], 1)
        for image in range(len(expected[layout.boxes])):
            scores, other_scores = (layout.class_scores(side[layout.scores][image]) for side in (expected, actual))
            self._low_scores.append(_relative_change(scores, other_scores))
            if layout.name == "nms-free":  # its rows come in the order of their scores, which rounding shuffles
                first, second = (np.sort(side.ravel()) for side in (scores, other_scores))
                yield difference(f"{layout.scores} (scores)", first, second, self.tolerance, 1 / self.tolerance.share)
                if (actual[layout.boxes][image][:, 5] % 1).any():
                    detail = "some class numbers are not whole"
                    yield Difference(f"{layout.boxes} (classes)", 0, 0, 0, 0, "output-mismatch", detail)
            else:
                yield self._scores(layout, limits, scores, other_scores)
                confident = np.minimum(scores.max(axis=1), other_scores.max(axis=1)) > CONFIDENCE
                heads = (side[layout.boxes][image].astype(np.float32) for side in (expected, actual))
                yield from self._candidates(layout, limits, confident, *heads)
            self._forward += matches(layout, limits, expected, actual, image)
            self._backward += matches(layout, limits, actual, expected, image)

    def _every_value(self, layout: Layout, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        """For two sides that compute the same thing, and differ by no more than the order of their arithmetic."""
        name = layout.scores
        scores, other = (np.array([layout.score_columns(item) for item in side[name]]) for side in (expected, actual))
        if not layout.name.startswith("detr"):  # whose scores are logits
            yield difference(f"{name} (scores)", scores, other, self.tolerance, scale=1)
        if layout.name in ("nms-free", "rt-detr") and _is_sorted(expected[name]):
            pairs = zip(expected[name], actual[name], strict=True)
            actual = {**actual, name: np.array([in_order(*pair) for pair in pairs]).reshape(actual[name].shape)}
        yield from super().add(expected, actual)

    def _scores(self, layout: Layout, limits: TaskLimits, scores: np.ndarray, other: np.ndarray) -> Difference:
        scale = limits.candidate_gap / self.tolerance.share
        found = difference(f"{layout.scores} (scores)", scores, other, self.tolerance, scale=scale)
        changes = np.abs(scores - other)[np.maximum(scores, other) > CONFIDENCE]
        mean = float(changes.sum() / max(changes.size, _MIN_CANDIDATES))
        return self._with_limit(found, "the mean change of confident scores", mean, limits.mean_candidate_gap)

    def _candidates(
        self, layout: Layout, limits: TaskLimits, confident: np.ndarray, head: np.ndarray, other: np.ndarray
    ) -> Iterator[Difference]:
        """The boxes and extra columns of confident candidates. Of the others, which are noisy, only the median."""
        units = Units.of(replace(layout, scale=(1, 1)), head)
        boxes, other_boxes = (layout.rows(side)[:, :4] for side in (head, other))
        extras, other_extras = map(layout.extra_columns, (head, other))
        sides = boxes[:, 2:] - boxes[:, :2] if layout.corners else boxes[:, 2:]
        parts = {"boxes": (boxes, other_boxes, units.shifts(sides, boxes - other_boxes, 0 * extras))}
        if layout.extras:
            parts[self._extras] = (extras, other_extras, units.shifts(sides, 0 * boxes, extras - other_extras))
        for title, (values, other_values, shifts) in parts.items():
            name, scale = f"{layout.boxes} ({title})", float(np.abs(values).max())
            found = difference(name, values[confident], other_values[confident], self.tolerance, scale=scale)
            yield self._with_limit(found, "the median relative error", float(np.median(shifts)), 5 * limits.drift)

    def _with_limit(self, found: Difference, what: str, value: float, limit: float) -> Difference:
        """`found`, marked as failed if `value` exceeds `limit`. A user's `atol` or `rtol` disables this check."""
        if not found.passed or value <= limit or self.tolerance.elementwise:
            return found
        detail = f"{what} is {value:.3g}; {limit:.3g} is allowed"
        return replace(
            found, max_error=max(found.max_error, value), allowed=limit, problem="output-mismatch", detail=detail
        )

    def pooled(self) -> Iterator[Difference]:
        """Even where nothing is detected, the best scores must be about the same."""
        yield from super().pooled()
        if self._low_scores:
            nothing = Difference(f"{self._layout.scores} (scores)", 0, 0, 0, 0)
            what, change = "the median relative change of the best scores", float(np.median(self._low_scores))
            if not (found := self._with_limit(nothing, what, change, self.tolerance.group_share)).passed:
                yield found

    def in_fixed_order(self, outputs: Outputs) -> Outputs:
        layout, name = self._layout, self._layout.boxes
        if _is_set(layout) and self.tolerance.task:
            return {name: _final_rows(layout.resized(outputs[name].shape), outputs)[..., 4]}
        return {**outputs, name: np.sort(outputs[name][..., 4])} if layout.name in ("nms-free", "rt-detr") else outputs

    def score(self) -> TaskScore | None:
        if (limits := self.tolerance.task) is None:
            return None
        pairs = [match for match in self._forward if match.iou]
        missing, extra = (
            sum(not match.iou and not match.tie for match in side) for side in (self._forward, self._backward)
        )
        ties = sum(match.tie for match in self._forward) + sum(match.crossed for match in self._backward)
        total, mean_iou = len(pairs) + missing + extra, float(np.mean([match.iou for match in pairs] or [0]))
        summary = f"{plural(len(pairs), 'box matches', 'boxes match')}, {missing} missing, {extra} extra"
        if pairs:
            summary += f"; mean IoU {mean_iou:.3f}"
        objections = list(_drift(pairs, limits))
        if ties > (most := limits.max_ties(max(len(self._forward), len(self._backward)))):
            objections.insert(0, f"{ties} only just match or cross the threshold, and rounding explains at most {most}")
        passed = missing + extra <= limits.unmatched_boxes * total and not objections
        figures = {"missing": missing, "extra": extra, "mean_iou": mean_iou, "ties": ties}
        return TaskScore("detect", len(pairs), total, passed, "; ".join([summary, *objections]), figures)


def _drift(pairs: list[Match], limits: TaskLimits) -> Iterator[str]:
    """Rounding moves a few detections a lot. A fault moves many of them."""
    if not pairs:
        return
    limit, many = limits.drift * (1 + _MIN_CANDIDATES / len(pairs)), f"{1 - limits.steady:.0%}"
    if (change := np.quantile([pair.score_change for pair in pairs], limits.steady, method="lower")) > limit:
        yield f"{many} of the scores change by {change:.3f} or more, and {limit:.3f} is allowed"
    if (shift := np.quantile([pair.shift for pair in pairs], limits.steady, method="lower")) > limit:
        yield f"{many} of the detections move by {shift:.1%} of their size or more, and {limit:.1%} is allowed"


def _relative_change(scores: np.ndarray, other: np.ndarray) -> float:
    """The median, over the best scores in their order."""
    first, second = (np.sort(side.max(axis=1))[-_BEST_SCORES:] for side in (scores, other))
    return float(np.median(np.abs(first - second) / (np.maximum(first, second) + _SCORE_NOISE)))


def _head(outputs: Outputs, context: MetricContext) -> Layout | None:
    floats = {name: array for name, array in outputs.items() if is_float(array.dtype) and array.size}
    # A head may have other outputs beside it, so each is also tried alone.
    groups = (floats, *({name: array} for name, array in floats.items()))
    if len(outputs) == 4 and all(array.size for array in outputs.values()):
        groups = (dict(outputs), *groups)  # an NMS plugin's count and classes are whole numbers
    plain = [likely_layouts(group, context.size, context.metadata) for group in groups]
    longer = [layouts_with_extras(name, array, context.size, context.metadata) for name, array in floats.items()]
    task = context.metadata.get("task")
    for layouts in [*longer, *plain] if task in _EXTRAS else [*plain, *longer]:
        ranked = [item for item in layouts if item.labelled and (item.count or _is_sorted(outputs[item.boxes]))]
        for layout in ranked or layouts:
            in_pixels = layout.rows(outputs[layout.boxes][0])[:, :4].max() > _MIN_PIXEL_EXTENT
            is_detr = layout.name.startswith("detr") and len(layouts) == 1
            if ranked or in_pixels or is_detr or task == "detect" or task in _EXTRAS:
                if _is_set(layout):
                    return scaled(layout, outputs, context.size)
                return replace(layout, head="obb") if task == "obb" and layout.extras == 1 else layout
    return None


def _is_set(layout: Layout) -> bool:
    """Whether the detections are final, but not yet rows of corners, score and class."""
    return layout.name in QUERY_LAYOUTS or bool(layout.count)


def _final_rows(layout: Layout, outputs: Outputs) -> np.ndarray:
    """As an NMS-free head gives them. Rounding changes which query finds an object, and with that their order."""
    selection = Selection(0, max_detections=min(layout.candidates, MAX_CANDIDATES))
    table = np.zeros((len(outputs[layout.boxes]), selection.max_detections, 6), np.float32)
    for image, rows in enumerate(table):
        found = select_boxes(outputs, image, layout, selection)
        rows[: len(found)] = found
    return table


def _is_sorted(output: np.ndarray) -> bool:
    """Whether each image's rows are sorted by descending score, as final detections are."""
    return output.shape[1] > 1 and bool((np.diff(output[..., 4]) <= 0).all())
