"""JPEG files to frames on the GPU, through nvImageCodec."""

from __future__ import annotations

import os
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
_THREADS = min(os.cpu_count() or 1, 4)


class JpegDecoder:
    """For one thread at a time."""

    def __init__(self, library: Any, cuda: Context) -> None:
        kinds = library.BackendKind
        backends = [library.Backend(kind) for kind in (kinds.HW_GPU_ONLY, kinds.GPU_ONLY, kinds.HYBRID_CPU_GPU)]
        self._library, self._cuda = library, cuda
        with cuda:
            self._stream = Stream(cuda)
            self._decoder = library.Decoder(cuda.gpu.index, _THREADS, backends)

    def decode(self, paths: Sequence[Any]) -> list[Frame | None]:
        """Upright frames, with None for each file that is left to Pillow, to decode or to say what is wrong with it."""
        contents = list(map(_whole_jpeg, paths))  # the parsed streams point into these
        streams = {place: stream for place, data in enumerate(contents) if data and (stream := self._parsed(data))}
        frames: list[Frame | None] = [None] * len(paths)
        with self._cuda:
            images = self._decoder.decode(list(streams.values()), cuda_stream=int(self._stream)) if streams else []
            self._stream.synchronize()
        for place, image in zip(streams, images, strict=True):
            if image is not None:
                view = DeviceView((image, self._stream), image.__cuda_array_interface__)  # it is freed in that stream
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
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (Path is slower)
            data = file.readall() if os.fstat(file.fileno()).st_size <= _MAX_FILE_BYTES else b""
    except (OSError, ValueError):
        return None
    return data if data.startswith(_START) and data.endswith(_END) else None
