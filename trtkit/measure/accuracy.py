"""A detector's accuracy (mAP) against ground-truth boxes."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from trtkit.findings import failure
from trtkit.graph.outputs.boxes import box_iou
from trtkit.vision.detect.result import Detections

__all__ = ["mean_average_precision"]

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def mean_average_precision(pairs: Iterable[tuple[Detections, Detections]]) -> float:
    """COCO's mAP50-95, without its rules for crowds and object sizes.

    Args:
        pairs: for each image, the predicted `Detections` and the ground-truth ones.

    Returns:
        Average precision from 0 to 1, averaged over the labelled classes and the IoU thresholds 0.5 to 0.95.

    Raises:
        TrtkitError: `nothing-compared` if there are no ground-truth boxes.

    Example:
        >>> from trtkit.examples import scenes
        >>> from trtkit.measure.accuracy import mean_average_precision
        >>> _, truth = scenes.digit_scene()
        >>> mean_average_precision([(truth, truth)])
        1.0
    """
    images = [(predicted, truth, _true_positives(predicted, truth)) for predicted, truth in pairs]
    if not any(len(truth) for _, truth, _ in images):
        raise failure("nothing-compared", "there are no labelled boxes to score against")
    order = np.argsort(-np.concatenate([predicted.scores for predicted, _, _ in images]), kind="stable")
    classes = np.concatenate([predicted.class_ids for predicted, _, _ in images])[order]
    hits = np.concatenate([hit for _, _, hit in images])[order]
    labelled = np.unique(np.concatenate([truth.class_ids for _, truth, _ in images]), return_counts=True)
    averages = []
    for number, count in zip(*labelled, strict=True):
        averages += [_average_precision(column, count) for column in hits[classes == number].T]
    return float(np.mean(averages))


def _true_positives(predicted: Detections, truth: Detections) -> np.ndarray:
    """For each detection and IoU threshold, whether it matches a labelled box that no better detection matched."""
    hits = np.zeros((len(predicted), len(_THRESHOLDS)), bool)
    free = np.ones((len(_THRESHOLDS), len(truth)), bool)
    levels = np.arange(len(_THRESHOLDS))
    for index in np.argsort(-predicted.scores, kind="stable") if len(truth) else ():
        available = free & (truth.class_ids == predicted.class_ids[index])
        ious = np.nan_to_num(box_iou(predicted.boxes[index], truth.boxes)) * available
        best = ious.argmax(axis=1)
        hits[index] = ious[levels, best] >= _THRESHOLDS
        free[levels, best] &= ~hits[index]
    return hits


def _average_precision(hits: np.ndarray, labelled: int) -> float:
    correct = np.cumsum(hits)
    precision = np.maximum.accumulate((correct / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(correct / labelled, _RECALLS)].mean())
