"""mAP of masks, keypoints and oriented boxes. Each differs from that of boxes only in what counts as an overlap."""

from __future__ import annotations

import abc
from dataclasses import replace
from typing import ClassVar

import numpy as np

from trtkit.graph.outputs.oriented import gaussians, probiou
from trtkit.vision.detect import run_lengths
from trtkit.vision.detect.average_precision import BoxScorer
from trtkit.vision.detect.outlines import rectangle_corners
from trtkit.vision.detect.result import Detections
from trtkit.vision.detect.true_boxes import Pose, TrueBoxes


class ShapeScorer(BoxScorer):
    """An object that is labelled by its box alone does not count, and nor does a detection of it."""

    lacking = 0  # such objects so far

    @abc.abstractmethod
    def shape_overlaps(self, found: Detections, truth: TrueBoxes) -> np.ndarray:
        """As `overlaps`, for labels that all have their shape."""

    def overlaps(self, found: Detections, truth: TrueBoxes) -> np.ndarray:
        shaped, table = truth.shaped, np.zeros((len(found), len(truth.boxes)))
        if shaped.any():
            table[:, shaped] = self.shape_overlaps(found, truth.only(shaped))
        if not shaped.all():
            table[:, ~shaped] = super().overlaps(found, truth.only(~shaped)) >= 0.5
        return table

    def countable(self, truth: TrueBoxes) -> np.ndarray:
        return truth.shaped & ~truth.crowds

    def add(self, result: Detections, truth: TrueBoxes) -> None:
        super().add(result, truth)
        self.lacking += int(np.count_nonzero(~self.countable(truth) & ~truth.crowds))


class InstanceMaskScorer(ShapeScorer):
    titles: ClassVar[dict[str, str]] = {"mask_map50_95": "mask mAP50-95", "mask_map50": "mask mAP50"}
    image_metric = "mask F1"

    def shape_overlaps(self, found: Detections, truth: TrueBoxes) -> np.ndarray:
        from pycocotools import mask

        assert found.masks is not None
        return mask.iou(run_lengths.from_masks(found.masks), list(truth.shapes), truth.crowds.astype(np.uint8))


class PoseScorer(ShapeScorer):
    """By COCO's object keypoint similarity."""

    titles: ClassVar[dict[str, str]] = {"pose_map50_95": "pose mAP50-95", "pose_map50": "pose mAP50"}
    image_metric = "pose F1"

    def shape_overlaps(self, found: Detections, truth: TrueBoxes) -> np.ndarray:
        assert found.keypoints is not None
        points = found.keypoints[..., :2].astype(np.float64)
        return np.column_stack([_similarity(points, *label) for label in zip(truth.shapes, truth.boxes, strict=True)])

    def countable(self, truth: TrueBoxes) -> np.ndarray:
        countable = super().countable(truth)
        countable[countable] = [pose.labelled.any() for pose in truth.only(countable).shapes]
        return countable


class OrientedScorer(ShapeScorer):
    """By the probabilistic IoU, and under the keys of boxes, as Ultralytics has it."""

    titles: ClassVar[dict[str, str]] = {"map50_95": "oriented mAP50-95", "map50": "oriented mAP50"}
    image_metric = "oriented F1"

    def shape_overlaps(self, found: Detections, truth: TrueBoxes) -> np.ndarray:
        assert found.oriented is not None
        return probiou(gaussians(found.oriented.astype(np.float64))[..., None], gaussians(np.array(truth.shapes)))


class UprightScorer(ShapeScorer):
    """The boxes around oriented ones. These show the angle of a square, which the probabilistic IoU cannot."""

    titles: ClassVar[dict[str, str]] = {"upright_map50_95": "upright mAP50-95", "upright_map50": "upright mAP50"}
    image_metric = "upright F1"

    def shape_overlaps(self, found: Detections, truth: TrueBoxes) -> np.ndarray:
        corners = rectangle_corners(np.array(truth.shapes))
        return BoxScorer.overlaps(self, found, replace(truth, boxes=np.hstack([corners.min(1), corners.max(1)])))


def _similarity(points: np.ndarray, pose: Pose, box: np.ndarray) -> np.ndarray:
    """If no point is labelled, COCO measures how far they lie outside the box, grown by its own size on each side."""
    labelled = pose.labelled.any()
    offsets = points - (pose.points if labelled else points.clip(2 * box[:2] - box[2:], 2 * box[2:] - box[:2]))
    each = np.exp(-np.square(offsets).sum(axis=2) / np.square(2 * pose.sigmas) / (pose.area + np.spacing(1)) / 2)
    return each[:, pose.labelled | ~labelled].mean(axis=1)
