"""A detector's accuracy against labelled boxes."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trtkit.files import read_text
from trtkit.findings import failure
from trtkit.graph.outputs.boxes import box_iou
from trtkit.vision.detect.result import Detections

__all__ = ["mean_average_precision"]

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def yolo_labels(path: Path, size: tuple[int, int]) -> Detections:
    """The boxes in a YOLO label file, for an image of `size`: height and width.

    Each line has a class, then centre and size as fractions of the image, and perhaps a score.
    """
    lines = read_text(path).splitlines() if path.exists() and path.stat().st_size else []  # an empty scene has none
    rows = [line.split() for line in lines if line.strip()]
    try:
        table = np.array([row + ["1"] * (len(row) == 5) for row in rows], np.float32).reshape(len(rows), 6)
    except ValueError:
        raise failure("file-unreadable", f"`{path.name}` does not have five or six numbers on each line") from None
    centres, halves = table[:, 1:3], table[:, 3:5] / 2
    boxes = np.hstack([centres - halves, centres + halves]) * np.array(size[::-1] * 2, np.float32)
    return Detections(boxes, table[:, 5], table[:, 0].astype(np.int64))


def mean_average_precision(pairs: Iterable[tuple[Detections, Detections]]) -> float:
    """COCO's mAP50-95 over (found, labelled) pairs, one for each image, without its crowd and size rules."""
    images = [(found, truth, _hits(found, truth)) for found, truth in pairs]
    if not any(len(truth) for _, truth, _ in images):
        raise failure("nothing-compared", "there are no labelled boxes to score against")
    order = np.argsort(-np.concatenate([found.scores for found, _, _ in images]), kind="stable")
    classes = np.concatenate([found.class_ids for found, _, _ in images])[order]
    hits = np.concatenate([hit for _, _, hit in images])[order]
    labelled = np.unique(np.concatenate([truth.class_ids for _, truth, _ in images]), return_counts=True)
    averages = [
        _average(run, count) for number, count in zip(*labelled, strict=True) for run in hits[classes == number].T
    ]
    return float(np.mean(averages))


def _hits(found: Detections, truth: Detections) -> np.ndarray:
    """For each detection and IoU threshold, whether it claims a labelled box that no better detection has."""
    hits = np.zeros((len(found), len(_THRESHOLDS)), bool)
    free = np.ones((len(_THRESHOLDS), len(truth)), bool)
    levels = np.arange(len(_THRESHOLDS))
    for index in np.argsort(-found.scores, kind="stable") if len(truth) else ():
        ious = (
            np.nan_to_num(box_iou(found.boxes[index], truth.boxes)) * (truth.class_ids == found.class_ids[index]) * free
        )
        best = ious.argmax(axis=1)
        hits[index] = ious[levels, best] >= _THRESHOLDS
        free[levels, best] &= ~hits[index]
    return hits


def _average(hits: np.ndarray, labelled: int) -> float:
    right = np.cumsum(hits)
    precision = np.maximum.accumulate((right / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(right / labelled, _RECALLS)].mean())
