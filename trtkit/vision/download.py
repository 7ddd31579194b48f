"""Lanes for a pipeline whose output is small, and is turned into results on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trtkit.cuda.arrays import DeviceArray
from trtkit.cuda.memory import PinnedMemory, host_array
from trtkit.cuda.streams import Stream
from trtkit.engine.runner import Runner
from trtkit.vision.inputs import ImageInput
from trtkit.vision.lanes import LaneMaker
from trtkit.vision.preprocess import Placement

ToResults = Callable[[np.ndarray], list[Any]]


def downloading(runner: Runner, image_input: ImageInput, size: tuple[int, int], convert: ToResults) -> LaneMaker:
    """`convert` makes a result of each row of the first output. It must copy what it keeps."""
    name = next(iter(runner.outputs))
    return LaneMaker(
        runner,
        image_input,
        size,
        lambda outputs, slot, *_: convert(outputs[name][slot : slot + 1])[0],
        lambda stream, outputs: _Download(stream, outputs[name], convert),
        "model-unsuitable",
    )


class _Download:
    """Copies an output to pinned memory, in the engine's graph."""

    def __init__(self, stream: Stream, output: DeviceArray, convert: ToResults) -> None:
        self._stream, self._output, self._convert = stream, output, convert
        self._host = host_array(PinnedMemory(stream.context, output.nbytes), output.shape, output.dtype)

    def prepare(self, placements: Sequence[Placement], settings: None) -> None:
        """Nothing here depends on the image."""

    def enqueue(self) -> None:
        self._stream.download(self._host.ctypes.data, self._output.pointer, self._host.nbytes)

    def results(self, placements: Sequence[Placement]) -> list[Any]:
        return self._convert(self._host[: len(placements)])
