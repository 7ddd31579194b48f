"""Temporary folders, and the finding for a disk that is full."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from trtkit.findings import TrtkitError, failure

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))
_NEARLY_FULL_BYTES = 1 << 16
_ADVICE = "free some space there, or set TMPDIR to a folder that has more"


def is_full(problem: BaseException | None) -> bool:
    """Whether the error, or one that led to it, is a lack of space."""
    while problem is not None:
        if isinstance(problem, OSError) and (problem.errno in _NO_ROOM or "No usable temporary" in str(problem)):
            return True
        problem = problem.__context__
    return False


def disk_full(evidence: str) -> TrtkitError:
    folder = tempfile.tempdir or os.environ.get("TMPDIR", "")
    return failure("disk-full", "there is no room for temporary files", where=folder, evidence=evidence, help=_ADVICE)


@contextlib.contextmanager
def diagnosed() -> Iterator[None]:
    """Turn an `OSError` for lack of space into `disk-full`. Outputs have their own finding, which names them."""
    try:
        yield
    except OSError as problem:
        if is_full(problem):
            raise disk_full(problem.strerror or str(problem)) from None
        raise


def require_room(folder: Path) -> None:
    """For a child that failed without a word: on a full disk it could write neither its log nor its result."""
    if (free := shutil.disk_usage(folder).free) < _NEARLY_FULL_BYTES:
        raise disk_full(f"{free:,} bytes are free")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that only its owner can use."""
    with diagnosed(), tempfile.TemporaryDirectory(prefix="trtkit-", ignore_cleanup_errors=True) as name:
        try:
            yield Path(name)
        except TrtkitError as problem:
            if problem.code == "output-unwritable" and name in problem.report[0].message and is_full(problem):
                raise disk_full(problem.report[0].message) from None
            raise
