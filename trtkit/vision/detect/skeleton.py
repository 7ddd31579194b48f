"""COCO's 17 keypoints of a person, and which keypoints of any pose are shown."""

from __future__ import annotations

import numpy as np

from trtkit.vision.detect.result import Detections
from trtkit.vision.draw import Colour, class_colour

Point = tuple[float, float]

MIN_SCORE = 0.5  # a keypoint that scores less is taken to be out of sight
_PAIRED = "eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
NAMES = ("nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")))
MIRRORED = (0, *(number + step for number in range(1, len(NAMES), 2) for step in (1, 0)))
LIMBS = (
    *((15, 13), (13, 11), (16, 14), (14, 12), (11, 12), (5, 11), (6, 12), (5, 6), (5, 7), (6, 8)),
    *((7, 9), (8, 10), (1, 2), (0, 1), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6)),
)
_MIDDLE, _LEFT, _RIGHT = (255, 240, 130), (255, 140, 40), (60, 190, 255)
_COLOURS = (_MIDDLE, *(_LEFT, _RIGHT) * len(_PAIRED))


def visible(keypoints: np.ndarray) -> np.ndarray:
    """For (..., 3) keypoints, whether each has a place and a high enough score."""
    return (keypoints[..., 2] >= MIN_SCORE) & np.isfinite(keypoints[..., :2]).all(axis=-1)


def marks(
    detections: Detections, size: tuple[float, float]
) -> tuple[list[tuple[Point, Colour]], list[tuple[Point, Point, Colour]]]:
    """The points and limbs to draw on an image of `size`, worst detection first. Only 17 keypoints have limbs."""
    points: list[tuple[Point, Colour]] = []
    limbs: list[tuple[Point, Point, Colour]] = []
    if (keypoints := detections.keypoints) is None:
        return points, limbs
    near = (np.abs(keypoints[..., :2]) <= 2 * max(size)).all(axis=-1)
    poses = zip(keypoints.tolist(), (visible(keypoints) & near).tolist(), detections.class_ids.tolist(), strict=True)
    for pose, shown, number in reversed(list(poses)):
        is_person = len(pose) == len(NAMES)
        colours = _COLOURS if is_person else [class_colour(number)] * len(pose)
        places = [(x, y) for x, y, _ in pose]
        points += [(place, colour) for place, colour, seen in zip(places, colours, shown, strict=True) if seen]
        limbs += [
            (places[start], places[end], colours[start] if colours[start] == colours[end] else _MIDDLE)
            for start, end in (LIMBS if is_person else ())
            if shown[start] and shown[end]
        ]
    return points, limbs
