"""Classification, for the task registry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.findings import failure
from trtkit.graph.outputs.metrics import TopOne
from trtkit.graph.tensors import TensorSpec, is_float
from trtkit.vision.classify.classifier import USUAL_SIZE, Classifier
from trtkit.vision.images import Frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.preprocess import Placement, stretch
from trtkit.vision.task import Size, Task


class Classify(Task):
    pipeline, metric = Classifier, TopOne

    def recognises(self, image: TensorSpec, outputs: Sequence[TensorSpec], metadata: Mapping[str, Any]) -> bool:
        scores = len(outputs) == 1 and len(outputs[0].shape or ()) == 2 and is_float(outputs[0].dtype)
        return scores and metadata.get("task") in (None, "classify")

    def placements(self, image_input: ImageInput, image: Size, max_side: int | None) -> list[tuple[Placement, Size]]:
        size = image_input.size(None, USUAL_SIZE)
        return [(stretch(image, size), size)]

    def score(self, pipeline: Any, images: Any, labels: Sequence[np.ndarray]) -> str:
        return accuracy(np.array([result.class_id for result in pipeline.stream(images)]), labels)

    def draw(self, result: Any, frame: Frame) -> None:
        return None


def accuracy(answers: np.ndarray, labels: Sequence[np.ndarray]) -> str:
    if len(answers) != len(labels) or any(label.shape != answers.shape[1:] for label in labels):
        message = f"there are {len(labels)} labels, and the answers have shape {answers.shape}"
        raise failure("invalid-argument", message)
    return f"{np.count_nonzero(answers == np.array(labels))} of {answers.size} samples classified correctly"


TASK = Classify()
