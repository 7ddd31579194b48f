"""How far `Detector`'s results are from Ultralytics'."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import trtkit
from trtkit.graph.outputs.boxes import box_iou
from trtkit.vision.images import read_image

_SAME_OBJECT = 0.5  # IoU


@dataclass
class Agreement:
    """For each pair, the largest error in the image's pixels. An oriented box counts by its four corners."""

    boxes: list[float] = field(default_factory=list)
    keypoints: list[float] = field(default_factory=list)
    mask_ious: list[float] = field(default_factory=list)
    missing: int = 0
    extra: int = 0

    def add(self, theirs: Any, ours: trtkit.Detections) -> None:
        boxes = (theirs.boxes if theirs.obb is None else theirs.obb).cpu().numpy()
        corners = boxes.xyxy if theirs.obb is not None else boxes.xyxy.clip(0, theirs.orig_shape[::-1] * 2)
        free = np.ones(len(ours), bool)
        for index, (box, number) in enumerate(zip(corners, boxes.cls, strict=True)):
            overlaps = np.where((ours.boxes == box).all(axis=1), 1, np.nan_to_num(box_iou(box, ours.boxes)))
            overlaps *= free & (ours.class_ids == number)
            if overlaps.max(initial=0) < _SAME_OBJECT:
                self.missing += 1
                continue
            free[partner := int(overlaps.argmax())] = False
            if theirs.obb is None:
                self.boxes.append(float(np.abs(ours.boxes[partner] - box).max()))
            else:
                self.boxes.append(float(np.abs((ours.polygons or [])[partner] - boxes.xyxyxyxy[index]).max()))
            if ours.keypoints is not None:
                points = theirs.keypoints.data[index].cpu().numpy()
                self.keypoints.append(float(np.abs(ours.keypoints[partner, :, :2] - points[:, :2]).max()))
            if ours.masks is not None:
                mask, other = theirs.masks.data[index].cpu().numpy() > 0, ours.masks[partner]
                self.mask_ious.append(float((mask & other).sum() / (mask | other).sum()))
        self.extra += int(free.sum())


def measure(onnx: Path, model: Path, photos: Sequence[Path], confidence: float = 0.25) -> Agreement:
    """Ultralytics is asked for masks at the image's size, and both get the same decoded pixels."""
    import ultralytics

    agreement = Agreement()
    with trtkit.Detector(model, confidence=confidence) as detector:
        kind = ultralytics.RTDETR if detector.layout.name.startswith("rt-detr") else ultralytics.YOLO
        peer = kind(str(onnx))
        for image in map(read_image, photos):
            options = {"imgsz": detector.size, "conf": confidence, "retina_masks": True}
            agreement.add(peer(image, device="cpu", verbose=False, **options)[0], detector(image))
    return agreement
