"""Frames from folders, videos, cameras and iterables, with files decoded ahead on other threads."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from PIL import Image

from trtkit.findings import Finding, TrtkitError, as_warning, notices
from trtkit.isolation.progress import counted
from trtkit.vision import video
from trtkit.vision.folders import image_files, is_video, named_files
from trtkit.vision.images import Frame, as_frame
from trtkit.vision.read_ahead import THREADS, Decoded, ReadAhead, is_jpeg

if TYPE_CHECKING:
    from trtkit.vision.codecs.decoders import GpuDecoders

__all__ = ["OnError", "first_frames", "frames", "image_files", "is_video", "with_progress"]

OnError = Callable[[TrtkitError], None] | None
T = TypeVar("T")


def items_of(source: Any) -> Iterable[Any]:
    single = isinstance(source, str | os.PathLike | Image.Image) or 0 < len(getattr(source, "shape", ())) < 4
    return [source] if single or not isinstance(source, Iterable) else source


def frames(
    source: Any,
    channels: str = "bgr",
    on_error: OnError = None,
    *,
    read_ahead: int = 2 * THREADS,
    interleave: bool = False,
    gpu: GpuDecoders | None = None,
    gpu_required: bool = False,
) -> Generator[Frame, None, None]:
    """Every frame of `source`, in order: an image, a folder, a video file, a camera, a URL, or an iterable of these.

    Only files are read ahead. An array is yielded before the next item is requested, since the caller may reuse it.
    Cameras and URLs in a list, and with `interleave` its videos too, are read at once, after everything else.
    What is skipped, cut short or flattened goes to `findings.notices`. `on_error` also hears of a damaged video.
    """
    items, reader = items_of(source), _Reader(on_error, gpu, gpu_required)
    listed = items if isinstance(items, list | tuple) else ()
    at_once, videos = interleave or any(map(video.is_live, listed)), []
    with contextlib.closing(ReadAhead(read_ahead)) as files:
        for index, item in enumerate(items):
            try:
                paths = _image_paths(item)
            except TrtkitError as problem:
                yield from reader.images([*files.rest(), problem])
                continue
            if not index and listed:
                reader.choose_decoder(files, listed)
            if paths and not (listed and paths[0] is item):
                reader.choose_decoder(files, paths)
            for path in paths:
                yield from reader.images(files.add(path))
            if paths:
                continue
            yield from reader.images(files.rest())
            if not isinstance(item, str | os.PathLike) and not video.is_live(item):
                yield from reader.array(item, channels, index)
            elif at_once:
                videos.append(item)
            else:
                yield from reader.videos([item])
        yield from reader.images(files.rest())
    if videos:
        yield from reader.videos(videos)


@dataclasses.dataclass
class _Reader:
    on_error: OnError
    gpu: GpuDecoders | None
    gpu_required: bool
    _jpeg_bytes: float = 0

    def choose_decoder(self, files: ReadAhead, coming: Iterable[Any]) -> None:
        """Turn to the GPU once the JPEG files that are known of will repay its start."""
        if self.gpu is None or self._jpeg_bytes >= self.gpu.min_jpeg_bytes:
            return
        for path in (item for item in coming if isinstance(item, str | os.PathLike) and is_jpeg(item)):
            with contextlib.suppress(OSError, ValueError):
                self._jpeg_bytes += math.inf if self.gpu_required else os.stat(path).st_size  # noqa: PTH116
            if self._jpeg_bytes >= self.gpu.min_jpeg_bytes:
                files.on_gpu = self.gpu.for_jpegs(required=self.gpu_required)
                return

    def images(self, decoded: Iterable[Decoded]) -> Iterator[Frame]:
        for outcome in decoded:
            if isinstance(outcome, TrtkitError):
                self._reject(outcome)
                continue
            frame, losses = outcome
            if losses:
                notices.notice(*losses)
            yield frame

    def array(self, item: Any, channels: str, index: int) -> Iterator[Frame]:
        try:
            frame = as_frame(item, channels)
        except TrtkitError as problem:
            self._reject(problem)
        else:
            yield frame if frame is item else dataclasses.replace(frame, index=index)

    def videos(self, sources: list[Any]) -> Iterator[Frame]:
        live = any(map(video.is_live, sources))
        make_decoder = self.gpu.for_videos(required=self.gpu_required, live=live) if self.gpu else None
        with contextlib.closing(video.read(sources, make_decoder, ahead=16 if make_decoder else 4)) as items:
            for item in items:
                if isinstance(item, Frame):
                    yield item
                elif isinstance(item, TrtkitError):
                    self._reject(item)
                elif item.severity == "error" and self.on_error:
                    self.on_error(TrtkitError(item))
                else:
                    notices.notice(as_warning(item))

    def _reject(self, problem: TrtkitError) -> None:
        if self.on_error is None:
            raise problem
        self.on_error(problem)


def first_frames(source: Any, limit: int, if_more: Finding) -> Iterator[Frame]:
    """At most `limit` frames, with few in memory at once. `if_more` is noticed if that leaves any out."""
    rest = frames(source, read_ahead=1)
    yield from itertools.islice(rest, limit)
    with notices.collecting(), contextlib.suppress(TrtkitError):  # only its existence matters
        if next(rest, None) is None:
            return
    notices.notice(if_more)


def with_progress(title: str, source: Any, results: Iterable[T]) -> Iterator[T]:
    """Yield a result for each frame of `source`, and show how far that has got."""
    return counted(title, results, "image", lambda: _length(source))


def _length(source: Any) -> int | None:
    """How many frames to expect, without reading an iterator or decoding anything."""
    if isinstance(source, list | tuple):
        return None if any(map(video.is_live, source)) else sum(_length(item) or 1 for item in source)
    if video.is_live(source):
        return None
    if len(getattr(source, "shape", ())) == 4:
        return int(source.shape[0])
    try:
        return sum(video.stated_length(path) if is_video(path) else 1 for path in named_files(source)) or None
    except TrtkitError:  # `frames` reports it
        return None


def _image_paths(item: Any) -> list[Any]:
    if not isinstance(item, str | os.PathLike) or video.is_live(item):
        return []
    if os.path.isdir(path := Path(item).expanduser()):  # noqa: PTH112 (Path.is_dir can raise)
        return image_files(path)
    return [] if is_video(path) else [item]
