"""Engines already built, found again by a key that covers everything that went into them."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from trtkit.engine import record as records
from trtkit.findings import failure
from trtkit.isolation.progress import Progress


def folder() -> Path:
    return Path(os.environ.get("TRTKIT_CACHE_DIR") or platformdirs.user_cache_dir("trtkit", False)) / "engines"


def key(ingredients: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True).encode()).hexdigest()


def path_for(build_key: str) -> Path:
    return folder() / f"{build_key[:32]}.engine"


def record_of(engine: Path, build_key: str) -> records.EngineRecord | None:
    """The engine's record, if that file is whole and is the result of this very build."""
    record, _ = records.read(engine)
    return record if record and record.build_key == build_key else None


@contextlib.contextmanager
def claim(build_key: str, timeout: float | None, progress: Callable[[Progress], None] | None) -> Iterator[bool]:
    """Wait for anyone who is building the same engine. Yields False if the cache folder cannot be written."""
    lock, started = filelock.FileLock(path_for(build_key).with_suffix(".lock")), time.monotonic()
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        while not lock.is_locked:
            try:
                lock.acquire(timeout=1)
            except filelock.Timeout:
                waited = time.monotonic() - started
                if timeout is not None and waited > timeout:
                    raise failure("timeout", f"gave up after {waited:.0f} s waiting for an identical build") from None
                if progress:
                    progress(Progress("wait", "another process is building the same engine", None, waited))
    try:
        yield lock.is_locked
    finally:
        lock.release()
