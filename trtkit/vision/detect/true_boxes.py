"""One image's labels for a detector: boxes, and the mask, pose or oriented box that its head is scored on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtkit.vision.detect import run_lengths
from trtkit.vision.detect.masks import Masks
from trtkit.vision.detect.result import Detections

_COCO_SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
_SHARE_OF_BOX = 0.53  # that a person covers in COCO; Ultralytics takes it for any object whose area is not known


@dataclass(frozen=True, eq=False, slots=True)
class TrueBoxes:
    """(n, 4) corners in the image's upright pixels, their classes, and which of them mark crowds.

    For a head that gives more than boxes, `shapes` has an entry for each: a run-length mask, a `Pose`, or an oriented
    box as in `Detections`. It is None where the label has none.
    """

    boxes: np.ndarray
    class_ids: np.ndarray
    crowds: np.ndarray
    shapes: Sequence[Any] = ()

    @classmethod
    def of(cls, detections: Detections, shapes: Sequence[Any] = ()) -> TrueBoxes:
        return cls(detections.boxes, detections.class_ids, np.zeros(len(detections), bool), shapes)

    @property
    def shaped(self) -> np.ndarray:
        """For each object, whether it has an entry in `shapes`."""
        return np.array([shape is not None for shape in self.shapes] or [False] * len(self.boxes), bool)

    def only(self, chosen: np.ndarray) -> TrueBoxes:
        shapes = [shape for shape, keep in zip(self.shapes, chosen, strict=False) if keep]
        return TrueBoxes(self.boxes[chosen], self.class_ids[chosen], self.crowds[chosen], shapes)


@dataclass(frozen=True, eq=False, slots=True)
class Pose:
    """`points` of x and y, which of them are `labelled`, the object's `area` in pixels, and each point's sigma."""

    points: np.ndarray
    labelled: np.ndarray
    area: float
    sigmas: np.ndarray


@dataclass(frozen=True)
class Head:
    """What labels are read for: a `Detector`'s `head`, and the number of `points` of a pose."""

    name: str = "boxes"
    points: int = 0
    sigmas: tuple[float, ...] = ()  # how far each point may stray, if the data says

    def outlined(self, polygons: Sequence[np.ndarray], size: tuple[int, int]) -> Any:
        """The shape of an object that is labelled with these polygons, in pixels."""
        if polygons and self.name == "masks":
            return run_lengths.from_polygons(polygons, size)
        return smallest_rectangle(np.concatenate(polygons)) if polygons and self.name == "obb" else None

    def posed(self, points: np.ndarray, labelled: np.ndarray, box: np.ndarray, area: float = 0) -> Pose:
        """The shape of an object with these keypoints, in pixels."""
        usual = _COCO_SIGMAS if self.points == len(_COCO_SIGMAS) else np.ones(self.points) / self.points
        area = area if area > 0 else _SHARE_OF_BOX * float(np.prod(box[2:] - box[:2]))
        return Pose(points, labelled, area, np.array(self.sigmas or usual))

    def shapes(self, label: Detections, size: tuple[int, int]) -> Sequence[Any]:
        """Those of a label in memory. A keypoint with a score of 0 is not labelled. Raises `ValueError`."""
        if self.name == "masks" and label.masks is not None:
            masks = label.masks if isinstance(label.masks, Masks) else Masks.from_array(np.asarray(label.masks))
            if tuple(masks.size) != size:
                raise ValueError(f"its masks have the size {masks.size}, and its image {size}")
            return run_lengths.from_masks(masks)
        if self.name == "pose" and label.keypoints is not None:
            points = np.asarray(label.keypoints, np.float64)
            if points.shape[1:] != (self.points, 3):
                raise ValueError(f"its keypoints have the shape {points.shape}, not (n, {self.points}, 3)")
            if not np.isfinite(points[points[..., 2] != 0]).all():
                raise ValueError("its keypoints are not all numbers")
            return [self.posed(one[:, :2], one[:, 2] > 0, box) for one, box in zip(points, label.boxes, strict=True)]
        if self.name == "obb" and label.oriented is not None:
            rows = np.asarray(label.oriented, np.float64)
            if rows.shape[1:] != (5,) or not np.isfinite(rows).all() or (rows[:, 2:4] < 0).any():
                raise ValueError("its oriented boxes are not rows of centre x, centre y, width, height and angle")
            return list(rows)
        return ()


def smallest_rectangle(points: np.ndarray) -> np.ndarray:
    """The oriented box of least area around points. One of its sides lies on their convex hull."""
    ordered = np.unique(points[:, 0] + 1j * points[:, 1]).tolist()
    hull = np.array(_half_hull(ordered) + _half_hull(ordered[::-1]) or ordered)
    angles = np.angle(np.roll(hull, -1) - hull)
    turned = hull * np.exp(-1j * angles)[:, None]
    widths, heights = np.ptp(turned.real, axis=1), np.ptp(turned.imag, axis=1)
    best = np.argmin(widths * heights)
    middle = complex(turned[best].real.min() + widths[best] / 2, turned[best].imag.min() + heights[best] / 2)
    centre = middle * np.exp(1j * angles[best])
    return np.array([centre.real, centre.imag, widths[best], heights[best], angles[best]])


def _half_hull(ordered: list[complex]) -> list[complex]:
    chain: list[complex] = []
    for point in ordered:
        while len(chain) > 1 and ((chain[-1] - chain[-2]).conjugate() * (point - chain[-2])).imag <= 0:
            chain.pop()
        chain.append(point)
    return chain[:-1]
