"""`Detections` of each head, made by hand, for an image of 200 x 300 pixels."""

import numpy as np

from trtkit import Detections, Masks
from trtkit.vision.detect.outlines import rectangle_corners

SIZE = 200, 300
NAMES = ["cat", "dog", "<b>owl</b>"]
HEADS = ("boxes", "masks", "pose", "obb")


def made(head, **fields):
    """Two detections. The first mask has a hole, the second has two parts, and each pose hides its last keypoint."""
    boxes = np.float32([[20, 40, 120, 180], [160, 60, 280, 160]])
    if head == "masks":
        masks = np.zeros((2, *SIZE), bool)
        masks[0, 50:170, 30:110] = masks[1, 70:150, 170:200] = masks[1, 70:150, 240:270] = True
        masks[0, 100:110, 60:70] = False
        fields["masks"] = Masks.from_array(masks)
    if head == "pose":
        places = np.column_stack([np.where(np.arange(17) % 2, 0.8, 0.2), np.linspace(0.2, 0.9, 17)])
        points = boxes[:, None, :2] + places * (boxes[:, 2:] - boxes[:, :2])[:, None]
        fields["keypoints"] = np.dstack([points, np.tile([0.9] * 16 + [0.1], (2, 1))]).astype(np.float32)
    if head == "obb":
        fields["oriented"] = np.float32([[80, 110, 120, 40, np.pi / 4], [220, 110, 100, 30, 2]])
        corners = rectangle_corners(fields["oriented"])
        boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return Detections(boxes, np.float32([0.9, 0.6]), np.array([0, 2]), **{"names": NAMES, "size": SIZE} | fields)
