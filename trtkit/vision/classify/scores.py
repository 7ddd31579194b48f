"""From a classifier's output to probabilities, for its lanes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trtkit.cuda.arrays import DeviceArray
from trtkit.cuda.memory import PinnedMemory, host_array
from trtkit.cuda.streams import Stream
from trtkit.vision.classify.result import Classification
from trtkit.vision.preprocess import Placement


@dataclass(frozen=True)
class Scores:
    output: str
    has_softmax: bool
    names: Sequence[str]

    def results(self, batch: np.ndarray) -> list[Classification]:
        scores = batch.astype(np.float32).reshape(len(batch), -1)
        if not self.has_softmax:
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        return [Classification(row, self.names) for row in scores]

    def on_host(self, outputs: Mapping[str, np.ndarray], slot: int, placement: Placement, _: None) -> Classification:
        return self.results(outputs[self.output][slot : slot + 1])[0]

    def on_gpu(self, stream: Stream, outputs: Mapping[str, DeviceArray]) -> Download:
        return Download(self, stream, outputs[self.output])


class Download:
    """Copies the scores to pinned memory, in the engine's graph."""

    def __init__(self, scores: Scores, stream: Stream, output: DeviceArray) -> None:
        self._scores, self._stream, self._output = scores, stream, output
        self._host = host_array(PinnedMemory(stream.context, output.nbytes), output.shape, output.dtype)

    def prepare(self, placements: Sequence[Placement], settings: None) -> None:
        """Nothing here depends on the image."""

    def enqueue(self) -> None:
        self._stream.download(self._host.ctypes.data, self._output.pointer, self._host.nbytes)

    def results(self, placements: Sequence[Placement]) -> list[Classification]:
        return self._scores.results(self._host[: len(placements)])
