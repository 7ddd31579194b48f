"""A thread-safe object pool, for execution contexts and the like."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from trtkit.engine.runner import closed_error

T = TypeVar("T")


class ObjectPool(Generic[T]):
    """Creates an item only when all of its kind are in use, so the pool grows to the peak concurrency."""

    def __init__(self, name: str, make: Callable[[int], T]) -> None:
        self._name = name
        self._make: Callable[[int], T] | None = make
        self._idle: dict[int, list[T]] = {}
        self._lock = threading.RLock()  # an abandoned generator may release its item from the garbage collector

    def acquire(self, kind: int) -> T:
        with self._lock:
            if (make := self._make) is None:
                raise closed_error(self._name)
            if idle := self._idle.get(kind):
                return idle.pop()
        return make(kind)

    def release(self, kind: int, item: T) -> None:
        with self._lock:
            if self._make:
                self._idle.setdefault(kind, []).append(item)

    @contextlib.contextmanager
    def borrow(self, kind: int) -> Iterator[T]:
        item = self.acquire(kind)
        try:
            yield item
        finally:
            self.release(kind, item)

    def close(self) -> None:
        """Drop the idle items now, and the others as they are released."""
        with self._lock:
            self._make, idle, self._idle = None, self._idle, {}
        idle.clear()
