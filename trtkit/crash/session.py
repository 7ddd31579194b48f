"""The workers, the clock and the scratch folder of one triage. Light to import, so that the workers start early."""

from __future__ import annotations

import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from trtkit.files import PathLike
from trtkit.isolation import calls
from trtkit.isolation.outcome import Outcome
from trtkit.isolation.progress import Progress
from trtkit.isolation.worker import CAN_FORK, Worker
from trtkit.releases import flavours

T = TypeVar("T")

_JOBS = "trtkit.crash.tensorrt_jobs"
_GRAPH_MODULES = ("trtkit.crash.graph_jobs", "trtkit.crash.repair_jobs")  # not ONNX Runtime, which starts a thread
_BUILDER_MODULES = ("trtkit.engine.parser_errors",)  # or each fork whose model is refused would import it
_TELL_SECONDS = 0.25
_FORK_SECONDS = 20.0  # a fork of a process that has started CUDA may wait for a thread that it does not have
_LEAST_GRAPH_SECONDS = 30.0  # a short `timeout` is meant for what is being tested


class OutOfTime(Exception):
    """The budget is spent."""


class Session:
    """`silence` is how long a job may show no sign of life, and `budget` how long all of them may take."""

    def __init__(
        self, folder: Path, silence: float, budget: float, progress: Callable[[Progress], None] | None
    ) -> None:
        self.folder, self.silence, self._budget, self._progress = folder, silence, budget, progress
        self._began = self._told = time.monotonic()
        self._step, self._detail, self.doing = "start", "", ""
        self._workers: list[Worker] = []
        self._graph: Worker | None = None
        self.trials = 0

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def announce(self, step: str, detail: str = "") -> None:
        if step != self._step:
            self._told = 0
        self._step, self._detail = step, detail
        self.tick("")

    def tick(self, stage: str) -> None:
        """Report progress, and raise `OutOfTime` once the budget is spent."""
        detail = ", ".join(filter(None, [self._detail, stage]))
        self.doing = f"{self._step}: {detail}".rstrip(": ")
        if self._progress and time.monotonic() - self._told > _TELL_SECONDS:
            self._told = time.monotonic()
            self._progress(Progress(self._step, detail, None, self.elapsed()))
        if self.elapsed() > self._budget:
            raise OutOfTime

    def left(self) -> float:
        return self._budget - self.elapsed()

    @contextlib.contextmanager
    def allowing(self, seconds: float) -> Iterator[None]:
        """Give a block this long, whatever the budget, and leave it quietly when that is up."""
        budget, self._budget = self._budget, self.elapsed() + seconds
        try:
            with contextlib.suppress(OutOfTime):
                yield
        finally:
            self._budget = budget

    def worker(self, **settings: Any) -> Worker:
        self._workers.append(Worker(self.folder, **settings))
        return self._workers[-1]

    def tensorrt(self, python: PathLike | None, flavour: str | None, plugins: Sequence[Path]) -> TensorRTWorker:
        """Only TensorRT-RTX starts quickly enough, and without CUDA, to have a fork for each trial."""

        arguments = {"flavour": flavour, "plugins": list(plugins)}
        if (
            CAN_FORK
            and python is None
            and flavours.installed([flavour] if flavour else flavours.BUILDERS)[:1] == ["rtx"]
        ):
            worker = self.worker(
                fork=True, preload=[_JOBS, *_BUILDER_MODULES, flavours.MODULES["rtx"], *_GRAPH_MODULES]
            )
            self._graph = self._graph or worker
            return TensorRTWorker(self, worker, arguments)
        return TensorRTWorker(self, self.worker(python=python, warm_up=(f"{_JOBS}:start", arguments)), arguments)

    def graph_worker(self) -> Worker:
        self._graph = self._graph or self.worker(fork=CAN_FORK, preload=_GRAPH_MODULES)
        return self._graph

    def drop(self, worker: Worker) -> None:
        """End a worker for good. If it did the graph's jobs too, they get one that does not import TensorRT."""
        worker.close()
        self._graph = None if self._graph is worker else self._graph

    def outcome(self, function: Callable[..., Any], *arguments: Any) -> Outcome:
        """Call a function in the graph worker. The outcome's value is None unless its status is "ok"."""

        def run(job: str, request: dict[str, Any]) -> Outcome:
            worker = self.graph_worker()
            worker.send(job, request)
            return worker.receive(max(self.silence, _LEAST_GRAPH_SECONDS), lambda step: self.tick(""))

        return calls.call_with(run, functools.partial(function, *arguments), self.folder)

    def call(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """The same, for work whose failure only means that there is no result."""
        return cast("T | None", self.outcome(function, *arguments).value)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class TensorRTWorker:
    def __init__(self, session: Session, worker: Worker, arguments: dict[str, Any]) -> None:
        self._session, self.worker, self.arguments = session, worker, arguments

    def run(self, job: str, *, fork: bool = False, **arguments: Any) -> Outcome:
        self.worker.send(f"{_JOBS}:{job}", {**self.arguments, **arguments}, fork=fork)
        silence = min(self._session.silence, _FORK_SECONDS) if fork else self._session.silence
        return self.worker.receive(silence, lambda step: self._session.tick(step.stage))


@contextlib.contextmanager
def opened(silence: float, budget: float, progress: Callable[[Progress], None] | None) -> Iterator[Session]:
    """No process or file of the session outlives the block."""
    with tempfile.TemporaryDirectory(prefix="trtkit-", ignore_cleanup_errors=True) as folder:
        session = Session(Path(folder), silence, budget, progress)
        try:
            yield session
        finally:
            try:
                session.close()
            except KeyboardInterrupt:  # a second Ctrl-C must not leave the rest running
                session.close()
                raise
