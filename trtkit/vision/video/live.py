"""The frames of a camera or a network stream, across cuts and stalls."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

from trtkit.findings import Finding, TrtkitError, failure, warning
from trtkit.findings.terminal import plural
from trtkit.vision.images import Frame
from trtkit.vision.video.addresses import Source, scheme, source_name
from trtkit.vision.video.decoders import MakeDecoder, Unsupported
from trtkit.vision.video.decoding import Decoding
from trtkit.vision.video.opening import import_av, opened, stall_seconds

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

GIVE_UP_SECONDS = 60.0
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 5.0
_KEYFRAME_SECONDS = 30.0
_NEED_KEYFRAME = ("h264", "hevc", "mpeg2video", "mpeg4")  # or their first frames may be grey
_POLL_SECONDS = 0.002


def has_end(source: Source, container: InputContainer) -> bool:
    """Whether an open URL is a finite file."""
    if scheme(source) not in ("http", "https") or container.format.name == "mpjpeg":
        return False
    is_playlist = container.format.name in ("hls", "dash")
    return (container.duration or 0) > 0 or (not is_playlist and (container.size or 0) > 0)


class LiveSource:
    """Numbers and times the frames of one source through all its connections."""

    def __init__(self, source: Source, make_decoder: MakeDecoder | None, stop: threading.Event) -> None:
        self._source, self._name, self._make_decoder, self._stop = source, source_name(source), make_decoder, stop
        self._count, self._seconds, self._last_frame = 0, 0.0, time.monotonic()
        self._cause = ""  # of the last connection's end

    def frames(self, container: InputContainer, stream: av.VideoStream) -> Generator[Frame | Finding, None, None]:
        """Frames from this connection and later ones, and a warning at each cut. Raises when it gives up."""
        yield from self._connection(container, stream, self._make_decoder)
        if not self._count:
            message = f"`{self._name}` was opened, but gave no frame: {self._cause}"
            raise failure("source-unavailable", message, help="check that it plays in a video player")
        while not self._stop.is_set():
            message = f"`{self._name}` was interrupted after {plural(self._count, 'frame')}: {self._cause}"
            advice = f"trtkit reconnects, for up to {GIVE_UP_SECONDS:g} s; what is sent meanwhile is lost"
            yield warning("source-interrupted", message, help=advice)
            yield from self._reconnect()

    def _reconnect(self) -> Iterator[Frame]:
        """The frames of the next connection that gives any."""
        count, pause, attempts = self._count, FIRST_PAUSE_SECONDS, 0
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while self._count == count and not self._stop.wait(pause):
            try:
                with opened(self._source) as (container, stream):
                    yield from self._connection(container, stream, self._make_decoder)
            except TrtkitError as problem:
                if problem.code not in ("source-unavailable", "image-invalid"):
                    raise
                self._cause = problem.report.findings[0].message
            attempts, pause = attempts + 1, min(2 * pause, LONGEST_PAUSE_SECONDS)
            if self._count == count and time.monotonic() >= deadline:
                raise failure(
                    "source-lost",
                    f"`{self._name}` did not come back within {GIVE_UP_SECONDS:g} s",
                    evidence=f"{plural(attempts, 'attempt')}; the last: {self._cause}",
                    help="check the camera and the network, and open it again",
                )

    def _connection(
        self, container: InputContainer, stream: av.VideoStream, make_decoder: MakeDecoder | None
    ) -> Iterator[Frame]:
        start = None
        try:
            decoding = Decoding(stream, self._name, make_decoder, live=True)
            first = self._count
            for frame in decoding.frames(self._packets(container, stream, decoding)):
                now = time.monotonic()
                if start is None:  # each connection has timestamps of its own
                    start = self._seconds + now - self._last_frame if self._count else 0.0
                frame.index += first
                frame.seconds = self._seconds = start + decoding.seconds
                self._count, self._last_frame = frame.index + 1, now
                yield frame
        except Unsupported:
            container.close()
            with opened(self._source) as again:
                yield from self._connection(*again, None)
        finally:
            container.close()  # a camera, and some servers, take one client at a time

    def _packets(self, container: InputContainer, stream: av.VideoStream, decoding: Decoding) -> Iterator[av.Packet]:
        """From the first keyframe until the connection fails."""
        av, patience = import_av(), stall_seconds(self._source)
        stalled = f"it sent no video for {patience:g} s"
        started, count = stream.codec_context.codec.canonical_name not in _NEED_KEYFRAME, 0
        heard = decoded = time.monotonic()
        try:
            for packet in self._demux(container):
                # After a timeout FFmpeg first gives what it had buffered. Or the sound goes on without the video.
                is_video = packet is not None and packet.stream is stream
                if time.monotonic() - heard > patience and (count or not is_video):
                    break
                if packet is not None and is_video:
                    if started := started or packet.is_keyframe:
                        yield packet
                    heard = time.monotonic()
                now = time.monotonic()
                if decoding.count > count:
                    count, decoded = decoding.count, now
                if now - decoded > _KEYFRAME_SECONDS:
                    self._cause = f"nothing that it sent in {_KEYFRAME_SECONDS:g} s could be decoded"
                    return
            self._cause = stalled if time.monotonic() - heard > patience else "the stream ended"
        except av.FFmpegError as problem:
            self._cause = stalled if isinstance(problem, av.ExitError | TimeoutError) else problem.strerror

    def _demux(self, container: InputContainer) -> Iterator[av.Packet | None]:
        """The packets of every stream, and None while a camera has nothing ready."""
        while not self._stop.is_set():
            try:
                for packet in container.demux():
                    if self._stop.is_set() or (not packet.size and packet.dts is None):
                        return
                    yield packet
            except BlockingIOError:
                self._stop.wait(_POLL_SECONDS)
                yield None
            else:
                return
