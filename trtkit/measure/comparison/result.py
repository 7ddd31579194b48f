"""The result of `compare`."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from trtkit.findings import Report, markup, terminal
from trtkit.findings.result import Result
from trtkit.graph.outputs.differences import Difference
from trtkit.graph.outputs.evidence import Verdict
from trtkit.graph.outputs.metrics import TaskScore
from trtkit.measure.comparison.chart import against_limits

_HEADER = ("output", "largest error", "allowed", "mean error", "verdict")
_TONES: dict[str, markup.Tone] = {"ok": "good", "unknown": "warn", "FAILED": "bad"}


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The result of `compare`.

    Attributes:
        reference, candidate: each side's name, and what ran it.
        precision: which tolerances applied: "fp32", "fp16" or "int8".
        samples: how many inputs were compared.
        outputs: for each output, its largest and mean error, the tolerance, and whether it passed.
        task: the task's own metric, such as matched boxes, Dice or top-1 agreement; None if none applies.
        report: the mismatches, and notes on what the comparison could not show.
        verdict: "right", "wrong", or "not established" if the outputs match in a way that shows too little.
        basis: what the verdict rests on.
        passed: True if the report has no error. A match that is weak evidence passes, and one that is none does not.
    """

    reference: str
    candidate: str
    precision: str
    samples: int
    outputs: list[Difference]
    task: TaskScore | None
    report: Report
    verdict: Verdict = "not established"
    basis: str = ""

    @property
    def passed(self) -> bool:
        return self.report.ok

    def headline(self) -> str:
        """The verdict in one line."""
        relation = {"right": "agrees with", "wrong": "differs from"}.get(self.verdict, "is not shown to agree with")
        runs = terminal.plural(self.samples, "input")
        return f"{self.candidate} {relation} {self.reference} ({self.precision} tolerances, {runs})"

    def conclusion(self) -> str:
        """The verdict and what it rests on, in one line."""
        return f"Verdict: {self.verdict}. Basis: {self.basis}."

    def _rows(self) -> list[tuple[str, ...]]:
        rows = []
        for output in self.outputs:
            errors = (output.max_error, output.allowed, output.mean_error)
            cells = [f"{value:.3g}" if output.items else "-" for value in errors]
            rows.append((output.name, *cells, "FAILED" if not output.passed else "unknown" if output.doubt else "ok"))
        return rows

    def to_text(self) -> str:
        parts = [terminal.printable(self.headline()), terminal.table(_HEADER, self._rows()) if self.outputs else ""]
        return "\n".join(filter(None, [*parts, self.task.summary if self.task else "", self.conclusion()]))

    def to_html(self) -> str:
        rows = [(*row[:-1], markup.status(_TONES[row[-1]], row[-1])) for row in self._rows()]
        table = markup.table(_HEADER, rows) + against_limits(self.outputs).to_html() if self.outputs else ""
        compared = f"Compared: {self.headline()}."
        lines = [compared, f"On the task: {self.task.summary}." if self.task else "", f"Basis: {self.basis}."]
        return markup.verdict(markup.VERDICTS[self.verdict], f"Verdict: {self.verdict}.", *lines) + table

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.report.to_dict(),
            "passed": self.passed,
            "verdict": self.verdict,
            "basis": self.basis,
            "reference": self.reference,
            "candidate": self.candidate,
            "precision": self.precision,
            "samples": self.samples,
            "outputs": [part.to_dict() for part in self.outputs],
            "task": asdict(self.task) if self.task else None,
        }
