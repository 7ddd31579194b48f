"""From packets to numbered, timed and upright frames, whichever decoder is used."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from trtkit.vision.images import Frame
from trtkit.vision.video.decoders import DecodeError, Decoder, MakeDecoder, PyAvDecoder
from trtkit.vision.video.orientation import UPRIGHT, Orientation, find_orientation

if TYPE_CHECKING:
    import av


def frame_rate(stream: av.VideoStream) -> float | None:
    rate = stream.average_rate or stream.guessed_rate
    return float(rate) if rate else None


class Decoding:
    """One pass over a stream. `count` is the frames given so far, and `damaged` the packets that did not decode."""

    def __init__(
        self, stream: av.VideoStream, source: str, make_decoder: MakeDecoder | None = None, *, live: bool = False
    ) -> None:
        self.decoder: Decoder = (make_decoder and make_decoder(stream)) or PyAvDecoder(stream, live=live)
        self.rate = frame_rate(stream)
        self.count = self.damaged = 0
        self.seconds = 0.0
        self._stream, self._source = stream, source
        self._tick = float(stream.time_base or 0)
        self._origin = None if live or stream.start_time is None else stream.start_time * self._tick
        self._orientation: Orientation | None = None
        self._hidden: set[int | None] = set()  # an edit list leaves these out, but other frames refer to them
        self._had_keyframe = False

    def frames(self, packets: Iterable[av.Packet]) -> Iterator[Frame]:
        for packet in packets:
            if not packet.size:  # a decoder would take it for the end
                continue
            if packet.is_discard and packet.pts is not None:
                self._hidden.add(packet.pts)
            if packet.is_keyframe and not self.count:
                self._had_keyframe = True
                self._orientation = self._orientation or find_orientation(self._stream, packet)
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
                self._hidden.remove(pts)
                continue
            turn = self._orientation
            upright = pixels if turn is None or turn == UPRIGHT else turn.apply(pixels)
            index, self.seconds = self.count + self.damaged, self._time(pts)
            self.count += 1
            yield Frame(upright, False, self._source, index, self.decoder.name, self.seconds, self.rate, settled=True)

    def _time(self, pts: int | None) -> float:
        """Seconds from the start. Where timestamps are missing or start again, time goes on at the frame rate."""
        following = self.seconds + 1 / self.rate if self.count and self.rate else self.seconds
        if pts is None:
            return following
        if self._origin is None or pts * self._tick - self._origin < self.seconds:
            self._origin = pts * self._tick - following
            return following
        return pts * self._tick - self._origin
