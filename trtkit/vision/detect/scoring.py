"""How a detector's accuracy is measured."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from trtkit.findings import Finding, error, failure, note, warning
from trtkit.findings.terminal import plural
from trtkit.graph.outputs.boxes import centres_and_sizes
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.classes import class_number
from trtkit.vision.datasets.config import SUFFIXES, Config, config_in
from trtkit.vision.datasets.dataset import Dataset, Problems
from trtkit.vision.detect import head_scorers, run_lengths
from trtkit.vision.detect.average_precision import SHOWN_CONFIDENCE, BoxScorer
from trtkit.vision.detect.coco_labels import CocoDataset, coco_file
from trtkit.vision.detect.drawing import draw
from trtkit.vision.detect.result import Detections
from trtkit.vision.detect.true_boxes import Head, TrueBoxes
from trtkit.vision.detect.yolo_labels import YoloDataset
from trtkit.vision.images import Frame
from trtkit.vision.scorer import Scorer
from trtkit.vision.task import Scoring

_ZOOM = 1.5  # three pictures share a row, so each is seen shrunk
_ROWS = "rows of x1, y1, x2, y2 in pixels and then the class"
_SCORERS: dict[str, tuple[type[Scorer], ...]] = {
    "boxes": (BoxScorer,),
    "masks": (BoxScorer, head_scorers.InstanceMaskScorer),
    "pose": (BoxScorer, head_scorers.PoseScorer),
    "obb": (head_scorers.OrientedScorer, head_scorers.UprightScorer, BoxScorer),  # the last for labels without angles
}
_NOUNS = {"boxes": "only boxes", "masks": "masks", "pose": "keypoints", "obb": "angles"}
_LABELS = {
    "masks": "polygons in YOLO labels, `segmentation` in COCO JSON",
    "pose": "YOLO labels with `kpt_shape` in data.yaml, `keypoints` in COCO JSON",
    "obb": "four corners in YOLO labels, polygons in COCO JSON",
}


@dataclass(frozen=True)
class BoxScoring(Scoring):
    """`heads` has that of each model. More than boxes is scored only if they are all alike."""

    heads: tuple[Head, ...] = (Head(),)

    scorer, label_noun = BoxScorer, "box label"
    settings: ClassVar[Mapping[str, Any]] = {"confidence": 0.001, "multi_label": True}  # as Ultralytics validates

    @property
    def head(self) -> Head:
        return self.heads[0] if len(set(self.heads)) == 1 else Head()

    def suited_to(self, pipelines: Sequence[Any]) -> Scoring:
        heads = (Head(one.head, one.layout.keypoints[0] if one.head == "pose" else 0) for one in pipelines)
        return BoxScoring(tuple(heads))

    def scorers(self, to_label: np.ndarray | None = None) -> list[Scorer]:
        return [scorer(to_label) for scorer in _SCORERS[self.head.name]]

    def unscored(self, scorers: Sequence[Scorer], *, gated: bool = False) -> Iterator[Finding]:
        if len(set(self.heads)) > 1:
            kinds = (f"{head.points or ''} {_NOUNS[head.name]}".strip() for head in self.heads)
            yield (error if gated and self.heads[0] != Head() else warning)(
                "head-not-scored",
                "the models have different heads, so only their boxes were scored",
                evidence=f"in order, they give {', '.join(kinds)}",
                help="if a model's head was not recognised, name it with `--head`",
            )
        if self.head.name == "boxes":
            return
        shapes = next((scorer for scorer in scorers if isinstance(scorer, head_scorers.ShapeScorer)), None)
        noun = _NOUNS[self.head.name]
        if shapes is None:
            message = f"the labels have no {noun} for this model, so its {noun} were not scored, only its boxes"
            advice = f"give labels that have them: {_LABELS[self.head.name]}, or `Detections` in memory"
            yield warning("head-not-scored", message, help=advice)
        elif shapes.lacking:
            total = plural(shapes.lacking + sum(shapes.labelled().values()), "labelled object")
            message = f"{shapes.title} leaves out {shapes.lacking:,} of {total}, for lack of {noun}"
            yield (note if self.head.name == "pose" else warning)("head-not-scored", message)  # usual in COCO's poses

    def summary(self, scorers: Sequence[Scorer]) -> str:
        if self.head.name == "boxes":
            return super().summary(scorers)
        scores = " and ".join(f"{scorer.title} {scorer.metrics()[scorer.key]:.4f}" for scorer in scorers)
        missed = "" if len(scorers) > 1 else f" ({_NOUNS[self.head.name]} not scored)"
        return f"against the labels, {scores}{missed}"

    def class_count(self, pipeline: Any) -> int | None:
        return len(pipeline.names) or (None if pipeline.layout.labelled else pipeline.layout.classes)

    def dataset(self, data: Path, split: str | None, classes: int | None, progress: Callable[[float], None]) -> Dataset:
        suffix, problems, head = data.suffix.lower(), Problems(), self.head
        if folders.is_folder(data):
            config = config_in(data)
            yolo = config or folders.subfolder(data, "labels")
            if not yolo and (path := coco_file(data, split, problems, head)):
                return CocoDataset(path, problems, head)
            return YoloDataset(config or data, split, classes, head)
        if suffix in SUFFIXES:
            return YoloDataset(Config(data), split, classes, head)
        if suffix not in (".json", ".txt"):
            advice = "pass a data.yaml, a COCO JSON file, a .txt list of images or a folder; unpack an archive first"
            raise failure("dataset-invalid", f"`{data.name}` is not a data set for a detector", help=advice)
        if split:
            raise failure("invalid-argument", f"`{data.name}` is one split, so `split` cannot choose another")
        return CocoDataset(data, problems, head) if suffix == ".json" else YoloDataset(data, None, classes, head)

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
        shapes = self.head.shapes(label, frame.size) if isinstance(label, Detections) else ()
        return TrueBoxes(boxes, np.array(numbers, np.int64), np.zeros(len(boxes), bool), shapes)

    def show_truth(self, truth: Any, image: np.ndarray, scale: float, names: Sequence[str]) -> tuple[np.ndarray, str]:
        truth = truth.only(~truth.crowds)
        objects = Detections(truth.boxes, np.ones(len(truth.boxes)), truth.class_ids, names, **self._drawable(truth))
        return draw(objects, image, scale=scale, zoom=_ZOOM, scores=False), str(objects)

    def show(
        self, result: Any, scorer: Scorer, image: np.ndarray, scale: float, names: Sequence[str]
    ) -> tuple[np.ndarray, str]:
        found = replace(result, class_ids=scorer.renumber(result.class_ids), names=names)
        found = found[found.scores > SHOWN_CONFIDENCE]
        return draw(found, image, scale=scale, zoom=_ZOOM), str(found)

    def _drawable(self, truth: TrueBoxes) -> dict[str, Any]:
        """The shapes as a field of `Detections`. An object without one shows as its box."""
        present = np.flatnonzero(truth.shaped).tolist()
        if not present:
            return {}
        if self.head.name == "masks":
            return {"masks": run_lengths.to_masks(truth.shapes, tuple(truth.shapes[present[0]]["size"]))}
        if self.head.name == "pose":
            points = np.zeros((len(truth.boxes), self.head.points, 3))
            points[present] = [np.column_stack([pose.points, pose.labelled]) for pose in filter(None, truth.shapes)]
            return {"keypoints": points}
        oriented = np.column_stack([centres_and_sizes(truth.boxes), np.zeros(len(truth.boxes))])
        oriented[present] = [truth.shapes[index] for index in present]
        return {"oriented": oriented}
