"""What `Detector`, `Segmenter` and `Classifier` have in common."""

from __future__ import annotations

import abc
import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from trtkit.engine.load import opened
from trtkit.engine.pool import ObjectPool
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import Report, failure
from trtkit.findings.terminal import plural
from trtkit.graph.metadata import describe
from trtkit.graph.recipe import Recipe
from trtkit.vision import DECODERS, streaming, video
from trtkit.vision.backdrop import Backdrop
from trtkit.vision.codecs.decoders import GpuDecoders
from trtkit.vision.images import Frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.showing import attach
from trtkit.vision.sources import OnError, frames, items_of, with_progress

if TYPE_CHECKING:
    from trtkit.graph.source import Model

_P = TypeVar("_P", bound="Pipeline")


class Pipeline(abc.ABC):
    """A model with its pre- and post-processing: on the GPU for an engine, in NumPy for an ONNX model."""

    steps: str  # what a timing of it includes
    _lanes: ObjectPool[Any]
    _decoders: GpuDecoders | None = None
    input: ImageInput | None = None

    @property
    def recipe(self) -> Recipe:
        """The preprocessing in use, with its `origin`."""
        return self.input.recipe if self.input else Recipe()

    @property
    def report(self) -> Report:
        """Warnings from loading the model, and whether its preprocessing was guessed."""
        return Report([*self.runner.report, *(self.input.findings if self.input else ())])

    @contextlib.contextmanager
    def _opening(
        self, model: Model | Runner, names: Sequence[str] | None, channels: str, device: int
    ) -> Iterator[Runner]:
        """Load the model for the rest of a constructor, and close it again if that fails."""
        if channels not in ("bgr", "rgb"):
            raise failure("invalid-argument", f'channels must be "bgr" or "rgb", not {channels!r}')
        if isinstance(names, str | os.PathLike):
            raise failure("invalid-argument", "names must be a list of class names, not one string or a path")
        self.channels = channels
        with contextlib.ExitStack() as cleanup:
            self.runner = runner = cleanup.enter_context(opened(model, device=device))
            self.backend = runner.backend
            given = runner.metadata if names is None else {"names": names if isinstance(names, dict) else list(names)}
            self.names: list[str] = describe(given).get("names", [])
            if isinstance(runner, TrtRunner):
                self._decoders = cleanup.enter_context(contextlib.closing(GpuDecoders(runner.engine.cuda)))
            yield runner
            self._owned = cleanup.pop_all()

    def _check_names(self, classes: int, advice: str = "pass the right `names`") -> None:
        if self.names and len(self.names) != classes:
            message = (
                f"got {plural(len(self.names), 'class name')}, but the model has {plural(classes, 'class', 'classes')}"
            )
            raise failure("invalid-argument", message, where=self.runner.name, help=advice)

    def _run(self, frame: Frame, batch: int, settings: Any) -> Any:
        """One frame through a lane of this size."""
        lane = self._lanes.acquire(batch)
        try:
            lane.add(frame, detach=False)
            lane.start(settings)
            finish = finisher(frame)  # while the GPU works
        finally:
            results = lane.finish()
            self._lanes.release(batch, lane)
        return finish(results[0])

    def _timings(self, frame: Frame, batch: int, settings: Any) -> Generator[float, None, None]:
        with self._lanes.borrow(batch) as lane:

            def enqueue() -> None:
                lane.add(frame, detach=False)
                lane.start(settings)

            while True:
                try:
                    milliseconds = lane.timed(enqueue)
                finally:
                    lane.finish()
                yield milliseconds

    def _stream(
        self,
        title: str,
        source: Any,
        settings: Any,
        sizes: Sequence[int],
        *,
        lanes: int,
        batch: int | None,
        interleave: bool,
        decoder: str,
        on_error: OnError,
        finish: Callable[[Frame], Callable[[Any], Any]] | None = None,
        pool: ObjectPool[Any] | None = None,
    ) -> Iterator[Any]:
        """What each pipeline's `stream` does. `sizes` are the batches that its lanes can have."""
        if lanes < 1 or (batch is not None and batch < 1):
            raise failure("invalid-argument", "lanes and batch must be at least 1")
        if decoder not in DECODERS:
            raise failure("invalid-argument", f"decoder must be one of {', '.join(DECODERS)}, not {decoder!r}")
        if decoder == "gpu" and not self._decoders:
            message = f"decoding on the GPU needs an engine, and {self.runner.name} is run by {self.backend}"
            raise failure("invalid-argument", message, help="build an engine, or leave the decoder to `auto`")
        if not isinstance(self.runner, TrtRunner):
            lanes, batch = 1, batch or 1
        items = items_of(source)
        live = sum(map(video.is_live, items)) if isinstance(items, list | tuple) else 0
        lazy = not isinstance(items, list | tuple) and not hasattr(items, "shape")
        on_gpu = decoder == "gpu" or (decoder == "auto" and self.input and self.input.has_kernel)
        images = frames(
            source,
            self.channels,
            on_error,
            interleave=interleave,
            gpu=self._decoders if on_gpu else None,
            gpu_required=decoder == "gpu",
        )
        batching = streaming.Batching.of(sizes, batch, lanes, lazy=lazy, live=live)
        results = streaming.run(pool or self._lanes, images, batching, settings, finish or finisher)
        return with_progress(title, source, self._kept_open(results))

    def _kept_open(self, results: Iterator[Any]) -> Iterator[Any]:
        """A pipeline that nothing refers to closes its model, so its stream must refer to it."""
        yield from results

    @abc.abstractmethod
    def __call__(self, image: Any) -> Any:
        """The result for one image: a path, a PIL image, or an array on the host or the GPU."""

    @abc.abstractmethod
    def timings(self, image: Any) -> Generator[float, None, None]:
        """Time the pipeline on one image, run after run, for `trtkit.benchmark`.

        Args:
            image: a path, a PIL image, or an array on the host or the GPU.

        Yields:
            The milliseconds from decoded image to result, without end.
        """

    def close(self) -> None:
        """Free the model's memory. Results already returned stay valid."""
        self._lanes.close()
        self._owned.close()

    def __enter__(self: _P) -> _P:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def finisher(frame: Frame, *, backdrop: bool = True) -> Callable[[Any], Any]:
    """What tells a result where its frame came from. It does not keep the frame alive."""
    origin = frame.source, frame.index, frame.decoder, frame.seconds, frame.rate
    picture = Backdrop(frame) if backdrop else None

    def finish(result: Any) -> Any:
        result.source, result.index, result.decoder, result.seconds, result.rate = origin
        return attach(result, picture)

    return finish
