"""A child process that stays alive between jobs, so that imports and TensorRT's start are paid for once."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trtkit.files import PathLike
from trtkit.isolation import backtrace, process
from trtkit.isolation.outcome import Outcome

CAN_FORK = hasattr(os, "fork") and os.uname().sysname == "Linux"

_POLL_SECONDS = 0.004
_DYING_SECONDS = 5.0
_STACK_SECONDS = 0.3
_STARTING_SECONDS = 120.0
_MOST_PROCESSES = 4
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}  # a process that forks should have no threads


class _Child:
    def __init__(self, root: Path, python: PathLike | None, fork: bool, preload: Sequence[str]) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=root))
        self.log, self.events = self.folder / "log", process.Events(self.folder / "events.jsonl", None)
        self.log_offset, self.warming = 0, False
        arguments = {"folder": self.folder, "fork": fork, "preload": list(preload)}
        self.process = process.start(
            "trtkit.isolation.worker_loop:serve", arguments, self.folder, python, _ENVIRONMENT, subprocess.PIPE
        )

    def send(self, job: str, arguments: Mapping[str, Any], fork: bool = False) -> None:
        request = {"job": job, "arguments": dict(arguments), "parent": os.getpid(), "fork": fork}
        assert self.process.stdin
        with contextlib.suppress(OSError):  # it has died already, which `receive` finds out
            self.process.stdin.write(json.dumps(request, default=os.fspath).encode() + b"\n")
            self.process.stdin.flush()

    def receive(self, silence: float, tick: Callable[[str], None]) -> Outcome:
        """Wait for the job's end, or until the child has written nothing for `silence` seconds."""
        events = self.events = process.Events(self.folder / "events.jsonl", None, self.events.offset)
        heard, written, dying, timed_out = time.monotonic(), (0, 0), None, False
        while not timed_out:
            ended = self.process.poll() is not None
            events.read()
            if ended or events.returncode is not None:
                break
            if written != (written := (events.offset, self.log.stat().st_size)):
                heard = time.monotonic()
            quiet = time.monotonic() - heard
            if quiet > _DYING_SECONDS and dying is None:  # a crash can leave a lock held that its report then needs
                dying = backtrace.fatal_signal(process.tail(self.log, self.log_offset))
            starting = events.stage in ("start", "import", "setup")
            timed_out = bool(dying) or quiet > (max(silence, _STARTING_SECONDS) if starting else silence)
            tick(events.stage)
            time.sleep(_POLL_SECONDS)
        hung = timed_out and not dying
        if hung:
            self._ask_for_stacks()
        if events.returncode is None:
            self.stop()
        log, self.log_offset = process.tail(self.log, self.log_offset), self.log.stat().st_size
        outcome = events.outcome(
            self.process.returncode if events.returncode is None else events.returncode, timed_out, log
        )
        if outcome.status in ("crashed", "timeout") and not hung and (first := backtrace.fatal_signal(log)):
            return replace(outcome, status="crashed", returncode=-first)
        return outcome

    def _ask_for_stacks(self) -> None:
        """Make a hung job print where it is."""
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGABRT)
                time.sleep(_STACK_SECONDS)

    def stop(self) -> None:
        if self.process.stdin and not self.process.stdin.closed:
            process.stop(self.process)
            with contextlib.suppress(OSError):
                self.process.stdin.close()


class Worker:
    """With `fork`, each job runs in a fresh copy of a process that has only imported, so a crash costs nothing.

    Without it, as CUDA demands, jobs share one process, which is replaced when it dies. Its `warm_up` job runs first,
    and the more processes have been lost, the more are kept warming up beside the one in use.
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
        self._settings, self._warm_up = (root, python, fork, preload), warm_up
        self._children: list[_Child] = []
        self._waiting: tuple[str, Mapping[str, Any], bool] = ("", {}, False)
        self._lost = 0
        self.forks = fork
        self._fill(1)

    def send(self, job: str, arguments: Mapping[str, Any], *, fork: bool = False) -> None:
        """Start a job, written "module:function", whose outcome `receive` then gives. `fork` is for this job alone."""
        self._fill(len(self._children) or 1)
        if self._children[0].warming:
            self._waiting = (job, arguments, fork)  # the events of two jobs could not be told apart
        else:
            self._children[0].send(job, arguments, fork)

    def receive(self, silence: float, tick: Callable[[str], None]) -> Outcome:
        """`tick` is given the job's stage many times a second, and may raise to abandon it."""
        child = self._children[0]
        try:
            outcome = child.receive(silence, tick)
            if child.warming and child.process.returncode is None:
                child.warming = False
                child.send(*self._waiting)
                outcome = child.receive(silence, tick)
        except BaseException:
            self.close()
            raise
        if child.process.returncode is not None:
            self.retire()
        return outcome

    def retire(self) -> None:
        """Give up the process in use: it is dead, or its CUDA context may be spoilt."""
        if self._children:
            self._children.pop(0).stop()
        self._lost += 1
        if self._warm_up:
            self._fill(min(max((os.cpu_count() or 1) // 2, 1), self._lost**2, _MOST_PROCESSES))

    def close(self) -> None:
        while self._children:
            self._children[-1].stop()
            self._children.pop()

    def _fill(self, count: int) -> None:
        while len(self._children) < count:
            self._children.append(child := _Child(*self._settings))
            if self._warm_up:
                child.send(*self._warm_up)
                child.warming = True
