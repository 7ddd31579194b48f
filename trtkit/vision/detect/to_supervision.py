"""`Detections` as those of Roboflow's supervision, which its trackers and annotators take."""

from __future__ import annotations

from typing import Any

import numpy as np

from trtkit.findings import failure
from trtkit.vision.detect import skeleton
from trtkit.vision.detect.outlines import rectangle_corners
from trtkit.vision.detect.result import Detections


def converted(found: Detections) -> Any:
    try:
        import supervision
    except ImportError as problem:
        message, advice = "`to_supervision` needs supervision", "pip install supervision"
        raise failure("package-missing", message, evidence=str(problem), help=advice) from None
    data: dict[str, Any] = {"class_name": np.array(found.labels, str)}  # the keys are those of `supervision.config`
    if found.oriented is not None:
        data["xyxyxyxy"] = rectangle_corners(found.oriented).astype(np.float32)
    if found.keypoints is not None:
        data["keypoints_xy"] = found.keypoints[..., :2].astype(np.float32)
        data["keypoints_confidence"] = found.keypoints[..., 2].astype(np.float32)
        data["keypoints_visible"] = skeleton.visible(found.keypoints)
    return supervision.Detections(
        xyxy=found.boxes.astype(np.float32),
        mask=None if found.masks is None else np.asarray(found.masks),
        confidence=found.scores.astype(np.float32),
        class_id=found.class_ids.astype(int),
        data=data,
    )
