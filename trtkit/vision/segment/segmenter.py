"""`Segmenter`: images in, masks of their own size out."""

from __future__ import annotations

import functools
import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.engine.pool import Lender
from trtkit.engine.runner import Runner
from trtkit.engine.transfers import Results
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import TrtkitError, failure
from trtkit.graph.source import Model
from trtkit.vision.images import Frame, as_frame
from trtkit.vision.network import Network, profile_for
from trtkit.vision.pipeline import Pipeline
from trtkit.vision.segment import masks
from trtkit.vision.segment.lanes import GpuMaskLane, HostMaskLane, MaskLane, classes_in
from trtkit.vision.segment.result import Segmentation
from trtkit.vision.segment.tiles import Sides, Tile, cover
from trtkit.vision.sources import OnError, frames

OVERLAP = 128
_USUAL_STRIDE = 32
_HOST_SIDE = 4096  # an ONNX model has no profile; tiles keep a huge image from taking all memory
_PROBE_SIDE = 64


class Segmenter(Pipeline):
    """A UNet, or any network that scores each pixel, at the image's own resolution. Any number of threads may use it.

    An image is padded to the network's stride. One that is larger than the model takes is done in overlapping tiles.

    Args:
        model: an engine, an ONNX model, or a `Runner`, which then stays open when the segmenter closes.
        threshold: for a model with one output channel, the probability above which a pixel is foreground. With more
            channels each pixel takes its best class.
        scores: whether the output holds "logits" or "probabilities". By default a trial run tells.
        mean, std: the input is `(pixel / 255 - mean) / std`; a number, or one each for red, green and blue.
        stride: what the input's sides must be multiples of. By default as the model records, or else 32.
        tile: the longest side of one run, as a side or (height, width). By default the most that the model takes.
        overlap: pixels that neighbouring tiles share, up to half a tile. Each decides its half of them.
        opacity: of the classes' colours in the overlay.
        names: class names, background first, for a model that does not carry them.
        channels: the order in arrays: "bgr", as OpenCV gives, or "rgb".
        device: the GPU's number.
    """

    steps = "padding and scaling, the model, the mask and the overlay"

    def __init__(
        self,
        model: Model | Runner,
        *,
        threshold: float = 0.5,
        scores: str | None = None,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        stride: int | None = None,
        tile: int | Sequence[int] | None = None,
        overlap: int = OVERLAP,
        opacity: float = 0.5,
        names: Sequence[str] | None = None,
        channels: str = "bgr",
        device: int = 0,
    ) -> None:
        if scores not in (None, "logits", "probabilities"):
            raise failure("invalid-argument", f'scores must be "logits" or "probabilities", not {scores!r}')
        if (
            not isinstance(overlap, int)
            or overlap < 0
            or not (stride is None or (isinstance(stride, int) and stride > 0))
        ):
            raise failure("invalid-argument", "stride must be a whole number above 0, and overlap one of 0 or more")
        masks.cut_for(threshold, True)
        weight = masks.weight_for(opacity)
        self.threshold, self.overlap = threshold, overlap
        with self._opening(model, names, channels, device) as runner:
            self._network = network = Network(runner, mean, std, "segment")
            self.stride: int = stride or usual_stride(network, runner.metadata)
            self._sides = sides_of(network, self.stride, tile)
            self.classes, bounded = self._probe()
            self.scores = scores or ("probabilities" if bounded else "logits")
            if self.classes == 1 and len(self.names) == 1:
                self.names = ["background", *self.names]
            self._check_names(max(self.classes, 2), "pass the right `names`, with the background first")
            self._results = Results(runner.engine.cuda) if isinstance(runner, TrtRunner) else None
            self._lanes = Lender(runner.name, functools.partial(_lane, network, self.classes, weight, self._results))

    def _probe(self) -> tuple[int, bool]:
        """The number of output channels, and whether they stay within 0..1 on black, white and noise."""
        pixels = np.random.default_rng(0).integers(0, 256, (_PROBE_SIDE, _PROBE_SIDE, 3), np.uint8)
        pixels[: _PROBE_SIDE // 2], pixels[:, : _PROBE_SIDE // 3] = 0, 255
        tile = self.tiles(pixels.shape[:2])[0]
        try:
            found = self._network.scores(Frame(pixels), tile.spot, tile.size)
        except TrtkitError as problem:
            raise self._stride_hint(problem, tile) from None
        return classes_in(found.shape, tile.size, self.runner.name), masks.are_probabilities(found)

    def tiles(self, size: Sequence[int]) -> tuple[Tile, ...]:
        """The runs that an image of this height and width takes."""
        return cover((size[0], size[1]), self._sides, self.stride, self.overlap)

    def __call__(self, image: Any, *, threshold: float | None = None, overlay: bool = True) -> Segmentation:
        """Segment one image: a path, a PIL image, or an array on the host or the GPU."""
        frame = as_frame(image, self.channels)
        tiles, cut = self.tiles(frame.size), self._cut(threshold)
        with self._lanes.lent(profile_for(self._network, tiles[0].size)) as lane:
            try:
                mask, picture = lane.run(frame, tiles, cut, overlay)
            except TrtkitError as problem:
                raise self._stride_hint(problem, tiles[0]) from None
        return Segmentation(mask, picture, self.names, frame.source, frame.index, len(tiles))

    def stream(
        self, source: Any, *, threshold: float | None = None, overlay: bool = True, on_error: OnError = None
    ) -> Iterator[Segmentation]:
        """Segment a folder, a video file or an iterable of images, in order, while later files are being decoded.

        `on_error` is called with the error for an unreadable image, which is then skipped. By default it is raised.
        """
        self._cut(threshold)
        return (self(frame, threshold=threshold, overlay=overlay) for frame in frames(source, self.channels, on_error))

    def timings(self, image: Any) -> Generator[float, None, None]:
        frame = as_frame(image, self.channels)
        tiles = self.tiles(frame.size)
        with self._lanes.lent(profile_for(self._network, tiles[0].size)) as lane:
            while True:
                yield lane.timed(lambda: lane.run(frame, tiles, self._cut(None), True))

    def _cut(self, threshold: float | None) -> float:
        return masks.cut_for(self.threshold if threshold is None else threshold, self.scores == "probabilities")

    def _stride_hint(self, problem: TrtkitError, tile: Tile) -> TrtkitError:
        if problem.code != "shape-mismatch":
            return problem
        return failure(
            "shape-mismatch",
            f"the model cannot work on {tile.size[0]}x{tile.size[1]}; its stride is likely more than {self.stride}",
            where=self.runner.name,
            evidence=problem.report[0].evidence,
            help="pass `stride`: 2 to the power of the number of times that the network halves its input",
        )

    def close(self) -> None:
        super().close()
        if self._results:
            self._results.close()

    def __repr__(self) -> str:
        kind = f"{self.classes} classes" if self.classes > 1 else f"binary {self.scores}"
        return f"<Segmenter {self.runner.name}, {kind}, stride {self.stride}, {self.backend}>"


def usual_stride(network: Network, metadata: Mapping[str, Any]) -> int:
    """As recorded, or else the largest power of two up to 32 that divides every side an engine was built for."""
    built = [side for limits in network.ranges for shape in (limits.min, limits.opt, limits.max) for side in shape[2:]]
    return metadata.get("stride") or math.gcd(_USUAL_STRIDE, *(side for side in built if side > 1))


def sides_of(network: Network, stride: int, tile: int | Sequence[int] | None = None) -> tuple[Sides, ...]:
    """The sizes that the model takes, cut down to `tile`."""
    fixed = network.shape[2:]
    ranges = [(limits.min[2:], limits.max[2:]) for limits in network.ranges] or [
        (tuple(max(side, 1) for side in fixed), tuple(_HOST_SIDE if side == -1 else side for side in fixed))
    ]
    if tile is not None:
        limit = list(tile) if isinstance(tile, Sequence) else [tile, tile]
        if len(limit) != 2 or not all(isinstance(side, int) and side >= stride for side in limit):
            raise failure("invalid-argument", f"tile must be a side or (height, width), of at least {stride} pixels")
        ranges = [
            (low, tuple(map(min, high if network.ranges else _free(fixed, limit), limit))) for low, high in ranges
        ]
        ranges = [(low, high) for low, high in ranges if low[0] <= high[0] and low[1] <= high[1]]
        if not ranges:
            raise failure("invalid-argument", f"{network.runner.name} takes no input as small as a tile of {tile}")
    return tuple(Sides((low[0], low[1]), (high[0], high[1])) for low, high in ranges)


def _free(fixed: Sequence[int], limit: Sequence[int]) -> list[int]:
    return [most if side == -1 else side for side, most in zip(fixed, limit, strict=True)]


def _lane(network: Network, classes: int, weight: int, results: Results | None, profile: int) -> MaskLane:
    return GpuMaskLane(network, profile, classes, weight, results) if results else HostMaskLane(network, weight)
