"""The overlap of oriented boxes, and their NMS. The NumPy reference of that part of `vision/kernels/detect.cu`."""

from __future__ import annotations

import numpy as np

_TINY = np.float32(1e-7)


def gaussians(boxes: np.ndarray) -> np.ndarray:
    """Rows of centre, size and angle as five rows: x, y, and the covariance's xx, yy and xy."""
    x, y, width, height, angle = boxes.T
    along, across, cosine, sine = width * width / 12, height * height / 12, np.cos(angle), np.sin(angle)
    xx, yy = along * cosine**2 + across * sine**2, along * sine**2 + across * cosine**2
    return np.stack([x, y, xx, yy, (along - across) * cosine * sine])


def probiou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One minus the Hellinger distance between `gaussians`, which stands in for IoU. The arguments broadcast."""
    dx, dy = first[0] - second[0], first[1] - second[1]
    xx, yy, xy = (first[part] + second[part] for part in (2, 3, 4))
    own, other = (np.maximum(side[2] * side[3] - side[4] * side[4], 0) for side in (first, second))
    joint = xx * yy - xy * xy
    with np.errstate(all="ignore"):
        apart = (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / (4 * (joint + _TINY))
        unlike = np.log(joint / (4 * np.sqrt(own * other) + _TINY) + _TINY) / 2
        return 1 - np.sqrt(1 - np.exp(-np.clip(apart + unlike, _TINY, 100)) + _TINY)


def survivors(boxes: np.ndarray, groups: np.ndarray, iou: float, limit: int) -> list[int]:
    """Of boxes that come best first, those that no better one of their group overlaps.

    A box that was dropped still drops others. That is Ultralytics' rule for oriented boxes, and not greedy NMS.
    """
    shapes, kept = gaussians(boxes), []
    for index in range(len(boxes)):
        better = shapes[:, :index][:, groups[:index] == groups[index]]
        if not (probiou(better, shapes[:, index]) > np.float32(iou)).any():
            kept.append(index)
            if len(kept) == limit:
                break
    return kept
