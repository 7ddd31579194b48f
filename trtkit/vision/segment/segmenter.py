"""`Segmenter`: images in, masks of their own size out."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trtkit.engine.pool import ObjectPool
from trtkit.engine.runner import Runner
from trtkit.engine.transfers import OutputMemory
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import TrtkitError, failure
from trtkit.graph.outputs import masks
from trtkit.graph.recipe import PerChannel, Recipe
from trtkit.vision.images import Frame, as_frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.network import GpuImageNetwork, ImageNetwork
from trtkit.vision.pipeline import Pipeline, finisher
from trtkit.vision.preprocess import as_size
from trtkit.vision.segment.lanes import GpuMaskLane, HostMaskLane, MaskLane, StreamLane, class_count
from trtkit.vision.segment.overlay import weight_for
from trtkit.vision.segment.result import Segmentation
from trtkit.vision.segment.tiles import OVERLAP, Tile, cover, default_stride, resized_size, size_ranges
from trtkit.vision.sources import OnError

if TYPE_CHECKING:
    from trtkit.graph.source import Model

_PROBE_SIDE = 64


class Segmenter(Pipeline):
    """A UNet, or any network that scores each pixel, at the image's own resolution. Any number of threads may use it.

    An image is padded to the network's stride. One that is larger than the model takes is split into overlapping tiles.
    With a `resize`, the image is run once at the model's size instead, and the mask is scaled back.

    Args:
        model: an engine, an ONNX model, or a `Runner`, which then stays open when the segmenter closes.
        threshold: for a model with one output channel, the probability above which a pixel is foreground. With more
            channels each pixel takes its best class.
        scores: whether the output holds "logits" or "probabilities". By default this is detected from a test run.
        mean, std, scale: each channel becomes `(pixel * scale - mean) / std`. `mean` and `std` are a number, or one
            each for red, green and blue. By default the model's recipe, or else 0, 1 and 1/255.
        resize: "letterbox", "stretch" or "crop". By default the model's recipe, or else none.
        channel_order: "rgb" or "bgr", as the model takes them.
        recipe: a `Recipe` to lay over the model's own, for its other settings.
        stride: what the input's sides must be multiples of. By default from the model's metadata, or else 32.
        tile: the maximum size of one run, as a side or (height, width). By default the largest that the model takes.
        overlap: pixels that neighbouring tiles share, up to half a tile. Each tile writes its half of them.
        opacity: of the classes' colours in the overlay, from 0 to 1.
        names: class names, background first, for a model that does not carry them.
        channels: the channel order of arrays: "bgr", as OpenCV gives, or "rgb".
        device: the GPU's index.

    Raises:
        TrtkitError: `model-unsuitable` if the model does not take one image and score each pixel, `shape-mismatch` if
            `stride` is too small for it, `invalid-argument` for a bad setting, or any error of `load`.

    Example:
        >>> import trtkit
        >>> from trtkit import examples
        >>> image, truth = examples.nuclei()
        >>> with trtkit.Segmenter(examples.unet_model()) as segmenter:
        ...     result = segmenter(image)
        >>> result.mask.shape, result.dice(truth) > 0.8
        ((512, 512), True)
    """

    input: ImageInput
    steps = "padding and scaling, the model, the mask and the overlay"

    def __init__(
        self,
        model: Model | Runner,
        *,
        threshold: float = 0.5,
        scores: str | None = None,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        resize: str | None = None,
        channel_order: str | None = None,
        scale: float | None = None,
        recipe: Recipe | None = None,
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
        valid_stride = stride is None or (isinstance(stride, int) and stride > 0)
        if not valid_stride or not isinstance(overlap, int) or overlap < 0:
            raise failure("invalid-argument", "stride must be a whole number above 0, and overlap one of 0 or more")
        masks.cut_for(threshold, True)  # rejects a bad threshold before the model is loaded
        weight = weight_for(opacity)
        self.threshold, self.overlap = threshold, overlap
        given = Recipe(mean=mean, std=std, resize=resize, channel_order=channel_order, scale=scale).over(recipe)
        with self._opening(model, names, channels, device) as runner:
            self.input = ImageInput(runner, given)
            self._network = network = ImageNetwork(runner, self.input)
            self._resized = resized_size(self.input, tile) if self.recipe.resize else None
            self.stride: int = stride or default_stride(network.input)
            self._size_ranges = size_ranges(network.input, self.stride, tile)
            self.classes, bounded = self._probe()
            self.scores = scores or ("probabilities" if bounded else "logits")
            if self.classes == 1 and len(self.names) == 1:
                self.names = ["background", *self.names]
            self._check_names(max(self.classes, 2), "pass the right `names`, with the background first")
            self._results = OutputMemory(runner.engine.cuda) if isinstance(runner, TrtRunner) else None
            self._lanes = ObjectPool(
                runner.name, functools.partial(_lane, network, self.classes, weight, self._results)
            )

    def _probe(self) -> tuple[int, bool]:
        """The number of output channels, and whether they stay within 0..1 on black, white and noise."""
        pixels = np.random.default_rng(0).integers(0, 256, (_PROBE_SIDE, _PROBE_SIDE, 3), np.uint8)
        pixels[: _PROBE_SIDE // 2], pixels[:, : _PROBE_SIDE // 3] = 0, 255
        tile = self.tiles(pixels.shape[:2])[0]
        with self._stride_hint(tile):
            found = self._network.scores(Frame(pixels), tile.spot, tile.size)
        return class_count(found.shape, tile.size, self.runner.name), masks.are_probabilities(found)

    def tiles(self, size: Sequence[int]) -> tuple[Tile, ...]:
        """The tiles that an image is split into, one for each run of the model.

        Args:
            size: the image's height and width.

        Returns:
            Tiles in row-major order, each with its input `size` and the `rows` and `columns` of the mask it writes.
        """
        image = size[0], size[1]
        if self._resized:
            return (Tile(self._resized, self.input.place(image, self._resized), range(size[0]), range(size[1])),)
        return cover(image, self._size_ranges, self.stride, self.overlap)

    def __call__(self, image: Any, *, threshold: float | None = None, overlay: bool = True) -> Segmentation:
        """Segment one image.

        Args:
            image: a path, a PIL image, or an array on the host or the GPU.
            threshold: overrides the segmenter's, for this call.
            overlay: also paint the classes on a copy of the image.

        Returns:
            The mask and the overlay, at the image's size.
        """
        frame = as_frame(image, self.channels)
        return finisher(frame, backdrop=not overlay)(self._segment([frame], self._cutoff(threshold), overlay)[0])

    def _segment(self, images: Sequence[Frame], cut: float, overlay: bool) -> list[Segmentation]:
        """Neighbours whose tiles have one size share batches."""
        results = []
        tiled = [(frame, self.tiles(frame.size)) for frame in images]
        for size, neighbours in itertools.groupby(tiled, key=lambda item: item[1][0].size):
            group, batch = list(neighbours), None
            if len(group) > 1:
                sizes = self.input.batch_sizes(size)
                batch = max((count for count in sizes if count <= len(group)), default=sizes[0])
            with self._lanes.borrow(self._network.profile_for(size, batch)) as lane, self._stride_hint(group[0][1][0]):
                found = zip(lane.run(group, batch, cut, overlay), group, strict=True)
            results += [Segmentation(mask, shown, self.names, tiles=len(tiles)) for (mask, shown), (_, tiles) in found]
        return results

    def stream(
        self,
        source: Any,
        *,
        threshold: float | None = None,
        overlay: bool = True,
        on_error: OnError = None,
        batch: int | None = None,
        interleave: bool = False,
        decoder: str = "auto",
    ) -> Iterator[Segmentation]:
        """Segment folders, videos, live sources or an iterable of images, in order, while later ones are decoded.

        Args:
            source: a folder, a video file, a camera's number, a URL, an image, or an iterable of these.
            threshold, overlay: as for one image.
            on_error: called with the error for an unreadable image, which is then skipped. By default it is raised.
            batch, interleave, decoder: as for `Detector.stream`. Only neighbours of one size share a batch.

        Returns:
            An iterator with one `Segmentation` for each image.
        """
        segment = functools.partial(self._segment, cut=self._cutoff(threshold), overlay=overlay)
        sizes = {
            1,
            *(count for limits in self.input.ranges for count in self.input.batch_sizes(as_size(limits.opt[2:]))),
        }
        return self._stream(
            "segment",
            source,
            None,
            sorted(sizes),
            lanes=1,
            batch=batch,
            interleave=interleave,
            decoder=decoder,
            on_error=on_error,
            finish=functools.partial(finisher, backdrop=not overlay),
            pool=ObjectPool(self.runner.name, functools.partial(StreamLane, segment)),
        )

    def timings(self, image: Any) -> Generator[float, None, None]:
        frame = as_frame(image, self.channels)
        tiles = self.tiles(frame.size)
        with self._lanes.borrow(self._network.profile_for(tiles[0].size)) as lane:
            while True:
                yield lane.network.timed(lambda: lane.run([(frame, tiles)], None, self._cutoff(None), True))

    def _cutoff(self, threshold: float | None) -> float:
        return masks.cut_for(self.threshold if threshold is None else threshold, self.scores == "probabilities")

    @contextlib.contextmanager
    def _stride_hint(self, tile: Tile) -> Iterator[None]:
        """Report a shape mismatch inside the model as a wrong stride."""
        try:
            yield
        except TrtkitError as problem:
            if problem.code != "shape-mismatch":
                raise
            raise failure(
                "shape-mismatch",
                f"the model cannot work on {tile.size[0]}x{tile.size[1]}; its stride is likely more than {self.stride}",
                where=self.runner.name,
                evidence=problem.report[0].evidence,
                help="pass `stride`: 2 to the power of the number of times that the network halves its input",
            ) from None

    def close(self) -> None:
        super().close()
        if self._results:
            self._results.close()

    def __repr__(self) -> str:
        kind = f"{self.classes} classes" if self.classes > 1 else f"binary {self.scores}"
        return f"<Segmenter {self.runner.name}, {kind}, stride {self.stride}, {self.backend}>"


def _lane(network: ImageNetwork, classes: int, weight: int, results: OutputMemory | None, profile: int) -> MaskLane:
    per_thread = network.for_thread(profile)
    if results and isinstance(per_thread, GpuImageNetwork):
        return GpuMaskLane(per_thread, classes, weight, results)
    return HostMaskLane(per_thread, weight)
