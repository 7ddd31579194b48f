"""Running someone else's program, and telling how it ended."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from trtkit import files, logs
from trtkit.crash.session import Bench
from trtkit.crash.trial import Trial, death, fingerprint
from trtkit.findings import Finding, error, failure
from trtkit.isolation import backtrace, process
from trtkit.isolation.outcome import Outcome

_POLL_SECONDS = 0.005
_PR_SET_PDEATHSIG = 1
_LINE_BYTES = 400
_FROM_A_SHELL = (*backtrace.FAULTS, "SIGKILL")
_TRTEXEC_STAGES = {
    "parse": r"Start parsing network model",
    "build": r"Finish(ed)? parsing network model",
    "load": r"Engine built in|Engine loaded in",
    "run": r"Engine deserialized in|Starting inference",
}
_STACK = "trtkit: the stack follows"
_GDB_SETTINGS = (
    "set debuginfod enabled off",
    "set auto-load off",
    "set disable-randomization off",
    "set print frame-arguments none",
    "set width 0",
)


def title(words: Sequence[str]) -> str:
    return f"`{Path(words[0]).name}`"


def watch(words: Sequence[str], bench: Bench, names: Collection[str] = (), scratch: Path | None = None) -> Trial:
    """Run it once. `scratch` takes its temporary files. It and its process group are gone when this ends."""
    path, kills = bench.folder / "command.log", backtrace.memory_kills()
    outcome, pid = _run(words, bench, path, scratch)
    own, python_stack, _ = backtrace.split(outcome.log)
    stage = next((name for name, mark in reversed(_TRTEXEC_STAGES.items()) if re.search(mark, own)), "command")
    with path.open("rb") as file:
        told = [item for item in logs.diagnose_pieces(files.pieces(file)) if item.code != "native-crash"]
    if outcome.status == "ok":
        mild = (replace(item, severity="warning") if item.severity == "error" else item for item in told)
        return Trial("passed", "command", outcome.seconds, tuple(mild), log=own)
    trial = Trial("refusal", stage, outcome.seconds, signal=outcome.signal, log=own, python_stack=python_stack)
    errors = [item for item in told if item.severity == "error"]
    last_words = "\n".join(trial.last_lines[-4:])
    if outcome.status == "exited":
        ended = error("command-failed", f"{title(words)} ended with status {outcome.returncode}", evidence=last_words)
        mark = f"{outcome.returncode} {fingerprint(errors[0].evidence, names) if errors else ''}"
        return replace(trial, findings=_in_order(ended, told), marks=(mark,))
    kernel, library = backtrace.from_kernel(backtrace.kernel_log(), pid) if outcome.signal else ("", "")
    starved = backtrace.memory_kills() > kills or "Killed process" in kernel
    ending, ended = death(
        title(words), outcome.signal, f" in the {stage} stage" * (stage != "command"), bench.silence, starved
    )
    ended = replace(ended, evidence=f"{last_words}\n{kernel}".strip())
    return replace(trial, ending=ending, findings=_in_order(ended, told), library=library)


def with_stack(crash: Trial, words: Sequence[str], bench: Bench) -> Trial:
    """Run a program that crashed once more, under gdb. Unchanged if there is no gdb, or no crash this time."""
    if crash.signal not in backtrace.FAULTS or not (gdb := shutil.which("gdb")):
        return crash
    steps = ["handle all nostop noprint pass", f"handle {' '.join(backtrace.FAULTS)} stop print", "run"]
    steps += [f"echo \\n{_STACK}\\n", "backtrace 40", "info proc mappings", "kill"]
    options = [f"-iex={setting}" for setting in _GDB_SETTINGS] + [f"-ex={step}" for step in steps]
    program = shutil.which(words[0]) or words[0]
    outcome, _ = _run(
        [gdb, "-nx", "-q", "-batch", *options, "--args", program, *words[1:]], bench, bench.folder / "gdb.log", None
    )
    if not (frames := backtrace.from_gdb(outcome.log.partition(_STACK)[2])):
        return crash
    library = backtrace.culprit(frames)
    inside = next(frame for frame in frames if frame.library == library)
    findings = [replace(item, where=str(inside)) if item.code == "native-crash" else item for item in crash.findings]
    return replace(crash, findings=tuple(findings), native_stack=tuple(map(str, frames)), library=library)


def _in_order(ended: Finding, told: list[Finding]) -> tuple[Finding, ...]:
    """A cause that the log names comes before the way the program ended, which comes before all else."""
    causes = [item for item in told if item.severity == "error" and item.code != "unexplained"]
    return (*causes, ended, *(item for item in told if item not in causes and item.severity != "note"))


def _run(words: Sequence[str], bench: Bench, log: Path, scratch: Path | None) -> tuple[Outcome, int]:
    variables = {"PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1", **({"TMPDIR": str(scratch)} if scratch else {})}
    began = heard = time.monotonic()
    size, line, hung = 0, "", False
    with log.open("wb") as file:
        try:
            child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                env={**os.environ, **variables},
                start_new_session=True,
                preexec_fn=_confinement(),
            )
        except OSError as problem:
            code = "file-not-found" if isinstance(problem, FileNotFoundError) else "file-unreadable"
            raise failure(code, f"`{words[0]}` cannot be started: {problem.strerror}") from None
    try:
        while not hung and child.poll() is None:
            if size != (size := log.stat().st_size):
                heard = time.monotonic()
                line = process.tail(log, max(size - _LINE_BYTES, 0)).strip().rpartition("\n")[2]
            hung = time.monotonic() - heard > bench.silence
            bench.tick(line)
            time.sleep(_POLL_SECONDS)
    finally:
        process.stop(child)
    status, seconds = _unwrapped(child.returncode), time.monotonic() - began
    outcome = Outcome("ok", None, (), "", status, "command", "", process.tail(log), seconds)
    if hung or status:
        outcome = replace(outcome, status="timeout" if hung else "exited" if 0 < status < 0xC0000000 else "crashed")
    return outcome, child.pid


def _unwrapped(returncode: int) -> int:
    """A shell, or `docker run`, passes on its child's death by a signal as 128 plus that signal."""
    wrapped = sys.platform != "win32" and returncode - 128 in (getattr(signal, name) for name in _FROM_A_SHELL)
    return 128 - returncode if wrapped else returncode


def _confinement() -> Callable[[], None] | None:
    """For the child to call: it is to leave no core file, and to die with this process."""
    if sys.platform == "win32":
        return None
    import resource

    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None

    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if prctl:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    return confine
