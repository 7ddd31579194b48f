"""Run a function in a fresh interpreter and return whatever became of it as a value."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trtkit.files import PathLike
from trtkit.findings import Finding, failure
from trtkit.isolation.outcome import Outcome, Progress, Status

_LOG_LIMIT = 1 << 20
_POLL_SECONDS = 0.02
_HEARTBEAT_SECONDS = 1.0


def run(
    job: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    timeout: float | None = None,
    python: PathLike | None = None,
    progress: Callable[[Progress], None] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Outcome:
    """Call `job`, written "module:function", with keyword `arguments` in a child process.

    Arguments and result travel as JSON; pass anything large as a file. The job announces its stages with
    `trtkit.isolation.job.stage`. `python` names another interpreter, which need not have trtkit installed.
    The child and its descendants are gone when this returns or raises, Ctrl-C included.
    """
    with tempfile.TemporaryDirectory(prefix="trtkit-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        events = Events(folder / "events.jsonl", progress)
        child = start(job, arguments or {}, folder, python, environment or {})
        try:
            timed_out = _watch(child, events, timeout)
        finally:
            stop(child)
        events.read()
        return events.outcome(child.returncode, timed_out, tail(folder / "log"))


def start(
    job: str,
    arguments: Mapping[str, Any],
    folder: Path,
    python: PathLike | None,
    environment: Mapping[str, str],
    stdin: int = subprocess.DEVNULL,
) -> subprocess.Popen[bytes]:
    """Start a child that writes `log` and `events.jsonl` in `folder`. The caller has to `stop` it."""
    request = {
        "job": job,
        "arguments": dict(arguments),
        "path": None if python else [str(entry) or str(Path.cwd()) for entry in sys.path],
        "parent": os.getpid(),
    }
    (folder / "request.json").write_text(json.dumps(request, default=os.fspath), encoding="utf-8")
    python = python or sys.executable
    scratch = folder / "tmp"  # the child's temporary files go here, so that they vanish even if it is killed
    scratch.mkdir()
    variables = {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1", "TMPDIR": str(scratch), **environment}
    with (folder / "log").open("wb") as log:
        try:
            return subprocess.Popen(
                [os.fspath(python), str(Path(__file__).with_name("bootstrap.py")), str(folder)],
                stdin=stdin,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**os.environ, **variables},
                start_new_session=True,
            )
        except OSError as problem:
            raise failure(
                "python-unusable",
                f"the interpreter `{python}` cannot be started: {problem.strerror}",
                help="give the path of a Python executable, such as `.venv/bin/python`",
            ) from None


def _watch(child: subprocess.Popen[bytes], events: Events, timeout: float | None) -> bool:
    """Relay progress until the child ends. True if the time ran out first."""
    while child.poll() is None:
        events.read()
        if timeout is not None and events.elapsed() > timeout:
            return True
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
    return False


def stop(child: subprocess.Popen[bytes]) -> None:
    """End a child that leads its own session, and its descendants."""
    if sys.platform == "win32":
        if child.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True, check=False)
        child.kill()
        child.wait()
        return
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    if child.returncode is None:
        # Ctrl-C inside `Popen.wait` can leave its lock held, and a second `wait` would then never return.
        try:
            child.returncode = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
        except ChildProcessError:
            child.returncode = -signal.SIGKILL


def _status(ending: Mapping[str, Any], returncode: int, timed_out: bool) -> Status:
    if ending:
        return "ok" if "value" in ending else "failed"
    if timed_out:
        return "timeout"
    return "crashed" if returncode < 0 or returncode >= 0xC0000000 else "exited"


def tail(path: Path, offset: int = 0) -> str:
    with path.open("rb") as file:
        file.seek(max(offset, path.stat().st_size - _LOG_LIMIT))
        return file.read().decode(errors="replace")


class Events:
    """Follows the file in which the child writes one JSON object a line."""

    def __init__(self, path: Path, progress: Callable[[Progress], None] | None, offset: int = 0) -> None:
        path.touch()
        self._path, self._progress, self.offset = path, progress, offset
        self._started = self._told = time.monotonic()
        self._fraction: float | None = None
        self.stage, self.detail = "start", ""
        self.ending: dict[str, Any] = {}
        self.returncode: int | None = None  # a live child tells this after each job

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def read(self) -> None:
        with self._path.open("rb") as file:
            file.seek(self.offset)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self.offset += len(line) + 1
            event = json.loads(line)
            if "returncode" in event:
                self.returncode = event["returncode"]
                continue
            if "stage" not in event:
                self.ending = event
                continue
            changed = event["stage"] != self.stage
            self.stage, self.detail, self._fraction = event["stage"], event["detail"], event["fraction"]
            if changed:
                self._tell()
        if time.monotonic() - self._told > _HEARTBEAT_SECONDS:
            self._tell()

    def outcome(self, returncode: int, timed_out: bool, log: str) -> Outcome:
        return Outcome(
            status=_status(self.ending, returncode, timed_out),
            value=self.ending.get("value"),
            findings=tuple(map(Finding.from_dict, self.ending.get("findings", ()))),
            exception=self.ending.get("exception", ""),
            returncode=returncode,
            stage=self.stage,
            detail=self.detail,
            log=log,
            seconds=self.elapsed(),
        )

    def _tell(self) -> None:
        self._told = time.monotonic()
        if self._progress:
            self._progress(Progress(self.stage, self.detail, self._fraction, self.elapsed()))
