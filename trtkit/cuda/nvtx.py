"""Named ranges on the timeline of Nsight Systems, through the `nvtx` package that the GPU extras install."""

from __future__ import annotations

import contextlib
import os
from typing import Any

_NOTHING = contextlib.nullcontext()
_PROFILED = bool(os.environ.get("NVTX_INJECTION64_PATH"))  # profilers attach through this variable


def span(name: str) -> contextlib.AbstractContextManager[Any]:
    """Mark a block on this thread's timeline. Does nothing unless a profiler started the process."""
    if _PROFILED:
        with contextlib.suppress(ImportError):
            import nvtx

            return nvtx.annotate(name)
    return _NOTHING
