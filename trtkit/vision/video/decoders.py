"""What turns packets into pixels: the interface, and PyAV's decoder."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np

from trtkit.cuda.arrays import DeviceView

if TYPE_CHECKING:
    import av

Pixels: TypeAlias = np.ndarray | DeviceView


class DecodeError(Exception):
    """A packet is damaged. The decoder is given the next one."""


class Unsupported(Exception):
    """The decoder cannot do this stream, so PyAV's takes over."""


class Decoder(Protocol):
    """Decodes one connection's packets, on that source's thread."""

    name: str

    def decode(self, packet: av.Packet | None) -> list[tuple[Pixels, int | None]]:
        """The frames that are now complete, in display order, each with the `pts` of its own packet.

        Pixels are height x width x 3 BGR, not yet rotated, and are never written to again. None flushes the decoder.
        A packet that is flagged discard gives its frame like any other. Raises `DecodeError` or `Unsupported`.
        """


MakeDecoder: TypeAlias = Callable[["av.VideoStream"], Decoder | None]


class PyAvDecoder:
    """FFmpeg's decoders, on the CPU. The colour matrix and range follow each frame's tags."""

    name = "PyAV"

    def __init__(self, stream: av.VideoStream, *, live: bool = False) -> None:
        import av
        from av.video.reformatter import VideoReformatter

        self._context, self._converter, self._errors = stream.codec_context, VideoReformatter(), av.FFmpegError
        self._context.thread_type = "SLICE" if live else "AUTO"  # each frame thread adds a frame of delay

    def decode(self, packet: av.Packet | None) -> list[tuple[Pixels, int | None]]:
        try:
            return [
                (self._converter.reformat(frame, format="bgr24", interpolation="BICUBIC").to_ndarray(), frame.pts)
                for frame in self._frames(packet)
            ]
        except self._errors as problem:
            raise DecodeError(problem.strerror) from None

    def _frames(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self._context.decode(packet)
        except BlockingIOError:  # an error left a packet unread, and the decoder would refuse all later ones
            self._context.flush_buffers()
            return self._context.decode(packet)
