"""The workers, time budget and scratch folder of one triage. Quick to import, so that the workers start early."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from trtkit.files import PathLike, scratch_folder
from trtkit.isolation import calls
from trtkit.isolation.outcome import Outcome
from trtkit.isolation.progress import Callback, Progress
from trtkit.isolation.worker import CAN_FORK, Worker
from trtkit.releases import flavours

T = TypeVar("T")

TENSORRT_JOBS = "trtkit.crash.tensorrt_jobs"
_GRAPH_MODULES = ("trtkit.crash.graph_jobs", "trtkit.crash.repair_jobs")  # not ONNX Runtime, which starts a thread
_BUILDER_MODULES = ("trtkit.engine.parser_errors",)  # or each fork whose model is rejected would import it
_PROGRESS_SECONDS = 0.25
_GRACE_SECONDS = 2.0
_MAX_FINISHING_SECONDS = 90.0
_MIN_GRAPH_SECONDS = 30.0  # a short `timeout` is meant for what is being tested


class OutOfTime(Exception):
    """The budget is spent."""


class Session:
    """`silence` is how long a job may produce no output, and `budget` how long all of them may take."""

    def __init__(self, folder: Path, silence: float, budget: float, progress: Callback | None) -> None:
        self.folder, self.silence, self._budget, self._progress = folder, silence, budget, progress
        self._began = self._last_progress = time.monotonic()
        self._step, self._detail, self.activity = "start", "", ""
        self._workers: list[Worker] = []
        self._graph: Worker | None = None
        self.trials = 0

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def announce(self, step: str, detail: str = "") -> None:
        if step != self._step:
            self._last_progress = 0
        self._step, self._detail = step, detail
        self.tick()

    def tick(self, stage: str = "") -> None:
        """Report progress, and raise `OutOfTime` once the budget is spent."""
        detail = ", ".join(filter(None, [self._detail, stage]))
        self.activity = f"{self._step}: {detail}".rstrip(": ")
        if self._progress and time.monotonic() - self._last_progress > _PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            self._progress(Progress(self._step, detail, None, self.elapsed()))
        if self.elapsed() > self._budget:
            raise OutOfTime

    def left(self) -> float:
        return self._budget - self.elapsed()

    @contextlib.contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Run a block with its own time limit in place of the budget, and leave it silently when time is up."""
        budget, self._budget = self._budget, self.elapsed() + seconds
        try:
            with contextlib.suppress(OutOfTime):
                yield
        finally:
            self._budget = budget

    def worker(self, **settings: Any) -> Worker:
        self._workers.append(Worker(self.folder, **settings))
        return self._workers[-1]

    def tensorrt_worker(self, python: PathLike | None, flavour: str | None, plugins: Sequence[Path]) -> Worker:
        """Only TensorRT-RTX starts quickly enough, and without CUDA, to have a fork for each trial."""
        candidates = [flavour] if flavour else flavours.BUILDERS
        if CAN_FORK and python is None and flavours.installed(candidates)[:1] == ["rtx"]:
            preload = [TENSORRT_JOBS, *_BUILDER_MODULES, flavours.MODULES["rtx"], *_GRAPH_MODULES]
            worker = self.worker(fork=True, preload=preload)
            self._graph = self._graph or worker
            return worker
        return self.worker(python=python, warm_up=(f"{TENSORRT_JOBS}:start", {"flavour": flavour, "plugins": plugins}))

    def drop(self, worker: Worker) -> None:
        """Close a worker. If it ran the graph jobs too, they get a new one that does not import TensorRT."""
        worker.close()
        if self._graph is worker:
            self._graph = None

    def outcome(self, function: Callable[..., Any], *arguments: Any) -> Outcome:
        """Call a function in the graph worker. The outcome's value is None unless its status is "ok"."""

        def run(job: str, request: dict[str, Any]) -> Outcome:
            self._graph = self._graph or self.worker(fork=CAN_FORK, preload=_GRAPH_MODULES)
            self._graph.send(job, request)
            return self._graph.receive(max(self.silence, _MIN_GRAPH_SECONDS), lambda step: self.tick())

        return calls.call_with(run, functools.partial(function, *arguments), self.folder)

    def call(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """Like `outcome`, but returns the function's result, or None if it failed in any way."""
        return cast("T | None", self.outcome(function, *arguments).value)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class EarlyStop:
    """Catches the end of the budget and Ctrl-C, so that a triage can return a partial result."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.reason = self.activity = ""

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except (OutOfTime, KeyboardInterrupt) as stop:
            if not self.reason:
                self.reason = "the budget" if isinstance(stop, OutOfTime) else "Ctrl-C"
                self.activity = self._session.activity

    @contextlib.contextmanager
    def finishing(self) -> Iterator[None]:
        """For final steps, which get a short grace period even after a stop."""
        left = 0 if self.reason else min(self._session.left(), _MAX_FINISHING_SECONDS)
        with self.caught(), self._session.time_limit(max(left, _GRACE_SECONDS)):
            yield


@contextlib.contextmanager
def opened(silence: float, budget: float, progress: Callback | None) -> Iterator[Session]:
    """No process or file of the session outlives the block."""
    with scratch_folder() as folder:
        session = Session(folder, silence, budget, progress)
        try:
            yield session
        finally:
            try:
                session.close()
            except KeyboardInterrupt:  # a second Ctrl-C must not leave the rest running
                session.close()
                raise
