"""From a segmentation network's scores to a mask, and how well two masks agree."""

from __future__ import annotations

import math

import numpy as np

from trtkit.findings import failure

MAX_CLASSES = 256


def are_probabilities(scores: np.ndarray) -> bool:
    """Logits almost never stay within 0..1 over varied input."""
    return bool(scores.min() >= 0 and scores.max() <= 1)


def cut_for(threshold: float, probabilities: bool) -> float:
    """The score above which a pixel's probability is over `threshold`. This saves a sigmoid per pixel."""
    if not 0 <= threshold <= 1:
        raise failure("invalid-argument", f"threshold is a probability, from 0 to 1, not {threshold!r}")
    if probabilities:
        return threshold
    return math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else math.copysign(math.inf, threshold - 0.5)


def labels(scores: np.ndarray, cut: float) -> np.ndarray:
    """For (classes, height, width) scores: 1 above `cut` if there is one channel, or else the best. NaN never wins."""
    if len(scores) == 1:
        return (scores[0].astype(np.float32, copy=False) > np.float32(cut)).view(np.uint8)
    return np.fmax(scores, -np.inf).argmax(axis=0).astype(np.uint8)


def overlaps(reference: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """For each class, its pixel count in the intersection, in the reference and in the candidate."""
    sides = (reference[reference == candidate], reference, candidate)
    return np.stack([np.bincount(side.ravel(), minlength=MAX_CLASSES) for side in sides])


def dice_and_iou(counts: np.ndarray) -> tuple[float, float]:
    """Means over the foreground classes that either mask has. Two empty masks agree fully."""
    both, total = counts[0, 1:], counts[1, 1:] + counts[2, 1:]
    both, total = both[total > 0], total[total > 0]
    return (float(np.mean(2 * both / total)), float(np.mean(both / (total - both)))) if total.size else (1.0, 1.0)
