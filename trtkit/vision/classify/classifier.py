"""`Classifier`: an image in, the likeliest classes out."""

from __future__ import annotations

import functools
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trtkit.engine.pool import ObjectPool
from trtkit.engine.runner import Runner
from trtkit.findings import failure
from trtkit.graph.recipe import PerChannel, Recipe
from trtkit.vision.classify.result import Classification
from trtkit.vision.download import downloading
from trtkit.vision.images import Frame, as_frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.network import ImageNetwork
from trtkit.vision.pipeline import Pipeline
from trtkit.vision.preprocess import stretch
from trtkit.vision.sources import OnError

if TYPE_CHECKING:
    from trtkit.graph.source import Model

DEFAULT_SIZE = 224


class Classifier(Pipeline):
    """An image classifier. Any number of threads may use it.

    Args:
        model: an engine, an ONNX model, or a `Runner`, which then stays open when the classifier closes.
        mean, std, scale: each channel becomes `(pixel * scale - mean) / std`. `mean` and `std` are a number, or one
            each for red, green and blue. By default the model's recipe, or else 0, 1 and 1/255.
        resize: "letterbox", "stretch" or "crop". By default the model's recipe, or else "stretch".
        channel_order: "rgb" or "bgr", as the model takes them.
        recipe: a `Recipe` to lay over the model's own, for its other settings.
        size: the network's input, as a side or (height, width), for a model with dynamic axes.
        names: class names, for a model that does not carry them.
        channels: the channel order of arrays: "bgr", as OpenCV gives, or "rgb".
        device: the GPU's index.

    Raises:
        TrtkitError: `model-unsuitable` if the model does not take one image and give (batch, classes) scores,
            `invalid-argument` for a bad setting, or any error of `load`.

    Example:
        >>> import trtkit
        >>> from trtkit import examples
        >>> digits, labels = examples.mnist_digits()
        >>> with trtkit.Classifier(examples.mnist_model()) as classifier:
        ...     result = classifier((digits[3, 0] * 255).astype("uint8"))
        >>> result.class_id, int(labels[3])
        (3, 3)
    """

    input: ImageInput
    steps = "resizing and scaling, the model and softmax"

    def __init__(
        self,
        model: Model | Runner,
        *,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        resize: str | None = None,
        channel_order: str | None = None,
        scale: float | None = None,
        recipe: Recipe | None = None,
        size: int | Sequence[int] | None = None,
        names: Sequence[str] | None = None,
        channels: str = "bgr",
        device: int = 0,
    ) -> None:
        given = Recipe(mean=mean, std=std, resize=resize, channel_order=channel_order, scale=scale).over(recipe)
        with self._opening(model, names, channels, device) as runner:
            self.input = ImageInput(runner, given, resize="stretch")
            network = ImageNetwork(runner, self.input)
            self.size = network.input.size(size, DEFAULT_SIZE)
            found = network.scores(Frame(np.zeros((1, 1), np.uint8)), stretch((1, 1), self.size), self.size)
            if found.ndim < 1 or found.size != len(found) or len(found) < 2:
                message = f"to classify, the first output of {runner.name} must have shape (batch, classes)"
                raise failure("model-unsuitable", message, evidence=f"one image gave {found.shape}")
            self.classes = len(found)
            self._check_names(self.classes)
            has_softmax = bool(found.min() >= 0 and abs(found.sum(dtype=np.float32) - 1) < 0.01)
            convert = functools.partial(_classifications, has_softmax, self.names)
            self._batches = self.input.batch_sizes(self.size)
            self._lanes = ObjectPool(runner.name, downloading(runner, self.input, self.size, convert))

    def __call__(self, image: Any) -> Classification:
        """Classify one image.

        Args:
            image: a path, a PIL image, or an array on the host or the GPU.

        Returns:
            The probability of each class.
        """
        return self._run(as_frame(image, self.channels), self._batches[0], None)

    def stream(
        self,
        source: Any,
        *,
        on_error: OnError = None,
        lanes: int = 6,
        batch: int | None = None,
        interleave: bool = False,
        decoder: str = "auto",
    ) -> Iterator[Classification]:
        """Classify folders, videos, live sources or an iterable of images, in order.

        Args:
            source: a folder, a video file, a camera's number, a URL, an image, or an iterable of these.
            on_error: called with the error for an unreadable image, which is then skipped. By default it is raised.
            lanes, batch, interleave, decoder: as for `Detector.stream`.

        Returns:
            An iterator with one `Classification` for each image.
        """
        return self._stream(
            "classify",
            source,
            None,
            self._batches,
            lanes=lanes,
            batch=batch,
            interleave=interleave,
            decoder=decoder,
            on_error=on_error,
        )

    def timings(self, image: Any) -> Generator[float, None, None]:
        return self._timings(as_frame(image, self.channels), self._batches[0], None)

    def __repr__(self) -> str:
        return f"<Classifier {self.runner.name}, {self.classes} classes, {self.size[0]}x{self.size[1]}, {self.backend}>"


def _classifications(has_softmax: bool, names: Sequence[str], batch: np.ndarray) -> list[Classification]:
    scores = batch.astype(np.float32).reshape(len(batch), -1)
    if not has_softmax:
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    return [Classification(row, names) for row in scores]
