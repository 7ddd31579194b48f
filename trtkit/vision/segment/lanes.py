"""A lane takes images through their tiles to masks and, if asked, overlays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from trtkit.cuda import nvtx
from trtkit.cuda.memory import Buffer
from trtkit.engine.transfers import OutputMemory
from trtkit.findings import failure
from trtkit.graph.outputs import masks
from trtkit.graph.tensors import Shape
from trtkit.vision.gpu_preprocess import DevicePixels, upload
from trtkit.vision.images import Frame
from trtkit.vision.network import GpuImageNetwork, ImageNetwork
from trtkit.vision.segment.gpu import Painter
from trtkit.vision.segment.overlay import paint
from trtkit.vision.segment.result import Segmentation
from trtkit.vision.segment.tiles import Tile

MaskAndOverlay = tuple[np.ndarray, np.ndarray | None]
Tiled = tuple[Frame, Sequence[Tile]]

_BYTE = np.dtype(np.uint8)


def class_count(scores: Shape, size: tuple[int, int], where: str) -> int:
    """The number of channels in one image's scores. Raises unless there is a score for each pixel."""
    if len(scores) not in (2, 3) or scores[-2:] != size:
        raise failure(
            "model-unsuitable",
            "the model does not give a score for each pixel of its input",
            where=where,
            evidence=f"an input of {size} gave {scores}; expected: (classes, {size[0]}, {size[1]})",
            help="pass the network's true `stride`, or export it with a resize to the input's size at its end",
        )
    classes = scores[0] if len(scores) == 3 else 1
    if classes > masks.MAX_CLASSES:
        raise failure("model-unsuitable", f"a mask holds {masks.MAX_CLASSES} classes, not {classes}", where=where)
    return classes


class HostMaskLane:
    """Any runner, with pre- and post-processing in NumPy."""

    def __init__(self, network: ImageNetwork, weight: int) -> None:
        self.network, self._weight = network, weight

    def run(self, images: Sequence[Tiled], batch: int | None, cut: float, overlay: bool) -> list[MaskAndOverlay]:
        return [self._run(frame, tiles, cut, overlay) for frame, tiles in images]

    def _run(self, frame: Frame, tiles: Sequence[Tile], cut: float, overlay: bool) -> MaskAndOverlay:
        frame, mask = Frame(frame.bgr()), np.empty(frame.size, np.uint8)
        for tile in tiles:
            scores = self.network.scores(frame, tile.spot, tile.size)
            scores = scores.reshape(class_count(scores.shape, tile.size, self.network.runner.name), *tile.size)
            rows, columns = tile.rows, tile.columns
            mask[rows.start : rows.stop, columns.start : columns.stop] = tile.part_of_mask(masks.labels(scores, cut))
        return mask, paint(frame.bgr(), mask, self._weight) if overlay else None


class GpuMaskLane:
    """Uploads the image once as uint8, and downloads only the finished mask and overlay."""

    def __init__(self, network: GpuImageNetwork, classes: int, weight: int, results: OutputMemory) -> None:
        self.network, self._results = network, results
        with results.cuda:
            self._painter = Painter(self.network.stream, network.output.dtype, classes, weight)
        self._buffers: list[tuple[Buffer, Buffer, Buffer]] = []  # each image's pixels, mask and overlay

    def run(self, images: Sequence[Tiled], batch: int | None, cut: float, overlay: bool) -> list[MaskAndOverlay]:
        """All the tiles have one size. They are run `batch` at a time, or else one by one."""
        network, cuda = self.network, self.network.cuda
        while len(self._buffers) < len(images):
            self._buffers.append((Buffer(cuda), Buffer(cuda), Buffer(cuda)))
        with cuda, nvtx.span("trtkit segment"):
            try:
                work, targets = [], []
                for (frame, tiles), (image, mask, picture) in zip(images, self._buffers, strict=False):
                    pixels, area = upload(network.stream, image, frame, copy=False), frame.size[0] * frame.size[1]
                    targets.append((mask.reserve(area), picture.reserve(3 * area) if overlay else 0))
                    work += [(tile, pixels, targets[-1]) for tile in tiles]
                for start in range(0, len(work), batch or 1):
                    self._enqueue(work[start : start + (batch or 1)], batch, cut)
                return [
                    (self._download(mask, frame.size), self._download(picture, (*frame.size, 3)) if overlay else None)
                    for (frame, _), (mask, picture) in zip(images, targets, strict=True)
                ]
            finally:
                network.stream.synchronize()

    def _enqueue(
        self, work: Sequence[tuple[Tile, DevicePixels, tuple[int, int]]], batch: int | None, cut: float
    ) -> None:
        size = work[0][0].size
        scores = self.network.enqueue([(pixels, tile.spot) for tile, pixels, _ in work], size, batch)
        class_count(scores.shape[1:], size, self.network.runner.name)
        for slot, (tile, pixels, targets) in enumerate(work):
            self._painter.enqueue(
                scores.pointer + slot * (scores.nbytes // scores.shape[0]), tile, cut, pixels, *targets
            )

    def _download(self, address: int, shape: Shape) -> np.ndarray:
        array = self._results.on_host(shape, _BYTE)
        self.network.stream.download(array.ctypes.data, address, array.nbytes)
        return array


MaskLane = HostMaskLane | GpuMaskLane


class StreamLane:
    """Holds a stream's frames until `start`, and has `segment` do those of one size together.

    It has no execution context of its own, since one for a segmenter can take gigabytes.
    """

    def __init__(self, segment: Callable[[Sequence[Frame]], list[Segmentation]], size: int) -> None:
        self._segment, self._size = segment, size
        self._frames: list[Frame] = []
        self._results: list[Segmentation] = []

    def add(self, frame: Frame, *, detach: bool) -> None:
        if not frame.settled and isinstance(frame.array, np.ndarray) and len(self._frames) + 1 < self._size:
            frame = replace(frame, array=frame.array.copy(), settled=True)
        self._frames.append(frame)
        if not frame.settled:  # the caller may write to it next
            self.start(None)

    def start(self, settings: None) -> None:
        frames, self._frames = self._frames, []
        self._results += self._segment(frames)

    def is_done(self) -> bool:
        return True

    def finish(self) -> list[Segmentation]:
        results, self._results, self._frames = self._results, [], []
        return results
