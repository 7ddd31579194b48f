"""What `triage` returns."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trtkit.crash.trial import Trial
from trtkit.files import PathLike
from trtkit.findings import Report, markup, terminal
from trtkit.findings.result import Result

if TYPE_CHECKING:
    import onnx

    from trtkit.crash.reproducer import Specimen
    from trtkit.environment.result import Checkup
    from trtkit.graph.edits.result import Edit

Verdict = Literal["healthy", "fails", "intermittent", "unknown"]

_MAX_LISTED = 6
_TONES: dict[Verdict, markup.Tone] = {"healthy": "good", "fails": "bad", "intermittent": "bad", "unknown": "warn"}


@dataclass(frozen=True)
class Step:
    """A row of the `ladder`, `versions` or `repairs` table. `passed` is None if the step was not tried."""

    name: str
    outcome: str
    passed: bool | None = None

    @classmethod
    def of(cls, name: str, trial: Trial) -> Step:
        return cls(name, str(trial), trial.passed)


@dataclass(repr=False)
class Triage(Result):
    """The result of `triage`: how a model or command fails, which nodes cause it, and a repair if one was found.

    Attributes:
        subject: the name of the model or command.
        tester: the TensorRT version or the command that tested it.
        verdict: "healthy", "fails", "intermittent", or "unknown" if TensorRT did not start or time ran out first.
        report: the findings, likeliest cause first.
        attempts: how often the whole model was tried with the given settings.
        failures: how many of those attempts failed.
        failure: the first failed attempt, with its `ending`, `stage`, `signal`, `library`, log and stacks; or None.
        success: the last attempt that passed, or None.
        model_at_fault: False if a known-good model fails in the same way; None if that was not tried.
        checks: one line each on what the ONNX checker, ONNX Runtime and `doctor` found.
        environment: `doctor`'s result, or None if it gave none.
        ladder: the builds that were tried, from the simplest settings to the given ones.
        versions: the result with the TensorRT of each interpreter.
        repairs: the repairs that were tried.
        repaired: an `Edit` with a model that passes and whose outputs match, or None.
        specimen: the minimal reproducer that `minimal`, `nodes` and `weights` come from, or None.
        minimal: the smallest model that fails in the same way, or None.
        nodes: the failing nodes, as they are in the original model.
        weights: the names of the original weights that `minimal` still contains.
        complete: False if the budget or Ctrl-C ended the work early.
        trials: the number of test runs, including those of subgraphs and repairs.
        seconds: the total time.
        folder: where the bundle was written, or None.
        inputs: the files that were read, which the bundle never overwrites.
    """

    subject: str
    tester: str = ""
    verdict: Verdict = "unknown"
    report: Report = field(default_factory=Report)
    attempts: int = 0
    failures: int = 0
    failure: Trial | None = None
    success: Trial | None = None
    model_at_fault: bool | None = None
    checks: dict[str, str] = field(default_factory=dict)
    environment: Checkup | None = None
    ladder: list[Step] = field(default_factory=list)
    versions: list[Step] = field(default_factory=list)
    repairs: list[Step] = field(default_factory=list)
    repaired: Edit | None = None
    specimen: Specimen | None = None
    complete: bool = True
    trials: int = 0
    seconds: float = 0.0
    folder: Path | None = None
    inputs: list[Path] = field(default_factory=list)

    @property
    def minimal(self) -> onnx.ModelProto | None:
        """The smallest model that fails in the same way, or None."""
        return self.specimen.case.model if self.specimen else None

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        """The failing nodes, as they are in the original model."""
        return [self.specimen.whole.graph.node[index] for index in self.specimen.kept] if self.specimen else []

    @property
    def weights(self) -> list[str]:
        """The names of the original weights that `minimal` still contains."""
        return self.specimen.weights if self.specimen else []

    def count(self, trial: Trial) -> None:
        """Record `trial`, one attempt with the given settings, and update the verdict."""
        self.attempts += 1
        if trial.passed:
            self.success = trial
        else:
            self.failures += 1
            self.failure = self.failure or trial
        if self.failures:
            self.verdict = "intermittent" if self.success else "fails"
        else:
            self.verdict = "healthy"

    def save(self, folder: PathLike) -> Triage:
        """Write the bundle for a bug report into `folder`, and return this result."""
        from trtkit.crash import bundle

        self.folder = bundle.write(self, Path(folder).expanduser())
        return self

    def headline(self) -> str:
        """The verdict in one sentence."""
        if self.verdict == "unknown":
            reason = "TensorRT does not start" if self.failure else "the triage ended early"
            return f"No verdict on {self.subject}: {reason}."
        subject = "The model" if self.subject == "the model" else self.subject
        under = f" with {self.tester}" if self.tester and self.tester != self.subject else ""
        times = f" ({self.failures or self.attempts} of {self.attempts} attempts)" if self.attempts > 1 else ""
        if self.verdict == "healthy":
            return f"{subject} is healthy{under}: it {self.success}{times}."
        fails = "fails intermittently" if self.verdict == "intermittent" else "fails"
        return f"{subject} {fails}{under}: {self.failure}{times}."

    def guilty(self) -> str:
        """The names and operators of the failing nodes, as one line of text."""
        from trtkit.graph.traversal import label

        return _abbreviate([label(node) for node in self.nodes])

    def rows(self) -> list[tuple[str, str]]:
        """The summary table, as (label, text) pairs."""
        rows = list(self.checks.items())
        if self.failure and self.failure.library:
            rows.append(("library", self.failure.library))
        if self.specimen:
            size = f"{len(self.nodes):,} of {terminal.plural(len(self.specimen.whole.graph.node), 'node')}"
            nodes = self.guilty() or "no node: an input, an output or a weight"
            names = _abbreviate([f"`{name}`" for name in self.weights])
            rows.append(("reduced to", size if self.complete else f"{size} so far"))
            rows.append(("failing" if self.complete else "suspects", nodes))
            rows.append(("your weights", f"in the minimal model: {names}" if names else "none in the minimal model"))
        if self.repaired:
            rows.append(("repaired", "; ".join(self.repaired.changes[:_MAX_LISTED])))
        if self.folder:
            rows.append(("bundle", str(self.folder)))
        trials = f", {self.trials} trials" if self.trials > 1 else ""
        return [*rows, ("took", f"{self.seconds:.1f} s{trials}")]

    def tables(self) -> list[tuple[tuple[str, str], list[tuple[str, str]]]]:
        """The ladder, version and repair tables that have rows, each as (header, rows)."""
        parts = (("ladder", self.ladder), ("version", self.versions), ("repair", self.repairs))
        return [((name, "result"), [(step.name, step.outcome) for step in steps]) for name, steps in parts if steps]

    def to_text(self) -> str:
        tables = (terminal.table(*table) for table in self.tables())
        return "\n\n".join([terminal.printable(self.headline()), terminal.table((), self.rows()), *tables])

    def to_html(self) -> str:
        facts = [(label, markup.prose(text)) for label, text in self.rows()]
        left = markup.table((), facts) + "".join(markup.table(*table) for table in self.tables())
        right = ""
        if self.specimen and self.specimen.kept:
            from trtkit.graph import diagram

            right = diagram.draw(self.specimen.whole, self.specimen.kept, "The graph around the failing nodes", most=9)
        details = "".join(markup.details(title, markup.preformatted(text)) for title, text in self.traces().items())
        repair = "A repair passes the same test. It is in this result's `repaired`." if self.repaired else ""
        return (
            f"{markup.verdict(_TONES[self.verdict], self.headline(), repair)}"
            '<div style="display:flex;flex-wrap:wrap;gap:0 2em;align-items:flex-start">'
            f'<div style="flex:1 1 24em;max-width:40em">{left}</div>{right}</div>{details}'
        )

    def _written(self) -> list[Path]:
        present = {"summary.md": True, "minimal.onnx": self.specimen, "repaired.onnx": self.repaired}
        return [self.folder / name for name, content in present.items() if content] if self.folder else []

    def traces(self) -> dict[str, str]:
        """The end of the failure's log and its Python and native stack traces, by title."""
        if not (trial := self.failure):
            return {}
        texts = {
            "Last lines of the log": "\n".join(trial.last_lines),
            "Python stack": trial.python_stack,
            "Native stack": "\n".join(trial.native_stack),
        }
        return {title: text for title, text in texts.items() if text}

    def to_dict(self) -> dict[str, Any]:
        kept = self.specimen.kept if self.specimen else []
        return {
            **self.report.to_dict(),
            "verdict": self.verdict,
            "complete": self.complete,
            "tester": self.tester,
            "attempts": self.attempts,
            "failures": self.failures,
            "failure": self.failure.to_dict() if self.failure else None,
            "model_at_fault": self.model_at_fault,
            "checks": self.checks,
            "ladder": [asdict(step) for step in self.ladder],
            "versions": [asdict(step) for step in self.versions],
            "nodes": [
                {"index": index, "name": node.name, "op_type": node.op_type}
                for index, node in zip(kept, self.nodes, strict=True)
            ],
            "weights": self.weights,
            "repairs": [asdict(step) for step in self.repairs],
            "changes": self.repaired.changes if self.repaired else [],
            "bundle": str(self.folder) if self.folder else None,
            "minimal": str(self.folder / "minimal.onnx") if self.folder and self.specimen else None,
            "repaired": str(self.folder / "repaired.onnx") if self.folder and self.repaired else None,
            "trials": self.trials,
            "seconds": round(self.seconds, 2),
        }


def _abbreviate(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more
