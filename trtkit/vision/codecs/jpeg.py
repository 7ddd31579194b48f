"""JPEG files to frames on the GPU, through nvImageCodec."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Sequence
from typing import Any

from PIL import Image

from trtkit.cuda.arrays import DeviceView
from trtkit.cuda.driver import Context
from trtkit.cuda.streams import Stream
from trtkit.vision.images import Frame

NAME = "nvImageCodec"

_START, _END = b"\xff\xd8\xff", b"\xff\xd9"
_MAX_FILE_BYTES = 64 << 20
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)  # a pipe must not block
_THREADS = min(os.cpu_count() or 1, 8)


_reading = threading.Lock()  # two threads that make many short calls only hand the interpreter's lock back and forth


class JpegDecoder:
    """For one thread at a time. It must outlive its frames, which are freed in its stream."""

    def __init__(self, library: Any, cuda: Context) -> None:
        self._library, self._cuda = library, cuda
        with cuda:
            self._stream = Stream(cuda, urgent=True)

    # One decoder for both would give the JPEG units only as many of each group as the first group had.
    @functools.cached_property
    def _hardware(self) -> Any:
        """None on a GPU without JPEG units."""
        try:
            return self._decoder("HW_GPU_ONLY")
        except RuntimeError:
            return None

    @functools.cached_property
    def _kernels(self) -> Any:
        return self._decoder("GPU_ONLY", "HYBRID_CPU_GPU")

    def _decoder(self, *kinds: str) -> Any:
        backends = [self._library.Backend(getattr(self._library.BackendKind, kind)) for kind in kinds]
        return self._library.Decoder(self._cuda.gpu.index, _THREADS, backends)

    def decode(self, paths: Sequence[Any]) -> list[Frame | None]:
        """Upright frames, with None for each file that is left to Pillow, to decode or to say what is wrong with it."""
        with _reading:
            contents = list(map(_whole_jpeg, paths))  # the parsed streams point into these
            streams = {place: found for place, data in enumerate(contents) if data and (found := self._parsed(data))}
        images: dict[int, Any] = {}
        with self._cuda:
            for name in ("_hardware", "_kernels"):
                rest = {place: stream for place, stream in streams.items() if images.get(place) is None}
                if rest and (decoder := getattr(self, name)):
                    images |= zip(rest, decoder.decode([*rest.values()], cuda_stream=int(self._stream)), strict=True)
            self._stream.synchronize()
        return [
            None
            if (image := images.get(place)) is None
            else Frame(DeviceView.of(image), True, os.fspath(path), decoder=NAME, settled=True)
            for place, path in enumerate(paths)
        ]

    def _parsed(self, data: bytes) -> Any:
        """None for CMYK, whose colours Pillow converts in another way, and for what is larger than Pillow allows."""
        try:
            stream = self._library.CodeStream(data)
            too_large = Image.MAX_IMAGE_PIXELS and stream.width * stream.height > Image.MAX_IMAGE_PIXELS
            return None if too_large or stream.num_channels > 3 else stream
        except RuntimeError:
            return None


def _whole_jpeg(path: Any) -> bytes | None:
    """The GPU fills in what a truncated file lacks without a word, so a file must end as a JPEG does."""
    try:
        handle = os.open(path, _OPEN_FLAGS)
        try:
            data = os.read(handle, min(os.fstat(handle).st_size, _MAX_FILE_BYTES))
        finally:
            os.close(handle)
    except (OSError, ValueError):
        return None
    return data if data.startswith(_START) and data.endswith(_END) else None
