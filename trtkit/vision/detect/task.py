"""Detection, for the task registry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from trtkit.graph.outputs.box_metric import MatchedBoxes
from trtkit.graph.tensors import TensorSpec
from trtkit.vision.detect.detector import DEFAULT_SIZE, Detector
from trtkit.vision.inputs import ImageInput
from trtkit.vision.preprocess import PADDING, Placement, place
from trtkit.vision.task import Size, Task


class DetectTask(Task):
    pipeline, metric, padding = Detector, MatchedBoxes, PADDING
    input_options: ClassVar[Mapping[str, Any]] = {"channels": (3,), "code": "yolo-layout-unknown"}

    def recognises(self, image: TensorSpec, outputs: Sequence[TensorSpec], metadata: Mapping[str, Any]) -> bool:
        return metadata.get("task") == "detect"

    def placements(self, image_input: ImageInput, image: Size, max_side: int | None) -> list[tuple[Placement, Size]]:
        size = image_input.size(None, DEFAULT_SIZE)
        return [(place(image, size), size)]


TASK = DetectTask()
