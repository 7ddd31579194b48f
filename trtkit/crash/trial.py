"""One attempt at a model or a command: how it ended, and whether another attempt ended in the same way."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from trtkit import logs
from trtkit.findings import Finding, error
from trtkit.isolation import backtrace
from trtkit.isolation.outcome import Outcome

Ending = Literal["passed", "crash", "hang", "out-of-memory", "killed", "refusal", "wrong-output"]

_STAGES = {"start": "import", "plugins": "import", "setup": "import", "configure": "build"}
_FUSED = re.compile(r"\{?ForeignNode\[.*?\]\}|\(Unnamed Layer\* \d+\) \[\w+\]|PWN\(.*\)")
_WORD = re.compile(r"[^\s,:;()\[\]{}'\"`]+")
_TELLING_WORDS = 40
_LAST_LINES = 12


@dataclass(frozen=True)
class Trial:
    """`stage` is where it failed, or the last one passed. `marks` holds one fingerprint for each error, in order."""

    ending: Ending
    stage: str
    seconds: float
    findings: tuple[Finding, ...] = ()
    marks: tuple[str, ...] = ()
    signal: str = ""
    log: str = field(default="", repr=False)
    python_stack: str = field(default="", repr=False)
    native_stack: tuple[str, ...] = field(default=(), repr=False)
    library: str = ""

    @property
    def passed(self) -> bool:
        return self.ending == "passed"

    @property
    def last_lines(self) -> list[str]:
        return [line[:300] for line in self.log.strip().splitlines()[-_LAST_LINES:]]

    def repeats(self, first: Trial) -> bool:
        """Whether this is the failure of `first`. Any other error may be one that cutting the graph brought in."""
        same = (self.ending, self.stage, self.signal) == (first.ending, first.stage, first.signal)
        return same and not self.passed and (not first.marks or first.marks[0] in self.marks)

    def __str__(self) -> str:
        if self.passed:
            return {"parse": "parses", "build": "builds", "run": "builds and runs"}.get(self.stage, "passes")
        what = self.ending.replace("-", " ") + (f" ({self.signal})" if self.signal else "")
        return what if self.stage == "command" else f"{what} in the {self.stage} stage"

    def to_dict(self) -> dict[str, Any]:
        return {
            "ending": self.ending,
            "stage": self.stage,
            "signal": self.signal,
            "seconds": round(self.seconds, 3),
            "library": self.library,
            "last_lines": self.last_lines,
            "python_stack": self.python_stack,
            "native_stack": list(self.native_stack),
        }


def fingerprint(text: str, names: Collection[str] = ()) -> str:
    """The words of a message's first line that stay the same as the graph shrinks: no names, numbers or paths."""
    line = _FUSED.sub(" ", next(iter(text.strip().splitlines()), ""))
    words = (word.rstrip(".") for word in _WORD.findall(line))
    return " ".join([word for word in words if word.isalpha() and word not in names][:_TELLING_WORDS])


def of_outcome(outcome: Outcome, what: str, names: Collection[str], silence: float, starved: bool) -> Trial:
    """`names` are the model's own words. `starved`: the out-of-memory killer struck during the trial."""
    own, python_stack, frames = backtrace.split(outcome.log)
    stage = _STAGES.get(outcome.stage, outcome.stage)
    trial = Trial("passed", stage, outcome.seconds, signal=outcome.signal, log=own)
    if outcome.status == "ok":
        return trial
    what = "the conversion to FP16" if stage == "convert" else what
    findings = outcome.diagnose(what)
    reached = outcome.detail if stage == "parse" else ""
    if outcome.status in ("failed", "exited"):
        marks = [
            (item.where if stage == "parse" and "node" in item.where else "")
            + fingerprint(item.evidence or item.message, names)
            for item in findings
        ]
        return replace(trial, ending="refusal", findings=tuple(findings), marks=tuple(marks))
    ending, finding = death(what, outcome.signal, f" in the {stage} stage", silence, starved)
    library = backtrace.culprit(frames)
    python_stack = python_stack.partition("\n")[2].strip() if ending == "hang" else python_stack
    told = [line for line in own.splitlines() if not line.startswith(("[TRT] [V]", "[TRT] [I]")) and "CUDA" not in line]
    evidence = "\n".join([*told[-4:], *([f"in {library}"] if library else [])]).strip()
    causes = [item for item in logs.diagnose(own) if item.code in ("out-of-memory", "illegal-memory-access")]
    return replace(
        trial,
        ending=ending,
        findings=(replace(finding, where=reached, evidence=evidence), *causes),
        marks=(reached,),
        python_stack=python_stack,
        native_stack=tuple(map(str, frames)),
        library=library,
    )


def death(what: str, signal: str, when: str, silence: float, starved: bool) -> tuple[Ending, Finding]:
    """Tell a hang, which has no signal, from the out-of-memory killer, from another killer and from a crash."""
    if not signal:
        advice = "if it was only slow, raise `timeout`"
        return "hang", error("hang", f"{what} showed no sign of life for {silence:g} s{when}", help=advice)
    if signal == "SIGKILL" and starved:
        advice = "add memory or swap, raise the container's limit, or lower the largest shapes"
        return "out-of-memory", error(
            "out-of-memory", f"the system ran out of memory, and killed {what}{when}", help=advice
        )
    if signal in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGXCPU"):
        advice = "the kernel counted no out-of-memory kill: look at job limits, watchdogs and the container's host"
        return "killed", error("process-killed", f"{what} was killed by {signal}{when}", help=advice)
    return "crash", error("native-crash", f"{what} crashed with {signal}{when}")
