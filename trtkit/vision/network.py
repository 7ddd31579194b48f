"""A network that takes one window of an image at a time, at any size that it allows, and its first output."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from trtkit.cuda.memory import Buffer
from trtkit.cuda.streams import Event, Replayer
from trtkit.engine.context import Execution
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import failure
from trtkit.graph.tensors import Shape
from trtkit.vision.gpu_preprocess import DevicePixels, upload
from trtkit.vision.images import Frame
from trtkit.vision.letterboxing import Placement
from trtkit.vision.preprocess import Scaling, window
from trtkit.vision.segment.gpu import Window


class Network:
    """What a runner with one (batch, 1 or 3, height, width) input takes. Its methods run the NumPy twins."""

    def __init__(self, runner: Runner, mean: float | Sequence[float], std: float | Sequence[float], task: str) -> None:
        spec = next(iter(runner.inputs.values()), None)
        shape = spec and spec.shape
        floats = spec and spec.dtype.name in ("float32", "float16")
        if not (spec and shape and floats) or len(runner.inputs) > 1 or len(shape) != 4 or shape[1] not in (1, 3, -1):
            message = f"to {task}, {runner.name} must take one float tensor of shape (batch, 1 or 3, height, width)"
            raise failure("model-unsuitable", message, evidence=", ".join(map(str, runner.inputs.values())))
        self.runner, self.input, self.shape = runner, spec, shape
        self.output = next(iter(runner.outputs.values()))
        if self.output.dtype.name not in ("float32", "float16"):
            message = f"to {task}, the first output of {runner.name} must hold float32 or float16 scores"
            advice = "export the model without its final argmax or threshold"
            raise failure("model-unsuitable", message, evidence=str(self.output), help=advice)
        self.ranges = [profile[spec.name] for profile in runner.profiles]
        self.channels = self.ranges[0].opt[1] if self.ranges else 3 if shape[1] == -1 else shape[1]
        self.scaling = Scaling.of(mean, std, self.channels)

    def input_shape(self, size: tuple[int, int]) -> Shape:
        """With the smallest batch that the model takes at this size. The image goes first in it."""
        fits = [limits.min[0] for limits in self.ranges if limits.holds((limits.min[0], self.channels, *size))]
        return (min(fits, default=max(self.shape[0], 1)), self.channels, *size)

    def tensor(self, frame: Frame, spot: Placement, size: tuple[int, int]) -> np.ndarray:
        planes = window(frame, spot, size, self.scaling).astype(self.input.dtype, copy=False)
        batch = self.input_shape(size)[0]
        return planes[None] if batch == 1 else planes[None].repeat(batch, axis=0)

    def scores(self, frame: Frame, spot: Placement, size: tuple[int, int]) -> np.ndarray:
        return self.runner.run(self.tensor(frame, spot, size))[self.output.name][0]


class GpuNetwork:
    """One execution context with the `window` kernel before it. Use it with its CUDA context current."""

    def __init__(self, network: Network, profile: int) -> None:
        assert isinstance(network.runner, TrtRunner)
        self._network, self._engine = network, network.runner.engine
        self.cuda = self._engine.cuda
        self._execution = Execution(self._engine, profile)
        self.stream = self._execution.stream
        self._window = Window(self.stream, network.input.dtype, network.scaling)
        self._image = Buffer(self.cuda)
        self._buffers = {name: Buffer(self.cuda) for name in self._engine.inputs | self._engine.outputs}
        self._addresses: dict[str, int] = {}
        self._size: tuple[int, int] | None = None
        self._events = Event(self.cuda, timing=True), Event(self.cuda, timing=True)
        self.output_shape: Shape = ()
        self.replayer = Replayer(self.stream, enabled=network.runner.cuda_graphs, direct_runs=2)

    def upload(self, frame: Frame) -> DevicePixels:
        return upload(self.stream, self._image, frame, copy=False)

    def enqueue(self, pixels: DevicePixels, spot: Placement, size: tuple[int, int]) -> int:
        """Queue the kernel and the engine, and return the address that the scores will be at."""
        if size != self._size:
            self._resize(size)
        self._window.enqueue(self._addresses[self._network.input.name], size, pixels, spot)
        if self.replayer.graph or self._execution.capturable():
            self.replayer.run(self._execution.enqueue)
        else:
            self._execution.enqueue()
        return self._addresses[self._network.output.name]

    def _resize(self, size: tuple[int, int]) -> None:
        self.stream.synchronize()
        self.replayer.reset()
        self._size = None
        shapes = {self._network.input.name: self._network.input_shape(size)}
        shapes |= self._execution.set_shapes(shapes)
        if any(-1 in shape for shape in shapes.values()):
            raise failure("model-unsuitable", "the size of an output depends on the data", where=self._engine.name)
        for name, spec in (self._engine.inputs | self._engine.outputs).items():
            length = math.prod(shapes[name]) * spec.dtype.itemsize
            self._addresses[name] = self._buffers[name].reserve(length)
            self._execution.bind(name, self._addresses[name])
            if name in self._engine.inputs and shapes[name][0] > 1:  # the unused rest of a batch
                self.stream.zero(self._addresses[name], length)
        self._size, self.output_shape = size, shapes[self._network.output.name]

    def timed(self, work: Callable[[], object]) -> float:
        """Milliseconds of `work` by CUDA events."""
        began, ended = self._events
        with self.cuda:
            began.record(self.stream.handle)
            work()
            ended.record(self.stream.handle)
            return ended.milliseconds_since(began)


def host_milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def profile_for(network: Network, size: tuple[int, int]) -> int:
    """The engine's profile for an input of this size; 0 for an ONNX model."""
    runner = network.runner
    if not isinstance(runner, TrtRunner):
        return 0
    return runner.engine.profile_for({network.input.name: network.input_shape(size)}, {})
