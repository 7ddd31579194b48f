"""The result of `compare`."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from trtkit.findings import Report, markup, terminal
from trtkit.findings.result import Result
from trtkit.graph.outputs.differences import Difference
from trtkit.graph.outputs.metrics import TaskScore
from trtkit.measure.comparison.chart import against_limits

_HEADER = ("output", "largest error", "allowed", "mean error", "verdict")


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """`reference` and `candidate` say what ran each side, and `precision` which tolerances applied."""

    reference: str
    candidate: str
    precision: str
    samples: int
    outputs: list[Difference]
    task: TaskScore | None
    report: Report

    @property
    def passed(self) -> bool:
        return self.report.ok

    def headline(self) -> str:
        verdict = "agrees with" if self.passed else "differs from"
        runs = f"{self.samples} input{'s' * (self.samples != 1)}"
        return f"{self.candidate} {verdict} {self.reference} ({self.precision} tolerances, {runs})"

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (
                part.name,
                *(f"{value:.3g}" if part.items else "-" for value in (part.max_error, part.allowed, part.mean_error)),
                "ok" if part.passed else "FAILED",
            )
            for part in self.outputs
        ]

    def to_text(self) -> str:
        parts = [terminal.printable(self.headline()), terminal.table(_HEADER, self._rows()) if self.outputs else ""]
        return "\n".join(filter(None, [*parts, self.task.summary if self.task else ""]))

    def to_html(self) -> str:
        table = markup.table(_HEADER, self._rows()) + against_limits(self.outputs).to_html() if self.outputs else ""
        return markup.paragraph(self.headline()) + table + (markup.paragraph(self.task.summary) if self.task else "")

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.report.to_dict(),
            "passed": self.passed,
            "reference": self.reference,
            "candidate": self.candidate,
            "precision": self.precision,
            "samples": self.samples,
            "outputs": [part.to_dict() for part in self.outputs],
            "task": asdict(self.task) if self.task else None,
        }
