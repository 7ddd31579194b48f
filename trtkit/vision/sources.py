"""Frames from folders, videos and iterables, with files decoded ahead on other threads."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image

from trtkit.findings import Finding, TrtkitError, as_warning, notices
from trtkit.isolation.progress import counted
from trtkit.vision import video
from trtkit.vision.folders import image_files, is_video, named_files
from trtkit.vision.images import Frame, as_frame, decode

__all__ = ["OnError", "first_frames", "frames", "image_files", "is_video", "with_progress"]

OnError = Callable[[TrtkitError], None] | None
T = TypeVar("T")

_DECODERS = min(os.cpu_count() or 1, 8)
_READ_AHEAD = 2 * _DECODERS


def frames(
    source: Any, channels: str = "bgr", on_error: OnError = None, *, read_ahead: int = _READ_AHEAD
) -> Iterator[Frame]:
    """Every frame of `source`, in order: an image, a folder, a video file, or an iterable of any of these.

    Only files are read ahead. An array is yielded before the next item is requested, since the caller may reuse it.
    What is skipped, cut short or flattened goes to `findings.notices`. `on_error` also hears of a damaged video.
    """
    single = isinstance(source, str | os.PathLike | Image.Image) or 0 < len(getattr(source, "shape", ())) < 4
    items = [source] if single or not isinstance(source, Iterable) else source
    ahead: collections.deque[Future[tuple[Frame, list[Finding]]]] = collections.deque()

    def drain(leave: int) -> Iterator[Frame]:
        while len(ahead) > leave:
            try:
                frame, losses = ahead.popleft().result()
            except TrtkitError as problem:
                reject(problem)
            else:
                notices.notice(*losses)
                yield frame

    def reject(problem: TrtkitError) -> None:
        if on_error is None:
            raise problem
        on_error(problem)

    with ThreadPoolExecutor(min(_DECODERS, read_ahead + 1), "trtkit-decode") as pool:
        for index, item in enumerate(items):
            try:
                paths = _image_paths(item)
            except TrtkitError as problem:
                yield from drain(0)
                reject(problem)
                continue
            for path in paths:
                ahead.append(pool.submit(decode, path))
                yield from drain(read_ahead)
            if paths:
                continue
            yield from drain(0)
            try:
                if isinstance(item, str | os.PathLike):
                    yield from _video_frames(Path(item), strict=on_error is not None)
                else:
                    frame = as_frame(item, channels)
                    yield frame if frame is item else dataclasses.replace(frame, index=index)
            except TrtkitError as problem:
                reject(problem)
        yield from drain(0)


def _video_frames(path: Path, *, strict: bool) -> Iterator[Frame]:
    """Certain damage raises if `strict`, and is otherwise noticed."""
    with contextlib.closing(video.read([path])) as items:
        for item in items:
            if isinstance(item, Frame):
                yield item
            elif isinstance(item, TrtkitError):
                raise item
            elif item.severity == "error" and strict:
                raise TrtkitError(item)
            else:
                notices.notice(as_warning(item))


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
        return sum(_length(item) or 1 for item in source)
    if len(getattr(source, "shape", ())) == 4:
        return int(source.shape[0])
    try:
        return sum(video.stated_length(path) if is_video(path) else 1 for path in named_files(source)) or None
    except TrtkitError:  # `frames` reports it
        return None


def _image_paths(item: Any) -> list[Any]:
    if not isinstance(item, str | os.PathLike):
        return []
    if os.path.isdir(path := Path(item).expanduser()):  # noqa: PTH112 (Path.is_dir can raise)
        return image_files(path)
    return [] if is_video(path) else [item]
