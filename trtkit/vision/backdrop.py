"""Finding a result's image again when the result is shown, without copying the image or keeping every one alive."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trtkit.findings import TrtkitError
from trtkit.vision import video
from trtkit.vision.folders import is_video
from trtkit.vision.images import Frame, as_frame, decode

MAX_HELD, MAX_HELD_BYTES = 32, 256 << 20
_GRID = 16  # a checksum covers about this many rows and columns

_holders: list[tuple[weakref.ref[Backdrop], int]] = []  # oldest first, with the size of each array
_lock = threading.Lock()


class Backdrop:
    """A reference to the image that a result came from.

    A file is read again. Of host arrays, those of the newest live results are kept alive; older ones, and all arrays
    on the GPU, last as long as the caller keeps them. A checksum tells when a host image is no longer the same.
    A file that the GPU decoded has no checksum, so its time of change is compared instead.
    """

    __slots__ = ("__weakref__", "_array", "_checksum", "_index", "_path", "_read_at", "_rgb", "_weak", "on_gpu")

    def __init__(self, frame: Frame) -> None:
        array, on_host = frame.array, isinstance(frame.array, np.ndarray)
        self._array: Any = None
        self._weak: Callable[[], Any] | None = None
        self._rgb, self._index, self._path, self._read_at = frame.rgb, frame.index, "", 0.0
        self._checksum, self.on_gpu = _checksum(array) if on_host else 0, not on_host and not frame.settled
        if frame.source and not (frame.seconds is not None and _is_live(frame.source)) and not self.on_gpu:
            self._path = os.path.abspath(os.path.expanduser(frame.source))  # noqa: PTH100, PTH111 (Path is slower)
            self._read_at = 0.0 if on_host else time.time()
        elif self.on_gpu:
            with contextlib.suppress(TypeError):  # not every type can be weakly referenced
                self._weak = weakref.ref(getattr(array, "owner", None))
        else:
            self._array = array
            _hold(self, array.nbytes)

    def frame(self) -> Frame | str:
        """The image, or why it cannot be had."""
        if self._path:
            return self._read(Path(self._path))
        array = self._array
        if array is None and (array := self._weak() if self._weak else None) is None:
            return "its image is no longer in memory"
        if not isinstance(array, np.ndarray):
            return as_frame(array, "rgb" if self._rgb else "bgr")
        return Frame(array, self._rgb) if _checksum(array) == self._checksum else "its image has been written to since"

    def _read(self, path: Path) -> Frame | str:
        try:
            frame = video.frame_at(path, self._index) if is_video(path) else decode(path)[0]
            read_at = getattr(self, "_read_at", 0)  # an earlier release's pickle has none
            same = path.stat().st_mtime <= read_at if read_at else _checksum(frame.array) == self._checksum
        except (TrtkitError, OSError):
            return f"`{path.name}` can no longer be read"
        return frame if same else f"`{path.name}` now gives another image"

    def let_go(self) -> None:
        if self._array is not None:
            self._weak, self._array = _weak_view(self._array), None

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """A pickle has the file's path, and never pixels."""
        kept = {name: getattr(self, name) for name in ("_checksum", "_index", "_path", "_rgb", "on_gpu")}
        return None, kept | {"_read_at": getattr(self, "_read_at", 0), "_array": None, "_weak": None}

    def __deepcopy__(self, memo: object) -> Backdrop:
        return self


@functools.lru_cache(maxsize=256)
def _is_live(source: str) -> bool:
    return video.is_live(source) or not is_video(source)  # a camera's name has no suffix


def _checksum(array: Any) -> int:
    height, width = array.shape[:2]
    return zlib.crc32(array[:: height // _GRID or 1, :: width // _GRID or 1].tobytes(), height << 16 ^ width)


def _hold(backdrop: Backdrop, size: int) -> None:
    with _lock:
        _holders[:] = [entry for entry in _holders if entry[0]() is not None]
        total = size + sum([entry[1] for entry in _holders])
        while _holders and (len(_holders) >= MAX_HELD or total > MAX_HELD_BYTES):
            oldest, freed = _holders.pop(0)
            total -= freed
            if older := oldest():
                older.let_go()
        _holders.append((weakref.ref(backdrop), size))


def _weak_view(array: Any) -> Callable[[], Any]:
    """A weak reference. That of a crop, or of one image of a stack, lasts as long as the whole array."""
    base = getattr(array, "base", None)
    if not isinstance(base, np.ndarray) or not base.flags.c_contiguous:
        return weakref.ref(array)
    whole, shape, dtype, strides = weakref.ref(base), array.shape, array.dtype, array.strides
    offset = array.ctypes.data - base.ctypes.data
    return lambda: None if (alive := whole()) is None else np.ndarray(shape, dtype, alive, offset, strides)
