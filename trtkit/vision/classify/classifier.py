"""`Classifier`: an image in, the likeliest classes out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtkit.cuda import nvtx
from trtkit.cuda.memory import PinnedMemory, host_array
from trtkit.engine.pool import Lender
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import failure
from trtkit.graph.source import Model
from trtkit.vision.images import Frame, as_frame
from trtkit.vision.inputs import input_size, tuned_shape
from trtkit.vision.letterboxing import Placement
from trtkit.vision.network import GpuNetwork, Network, host_milliseconds, profile_for
from trtkit.vision.pipeline import Pipeline
from trtkit.vision.sources import OnError, frames

USUAL_SIZE = {"imgsz": (224, 224)}


@dataclass(eq=False, repr=False, slots=True)
class Classification:
    """`probabilities` has one entry for each class. `source` and `index` say where the image came from."""

    probabilities: np.ndarray
    names: Sequence[str] = ()
    source: str = ""
    index: int = 0

    @property
    def class_id(self) -> int:
        return int(self.probabilities.argmax())

    @property
    def label(self) -> str:
        """The best class's name, or its number where no name is known."""
        return str(self.to_list(1)[0]["label"])

    @property
    def score(self) -> float:
        return float(self.probabilities.max())

    def to_list(self, top: int = 5) -> list[dict[str, Any]]:
        """The best classes, best first."""
        return [
            {
                "label": self.names[number] if self.names else str(number),
                "score": round(float(self.probabilities[number]), 4),
                "class_id": number,
            }
            for number in np.argsort(-self.probabilities, kind="stable")[:top].tolist()
        ]

    def __str__(self) -> str:
        return f"{self.label} ({self.score:.1%})"

    def __repr__(self) -> str:
        return f"<Classification: {self}>"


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
            network = Network(runner, mean, std, "classify")
            tuned = tuned_shape(runner, network.input.name)
            self.size = input_size(network.input, USUAL_SIZE | runner.metadata, size, tuned)
            found = _HostLane(network, self.size).run(Frame(np.zeros((1, 1), np.uint8)))
            if found.ndim < 1 or found.size != len(found) or len(found) < 2:
                message = f"to classify, the first output of {runner.name} must have shape (batch, classes)"
                raise failure("model-unsuitable", message, evidence=f"one image gave {found.shape}")
            self.classes = len(found)
            self._check_names(self.classes)
            self._softmaxed = bool(found.min() >= 0 and abs(found.sum(dtype=np.float32) - 1) < 0.01)
            self._lanes = Lender(runner.name, functools.partial(_lane, network, self.size, self.classes))

    def __call__(self, image: Any) -> Classification:
        """Classify one image: a path, a PIL image, or an array on the host or the GPU."""
        frame = as_frame(image, self.channels)
        with self._lanes.lent(0) as lane:
            return self._classified(lane, frame)

    def _classified(self, lane: _HostLane | _GpuLane, frame: Frame) -> Classification:
        scores = lane.run(frame).astype(np.float32).ravel()
        if not self._softmaxed:
            scores = np.exp(scores - scores.max())
            scores /= scores.sum()
        return Classification(scores, self.names, frame.source, frame.index)

    def stream(self, source: Any, *, on_error: OnError = None) -> Iterator[Classification]:
        """Classify a folder, a video file or an iterable of images, in order. `on_error` is as for `Detector`."""
        return map(self, frames(source, self.channels, on_error))

    def timings(self, image: Any) -> Generator[float, None, None]:
        frame = as_frame(image, self.channels)
        with self._lanes.lent(0) as lane:
            while True:
                yield lane.timed(lambda: self._classified(lane, frame))

    def __repr__(self) -> str:
        return f"<Classifier {self.runner.name}, {self.classes} classes, {self.size[0]}x{self.size[1]}, {self.backend}>"


def stretched(frame: Frame, size: tuple[int, int]) -> Placement:
    return Placement(*frame.size, *size, 0, 0)


class _HostLane:
    def __init__(self, network: Network, size: tuple[int, int]) -> None:
        self._network, self._size = network, size

    def run(self, frame: Frame) -> np.ndarray:
        return self._network.scores(frame, stretched(frame, self._size), self._size)

    def timed(self, work: Callable[[], object]) -> float:
        return host_milliseconds(work)


class _GpuLane:
    def __init__(self, network: Network, size: tuple[int, int], classes: int) -> None:
        assert isinstance(network.runner, TrtRunner)
        self._size, dtype = size, network.output.dtype
        with network.runner.engine.cuda as cuda:
            self._network = GpuNetwork(network, profile_for(network, size))
            self._scores = host_array(PinnedMemory(cuda, classes * dtype.itemsize), (classes,), dtype)

    def run(self, frame: Frame) -> np.ndarray:
        """The scores, valid until the next run."""
        network = self._network
        with network.cuda, nvtx.span("trtkit classify"):
            try:
                address = network.enqueue(network.upload(frame), stretched(frame, self._size), self._size)
                network.stream.download(self._scores.ctypes.data, address, self._scores.nbytes)
            finally:
                network.stream.synchronize()
        return self._scores

    def timed(self, work: Callable[[], object]) -> float:
        return self._network.timed(work)


def _lane(network: Network, size: tuple[int, int], classes: int, kind: int) -> _HostLane | _GpuLane:
    return _GpuLane(network, size, classes) if isinstance(network.runner, TrtRunner) else _HostLane(network, size)
