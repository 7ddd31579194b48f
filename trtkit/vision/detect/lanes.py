"""A lane takes one batch at a time from frames to boxes: `add` each frame, `start`, then `finish`."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from trtkit.cuda import nvtx
from trtkit.cuda.arrays import DeviceArray
from trtkit.cuda.memory import DeviceMemory
from trtkit.cuda.streams import Event, Replayer
from trtkit.engine.context import Execution
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import failure
from trtkit.graph.outputs.layouts import Layout
from trtkit.graph.tensors import Shape
from trtkit.vision.detect.decoder import Selection, decode
from trtkit.vision.gpu_preprocess import Decoder, Letterbox
from trtkit.vision.images import Frame
from trtkit.vision.letterboxing import PADDING, Placement, letterbox


class HostLane:
    """The NumPy twins around any runner."""

    def __init__(self, runner: Runner, shape: Shape, layout: Layout) -> None:
        self._runner, self._layout = runner, layout
        (spec,) = runner.inputs.values()
        self._input = np.empty(shape, spec.dtype)
        self._placements: list[Placement] = []
        self._rows: list[np.ndarray] = []

    def add(self, frame: Frame, *, detach: bool) -> None:
        tensor, placement = letterbox(frame, (self._input.shape[2], self._input.shape[3]))
        self._input[len(self._placements)] = tensor[0]
        self._placements.append(placement)

    def start(self, selection: Selection) -> None:
        self._input[len(self._placements) :] = PADDING / 255
        outputs = self._runner.run(self._input)
        self._rows = [
            decode(outputs, slot, self._layout, spot, selection) for slot, spot in enumerate(self._placements)
        ]

    def finish(self) -> list[np.ndarray]:
        rows, self._rows, self._placements = self._rows, [], []
        return rows

    def timed(self, frame: Frame, selection: Selection) -> float:
        started = time.perf_counter()
        self.add(frame, detach=False)
        self.start(selection)
        self.finish()
        return (time.perf_counter() - started) * 1000


class GpuLane:
    """An execution context, with the kernels before and after it captured in one graph."""

    def __init__(self, runner: TrtRunner, shape: Shape, layout: Layout, selection: Selection) -> None:
        engine = runner.engine
        self._cuda = engine.cuda
        self._pictures: list[bytes] = []
        self._placements: list[Placement] = []
        (name,) = engine.inputs
        with self._cuda:
            execution = Execution(engine, engine.profile_for({name: shape}, {}))
            self.stream = execution.stream
            self._began, self._ended = Event(self._cuda, timing=True), Event(self._cuda, timing=True)
            shapes = {name: shape, **execution.set_shapes({name: shape})}
            if any(-1 in extents for extents in shapes.values()):
                raise failure("yolo-layout-unknown", "the size of this model's output depends on the data")
            specs = engine.inputs | engine.outputs
            arrays = {tensor: self._array(extents, specs[tensor].dtype) for tensor, extents in shapes.items()}
            for tensor, array in arrays.items():
                execution.bind(tensor, array.pointer)
            self._letterbox = before = Letterbox(self.stream, arrays[name])
            self._decoder = after = Decoder(self.stream, arrays, layout, selection)
            self.replayer = Replayer(self.stream, enabled=runner.cuda_graphs and execution.capturable(), direct_runs=1)

        def enqueue() -> None:  # holds no reference to the lane, which is then freed the moment it is dropped
            before.enqueue()
            execution.enqueue()
            after.enqueue()

        self._enqueue = enqueue

    def _array(self, shape: Shape, dtype: np.dtype[Any]) -> DeviceArray:
        return DeviceArray(DeviceMemory(self._cuda, math.prod(shape) * dtype.itemsize), shape, dtype)

    def add(self, frame: Frame, *, detach: bool) -> None:
        """With `detach`, the frame's memory is free for other use when this returns; without, after `finish`."""
        with self._cuda, nvtx.span("trtkit upload"):
            picture, placement = self._letterbox.load(len(self._pictures), frame, copy=detach)
            if detach:
                self.stream.synchronize()
        self._pictures.append(picture)
        self._placements.append(placement)

    def start(self, selection: Selection) -> None:
        with self._cuda, nvtx.span("trtkit launch"):
            self._letterbox.describe(self._pictures)
            self._decoder.describe(self._placements, selection.confidence, selection.iou)
            self.replayer.run(self._enqueue)

    def finish(self) -> list[np.ndarray]:
        count, self._pictures, self._placements = len(self._pictures), [], []
        with self._cuda, nvtx.span("trtkit wait"):
            self.stream.synchronize()
        return [self._decoder.rows(slot) for slot in range(count)]

    def timed(self, frame: Frame, selection: Selection) -> float:
        with self._cuda:
            self._began.record(self.stream.handle)
            self.add(frame, detach=False)
            self.start(selection)
            self._ended.record(self.stream.handle)
            self.finish()
            return self._ended.milliseconds_since(self._began)


Lane = HostLane | GpuLane
