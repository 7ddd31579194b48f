"""Frames from folders, videos and iterables, with files decoded ahead on other threads."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

from trtkit import files
from trtkit.findings import TrtkitError, failure
from trtkit.vision.images import Frame, as_frame

IMAGE_SUFFIXES = (".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ts", ".webm", ".wmv")

OnError = Callable[[TrtkitError], None] | None

_DECODERS = min(os.cpu_count() or 1, 8)


def is_video(path: files.PathLike) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def image_files(folder: Path) -> list[Path]:
    """The images directly inside `folder`, with frame2 before frame10."""
    paths = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]
    if not paths:
        message = f"there are no images in `{folder}`"
        raise failure("image-invalid", message, help="name the folder that holds them; subfolders are not searched")
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name))


def frames(source: Any, channels: str = "bgr", on_error: OnError = None) -> Iterator[Frame]:
    """Every frame of `source`, in order: an image, a folder, a video file, or an iterable of any of these.

    Only files are read ahead. An array is yielded before the next item is requested, since the caller may reuse it.
    """
    single = isinstance(source, str | os.PathLike | Image.Image) or 0 < len(getattr(source, "shape", ())) < 4
    items = [source] if single or not isinstance(source, Iterable) else source
    ahead: collections.deque[Future[Frame]] = collections.deque()

    def drain(leave: int) -> Iterator[Frame]:
        while len(ahead) > leave:
            try:
                yield ahead.popleft().result()
            except TrtkitError as problem:
                reject(problem)

    def reject(problem: TrtkitError) -> None:
        if on_error is None:
            raise problem
        on_error(problem)

    with ThreadPoolExecutor(_DECODERS, "trtkit-decode") as pool:
        for index, item in enumerate(items):
            try:
                paths = _image_paths(item)
            except TrtkitError as problem:
                yield from drain(0)
                reject(problem)
                continue
            for path in paths:
                ahead.append(pool.submit(as_frame, path))
                yield from drain(2 * _DECODERS)
            if paths:
                continue
            yield from drain(0)
            try:
                if isinstance(item, str | os.PathLike):
                    yield from _video(Path(item), pool)
                else:
                    frame = as_frame(item, channels)
                    yield frame if frame is item else dataclasses.replace(frame, index=index)
            except TrtkitError as problem:
                reject(problem)
        yield from drain(0)


def _image_paths(item: Any) -> list[Any]:
    if not isinstance(item, str | os.PathLike):
        return []
    if os.path.isdir(path := Path(item).expanduser()):  # noqa: PTH112 (Path.is_dir can raise)
        return image_files(path)
    return [] if is_video(path) else [item]


def _video(path: Path, pool: ThreadPoolExecutor) -> Iterator[Frame]:
    path = files.readable(path, "image-invalid")
    try:
        import cv2
    except ImportError:
        raise failure(
            "package-missing", "reading video needs OpenCV", help="pip install opencv-python-headless"
        ) from None
    video = cv2.VideoCapture(str(path.absolute()))
    pending = pool.submit(video.read)
    try:
        for index in itertools.count():
            ok, pixels = pending.result()
            if not ok:
                break
            pending = pool.submit(video.read)
            yield Frame(pixels, source=str(path), index=index)
    finally:
        pending.exception()  # the read must end before the capture is released
        video.release()
    if index == 0:
        raise failure("image-invalid", f"`{path.name}` holds no frame that OpenCV can decode", where=str(path))
