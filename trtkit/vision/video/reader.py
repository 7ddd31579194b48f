"""Reading several sources at once, each on its own thread."""

from __future__ import annotations

import atexit
import collections
import contextlib
import threading
import time
from collections.abc import Generator, Sequence

from trtkit.findings import Finding, TrtkitError, failure, note, notices
from trtkit.findings.terminal import plural
from trtkit.vision.images import Frame
from trtkit.vision.video.addresses import Source, is_live, source_name
from trtkit.vision.video.decoders import MakeDecoder
from trtkit.vision.video.interrupt import time_out_when
from trtkit.vision.video.live import LiveSource, has_end
from trtkit.vision.video.opening import import_av, opened
from trtkit.vision.video.recorded import recorded_frames

_JOIN_SECONDS = 5.0  # a name look-up, or a camera's driver, cannot be interrupted
_WAKE_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait for a lock


def read(
    sources: Sequence[Source], make_decoder: MakeDecoder | None = None, *, ahead: int = 4
) -> Generator[Frame | Finding | TrtkitError, None, None]:
    """Read video files, cameras and URLs at once. Frames come in order within a source, and in turns between them.

    A file never drops a frame. A live source keeps only its newest, and reconnects after a cut. How many it dropped
    goes to `findings.notices` when the generator ends. Closing the generator stops the threads.

    Args:
        sources: paths, cameras (a number or /dev/videoN) and URLs.
        make_decoder: called on a source's thread at each connection. If it returns None, PyAV decodes.
        ahead: how many of a file's frames may wait to be taken.

    Yields:
        Frames; a `Finding` for a cut, or after a file with missing frames; and a `TrtkitError` as the last item of a
        source that failed. The other sources go on.
    """
    if ahead < 1:
        raise failure("invalid-argument", f"`ahead` must be at least 1, not {ahead}")
    exchange = _Exchange()
    feeds = [_Feed(source, make_decoder, ahead, exchange) for source in sources]

    def stop() -> None:
        with exchange.lock:
            exchange.stop.set()
            for feed in feeds:
                feed.waiting.clear()
                feed.room.notify()
        deadline = time.monotonic() + _JOIN_SECONDS
        for feed in feeds:
            if feed.is_alive() and feed is not threading.current_thread():
                feed.join(max(deadline - time.monotonic(), 0))

    atexit.register(stop)  # native code must not be running while the interpreter shuts down
    try:
        for feed in feeds:
            feed.start()
        turns = collections.deque(feeds)
        while (item := exchange.take(turns)) is not None:
            if isinstance(item, Exception) and not isinstance(item, TrtkitError):
                raise item
            yield item
    finally:
        stop()
        atexit.unregister(stop)
        notices.notice(*(feed.drops() for feed in feeds if feed.dropped))


class _Exchange:
    """What the threads share with the consumer. One lock guards every feed's queue."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.arrived = threading.Condition(self.lock)
        self.stop = threading.Event()

    def take(self, turns: collections.deque[_Feed]) -> Frame | Finding | Exception | None:
        """An item of the next feed that has one, or None when all have ended."""
        with self.lock:
            while turns and not self.stop.is_set():
                for _ in range(len(turns)):
                    feed = turns.popleft()
                    if feed.waiting or not feed.ended:
                        turns.append(feed)
                    if feed.waiting:
                        feed.room.notify()
                        return feed.waiting.popleft()
                if turns:
                    self.arrived.wait(_WAKE_SECONDS)
        return None


class _Feed(threading.Thread):
    """One source's thread and queue."""

    def __init__(self, source: Source, make_decoder: MakeDecoder | None, ahead: int, exchange: _Exchange) -> None:
        super().__init__(name="trtkit-video", daemon=True)
        self._source, self._make_decoder, self._ahead, self._exchange = source, make_decoder, ahead, exchange
        self.waiting: collections.deque[Frame | Finding | Exception] = collections.deque()
        self.room = threading.Condition(exchange.lock)
        self.ended = self._live = False
        self.received = self.dropped = 0

    def run(self) -> None:
        try:
            with contextlib.closing(self._items()) as items:
                for item in items:
                    if not self._put(item):
                        break
        except TrtkitError as problem:
            self._put(TrtkitError(problem.report))  # without its context, which may hold a password
        except Exception as problem:
            self._put(problem)
        finally:
            with self._exchange.lock:
                self.ended = True
                self._exchange.arrived.notify()

    def _items(self) -> Generator[Frame | Finding, None, None]:
        source, stop = self._source, self._exchange.stop
        if is_live(source):
            import_av()
            time_out_when(stop)
        with opened(source) as (container, stream):
            self._live = is_live(source) and not has_end(source, container)
            if self._live:
                yield from LiveSource(source, self._make_decoder, stop).frames(container, stream)
            else:
                yield from recorded_frames(source, container, stream, self._make_decoder, stop)

    def _put(self, item: Frame | Finding | Exception) -> bool:
        """False once the consumer has gone."""
        exchange, waiting = self._exchange, self.waiting
        with exchange.lock:
            while not self._live and len(waiting) >= self._ahead:
                self.room.wait()
            if exchange.stop.is_set():
                return False
            if self._live and isinstance(item, Frame):
                self.received += 1
                stale = next((place for place, old in enumerate(waiting) if isinstance(old, Frame)), None)
                if stale is not None:
                    del waiting[stale]
                    self.dropped += 1
            waiting.append(item)
            exchange.arrived.notify()
        return True

    def drops(self) -> Finding:
        share = f"{self.dropped:,} of {plural(self.received, 'frame')}"
        message = f"dropped {share} from `{source_name(self._source)}` to stay up to date"
        return note("frames-dropped", message, help="to use every frame, lower the frame rate or use a faster model")
