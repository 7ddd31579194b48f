"""What the writers have in common: whole files, whenever and however the stream ends."""

from __future__ import annotations

import abc
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from trtkit import files
from trtkit.files import guard
from trtkit.findings import failure
from trtkit.isolation import interrupts
from trtkit.vision.images import as_frame
from trtkit.vision.showing import ImageResult, backdrop_of
from trtkit.vision.sinks.names import is_file, is_frame

_W = TypeVar("_W", bound="Writer")


class _Discarded(Exception):
    """Makes `files.replacing` remove its temporary file."""


class Writer(abc.ABC):
    _takes: ClassVar[type] = ImageResult

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0
        self._absolute = path.absolute()  # the working folder may change before the writer is closed
        self._cleanup = contextlib.ExitStack()
        self._closed = self._irreplaceable = False
        self._last_source: str | None = None

    @abc.abstractmethod
    def _finish(self) -> None:
        """Complete the output, after at least one result."""

    def _check(self, result: Any) -> None:
        if self._closed:
            raise failure("invalid-argument", f"the writer of `{self.path}` is closed")
        if not isinstance(result, self._takes):
            wanted = "a pipeline's result" if self._takes is ImageResult else f"`{self._takes.__name__}`"
            message = f"`{type(self).__name__}.write` takes {wanted}, not {type(result).__name__}"
            raise failure("invalid-argument", message, help="write the results one at a time")

    @contextlib.contextmanager
    def _writing(self, result: ImageResult) -> Iterator[None]:
        """Ctrl-C waits until the result is written whole."""
        if result.source != self._last_source:
            if not is_file(result.source):
                self._irreplaceable = True
            elif guard.input_at(self._absolute, [result.source]):
                self._discard()
                files.check_output(self._absolute, [result.source])
            self._last_source = result.source
        with interrupts.deferred():
            try:
                yield
            except OSError as problem:
                self._discard()
                raise guard.unwritable(self.path, problem) from None
            self.count += 1

    def close(self) -> None:
        """Complete the output. If nothing was written, no file is made."""
        with interrupts.deferred():
            if self._closed or not self.count:
                return self._discard()
            self._closed = True
            try:
                with self._cleanup:
                    self._finish()
            except OSError as problem:
                raise guard.unwritable(self.path, problem) from None

    def _discard(self) -> None:
        self._closed = True
        with contextlib.suppress(_Discarded, OSError), self._cleanup:
            raise _Discarded

    def __enter__(self: _W) -> _W:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        """After an error or Ctrl-C, what came from a live source or from arrays is kept: it cannot be had again."""
        if kind is None or self._irreplaceable:
            self.close()
        else:
            self._discard()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {os.fspath(self.path)}: {self.count:,} written>"


def image_of(result: Any) -> np.ndarray:
    """The BGR image that a result is for. A video is not read again, since seeking each frame is slow."""
    if (image := getattr(result, "image", None)) is not None:
        return as_frame(image).bgr()
    backdrop = None if is_frame(result) else backdrop_of(result)
    if not isinstance(frame := backdrop.frame() if backdrop else "", str):
        return frame.bgr()
    advice = "give `keep_images=True` to a detector's `stream`, or pass a picture to `write`"
    raise failure("invalid-argument", "the result does not hold its image", evidence=frame, help=advice)


def size_of(result: Any) -> tuple[int, int]:
    """The height and width of the image that detections are for."""
    if result.size is None and result.masks is None and result.image is None:
        advice = "set its `size` to the image's height and width"
        raise failure("invalid-argument", "labels need the image's size, which these detections lack", help=advice)
    height, width = result.size or (as_frame(result.image).size if result.masks is None else result.masks.size)
    return int(height), int(width)
