"""`Layout`: where a detector's outputs hold their boxes, scores and classes, and what else each detection has."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from trtkit.graph.tensors import Shape

DESCRIPTIONS = {
    "raw": "[batch, 4 + classes, candidates], as in YOLOv8, 11, 12 and 26",
    "raw-transposed": "[batch, candidates, 4 + classes]",
    "objectness": "[batch, candidates, 5 + classes], as in YOLOv4, v5 and v7",
    "nms-free": "[batch, detections, 6] of corners, score and class, as in YOLO26 and exports with NMS inside",
    "boxes-scores": "corners [batch, candidates, 1, 4] beside scores [batch, candidates, classes], as in YOLOv4",
    "rt-detr": "[batch, queries, 6] of centre and size as fractions, score and class, as in Ultralytics' RT-DETR",
    "rt-detr-scores": "[batch, queries, 4 + classes] with centre and size as fractions, as in its older exports",
    "detr": "boxes [batch, queries, 4] beside logits [batch, queries, classes + 1] for a softmax, as in DETR",
    "detr-sigmoid": "the same with a sigmoid for each class, as in transformers' RT-DETR and Deformable DETR",
    "efficient-nms": "a count, corners, scores and classes as four outputs, as from TensorRT's NMS plugins",
}
HEADS = {"detect": "boxes", "segment": "masks", "pose": "pose", "obb": "obb"}  # by Ultralytics' name for the task
QUERY_LAYOUTS = ("rt-detr", "rt-detr-scores", "detr", "detr-sigmoid")


@dataclass(frozen=True)
class Layout:
    """`boxes` and `scores` name outputs, usually the same one. `scale` turns box numbers into input pixels.

    `extras` counts the columns that end each candidate's row. `head` says what they are: coefficients of the output
    `prototypes` for "masks", `keypoints` as (points, values) for "pose", or an angle for "obb".
    `labels` and `count` name the outputs of classes and of the number of rows in use, where there are such.
    """

    name: str
    boxes: str
    scores: str
    candidates: int
    classes: int
    scale: tuple[int, int] = (1, 1)
    extras: int = 0
    head: str = "boxes"
    prototypes: str = ""
    keypoints: tuple[int, int] = (0, 0)
    labels: str = ""
    count: str = ""

    @property
    def first_score(self) -> int:
        return 0 if self.boxes != self.scores else 5 if self.name == "objectness" else 4

    @property
    def corners(self) -> bool:
        """Boxes are x1, y1, x2, y2, and not centre and size."""
        return self.name in ("nms-free", "boxes-scores", "efficient-nms") and self.head != "obb"

    @property
    def labelled(self) -> bool:
        """Each row has one score and a class number, so `classes` says nothing."""
        return self.name in ("nms-free", "rt-detr", "efficient-nms")

    @property
    def needs_nms(self) -> bool:
        return not self.labelled and self.name not in QUERY_LAYOUTS

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs that boxes are made from."""
        return tuple(dict.fromkeys(filter(None, (self.boxes, self.scores, self.labels, self.count))))

    def resized(self, boxes_shape: Shape) -> Layout:
        """The same layout for a run whose input size gave another number of candidates."""
        return replace(self, candidates=boxes_shape[2 if self.name == "raw" else 1])

    def rows(self, output: np.ndarray) -> np.ndarray:
        """One image's part of an output, with a row for each candidate."""
        return output.T if self.name == "raw" else output.reshape(self.candidates, -1)

    def score_columns(self, output: np.ndarray) -> np.ndarray:
        """The columns of one image's scores, or logits: objectness, if there is any, and then the classes."""
        rows, first = self.rows(output), min(self.first_score, 4)
        return rows[:, first : first + 1 if self.labelled else rows.shape[1] - self.extras]

    def extra_columns(self, output: np.ndarray) -> np.ndarray:
        rows = self.rows(output)
        return rows[:, rows.shape[1] - self.extras :]

    def class_scores(self, output: np.ndarray) -> np.ndarray:
        """One image's score for each candidate and class, in float32."""
        scores = self.score_columns(output).astype(np.float32, copy=False)
        with np.errstate(all="ignore"):
            if self.name == "detr":  # the last logit is for "no object"
                powers = np.exp(scores - scores.max(axis=1, keepdims=True))
                return powers[:, :-1] / powers.sum(axis=1, keepdims=True)
            if self.name == "detr-sigmoid":
                return 1 / (1 + np.exp(-scores))
        return scores[:, :1] * scores[:, 1:] if self.name == "objectness" else scores
