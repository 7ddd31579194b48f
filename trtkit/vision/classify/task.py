"""Classification, for the task registry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.findings import failure
from trtkit.findings.terminal import plural
from trtkit.graph.outputs.metrics import TopOne
from trtkit.graph.tensors import TensorSpec, is_float
from trtkit.vision.classify.classifier import DEFAULT_SIZE, Classifier
from trtkit.vision.images import Frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.preprocess import Placement, stretch
from trtkit.vision.task import Size, Task


class ClassifyTask(Task):
    pipeline, metric = Classifier, TopOne

    def recognises(self, image: TensorSpec, outputs: Sequence[TensorSpec], metadata: Mapping[str, Any]) -> bool:
        scores = len(outputs) == 1 and len(outputs[0].shape or ()) == 2 and is_float(outputs[0].dtype)
        return scores and metadata.get("task") in (None, "classify")

    def placements(self, image_input: ImageInput, image: Size, max_side: int | None) -> list[tuple[Placement, Size]]:
        size = image_input.size(None, DEFAULT_SIZE)
        return [(stretch(image, size), size)]

    def score(self, pipeline: Any, images: Any, labels: Sequence[np.ndarray]) -> str:
        return accuracy(np.array([result.class_id for result in pipeline.stream(images)]), labels)

    def draw(self, result: Any, frame: Frame) -> None:
        return None


def accuracy(predicted: np.ndarray, labels: Sequence[np.ndarray]) -> str:
    if len(predicted) != len(labels) or any(label.shape != predicted.shape[1:] for label in labels):
        message = f"got {plural(len(labels), 'label')}, but the predictions have shape {predicted.shape}"
        raise failure("invalid-argument", message)
    correct, noun = np.count_nonzero(predicted == np.array(labels)), "sample" if predicted.size == 1 else "samples"
    return f"{correct} of {predicted.size} {noun} classified correctly"


TASK = ClassifyTask()
