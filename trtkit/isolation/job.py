"""The child's side of `process.run`: run the job, and send progress and the result to the parent."""

from __future__ import annotations

import ctypes
import faulthandler
import importlib
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from trtkit.files import space
from trtkit.findings import TrtkitError, failure
from trtkit.isolation.launcher import tie_to_parent

_events: BinaryIO | None = None
_lock = threading.Lock()


def stage(name: str, detail: str = "", fraction: float | None = None) -> None:
    """Announce the job's next stage. A crash is attributed to the last one announced. A no-op outside a child."""
    _send({"stage": name, "detail": detail, "fraction": fraction})


def serve(request: dict[str, Any], events: Path) -> None:
    global _events
    _events = events.open("ab", buffering=0)
    _prepare_for_crashes(request["parent"])
    try:
        module, function = request["job"].split(":")
        _send({"value": getattr(importlib.import_module(module), function)(**request["arguments"])})
    except TrtkitError as problem:
        _send((space.disk_full(problem.report[0].message) if space.is_full(problem) else problem).report.to_dict())
    except ModuleNotFoundError as problem:
        message = f"the child process cannot import `{problem.name}`"
        _send(failure("package-missing", message, where=sys.executable, help="install it there").report.to_dict())
    except Exception as problem:
        if space.is_full(problem):
            _send(space.disk_full(str(problem)).report.to_dict())
            return
        traceback.print_exc()
        _send({"exception": f"{type(problem).__name__}: {problem}"})


def _send(event: dict[str, Any]) -> None:
    if _events:
        with _lock:
            _events.write(json.dumps(event).encode() + b"\n")


def _prepare_for_crashes(parent: int) -> None:
    faulthandler.enable()
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # no dialog boxes for crashes or missing DLLs
    else:
        tie_to_parent()
        try:
            os.kill(parent, 0)
        except ProcessLookupError:  # the parent died before PR_SET_PDEATHSIG took effect
            os._exit(1)
