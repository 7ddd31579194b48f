"""One pipeline's GPU decoders: whether they are there, and which inputs they are given."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trtkit.cuda.driver import Context
from trtkit.cuda.memory import DeviceMemory, Pool
from trtkit.engine.pool import ObjectPool
from trtkit.findings import TrtkitError, as_warning, failure, notices
from trtkit.vision.codecs import jpeg, nvdec
from trtkit.vision.images import Frame
from trtkit.vision.read_ahead import DecodeJpegs
from trtkit.vision.video import MakeDecoder

if TYPE_CHECKING:
    import av

_MODULES = {jpeg.NAME: "nvidia.nvimgcodec", nvdec.NAME: "PyNvVideoCodec"}
_SPARE_FRAMES = 256  # freeing one would stall the whole GPU


class GpuDecoders:
    """With `required`, a library that cannot be used raises. Otherwise the CPU decodes, as each result then says."""

    min_jpeg_bytes = 100_000_000  # Pillow has done less than this by the time that nvImageCodec has started

    def __init__(self, cuda: Context) -> None:
        self._cuda = cuda
        self._frames = Pool(lambda size: DeviceMemory(cuda, size), _SPARE_FRAMES)

    def for_jpegs(self, *, required: bool) -> DecodeJpegs | None:
        pool = _jpeg_decoders(self._cuda)

        def decode(paths: Sequence[Any]) -> list[Frame | None]:
            with pool.borrow(0) as decoder:
                return decoder.decode(paths)

        return decode if usable(jpeg.NAME, required=required) else None

    def for_videos(self, *, required: bool, live: bool) -> MakeDecoder | None:
        def make(stream: av.VideoStream) -> nvdec.VideoDecoder | None:
            if not nvdec.suits(stream):
                return None
            return nvdec.VideoDecoder(_library(nvdec.NAME), self._cuda, self._frames, stream, live=live)

        return make if usable(nvdec.NAME, required=required) else None

    def close(self) -> None:
        self._frames.close()


def usable(name: str, *, required: bool) -> bool:
    """A library that is installed but does not load is noticed."""
    try:
        _library(name)
    except TrtkitError as problem:
        if required:
            raise
        if problem.code != "package-missing":
            notices.notice(as_warning(problem.report[0]))
        return False
    return True


@functools.cache
def _jpeg_decoders(cuda: Context) -> ObjectPool[jpeg.JpegDecoder]:
    """They stay for the life of the process, since a frame may outlive its pipeline."""
    return ObjectPool(jpeg.NAME, lambda _: jpeg.JpegDecoder(_library(jpeg.NAME), cuda))


@functools.cache
def _library(name: str) -> Any:
    os.environ.setdefault("PYNVIMGCODEC_VERBOSITY", "0")  # Pillow's turn at a bad file gives the finding
    try:
        return importlib.import_module(_MODULES[name])
    except ModuleNotFoundError:
        advice = "pip install 'trtkit[codecs-cu13]', or codecs-cu12 with CUDA 12"
        raise failure("package-missing", f"decoding on the GPU needs {name}", help=advice) from None
    except (ImportError, OSError, RuntimeError) as problem:
        advice = "in a container, add `video` to NVIDIA_DRIVER_CAPABILITIES; or decode on the CPU with --decoder cpu"
        evidence = str(problem).strip().partition("\n")[0]
        raise failure("library-not-found", f"{name} cannot be loaded", evidence=evidence, help=advice) from None
