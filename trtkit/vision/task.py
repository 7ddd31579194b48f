"""The interface of a vision task. `compare`, `fix`, `profile`, `deploy` and `ship` use tasks only through it."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from trtkit.graph.outputs.metrics import Metric
from trtkit.graph.tensors import TensorSpec
from trtkit.vision.images import Frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.preprocess import Placement

Size = tuple[int, int]


class Task(abc.ABC):
    pipeline: ClassVar[Any]  # the `Pipeline` that preprocesses, runs and decodes
    metric: ClassVar[type[Metric]]  # how two models' outputs are matched
    padding: ClassVar[int | None] = None  # the pixel value around the image; None repeats its edge
    input_options: ClassVar[Mapping[str, Any]] = {}  # for `ImageInput`

    @abc.abstractmethod
    def recognises(self, image: TensorSpec, outputs: Sequence[TensorSpec], metadata: Mapping[str, Any]) -> bool:
        """Whether a model with this one input of four axes, and these outputs, is for this task."""

    @abc.abstractmethod
    def placements(self, image_input: ImageInput, image: Size, max_side: int | None) -> list[tuple[Placement, Size]]:
        """The image's placement and the input's size, for each run that an image of this size takes by default.

        `max_side` limits the size of a tile, if the model's height and width are dynamic.
        """

    def run_sizes(self, pipeline: Any, image: Size) -> list[Size]:
        """The input size of each run that this pipeline, with its own settings, takes for an image."""
        return [pipeline.size]

    def downloads(self, result: Any) -> list[np.ndarray]:
        """The arrays in a result that are large enough for their copy from the GPU to count."""
        return []

    def score(self, pipeline: Any, images: Any, labels: Sequence[np.ndarray]) -> str:
        """The accuracy on labelled images, as text; empty if this task has no accuracy metric."""
        return ""

    def draw(self, result: Any, frame: Frame) -> np.ndarray | None:
        """The result drawn on its image, as BGR; None if there is nothing to draw."""
        return result.draw(frame)
