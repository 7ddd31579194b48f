"""JPEG files to frames on the GPU, through nvImageCodec."""

from __future__ import annotations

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
_THREADS = min(os.cpu_count() or 1, 4)


_reading = threading.Lock()  # two threads that make many short calls only hand the interpreter's lock back and forth


class JpegDecoder:
    """For one thread at a time. It must outlive its frames, which are freed in its stream."""

    def __init__(self, library: Any, cuda: Context) -> None:
        kinds = library.BackendKind
        backends = [library.Backend(kind) for kind in (kinds.HW_GPU_ONLY, kinds.GPU_ONLY, kinds.HYBRID_CPU_GPU)]
        self._library, self._cuda = library, cuda
        with cuda:
            self._stream = Stream(cuda, urgent=True)
            self._decoder = library.Decoder(cuda.gpu.index, _THREADS, backends)

    def decode(self, paths: Sequence[Any]) -> list[Frame | None]:
        """Upright frames, with None for each file that is left to Pillow, to decode or to say what is wrong with it."""
        with _reading:
            contents = list(map(_whole_jpeg, paths))  # the parsed streams point into these
            streams = {place: found for place, data in enumerate(contents) if data and (found := self._parsed(data))}
        frames: list[Frame | None] = [None] * len(paths)
        with self._cuda:
            images = self._decoder.decode(list(streams.values()), cuda_stream=int(self._stream)) if streams else []
            self._stream.synchronize()
        for place, image in zip(streams, images, strict=True):
            if image is not None:
                view = DeviceView.of(image)
                frames[place] = Frame(view, True, os.fspath(paths[place]), decoder=NAME, settled=True)
        return frames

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
