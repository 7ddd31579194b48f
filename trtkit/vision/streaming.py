"""Running a stream of frames through lanes: which frames share a batch, and how many batches are in flight."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal

from trtkit.engine.pool import ObjectPool
from trtkit.vision.images import Frame
from trtkit.vision.lanes import Lane

MAX_AUTOMATIC_BATCH = 32

_BATCH_PIXELS = 1 << 26  # of the frames that are held for one batch
_FRAMES_IN_FLIGHT = 96  # unless the caller chose the batch, more lanes than hold these gain nothing
_QUICK_SECONDS, _QUICK_RUN = 0.005, 16  # an iterator is batched once so many frames in a row came within this time
_PATIENCE_SECONDS = 0.05

# The garbage collector would free an abandoned stream's CUDA objects before it lets that stream wait for them.
_busy: dict[int, object] = {}


@dataclass(frozen=True)
class Batching:
    """`sizes` are the batches that the model takes, smallest first, and `limit` the most frames to put in one.

    With "gather", frames stay valid, so they are collected and then given the smallest size that holds them. With
    "fill", each is uploaded before the next is asked for. "paced" fills, but one at a time while the source is slow.
    """

    sizes: Sequence[int]
    limit: int
    lanes: int
    manner: Literal["gather", "fill", "paced"]

    @classmethod
    def of(cls, sizes: Sequence[int], batch: int | None, lanes: int, *, lazy: bool, live: int) -> Batching:
        """`lazy` is for an iterator, and `live` counts the cameras and URLs, whose results must not lag."""
        if batch is not None or live:
            size = _holding(sizes, batch or live)
            return cls(sizes, size if batch else min(size, live), 1 if live else lanes, "fill" if lazy else "gather")
        size = sizes[0] if lazy and lanes == 1 else max(sizes[0], *(n for n in (0, *sizes) if n <= MAX_AUTOMATIC_BATCH))
        return cls(sizes, size, min(lanes, max(_FRAMES_IN_FLIGHT // size, 2)), "paced" if lazy else "gather")


def _holding(sizes: Sequence[int], count: int) -> int:
    return next((size for size in sizes if size >= count), sizes[-1])


def run(
    pool: ObjectPool[Any],
    source: Generator[Frame, None, None],
    batching: Batching,
    settings: Any,
    finisher: Callable[[Frame], Callable[[Any], Any]],
) -> Iterator[Any]:
    """A result for each frame, in order. If the source fails, the frames before that still get theirs.

    `finisher` is called while a frame is valid, and what it returns is called with that frame's result.
    """
    in_flight: collections.deque[tuple[int, Lane, list[Callable[[Any], Any]]]] = collections.deque()
    failures: list[Exception] = []

    def collect() -> list[Any]:
        size, lane, finishers = in_flight.popleft()
        results = lane.finish()
        pool.release(size, lane)
        return [finish(result) for finish, result in zip(finishers, results, strict=True)]

    batches = _gathered if batching.manner == "gather" else _filled
    with contextlib.closing(source):
        try:
            _busy[id(in_flight)] = in_flight
            for size, frames in batches(_until_failure(source, failures), batching):
                lane = pool.acquire(size)
                in_flight.append((size, lane, []))
                for frame in frames:
                    lane.add(frame, detach=True)
                    in_flight[-1][2].append(finisher(frame))
                lane.start(settings)
                while len(in_flight) == batching.lanes or (len(in_flight) > 1 and in_flight[0][1].is_done()):
                    yield from collect()
            while in_flight:
                yield from collect()
        finally:
            del _busy[id(in_flight)]
            for size, lane, _ in in_flight:
                lane.finish()
                pool.release(size, lane)
    if failures:
        raise failures.pop()


def _gathered(source: Iterator[Frame], batching: Batching) -> Iterator[tuple[int, Iterator[Frame]]]:
    frames: list[Frame] = []
    pixels = 0
    for frame in source:
        frames.append(frame)
        pixels += frame.size[0] * frame.size[1]
        if len(frames) == batching.limit or (2 * pixels > _BATCH_PIXELS and len(frames) in batching.sizes):
            yield _holding(batching.sizes, len(frames)), iter(frames)
            frames, pixels = [], 0
    if frames:
        yield _holding(batching.sizes, len(frames)), iter(frames)


def _filled(source: Iterator[Frame], batching: Batching) -> Iterator[tuple[int, Iterator[Frame]]]:
    paced, quick = batching.manner == "paced", 0

    def take() -> tuple[Frame | None, float]:
        nonlocal quick
        started = perf_counter()
        frame, waited = next(source, None), perf_counter() - started
        quick = quick + 1 if waited < _QUICK_SECONDS else 0 if waited > _PATIENCE_SECONDS else quick // 2
        return frame, waited

    def batch(first: Frame, count: int) -> Iterator[Frame]:
        yield first
        waiting = 0.0
        for _ in range(count - 1):
            frame, waited = take()
            if frame is None:
                return
            yield frame
            waiting += waited
            if paced and waiting > _PATIENCE_SECONDS:
                return

    while first := take()[0]:
        size = batching.sizes[0] if paced and quick < _QUICK_RUN else _holding(batching.sizes, batching.limit)
        yield size, batch(first, min(size, batching.limit))


def _until_failure(source: Iterator[Frame], failures: list[Exception]) -> Iterator[Frame]:
    try:
        yield from source
    except Exception as problem:
        failures.append(problem)
