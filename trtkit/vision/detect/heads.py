"""The heads that `Detector` decodes: what each adds to a row of results, and to `Detections`.

A row has x1, y1, x2, y2, score and class, and then the head's own columns. `kernels/detect.cu` writes the same rows.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from trtkit.graph.outputs.boxes import centres_and_sizes
from trtkit.graph.outputs.layout_table import Layout
from trtkit.vision.preprocess import Placement


class Boxes:
    kernel_kind: ClassVar[int] = 0  # its value of `Extras` in `kernels/head.cuh`

    def row_width(self, layout: Layout) -> int:
        return 6

    def to_image(self, rows: np.ndarray, layout: Layout, placement: Placement) -> np.ndarray:
        """From the rows of `select_boxes`, which are in input pixels."""
        return np.hstack([placement.to_image(rows[:, :4]), rows[:, 4:6]])

    def fields(self, rows: np.ndarray, layout: Layout) -> dict[str, Any]:
        """The attributes of `Detections` that this head fills from its rows."""
        return {}


class InstanceMasks(Boxes):
    """The masks themselves do not fit in rows: see `instances.py`."""

    kernel_kind = 1


class Pose(Boxes):
    kernel_kind = 2

    def row_width(self, layout: Layout) -> int:
        return 6 + 3 * layout.keypoints[0]

    def to_image(self, rows: np.ndarray, layout: Layout, placement: Placement) -> np.ndarray:
        count, values = layout.keypoints
        points = np.ones((len(rows), count, 3), np.float32)
        points[..., :values] = rows[:, 6:].reshape(len(rows), count, values)
        places = np.tile(points[..., :2] * np.array(layout.scale, np.float32), 2)
        points[..., :2] = np.nan_to_num(placement.to_image(places)[..., :2])
        return np.hstack([super().to_image(rows, layout, placement), points.reshape(len(rows), 3 * count)])

    def fields(self, rows: np.ndarray, layout: Layout) -> dict[str, Any]:
        return {"keypoints": rows[:, 6:].reshape(len(rows), layout.keypoints[0], 3)}


class OrientedBoxes(Boxes):
    kernel_kind = 3

    def row_width(self, layout: Layout) -> int:
        return 11

    def to_image(self, rows: np.ndarray, layout: Layout, placement: Placement) -> np.ndarray:
        """A stretch changes a box's angle too. Its first side keeps its direction, and both keep their lengths."""
        (x, y, width, height), angle = centres_and_sizes(rows).T, rows[:, 6]
        (gain_x, gain_y), cosine, sine = np.array(placement.gain, np.float32), np.cos(angle), np.sin(angle)
        x, y = (x - placement.left) / gain_x, (y - placement.top) / gain_y
        along_x, along_y = cosine / gain_x, sine / gain_y
        width, height = width * np.hypot(along_x, along_y), height * np.hypot(sine / gain_x, cosine / gain_y)
        angle = angle + np.arctan2(cosine * along_y - sine * along_x, cosine * along_x + sine * along_y)
        reach_x = (np.abs(width * np.cos(angle)) + np.abs(height * np.sin(angle))) / 2
        reach_y = (np.abs(width * np.sin(angle)) + np.abs(height * np.cos(angle))) / 2
        corners = x - reach_x, y - reach_y, x + reach_x, y + reach_y
        return np.column_stack([*corners, rows[:, 4:6], x, y, width, height, angle])

    def fields(self, rows: np.ndarray, layout: Layout) -> dict[str, Any]:
        return {"oriented": rows[:, 6:]}


HEADS = {"boxes": Boxes(), "masks": InstanceMasks(), "pose": Pose(), "obb": OrientedBoxes()}
