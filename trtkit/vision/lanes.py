"""A lane takes one batch at a time from frames to results: `add` each frame, `start`, then `finish`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from trtkit.cuda import nvtx
from trtkit.cuda.arrays import DeviceArray
from trtkit.cuda.streams import Stream
from trtkit.engine.context import ExecutionContext
from trtkit.engine.runner import Runner, host_milliseconds
from trtkit.engine.trt_runner import TrtRunner
from trtkit.vision.gpu_preprocess import Letterbox
from trtkit.vision.images import Frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.preprocess import PADDING, Placement, stretch


class Lane(Protocol):
    def add(self, frame: Frame, *, detach: bool) -> None:
        """With `detach`, the frame's memory is free for other use when this returns; without, after `finish`."""

    def start(self, settings: Any) -> None: ...

    def is_done(self) -> bool:
        """Whether `finish` would return at once."""

    def finish(self) -> list[Any]:
        """A result for each frame, or none if the lane was not started. The lane is then empty."""


class GpuOutputs(Protocol):
    """What follows the engine in a lane's graph."""

    def prepare(self, placements: Sequence[Placement], settings: Any) -> None: ...

    def enqueue(self) -> None: ...

    def results(self, placements: Sequence[Placement]) -> list[Any]:
        """Called once the stream has been synchronised."""


@dataclass(frozen=True)
class LaneMaker:
    """Makes a pipeline's lanes. `on_host` gives the result for one slot of the outputs, as `on_gpu`'s kernels do."""

    runner: Runner
    input: ImageInput
    size: tuple[int, int]
    on_host: Callable[[Mapping[str, np.ndarray], int, Placement, Any], Any]
    on_gpu: Callable[[Stream, Mapping[str, DeviceArray]], GpuOutputs]
    error_code: str

    def __call__(self, batch: int) -> HostLane | GpuLane:
        if isinstance(self.runner, TrtRunner) and self.input.has_kernel:
            return GpuLane(self, self.runner, batch)
        return HostLane(self, batch)


class HostLane:
    """Any runner, with pre- and post-processing in NumPy."""

    def __init__(self, maker: LaneMaker, batch: int) -> None:
        self._maker, self._tensor = maker, np.empty(maker.input.shape(maker.size, batch), maker.input.dtype)
        self._placements: list[Placement] = []
        self._results: list[Any] = []
        self.timed = host_milliseconds

    def add(self, frame: Frame, *, detach: bool) -> None:
        image_input, size = self._maker.input, self._maker.size
        placement = image_input.place(frame.size, size)
        self._tensor[len(self._placements)] = image_input.item(frame, placement, size)
        self._placements.append(placement)

    def start(self, settings: Any) -> None:
        maker, placements = self._maker, self._placements
        self._tensor[len(placements) :] = PADDING / 255
        unused = [stretch(maker.size, maker.size)] * (len(self._tensor) - len(placements))
        mask = maker.input.mask_feed(placements + unused, maker.size)
        outputs = maker.runner.run({maker.input.name: self._tensor, **mask})
        self._results = [maker.on_host(outputs, slot, spot, settings) for slot, spot in enumerate(placements)]

    def is_done(self) -> bool:
        return True

    def finish(self) -> list[Any]:
        results, self._results, self._placements = self._results, [], []
        return results


class GpuLane:
    """An execution context, with the kernels before and after it captured in one graph."""

    def __init__(self, maker: LaneMaker, runner: TrtRunner, batch: int) -> None:
        engine, image_input, size = runner.engine, maker.input, maker.size
        self._cuda, self._started = engine.cuda, False
        self._frames: list[Frame] = []  # kept alive while the GPU reads them
        self._pictures: list[bytes] = []
        self._placements: list[Placement] = []
        shapes = {image_input.name: image_input.shape(size, batch), **image_input.mask_shape(size, batch)}
        with self._cuda:
            profile = engine.profile_for(shapes, {})
            self.context = ExecutionContext(engine, profile, cuda_graphs=runner.cuda_graphs, direct_runs=1)
            self.stream, self.timed = self.context.stream, self.context.stream.timed
            arrays = self.context.allocate(shapes, maker.error_code)
            for name, mask in image_input.mask_feed([stretch(size, size)] * batch, size).items():
                full = mask.astype(arrays[name].dtype)
                self.stream.upload(arrays[name].pointer, full.ctypes.data, full.nbytes)
                self.stream.synchronize()
            self._letterbox = Letterbox(
                self.stream, arrays[image_input.name], image_input.scaling, image_input.place, image_input.padding
            )
            self._outputs = maker.on_gpu(self.stream, arrays)

    def _enqueue(self) -> None:
        self._letterbox.enqueue()
        self.context.enqueue()
        self._outputs.enqueue()

    def add(self, frame: Frame, *, detach: bool) -> None:
        if frame.settled and not isinstance(frame.array, np.ndarray):  # read in place, with no call to the driver
            picture, placement = self._letterbox.load(len(self._pictures), frame, copy=False)
        else:
            with self._cuda, nvtx.span("trtkit upload"):
                picture, placement = self._letterbox.load(len(self._pictures), frame, copy=detach)
                if detach and not frame.settled:
                    self.stream.synchronize()
        self._frames.append(frame)
        self._pictures.append(picture)
        self._placements.append(placement)

    def start(self, settings: Any) -> None:
        with self._cuda, nvtx.span("trtkit launch"):
            self._letterbox.configure(self._pictures)
            self._outputs.prepare(self._placements, settings)
            self.context.launch(self._enqueue)
        self._started = True

    def is_done(self) -> bool:
        with self._cuda:
            return self.stream.is_idle()

    def finish(self) -> list[Any]:
        placements, started = self._placements, self._started
        self._pictures, self._placements, self._started = [], [], False
        with self._cuda, nvtx.span("trtkit wait"):
            self.stream.synchronize()
            self._frames = []
            return self._outputs.results(placements) if started else []
