"""A child process that is reused between jobs, so that imports and TensorRT's startup happen only once."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trtkit.files import PathLike
from trtkit.isolation import process
from trtkit.isolation.child import Child
from trtkit.isolation.outcome import Outcome
from trtkit.isolation.progress import Callback

CAN_FORK = hasattr(os, "fork") and os.uname().sysname == "Linux"

_MAX_PROCESSES = 4
_LOOP = "trtkit.isolation.worker_loop:serve"
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}  # a process that forks should have no threads


class Worker:
    """With `fork`, each job runs in a fresh copy of a process that has only imported, so a crash costs nothing.

    Without it, as CUDA demands, jobs share one process, which is replaced when it dies. Its `warm_up` job runs first,
    and the more restarts there have been, the more spares are kept warming up beside the one in use.
    """

    def __init__(
        self,
        root: Path,
        *,
        python: PathLike | None = None,
        fork: bool = False,
        preload: Sequence[str] = (),
        warm_up: tuple[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self._root, self._python, self._preload, self._warm_up = root, python, list(preload), warm_up
        self._children: list[Child] = []
        self._warming: set[Child] = set()
        self._queued: tuple[str, Mapping[str, Any], bool] = ("", {}, False)
        self._restarts = 0
        self.forks = fork
        self._spawn_up_to(1)

    def send(self, job: str, arguments: Mapping[str, Any], *, fork: bool = False) -> None:
        """Start a job, written "module:function", whose outcome `receive` then gives. `fork` is for this job alone."""
        self._spawn_up_to(len(self._children) or 1)
        if self._children[0] in self._warming:
            self._queued = (job, arguments, fork)  # the events of two jobs could not be told apart
        else:
            _send(self._children[0], job, arguments, fork)

    def receive(self, silence: float, progress: Callback | None = None) -> Outcome:
        """Wait for the job. `progress` is called many times a second, and may raise to abandon it."""
        child = self._children[0]
        try:
            outcome = child.wait(silence=silence, progress=progress, interval=0)
            if child in self._warming and child.process.returncode is None:
                self._warming.remove(child)
                _send(child, *self._queued)
                outcome = child.wait(silence=silence, progress=progress, interval=0)
        except BaseException:
            self.close()
            raise
        if child.process.returncode is not None:
            self.restart()
        return outcome

    def restart(self) -> None:
        """Replace the process in use: it is dead, or its CUDA context may be corrupt."""
        if self._children:
            self._children.pop(0).stop()
        self._restarts += 1
        if self._warm_up:
            self._spawn_up_to(min(max((os.cpu_count() or 1) // 2, 1), self._restarts**2, _MAX_PROCESSES))

    def close(self) -> None:
        while self._children:
            self._children[-1].stop()
            self._children.pop()

    def _spawn_up_to(self, count: int) -> None:
        while len(self._children) < count:
            folder = Path(tempfile.mkdtemp(dir=self._root))
            arguments = {"folder": folder, "fork": self.forks, "preload": self._preload}
            child = process.start(_LOOP, arguments, folder, self._python, _ENVIRONMENT, subprocess.PIPE)
            self._children.append(child)
            if self._warm_up:
                _send(child, *self._warm_up)
                self._warming.add(child)


def _send(child: Child, job: str, arguments: Mapping[str, Any], fork: bool = False) -> None:
    request = {"job": job, "arguments": dict(arguments), "parent": os.getpid(), "fork": fork}
    assert child.process.stdin
    with contextlib.suppress(OSError):  # it has died already, which `receive` reports
        child.process.stdin.write(json.dumps(request, default=os.fspath).encode() + b"\n")
        child.process.stdin.flush()
