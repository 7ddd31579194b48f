"""A detector's accuracy (mAP) against ground-truth boxes."""

from __future__ import annotations

from collections.abc import Iterable

from trtkit.vision.detect.average_precision import BoxScorer, TrueBoxes
from trtkit.vision.detect.result import Detections

__all__ = ["mean_average_precision"]


def mean_average_precision(pairs: Iterable[tuple[Detections, Detections]]) -> float:
    """COCO's mAP50-95 of boxes in memory, as `trtkit.evaluate` computes it from files.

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
    scorer = BoxScorer()
    for predicted, truth in pairs:
        scorer.add(predicted, TrueBoxes.of(truth))
    return scorer.metrics()["map50_95"]
