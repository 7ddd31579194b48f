"""Each frame's time, from timestamps that may be missing, out of order or restarted."""

from __future__ import annotations

import bisect

_MAX_REORDER = 16  # frames, in H.264 and HEVC
_MAX_PENDING = 1024


class Timeline:
    """Hears of each packet and each frame. `lost` counts the packets that a later frame has overtaken."""

    def __init__(self, tick: float, rate: float | None, *, has_b_frames: bool) -> None:
        self.lost = 0
        self._tick, self._period = tick, 1 / rate if rate else 0.0
        # AVI, and MP4 made from a raw stream, stamp packets in the order of decoding, even with B-frames.
        self.in_display_order = not has_b_frames
        self._pending: list[int] = []
        self._origin: float | None = None
        self._seconds: float | None = None

    def sent(self, pts: int) -> None:
        pending = self._pending
        if pending and pts < pending[-1]:
            self.in_display_order = True
        bisect.insort(pending, pts)
        del pending[_MAX_PENDING:]

    def awaits(self, pts: int) -> bool:
        return pts in self._pending

    def shown(self, pts: int | None) -> float:
        """Seconds since the first frame. Without a usable timestamp, time goes on at the frame rate."""
        last = self._seconds
        seconds = 0.0 if last is None else last + self._period
        if pts is not None:
            stamp = self._take(pts) * self._tick
            if self._origin is None or stamp - self._origin < (last or 0):
                self._origin = stamp - seconds
            else:
                seconds = stamp - self._origin
        self._seconds = seconds
        return seconds

    def _take(self, pts: int) -> int:
        pending = self._pending
        earlier = bisect.bisect_left(pending, pts)
        if self.in_display_order:
            self.lost += earlier
            del pending[: bisect.bisect_right(pending, pts)]
            return pts
        del pending[: max(earlier - _MAX_REORDER, 0)]
        return pending.pop(0) if pending else pts
