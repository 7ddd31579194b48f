"""`Classifier`: an image in, the likeliest classes out."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from trtkit.engine.pool import ObjectPool
from trtkit.engine.runner import Runner
from trtkit.findings import failure
from trtkit.graph.source import Model
from trtkit.vision.classify.result import Classification
from trtkit.vision.images import Frame, as_frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.network import Network
from trtkit.vision.pipeline import Pipeline
from trtkit.vision.preprocess import stretch
from trtkit.vision.sources import OnError, frames

USUAL_SIZE = 224


class Classifier(Pipeline):
    """An image classifier. Each image is stretched to the model's input. Any number of threads may use it.

    Args:
        model: an engine, an ONNX model, or a `Runner`, which then stays open when the classifier closes.
        mean, std: the input is `(pixel / 255 - mean) / std`; a number, or one each for red, green and blue.
        size: the network's input, as a side or (height, width), for a model with dynamic axes.
        names: class names, for a model that does not carry them.
        channels: the order in arrays: "bgr", as OpenCV gives, or "rgb".
        device: the GPU's number.
    """

    steps = "resizing and scaling, the model and softmax"

    def __init__(
        self,
        model: Model | Runner,
        *,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        size: int | Sequence[int] | None = None,
        names: Sequence[str] | None = None,
        channels: str = "bgr",
        device: int = 0,
    ) -> None:
        with self._opening(model, names, channels, device) as runner:
            network = Network(runner, ImageInput(runner, mean, std))
            self.size = network.input.size(size, USUAL_SIZE)
            found = network.scores(Frame(np.zeros((1, 1), np.uint8)), stretch((1, 1), self.size), self.size)
            if found.ndim < 1 or found.size != len(found) or len(found) < 2:
                message = f"to classify, the first output of {runner.name} must have shape (batch, classes)"
                raise failure("model-unsuitable", message, evidence=f"one image gave {found.shape}")
            self.classes = len(found)
            self._check_names(self.classes)
            self._softmaxed = bool(found.min() >= 0 and abs(found.sum(dtype=np.float32) - 1) < 0.01)
            self._lanes = ObjectPool(runner.name, network.for_one_thread)
            self._profile = network.profile_for(self.size)

    def __call__(self, image: Any) -> Classification:
        """Classify one image: a path, a PIL image, or an array on the host or the GPU."""
        frame = as_frame(image, self.channels)
        with self._lanes.borrow(self._profile) as network:
            return self._classified(network, frame)

    def _classified(self, network: Network, frame: Frame) -> Classification:
        scores = network.scores(frame, stretch(frame.size, self.size), self.size).astype(np.float32).ravel()
        if not self._softmaxed:
            scores = np.exp(scores - scores.max())
            scores /= scores.sum()
        return Classification(scores, self.names, frame.source, frame.index)

    def stream(self, source: Any, *, on_error: OnError = None) -> Iterator[Classification]:
        """Classify a folder, a video file or an iterable of images, in order. `on_error` is as for `Detector`."""
        return map(self, frames(source, self.channels, on_error))

    def timings(self, image: Any) -> Generator[float, None, None]:
        frame = as_frame(image, self.channels)
        with self._lanes.borrow(self._profile) as network:
            while True:
                yield network.timed(lambda: self._classified(network, frame))

    def __repr__(self) -> str:
        return f"<Classifier {self.runner.name}, {self.classes} classes, {self.size[0]}x{self.size[1]}, {self.backend}>"
