"""From packets to numbered, timed and upright frames, whichever decoder is used."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from trtkit.vision.images import Frame
from trtkit.vision.video.decoders import DecodeError, Decoder, MakeDecoder, PyAvDecoder
from trtkit.vision.video.orientation import UPRIGHT, Orientation, find_orientation
from trtkit.vision.video.timeline import Timeline

if TYPE_CHECKING:
    import av


def frame_rate(stream: av.VideoStream) -> float | None:
    rate = stream.average_rate or stream.guessed_rate
    return float(rate) if rate else None


class Decoding:
    """One pass over a stream.

    `count` is the frames given so far, and `damaged` the packets that did not decode. `pts` and `seconds` are those
    of the last frame.
    """

    def __init__(
        self, stream: av.VideoStream, source: str, make_decoder: MakeDecoder | None = None, *, live: bool = False
    ) -> None:
        self.decoder: Decoder = (make_decoder and make_decoder(stream)) or PyAvDecoder(stream, live=live)
        self.rate = frame_rate(stream)
        self.count = self.damaged = 0
        self.seconds = 0.0
        self.pts: int | None = None
        self._stream, self._source, self._index = stream, source, -1
        has_b_frames = bool(stream.codec_context.has_b_frames)
        self._timeline = Timeline(float(stream.time_base or 0), self.rate, has_b_frames=has_b_frames)
        self._packet_is_frame = "mov" in stream.container.format.name.split(",")
        self._orientation: Orientation | None = None
        # An edit list hides frames that others refer to. FFmpeg's decoders leave them out by themselves. Each one's
        # timestamp is here, with whether a frame to be shown has the same timestamp and will come first.
        self._hidden: dict[int | None, bool] = {}
        self._gives_hidden = not isinstance(self.decoder, PyAvDecoder)
        self._had_keyframe = False

    def frames(self, packets: Iterable[av.Packet]) -> Iterator[Frame]:
        for packet in packets:
            if not packet.size:  # a decoder would take it for the end
                continue
            if packet.is_keyframe and not self.count:
                self._had_keyframe = True
                self._orientation = self._orientation or find_orientation(self._stream, packet)
            if (pts := packet.pts) is not None:
                if not packet.is_discard:
                    if self._had_keyframe or self.count:
                        self._timeline.sent(pts)
                elif self._gives_hidden:
                    self._hidden[pts] = self._timeline.awaits(pts)
            yield from self._decode(packet)
        yield from self._decode(None)

    def _decode(self, packet: av.Packet | None) -> Iterator[Frame]:
        try:
            decoded = self.decoder.decode(packet)
        except DecodeError:
            self.damaged += self._had_keyframe or self.count > 0  # a recording may start between keyframes
            return
        for pixels, pts in decoded:
            if pts in self._hidden:
                if not self._hidden.pop(pts):
                    continue
                self._hidden[pts] = False
            turn = self._orientation
            upright = pixels if turn is None or turn == UPRIGHT else turn.apply(pixels)
            self.pts, self.seconds = pts, self._timeline.shown(pts)
            self._index = index = max(self.count + self._skipped(), self._index + 1)
            self.count += 1
            yield Frame(upright, False, self._source, index, self.decoder.name, self.seconds, self.rate, settled=True)

    def _skipped(self) -> int:
        """How many frames before this one did not decode. Timestamps tell best, where each packet is one frame."""
        if not self.count and not self.damaged:  # those refer to frames from before the recording
            self._timeline.lost = 0
        if self._packet_is_frame and self.pts is not None and self._timeline.in_display_order:
            return self._timeline.lost
        return self.damaged
