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

_LISTED = 6


@dataclass(frozen=True)
class Step:
    """A row of the ladder, of the versions or of the repairs. `passed` is None if it was not tried."""

    name: str
    outcome: str
    passed: bool | None = None

    @classmethod
    def of(cls, name: str, trial: Trial) -> Step:
        return cls(name, str(trial), trial.passed)


@dataclass(repr=False)
class Triage(Result):
    """`failure` says how it failed, `nodes` and `minimal` on what, and `repaired` is a model that does not.

    `complete` is False if the budget or Ctrl-C ended the work early. `model_at_fault` is False if a sound model
    fails in the same way, and None if that was not tried.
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
        return self.specimen.case.model if self.specimen else None

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        """The guilty nodes, as the user's model has them."""
        return [self.specimen.whole.graph.node[index] for index in self.specimen.kept] if self.specimen else []

    @property
    def weights(self) -> list[str]:
        """The names of the user's own weights that are in `minimal`."""
        return self.specimen.weights if self.specimen else []

    def count(self, trial: Trial) -> None:
        """Take in one attempt with the user's own settings."""
        self.attempts += 1
        self.failures += not trial.passed
        if trial.passed:
            self.success = trial
        elif self.failure is None:
            self.failure = trial
        self.verdict = "healthy" if not self.failures else "intermittent" if self.success else "fails"

    def save(self, folder: PathLike) -> Triage:
        """Write the bundle for a bug report."""
        from trtkit.crash import bundle

        self.folder = bundle.write(self, Path(folder).expanduser())
        return self

    def headline(self) -> str:
        under = f" with {self.tester}" if self.tester and self.tester != self.subject else ""
        times = f"{self.failures or self.attempts} of {self.attempts} attempts"
        times = f" ({times})" if self.attempts > 1 else ""
        if self.verdict == "unknown":
            return f"No verdict on {self.subject}: " + (
                "TensorRT does not start." if self.failure else "it was cut short."
            )
        subject = "The model" if self.subject == "the model" else self.subject
        if self.verdict == "healthy":
            return f"{subject} is healthy{under}: it {self.success}{times}."
        return f"{subject} fails{' now and then' * (self.verdict == 'intermittent')}{under}: {self.failure}{times}."

    def guilty(self) -> str:
        from trtkit.graph.traversal import label

        nodes = self.nodes
        return ", ".join(map(label, nodes[:_LISTED])) + f" and {len(nodes) - _LISTED} more" * (len(nodes) > _LISTED)

    def rows(self) -> list[tuple[str, str]]:
        rows = list(self.checks.items())
        if self.failure and self.failure.library:
            rows.append(("library", self.failure.library))
        if self.specimen:
            count, total = len(self.nodes), len(self.specimen.whole.graph.node)
            names = ", ".join(f"`{name}`" for name in self.weights[:_LISTED]) + ", …" * (len(self.weights) > _LISTED)
            rows += [
                ("reduced to", f"{count} of {total} nodes" + " so far" * (not self.complete)),
                (
                    "guilty" if self.complete else "suspects",
                    self.guilty() or "no node: an input, an output or a weight",
                ),
                ("your weights", f"in the minimal model: {names}" if names else "none in the minimal model"),
            ]
        if self.repaired:
            rows.append(("repaired", "; ".join(self.repaired.changes[:_LISTED])))
        if self.folder:
            rows.append(("bundle", str(self.folder)))
        return [*rows, ("took", f"{self.seconds:.1f} s" + f", {self.trials} trials" * (self.trials > 1))]

    def tables(self) -> list[tuple[tuple[str, str], list[tuple[str, str]]]]:
        parts = (("ladder", self.ladder), ("version", self.versions), ("repair", self.repairs))
        return [((name, "result"), [(step.name, step.outcome) for step in steps]) for name, steps in parts if steps]

    def to_text(self) -> str:
        tables = (terminal.table(*table) for table in self.tables())
        return "\n\n".join([terminal.printable(self.headline()), terminal.table((), self.rows()), *tables])

    def to_html(self) -> str:
        left = markup.table((), self.rows()) + "".join(markup.table(*table) for table in self.tables())
        right = ""
        if self.specimen and self.specimen.kept:
            from trtkit.graph import diagram

            right = diagram.draw(self.specimen.whole, self.specimen.kept, "The graph around the fault", most=9)
        details = "".join(
            f"<details><summary>{title}</summary><pre>{markup.escape(text)}</pre></details>"
            for title, text in self.traces().items()
        )
        return (
            f"<p><b>{markup.escape(self.headline())}</b></p>"
            '<div style="display:flex;flex-wrap:wrap;gap:0 2em;align-items:flex-start">'
            f'<div style="flex:1 1 24em;max-width:40em">{left}</div>{right}</div>{details}'
        )

    def traces(self) -> dict[str, str]:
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
