"""H.264 and HEVC packets to frames on the GPU, through PyNvVideoCodec and `kernels/nv12.cu`."""

from __future__ import annotations

import ctypes
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from trtkit.cuda.arrays import DeviceArray, DeviceView
from trtkit.cuda.compiler import Kernel
from trtkit.cuda.driver import Context, check
from trtkit.cuda.memory import Pool
from trtkit.cuda.streams import Stream
from trtkit.engine.runtime import owned
from trtkit.vision.gpu_preprocess import BLOCK, KERNELS, grid, pointers
from trtkit.vision.video import DecodeError, Unsupported

if TYPE_CHECKING:
    import av

NAME = "PyNvVideoCodec"

# For each codec, its sequence parameter set, which holds the frame's size.
_HEADERS = {
    "h264": re.compile(rb"\0\0\x01[\x27\x47\x67].*?(?=\0\0[\0\x01])", re.DOTALL),
    "hevc": re.compile(rb"\0\0\x01\x42\x01.*?(?=\0\0[\0\x01])", re.DOTALL),
}
_FORMATS = ("yuv420p", "yuvj420p", "yuv420p10le")
_SAMPLE_BYTES = {"NV12": 1, "P016": 2}
# The shares of red and blue in luma, by FFmpeg's number for the matrix. Untagged video is BT.601, as it is for FFmpeg.
_MATRICES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT601 = 0.299, 0.114
_FULL_RANGE = 2


class _Colours(ctypes.Structure):
    _fields_ = (("factors", ctypes.c_float * 6),)


def colours(matrix: int, full_range: bool) -> ctypes.Structure:
    """The kernel's `Colours` struct."""
    red, blue = _MATRICES.get(matrix, _BT601)
    black, luma, chroma = (0, 1, 1) if full_range else (16, 255 / 219, 255 / 224)
    red_v, blue_u, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    return _Colours((black, luma, red_v, -blue_u * blue / green, -red_v * red / green, blue_u))


def suits(stream: av.VideoStream) -> bool:
    return stream.codec_context.name in _HEADERS and stream.codec_context.pix_fmt in _FORMATS


class Converter:
    """Turns planes of luma and chroma into BGR arrays from a pool."""

    def __init__(self, stream: Stream, pool: Pool, factors: ctypes.Structure) -> None:
        self._stream, self._pool, self._factors = stream, pool, factors
        self._kernel = Kernel(stream.context, KERNELS / "nv12.cu", "nv12_to_bgr")

    def enqueue(self, luma: int, chroma: int, size: tuple[int, int], sample_bytes: int) -> DeviceView:
        """The planes have no gaps between their rows."""
        target = DeviceArray(self._pool.borrow(size[0] * size[1] * 3), (*size, 3), np.uint8)
        strides = [ctypes.c_int64((size[1] + 1) // 2 * 2 * sample_bytes)] * 2
        numbers = map(ctypes.c_int, (sample_bytes, size[1], size[0]))
        arguments = [*pointers(target.pointer, luma, chroma), *strides, *numbers, self._factors]
        self._kernel.launch(self._stream, grid(*size), BLOCK, arguments)
        return DeviceView.of(target)


class VideoDecoder:
    """A `video.Decoder` for a stream that it `suits`. A `live` one gives each frame as soon as it can.

    Make and use it on a thread of its own, where it leaves the CUDA context current: each call to the driver lets go of
    the interpreter's lock, and with several videos the waits to get it back are what limits the rate.
    """

    name = NAME

    def __init__(self, library: Any, cuda: Context, pool: Pool, stream: av.VideoStream, *, live: bool) -> None:
        import av
        from av.bitstream import BitStreamFilterContext

        context = stream.codec_context
        self._library, self._cuda, self._live, self._codec = library, cuda, live, context.name
        self._filter = BitStreamFilterContext(f"{context.name}_mp4toannexb", stream)
        extra = bytes(context.extradata or b"")
        self._preamble = extra if extra.startswith((b"\0\0\x01", b"\0\0\0\1")) else b""  # RTSP may send it only once
        self._header, self._started = b"", False
        self._objects = owned(self, cuda)  # the stream, and then a decoder that works in it
        self._errors = av.FFmpegError, library.PyNvVCException, library.PyNvVCExceptionUnsupported, RuntimeError
        check(cuda.api.cuCtxSetCurrent(cuda.handle))
        self._stream = Stream(cuda, urgent=True)
        self._objects.append(self._stream)
        full_range = context.color_range == _FULL_RANGE or context.pix_fmt == "yuvj420p"
        self._converter = Converter(self._stream, pool, colours(context.colorspace, full_range))

    @property
    def _decoder(self) -> Any:
        return self._objects[1] if self._objects[1:] else None

    def decode(self, packet: av.Packet | None) -> list[tuple[Any, int | None]]:
        try:
            parts = [] if packet is None else self._filter.filter(packet)
            frames = self._flush() if packet is None else [frame for part in parts for frame in self._feed(part)]
        except self._errors as problem:
            raise (DecodeError if self._started else Unsupported)(str(problem)) from None
        if frames:
            self._stream.synchronize()
        return frames

    def _feed(self, packet: av.Packet) -> list[tuple[Any, int | None]]:
        """A decoder scales frames to the size that it began with, so each new header gets a new one."""
        data, frames = self._preamble + bytes(packet), []
        header = _HEADERS[self._codec].search(data) if packet.is_keyframe or not self._decoder else None
        if header and header[0] != self._header:
            frames, self._header, self._preamble = self._flush(), header[0], b""
            latencies = self._library.DisplayDecodeLatencyType
            self._stream.synchronize()
            del self._objects[1:]
            decoder = self._library.CreateDecoder(
                gpuid=self._cuda.gpu.index,
                codec=getattr(self._library.cudaVideoCodec, self._codec.upper()),
                cudacontext=int(self._cuda.handle),
                cudastream=int(self._stream),
                usedevicememory=True,
                latency=latencies.LOW if self._live else latencies.NATIVE,
            )
            self._objects.append(decoder)
        return frames + self._run(data, packet.pts) if self._decoder else frames

    def _flush(self) -> list[tuple[Any, int | None]]:
        return self._run(b"", None) if self._decoder else []

    def _run(self, data: bytes, pts: int | None) -> list[tuple[Any, int | None]]:
        packet = self._library.PacketData()
        if data:
            packet.bsl_data, packet.bsl, packet.pts = np.frombuffer(data, np.uint8).ctypes.data, len(data), pts or 0
            packet.decode_flag = self._library.VideoPacketFlag.ENDOFPICTURE if self._live else 0
        frames = []
        for frame in self._decoder.Decode(packet):
            if frame.format.name not in _SAMPLE_BYTES:
                raise RuntimeError(f"its frames are {frame.format.name}")
            size = self._decoder.GetHeight(), self._decoder.GetWidth()
            planes = frame.GetPtrToPlane(0), frame.GetPtrToPlane(1)
            frames.append((self._converter.enqueue(*planes, size, _SAMPLE_BYTES[frame.format.name]), frame.getPTS()))
            self._started = True
        return frames
