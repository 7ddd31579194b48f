"""The `segmentation` and `keypoints` of a COCO annotation."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from trtkit.vision.datasets.orientation import turned_mask, turned_points
from trtkit.vision.detect import run_lengths
from trtkit.vision.detect.true_boxes import Head, Pose

_OUTLINES = {"segmentation", "counts", "size"}
KEYS = {"boxes": set(), "masks": _OUTLINES, "obb": _OUTLINES, "pose": {"keypoints", "area"}}  # that each head reads

Flips = tuple[bool, bool] | None  # from `quarter_turn`, if the labels are for the photo on its side


class OtherPoints(Exception):
    """The annotation has keypoints, but not as many as the model."""


def packed(key: str, value: Any) -> Any:
    """Lists of numbers as arrays, which take a quarter of the memory. Whatever else is left for `shape` to judge."""
    if key in ("segmentation", "keypoints", "counts", "size") and isinstance(value, list) and value:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if key != "segmentation":
                return np.array(value, np.float64).ravel()
            parts = value if isinstance(value[0], list) else [value]  # some tools leave out the outer list
            return tuple(np.array(part, np.float64).ravel() for part in parts)
    return value


def shape(annotation: dict[str, Any], head: Head, box: np.ndarray, size: tuple[int, int], flips: Flips) -> Any:
    """An entry of `TrueBoxes.shapes`, for an upright image of `size`. Raises `ValueError` or `OtherPoints`."""
    if head.name == "pose":
        return _pose(annotation, head, box, size, flips)
    outline = annotation.get("segmentation")
    if isinstance(outline, dict) and outline:
        return _run_lengths(outline, size, flips) if head.name == "masks" else None
    if not outline:
        return None
    if not isinstance(outline, tuple) or any(len(part) % 2 for part in outline):
        raise ValueError("`segmentation` is neither run lengths nor lists of x and y")
    polygons = [_upright(part.reshape(-1, 2), "segmentation", size, flips) for part in outline if len(part) > 4]
    if polygons and max(polygon.max() for polygon in polygons) <= 1 < box.max() / 4:
        raise ValueError("`segmentation` has fractions of the image, but COCO's is in pixels")
    return head.outlined(polygons, size)


def _run_lengths(outline: dict[str, Any], size: tuple[int, int], flips: Flips) -> run_lengths.Rle:
    stored = size[::-1] if flips else size
    if not np.array_equal(stated := outline.get("size", ()), stored):
        sides = f"[{stated[0]:g}, {stated[1]:g}]" if isinstance(stated, np.ndarray) and len(stated) == 2 else stated
        raise ValueError(f"`segmentation` has the `size` {sides}, and not the height and width, {list(stored)}")
    counts = outline.get("counts")
    rle = run_lengths.from_counts(counts.tolist() if isinstance(counts, np.ndarray) else counts, stored)
    return run_lengths.from_crop(turned_mask(run_lengths.expanded(rle), flips), 0, 0, size) if flips else rle


def _pose(annotation: dict[str, Any], head: Head, box: np.ndarray, size: tuple[int, int], flips: Flips) -> Pose | None:
    values, area = annotation.get("keypoints"), annotation.get("area") or 0
    if not isinstance(values, np.ndarray) and not values:
        return None
    if not isinstance(values, np.ndarray) or len(values) % 3 or not (values[2::3] >= 0).all():
        raise ValueError("`keypoints` is not x, y and a visibility for each point")
    if len(values) != 3 * head.points:
        raise OtherPoints(f"it has {len(values) // 3}, and the model {head.points}")
    try:
        area = float(area)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"`area` is {str(area)[:60]}, and not a number") from None
    labelled = values[2::3] > 0
    points = np.where(labelled[:, None], values.reshape(-1, 3)[:, :2], 0)
    if 0 < points.max() <= 1 < box.max() / 4:
        raise ValueError("`keypoints` has fractions of the image, but COCO's are in pixels")
    return head.posed(_upright(points, "keypoints", size, flips), labelled, box, area)


def _upright(points: np.ndarray, key: str, size: tuple[int, int], flips: Flips) -> np.ndarray:
    if not (np.abs(points) <= 2 * max(size)).all():
        raise ValueError(f"`{key}` has a point that is no number, or far outside the image")
    return turned_points(points, flips, size) if flips else points
