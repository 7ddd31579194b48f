"""Decoding image files ahead of their use, on other threads: one at a time with Pillow, or many at once on the GPU."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from trtkit.findings import Finding, TrtkitError
from trtkit.vision.images import Frame, decode

Decoded = tuple[Frame, list[Finding]] | TrtkitError
DecodeJpegs = Callable[[Sequence[Any]], list[Frame | None]]

THREADS = min(os.cpu_count() or 1, 8)

_FIRST_GROUP, _MAX_GROUP, _GROUPS_AHEAD = 8, 64, 2
_GROUP_PIXELS = 1 << 26  # with the groups ahead, about 600 MB on the GPU


def is_jpeg(path: Any) -> bool:
    return os.fspath(path)[-5:].lower().endswith((".jpg", ".jpeg"))


class ReadAhead:
    """`add` paths and take what that yields, then take the `rest`. Set `on_gpu` to have JPEGs decoded by it."""

    def __init__(self, files_ahead: int) -> None:
        self.on_gpu: DecodeJpegs | None = None
        self._files_ahead, self._group_size = files_ahead, _FIRST_GROUP
        self._pool = ThreadPoolExecutor(min(THREADS, files_ahead + 1), "trtkit-decode")
        self._gpu_pool = ThreadPoolExecutor(_GROUPS_AHEAD, "trtkit-decode-gpu")
        self._group: list[Any] = []
        self._ahead: collections.deque[Future[list[Any]]] = collections.deque()

    def add(self, path: Any) -> Iterator[Decoded]:
        if self.on_gpu and (self._group or is_jpeg(path)):
            self._group.append(path)
            if len(self._group) >= self._group_size:
                self._submit_group()
                yield from self._take(_GROUPS_AHEAD)
        else:
            self._ahead.append(self._pool.submit(_on_host, path))
            yield from self._take(self._files_ahead)

    def rest(self) -> Iterator[Decoded]:
        if self._group:
            self._submit_group()
        yield from self._take(0)

    def close(self) -> None:
        for pool in (self._gpu_pool, self._pool):
            pool.shutdown(cancel_futures=True)

    def _submit_group(self) -> None:
        self._ahead.append(self._gpu_pool.submit(self._decode_group, self._group))
        self._group = []

    def _decode_group(self, paths: list[Any]) -> list[Decoded]:
        assert self.on_gpu
        frames = self.on_gpu(paths)
        others = self._pool.map(_on_host, [path for path, frame in zip(paths, frames, strict=True) if not frame])
        largest = max(
            (frame.size[0] * frame.size[1] for frame in frames if frame), default=_GROUP_PIXELS // _FIRST_GROUP
        )
        self._group_size = min(max(_GROUP_PIXELS // largest, 1), _MAX_GROUP)
        return [(frame, []) if frame else next(others)[0] for frame in frames]

    def _take(self, leave: int) -> Iterator[Decoded]:
        while len(self._ahead) > leave:
            yield from self._ahead.popleft().result()


def _on_host(path: Any) -> list[Decoded]:
    try:
        return [decode(path)]
    except TrtkitError as problem:
        return [problem]
