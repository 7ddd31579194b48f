"""`triage`: from a conversion that crashes, hangs or fails to the guilty nodes and a working model.

ONNX is imported only once the workers have been started, so that their imports and this process's overlap.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtkit import files
from trtkit.crash import command as watching
from trtkit.crash import report
from trtkit.crash import session as sessions
from trtkit.crash.doctor_job import Surroundings
from trtkit.crash.result import Triage
from trtkit.crash.session import OutOfTime, Session
from trtkit.engine.options import Options, check_flavour, workspace_bytes
from trtkit.files import PathLike
from trtkit.findings import Finding, failure, note
from trtkit.isolation.progress import Progress, in_notebook, progress_bar

if TYPE_CHECKING:
    from trtkit.engine.profiles import Shapes
    from trtkit.graph.source import Model

_GRACE_SECONDS = 2.0
_FINISHING_SECONDS = 90.0


def triage(
    model: Model | None = None,
    output: PathLike | None = None,
    *,
    command: Sequence[PathLike] | str | None = None,
    precision: str = "fp32",
    shapes: Shapes = None,
    shape_values: Shapes = None,
    workspace: int | str | None = None,
    optimization_level: int | None = None,
    library_tactics: bool = False,
    plugins: Iterable[PathLike] = (),
    flavour: str | None = None,
    python: PathLike | None = None,
    feeds: Any = None,
    interpreters: Iterable[PathLike] = (),
    attempts: int | None = None,
    repair: bool = True,
    gdb: bool = True,
    timeout: float | None = 300,
    budget: float | None = 3600,
    progress: Callable[[Progress], None] | None = None,
) -> Triage:
    """Reproduce a failure, find the fewest nodes that cause it, and try to repair the model.

    A failure is a finding in the result; only bad arguments and unreadable files raise. `precision` to `python` are
    the settings that fail, as `build` takes them.

    Args:
        output: a folder for the bundle, which is written if something fails.
        command: without a model, a program to watch. With one, the test in place of TensorRT: `{}` or the model's
            path in it stands for each candidate, and a status other than 0 is a failure.
        feeds: real input, for a failure that depends on the values: an array, or a dict of arrays.
        interpreters: other Pythons, whose TensorRT versions are tried too.
        attempts: how often to try the whole model; by default 2 to 10, as time allows.
        gdb: run a `command` that crashed once more under gdb, if that is installed.
        timeout: seconds without a sign of life that count as a hang.
        budget: seconds for all of it. When they are up, or on Ctrl-C, the best result so far is returned.
        progress: called a few times a second. By default a notebook shows the steps.
    """
    options = Options(precision, workspace_bytes(workspace), optimization_level, library_tactics)
    libraries = files.plugin_files(plugins)
    others, words = [os.fspath(path) for path in files.as_list(interpreters)], _words(command, model)
    settings = (options != Options(), shapes, shape_values, libraries, flavour, python, feeds is not None)
    _check(model, words, any(settings), others, flavour, attempts, {"timeout": timeout, "budget": budget})
    folder = None if output is None else Path(output).expanduser()
    result = Triage(watching.title(words) if words else "")
    limits = (timeout or float("inf"), budget or float("inf"))

    display = progress_bar() if progress is None and in_notebook() else contextlib.nullcontext(progress)
    with display as show, sessions.opened(*limits, show) as session:
        if model is None:
            _check_folder(folder, result)
            surroundings, stop = Surroundings(session, None), _Stop(session, result)
            with stop.caught():
                _watch(words, session, result, attempts or 1, gdb)
            remarks: list[Finding] = []
            advice = _hint(words) if result.failure else []
        else:
            worker = None if words else session.tensorrt(python, flavour, libraries)
            surroundings, stop = Surroundings(session, python), _Stop(session, result)
            from trtkit.crash import case as cases
            from trtkit.crash.investigation import Investigation
            from trtkit.crash.testers import CommandTester, TensorRTTester, names_in

            case = cases.given(model, options, shapes, shape_values, feeds)
            result.subject, result.inputs = case.source.name, [*case.source.files, *libraries]
            _check_folder(folder, result)
            names = names_in(case.model)

            def tester_in(interpreter: str) -> TensorRTTester:
                return TensorRTTester(session, names, session.tensorrt(interpreter, None, libraries))

            tester = TensorRTTester(session, names, worker) if worker else CommandTester(session, names, words)
            work = Investigation(tester, case, result)
            with stop.caught():
                work.run(
                    [(path, functools.partial(tester_in, path)) for path in others], attempts, repair=repair, debug=gdb
                )
            work.conclude()
            with stop.finishing():
                work.prepare_bundle()
            remarks, advice = work.remarks, work.advice
        with stop.finishing():
            session.announce("doctor")
            _take_checkup(surroundings, result)
        result.report = report.report(result, remarks, advice, stop.reason, stop.doing)
        result.trials, result.seconds = session.trials, session.elapsed()
    return result.save(folder) if folder and result.failure else result


class _Stop:
    """Turns the end of the budget and Ctrl-C into a result."""

    def __init__(self, session: Session, result: Triage) -> None:
        self._session, self._result = session, result
        self.reason = self.doing = ""

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except (OutOfTime, KeyboardInterrupt) as stop:
            if not self.reason:
                self.reason, self.doing = "the budget" if isinstance(stop, OutOfTime) else "Ctrl-C", self._session.doing
            self._result.complete = False

    @contextlib.contextmanager
    def finishing(self) -> Iterator[None]:
        """For the little that is done even after a stop."""
        seconds = _GRACE_SECONDS if self.reason else min(max(self._session.left(), _GRACE_SECONDS), _FINISHING_SECONDS)
        with self.caught(), self._session.allowing(seconds):
            yield


def _watch(words: list[str], session: Session, result: Triage, attempts: int, gdb: bool) -> None:
    result.tester = result.subject
    for _ in range(attempts):
        session.announce("watch")
        session.trials += 1
        result.count(watching.watch(words, session))
    if gdb and result.failure:
        session.announce("gdb")
        result.failure = watching.with_stack(result.failure, words, session)


def _hint(words: list[str]) -> list[Finding]:
    named = (word.partition("=")[2] or word for word in words[1:])
    if not (path := next((name for name in named if name.endswith(".onnx") and os.path.isfile(name)), None)):  # noqa: PTH113
        return []
    how = shlex.join(["trtkit", "triage", path, "--", *words])
    return [note("command-reducible", "to find the guilty nodes with this command, name the model too", help=how)]


def _take_checkup(surroundings: Surroundings, result: Triage) -> None:
    result.environment = checkup = surroundings.checkup()
    if checkup is not None:
        codes = dict.fromkeys(finding.code for finding in checkup if finding.severity != "note")
        result.checks["doctor"] = ", ".join(codes) or "finds no problem"


def _words(command: Sequence[PathLike] | str | None, model: Model | None) -> list[str]:
    """The command as a list, with `{}` where it names the model. No shell is involved."""
    if command is None:
        return []
    try:
        given = shlex.split(command, posix=os.name != "nt") if isinstance(command, str) else command
        words = [os.fspath(word) for word in given]
    except (ValueError, TypeError) as problem:
        raise failure("invalid-argument", f"the command is not a list of words: {problem}") from None
    if not words or any("\0" in word for word in words):
        raise failure("invalid-argument", "the command is empty, or holds a null character")
    if not shutil.which(words[0]):
        raise failure("file-not-found", f"`{words[0]}` is not a program that can be run, here or on PATH")
    if isinstance(model, str | os.PathLike):
        path = os.path.realpath(Path(model).expanduser())
        for place, word in enumerate(words[1:], 1):
            flag, sign, value = word.partition("=")
            if os.path.realpath(word) == path:
                words[place] = "{}"
            elif sign and os.path.realpath(value) == path:
                words[place] = flag + "={}"
    if model is not None and not any("{}" in word for word in words):
        advice = "write `{}` where it takes the model, as in `trtexec --onnx={}`"
        raise failure("invalid-argument", "the command does not name the model", help=advice)
    return words


def _check(
    model: Model | None,
    words: list[str],
    has_settings: bool,
    others: list[str],
    flavour: str | None,
    attempts: int | None,
    limits: dict[str, float | None],
) -> None:
    if model is None and not words:
        raise failure("invalid-argument", "give a model, a command, or both")
    if words and (has_settings or others):
        message = "build settings, feeds and interpreters have no effect on a command"
        raise failure("invalid-argument", message, help="put them in the command itself")
    check_flavour(flavour)
    if attempts is not None and not (isinstance(attempts, int) and attempts > 0):
        raise failure("invalid-argument", f"attempts must be a whole number above 0, not {attempts!r}")
    for name, seconds in limits.items():
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise failure("invalid-argument", f"{name} must be a positive number of seconds, not {seconds!r}")
    for path in others:
        if not shutil.which(path):
            advice = "give the path of a Python executable, such as `.venv/bin/python`"
            raise failure("python-unusable", f"the interpreter `{path}` cannot be started", help=advice)


def _check_folder(folder: Path | None, result: Triage) -> None:
    from trtkit.crash import bundle

    if folder:
        bundle.check(folder, result.inputs)
