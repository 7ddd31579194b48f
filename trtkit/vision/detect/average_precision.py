"""COCO's mAP, an image at a time.

pycocotools matches each image's boxes, so its rules for ties and crowds hold. Its own accumulation needs every
detection as a dict and cannot weight images, so the matches are kept here, in 12 bytes for each detection.
"""

from __future__ import annotations

import array
import collections
from typing import ClassVar

import numpy as np

from trtkit.findings import failure
from trtkit.vision.detect.result import Detections
from trtkit.vision.detect.true_boxes import TrueBoxes
from trtkit.vision.scorer import Scorer

SHOWN_CONFIDENCE = 0.25  # an image's own score counts the boxes above this, which are also those that are drawn

_THRESHOLDS = 10  # IoU 0.5 to 0.95; each has a bit in `hit` and `ignored`
_BITS = 1 << np.arange(_THRESHOLDS)
_RECALLS = np.linspace(0, 1, 101)
_RECORD = np.dtype([("score", "f4"), ("image", "i4"), ("hit", "u2"), ("ignored", "u2")])
_MAX_CELLS = 1 << 18  # of a table of weights by detections


class BoxScorer(Scorer):
    """Matches by the IoU of boxes. The scorers of the other heads replace `overlaps` and `countable`."""

    titles: ClassVar[dict[str, str]] = {"map50_95": "mAP50-95", "map50": "mAP50"}
    unit, image_metric = ("box", "boxes"), "F1"

    def __init__(self, to_label: np.ndarray | None = None) -> None:
        super().__init__(to_label)
        self._records: dict[int, bytearray] = collections.defaultdict(bytearray)
        self._box_images: dict[int, array.array[int]] = {}  # by class, the image of each labelled box
        self._curves: list[_Curve] = []

    def overlaps(self, found: Detections, truth: TrueBoxes) -> np.ndarray:
        """From 0 to 1, for each detection and label of one class."""
        from pycocotools import mask

        return mask.iou(_corner_and_size(found.boxes), _corner_and_size(truth.boxes), truth.crowds.astype(np.uint8))

    def countable(self, truth: TrueBoxes) -> np.ndarray:
        """The labels that are to be found. A detection that matches one of the others is neither right nor wrong."""
        return ~truth.crowds

    def add(self, result: Detections, truth: TrueBoxes) -> None:
        image, classes = len(self.image_scores), self.renumber(result.class_ids)
        records = np.zeros(len(result), _RECORD)
        records["score"], records["image"] = result.scores, image
        for number in np.intersect1d(classes, truth.class_ids).tolist():
            found, true = np.flatnonzero(classes == number), truth.only(truth.class_ids == number)
            overlaps = self.overlaps(result[found], true)
            matches = _match(overlaps, result.scores[found], self.countable(true), true.crowds)
            records["hit"][found], records["ignored"][found] = matches
        for number in np.unique(classes).tolist():
            self._records[number] += records[classes == number].tobytes()
        objects = truth.class_ids[self.countable(truth)].tolist()
        for number in objects:
            self._box_images.setdefault(number, array.array("i")).append(image)
        self.image_scores.append(_f1(records[records["score"] > SHOWN_CONFIDENCE], len(objects)))
        self._curves = []

    def labelled(self) -> dict[int, int]:
        return {number: len(images) for number, images in sorted(self._box_images.items())}

    def images_with(self, number: int) -> np.ndarray:
        return np.unique(self._box_images[number])

    def metrics(self) -> dict[str, float]:
        precisions = self._average_precisions(np.ones((1, len(self.image_scores)), np.int32))[0]
        return dict(zip(self.titles, (float(precisions.mean()), float(precisions[:, 0].mean())), strict=True))

    def weighted(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = self._average_precisions(weights).mean(axis=2)
        with np.errstate(invalid="ignore"):
            return np.nansum(classes, axis=1) / np.isfinite(classes).sum(axis=1), classes

    def summary(self) -> str:
        return "against the true boxes, mAP50-95 {map50_95:.4f} and mAP50 {map50:.4f}".format(**self.metrics())

    def differs(self, other: Scorer) -> np.ndarray:
        return np.ones(len(self.image_scores), bool)  # boxes are ranked across images, so any score can matter

    def _average_precisions(self, weights: np.ndarray) -> np.ndarray:
        """By row of `weights`, labelled class and IoU threshold."""
        if not self._box_images:
            raise failure("nothing-compared", "there are no labelled boxes to score against")
        self._curves = self._curves or [
            _Curve(np.frombuffer(self._records[number], _RECORD), np.array(self._box_images[number]))
            for number in self.labelled()
        ]
        return np.stack([curve.average_precisions(weights) for curve in self._curves], axis=1)


class _Curve:
    """One class's detections, best first, up to the last that matches a label. Later ones cannot change its AP."""

    def __init__(self, records: np.ndarray, box_images: np.ndarray) -> None:
        ranked = records[np.argsort(-records["score"], kind="stable")]
        self._hits = [np.flatnonzero(ranked["hit"] & bit) for bit in _BITS]
        end = max((hits[-1] + 1 for hits in self._hits if len(hits)), default=0)
        self._ignored = [np.flatnonzero(ranked["ignored"][:end] & bit) for bit in _BITS]
        self._images, self._box_images = ranked["image"][:end].copy(), box_images

    def average_precisions(self, weights: np.ndarray) -> np.ndarray:
        step = max(_MAX_CELLS // (len(self._images) + len(self._box_images)), 1)
        return np.concatenate([self._part(weights[start : start + step]) for start in range(0, len(weights), step)])

    def _part(self, weights: np.ndarray) -> np.ndarray:
        labelled = weights.take(self._box_images, axis=1).sum(axis=1, keepdims=True)
        counts = weights.take(self._images, axis=1)
        seen = counts.cumsum(axis=1, dtype=np.int32)
        found = np.zeros((len(weights), _THRESHOLDS))
        for threshold, (hits, ignored) in enumerate(zip(self._hits, self._ignored, strict=True)):
            if not len(hits):
                continue
            correct, judged = counts.take(hits, axis=1).cumsum(axis=1), seen.take(hits, axis=1)
            if len(ignored):
                in_crowds = np.pad(counts.take(ignored, axis=1).cumsum(axis=1), ((0, 0), (1, 0)))
                judged = judged - in_crowds.take(np.searchsorted(ignored, hits), axis=1)
            precision = np.maximum.accumulate((correct / np.maximum(judged, 1))[:, ::-1], axis=1)[:, ::-1]
            # Each hit gives its precision to those of the 101 recall levels that it is the first to reach.
            reached = np.searchsorted(_RECALLS, correct / np.maximum(labelled, 1), side="right")
            found[:, threshold] = (precision * np.diff(reached, axis=1, prepend=0)).sum(axis=1) / len(_RECALLS)
        return np.where(labelled > 0, found, np.nan)


def _match(overlaps: np.ndarray, scores: np.ndarray, countable: np.ndarray, crowds: np.ndarray) -> np.ndarray:
    """For each detection of one class, the thresholds at which it is a hit, and those at which it is ignored."""
    from pycocotools import cocoeval

    flags, ious = np.zeros((2, len(scores)), np.uint16), np.nan_to_num(overlaps)
    near = np.flatnonzero(ious.max(axis=1) >= 0.5)  # the rest cannot match, and the matching is a Python loop
    if not len(near):
        return flags
    near = near[np.argsort(-scores[near], kind="stable")]
    kinds = enumerate(zip(countable.tolist(), crowds.tolist(), strict=True), 1)
    labels = [{"id": n, "area": 0, "ignore": not counts, "iscrowd": crowd} for n, (counts, crowd) in kinds]
    found = [{"id": n, "area": 0, "score": score} for n, score in enumerate(scores[near].tolist(), 1)]
    matcher = cocoeval.COCOeval(iouType="bbox")
    matcher._gts, matcher._dts, matcher.ious = {(0, 0): labels}, {(0, 0): found}, {(0, 0): ious[near]}
    matches = matcher.evaluateImg(0, 0, (0, np.inf), len(found))
    flags[:, near] = _BITS @ ((matches["dtMatches"] > 0) & ~matches["dtIgnore"]), _BITS @ matches["dtIgnore"]
    return flags


def _corner_and_size(boxes: np.ndarray) -> np.ndarray:
    corners = boxes.astype(np.float64)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _f1(records: np.ndarray, labelled: int) -> float:
    """Averaged over the IoU thresholds. Finding nothing in an empty image scores 1."""
    hits, ignored = (np.count_nonzero(records[field][:, None] & _BITS, axis=0) for field in ("hit", "ignored"))
    total = len(records) - ignored + labelled
    return float(np.where(total > 0, 2 * hits / np.maximum(total, 1), 1).mean())
