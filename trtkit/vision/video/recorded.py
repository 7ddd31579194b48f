"""The frames of a video that has an end: a file, or a URL of one."""

from __future__ import annotations

import dataclasses
import itertools
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from trtkit.findings import Finding, failure
from trtkit.vision.images import Frame
from trtkit.vision.video import losses
from trtkit.vision.video.addresses import Source, short_name, source_name
from trtkit.vision.video.decoders import MakeDecoder, Unsupported
from trtkit.vision.video.decoding import Decoding
from trtkit.vision.video.opening import import_av, opened

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

_LOOK_AHEAD = 32  # packets; more than any codec reorders
# In these a packet is a frame, and a keyframe needs nothing from before it. VP8 has hidden frames, for one.
_PLAIN_CODECS = ("av1", "h264", "hevc", "mjpeg", "mpeg2video", "mpeg4", "prores", "vp9")


class _Packets:
    """A stream's packets, up to the end or to a fault, which is kept in `error`."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, stop: threading.Event | None = None) -> None:
        self._container, self._stream, self._stop, self.error = container, stream, stop, ""

    def __iter__(self) -> Iterator[av.Packet]:
        av = import_av()
        partial = None  # held back: as the last packet, it would fail the flush and lose the frames before it
        try:
            for packet in self._container.demux(self._stream):
                if self._stop is not None and self._stop.is_set():
                    return
                if not packet.size:
                    continue
                if partial is not None:
                    yield partial
                partial = packet if packet.is_corrupt else None
                if partial is None:
                    yield packet
        except av.FFmpegError as problem:
            self.error = "the server stopped sending" if isinstance(problem, av.ExitError) else problem.strerror
        if partial is not None and not self.error:
            self.error = "its last frame is incomplete"


def recorded_frames(
    source: Source,
    container: InputContainer,
    stream: av.VideoStream,
    make_decoder: MakeDecoder | None,
    stop: threading.Event | None = None,
) -> Generator[Frame | Finding, None, None]:
    """Every frame that can be decoded, and then a finding if that is not all of them."""
    given = -1
    try:
        for item in _one_pass(source, container, stream, make_decoder, stop):
            given = item.index if isinstance(item, Frame) else given
            yield item
    except Unsupported:
        container.close()
        with opened(source) as again:
            items = _one_pass(source, *again, None, stop)
            yield from (item for item in items if not isinstance(item, Frame) or item.index > given)


def _one_pass(
    source: Source,
    container: InputContainer,
    stream: av.VideoStream,
    make_decoder: MakeDecoder | None,
    stop: threading.Event | None,
) -> Iterator[Frame | Finding]:
    decoding, packets = Decoding(stream, source_name(source), make_decoder), _Packets(container, stream, stop)
    yield from decoding.frames(packets)
    if not decoding.count:
        message = f"`{short_name(source)}` holds no frame that {decoding.decoder.name} can decode"
        raise failure("image-invalid", message, where=source_name(source), evidence=packets.error)
    if finding := losses.missing(source, stream, decoding, packets.error):
        yield finding


def stated_length(path: Path) -> int:
    """The number of frames according to the header, or 0."""
    with opened(path) as (_, stream):
        return losses.stated_frames(stream)


def frame_at(path: Path, index: int) -> Frame:
    """The frame that `read` gives this index. Decoding starts at the keyframe before it, where timestamps allow."""
    with opened(path) as (container, stream):
        shortcut = _shortcut(container, stream, index)
    if shortcut:
        skipped, pts, seconds = shortcut
        with opened(path) as (container, stream):
            decoding = Decoding(stream, source_name(path))
            for frame in decoding.frames(itertools.islice(_Packets(container, stream), skipped, None)):
                if decoding.damaged or decoding.pts is None or decoding.pts > pts:
                    break
                if decoding.pts == pts:
                    return dataclasses.replace(frame, index=index, seconds=seconds)
    with opened(path) as (container, stream):
        for frame in Decoding(stream, source_name(path)).frames(_Packets(container, stream)):
            if frame.index == index:
                return frame
            if frame.index > index:
                break
    raise failure("image-invalid", f"`{short_name(path)}` has no frame {index}", where=source_name(path))


def _shortcut(container: InputContainer, stream: av.VideoStream, index: int) -> tuple[int, int, float] | None:
    """How many packets to skip, and the frame's timestamp and time. None unless the timestamps number the frames."""
    context = stream.codec_context
    if stream.time_base is None or context.codec.canonical_name not in _PLAIN_CODECS:
        return None
    shown: list[int] = []
    keyframes: list[tuple[int, int]] = []
    last_dts = None
    for number, packet in enumerate(_Packets(container, stream)):
        if packet.pts is None or packet.is_corrupt:
            return None
        if packet.is_keyframe:
            keyframes.append((number, packet.pts))
        if not keyframes or (last_dts is not None and packet.dts is not None and packet.dts <= last_dts):
            return None
        last_dts = packet.dts
        if not packet.is_discard:
            if packet.pts < keyframes[0][1]:  # it refers to a frame from before the start
                return None
            shown.append(packet.pts)
        if len(shown) > index + _LOOK_AHEAD:
            break
    ordered = sorted(set(shown))
    if not 0 <= index < len(ordered) == len(shown) or (context.has_b_frames and ordered == shown):
        return None
    pts = ordered[index]
    skipped = max(number for number, stamp in keyframes if stamp <= pts)
    return skipped, pts, float((pts - ordered[0]) * stream.time_base)
