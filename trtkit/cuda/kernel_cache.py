"""Compiled kernels on disk, which spare each new process NVRTC's start and the compilation."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from trtkit import files
from trtkit.findings import TrtkitError

_VERSION = b"trtkit kernel 1\n"  # a file has this, the SHA-256 of the code, and the code


def cache_root() -> Path:
    """The folder for kernels and engines."""
    import platformdirs

    return Path(os.environ.get("TRTKIT_CACHE_DIR") or platformdirs.user_cache_dir("trtkit", False))


def cached(inputs: Iterable[bytes], compile_code: Callable[[], bytes]) -> bytes:
    """The code for these inputs of the compiler. A damaged file is replaced; an unwritable folder costs only time."""
    key = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in inputs)).hexdigest()
    path = cache_root() / "kernels" / f"{key[:32]}.kernel"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored == _sealed(code := stored[len(_sealed(b"")) :]):
            return code
    code = compile_code()
    with contextlib.suppress(TrtkitError):
        files.overwrite(path, _sealed(code))
    return code


def _sealed(code: bytes) -> bytes:
    return _VERSION + hashlib.sha256(code).digest() + code
