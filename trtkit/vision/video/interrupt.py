"""Ending a thread's wait for the network at once.

PyAV has no call for that. While FFmpeg waits, it asks PyAV ten times a second whether the timeout has passed, and PyAV
reads `time.monotonic`. So its module is given a clock that leaps ahead for a thread that was told to stop, and is the
real one for all others. Were PyAV to read the time elsewhere, the thread would end at its timeout instead.
"""

from __future__ import annotations

import threading
import time
from typing import Any

_LEAP_SECONDS = 1e6


class _Clock(threading.local):
    stop: threading.Event | None = None
    lead = 0.0

    def monotonic(self) -> float:
        if self.stop is not None and self.stop.is_set():
            self.lead += _LEAP_SECONDS
        return time.monotonic() + self.lead

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)


_clock = _Clock()


def time_out_when(stop: threading.Event) -> None:
    """Once `stop` is set, every PyAV timeout in the calling thread has passed."""
    from av.container import core

    _clock.stop = stop
    if vars(core).get("time") is time:
        vars(core)["time"] = _clock
