"""Preprocess images or tiles of any size and run the model on them, on the host or on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from trtkit.cuda.arrays import DeviceArray
from trtkit.engine.context import ExecutionContext
from trtkit.engine.runner import Runner, host_milliseconds
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import failure
from trtkit.graph.tensors import Shape
from trtkit.vision.gpu_preprocess import DevicePixels, Window
from trtkit.vision.images import Frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.preprocess import Placement


class ImageNetwork:
    """Any runner, with preprocessing in NumPy. The scores are its first output."""

    def __init__(self, runner: Runner, image_input: ImageInput) -> None:
        self.runner, self.input, self.output = runner, image_input, next(iter(runner.outputs.values()))
        if self.output.dtype.name not in ("float32", "float16"):
            message = f"the first output of {runner.name} must hold float32 or float16 scores"
            advice = "export the model without its final argmax or threshold"
            raise failure("model-unsuitable", message, evidence=str(self.output), help=advice)

    def scores(self, frame: Frame, placement: Placement, size: tuple[int, int]) -> np.ndarray:
        """The scores of one image, on the host. They are valid until the next call."""
        return self.runner.run(self.input.tensor(frame, placement, size))[self.output.name][0]

    def timed(self, work: Callable[[], object]) -> float:
        return host_milliseconds(work)

    def profile_for(self, size: tuple[int, int], batch: int | None = None) -> int:
        """The engine's profile for an input of this size; 0 for an ONNX model."""
        if not isinstance(self.runner, TrtRunner):
            return 0
        return self.runner.engine.profile_for({self.input.name: self.input.shape(size, batch)}, {})

    def for_thread(self, profile: int) -> ImageNetwork:
        """For an engine, a network with its own execution context and preprocessing on the GPU."""
        if isinstance(self.runner, TrtRunner) and self.input.has_kernel:
            return GpuImageNetwork(self.runner, self.input, profile)
        return self


class GpuImageNetwork(ImageNetwork):
    """One execution context, with the `window` kernel before it."""

    def __init__(self, runner: TrtRunner, image_input: ImageInput, profile: int) -> None:
        super().__init__(runner, image_input)
        self.cuda = runner.engine.cuda
        with self.cuda:
            self.context = ExecutionContext(runner.engine, profile, cuda_graphs=runner.cuda_graphs)
            self.stream = self.context.stream
            self._window = Window(self.stream, image_input.dtype, image_input.scaling, image_input.padding)
        self._shape: Shape = ()
        self._arrays: dict[str, DeviceArray] = {}

    def enqueue(
        self, tiles: Sequence[tuple[DevicePixels, Placement]], size: tuple[int, int], batch: int | None
    ) -> DeviceArray:
        """Queue the kernels and the engine, with the CUDA context current, and return where the scores will be."""
        if (shape := self.input.shape(size, batch)) != self._shape:
            self.stream.synchronize()
            self._shape, self._arrays = (), {}
            self._arrays = self.context.allocate({self.input.name: shape}, "model-unsuitable")
            self._shape = shape
        target = self._arrays[self.input.name]
        for slot, (pixels, placement) in enumerate(tiles):
            self._window.enqueue(target.pointer + slot * (target.nbytes // shape[0]), size, pixels, placement)
        self.context.launch()
        return self._arrays[self.output.name]

    def timed(self, work: Callable[[], object]) -> float:
        return self.stream.timed(work)
