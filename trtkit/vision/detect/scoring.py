"""How a detector's accuracy is measured."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from trtkit.findings import failure
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.classes import class_number
from trtkit.vision.datasets.config import SUFFIXES, Config, config_in
from trtkit.vision.datasets.dataset import Dataset, Problems
from trtkit.vision.detect.average_precision import SHOWN_CONFIDENCE, BoxScorer, TrueBoxes
from trtkit.vision.detect.coco_labels import CocoDataset, coco_file
from trtkit.vision.detect.result import Detections
from trtkit.vision.detect.yolo_labels import YoloDataset
from trtkit.vision.draw import draw_boxes
from trtkit.vision.images import Frame
from trtkit.vision.scorer import Scorer
from trtkit.vision.task import Scoring

_ZOOM = 1.5  # three pictures share a row, so each is seen shrunk
_ROWS = "rows of x1, y1, x2, y2 in pixels and then the class"


class BoxScoring(Scoring):
    scorer, label_noun = BoxScorer, "box label"
    settings: ClassVar[Mapping[str, Any]] = {"confidence": 0.001, "multi_label": True}  # as Ultralytics validates

    def class_count(self, pipeline: Any) -> int | None:
        return len(pipeline.names) or (None if pipeline.layout.name == "nms-free" else pipeline.layout.classes)

    def dataset(self, data: Path, split: str | None, classes: int | None, progress: Callable[[float], None]) -> Dataset:
        suffix, problems = data.suffix.lower(), Problems()
        if folders.is_folder(data):
            config = config_in(data)
            if not config and not folders.subfolder(data, "labels") and (path := coco_file(data, split, problems)):
                return CocoDataset(path, problems)
            return YoloDataset(config or data, split, classes)
        if suffix in SUFFIXES:
            return YoloDataset(Config(data), split, classes)
        if suffix not in (".json", ".txt"):
            advice = "pass a data.yaml, a COCO JSON file, a .txt list of images or a folder; unpack an archive first"
            raise failure("dataset-invalid", f"`{data.name}` is not a data set for a detector", help=advice)
        if split:
            raise failure("invalid-argument", f"`{data.name}` is one split, so `split` cannot choose another")
        return CocoDataset(data, problems) if suffix == ".json" else YoloDataset(data, None, classes)

    def truth(self, pipeline: Any, label: Any, frame: Frame) -> TrueBoxes:
        if isinstance(label, Detections):
            boxes = label.boxes
            classes = label.labels if len(label.names) and pipeline.names else label.class_ids.tolist()
            classes = label.class_ids.tolist() if list(label.names) == pipeline.names else classes
        else:
            rows = np.asarray(label, object)
            rows = rows.reshape(0, 5) if not rows.size else rows
            if rows.ndim != 2 or rows.shape[1] not in (5, 6):  # 6 has a score before the class, as `from_rows` takes
                raise ValueError(f"a detector's label is `Detections` or {_ROWS}, not of shape {rows.shape}")
            boxes, classes = rows[:, :4].astype(np.float64), rows[:, -1].tolist()
        if not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any() or 0 < boxes.max(initial=0) <= 1:
            raise ValueError(f"its boxes are not {_ROWS}")
        numbers = [class_number(item, pipeline.names, self.class_count(pipeline)) for item in classes]
        return TrueBoxes(boxes, np.array(numbers, np.int64), np.zeros(len(boxes), bool))

    def show_truth(self, truth: Any, image: np.ndarray, scale: float, names: Sequence[str]) -> tuple[np.ndarray, str]:
        objects = Detections(truth.boxes * scale, np.ones(len(truth.boxes)), truth.class_ids, names)[~truth.crowds]
        return draw_boxes(image, objects.boxes, objects.class_ids.tolist(), objects.labels, zoom=_ZOOM), str(objects)

    def show(
        self, result: Any, scorer: Scorer, image: np.ndarray, scale: float, names: Sequence[str]
    ) -> tuple[np.ndarray, str]:
        found = Detections(result.boxes * scale, result.scores, scorer.renumber(result.class_ids), names)
        found = found[found.scores > SHOWN_CONFIDENCE]
        picture = draw_boxes(image, found.boxes, found.class_ids.tolist(), found.labels, found.scores, zoom=_ZOOM)
        return picture, str(found)
