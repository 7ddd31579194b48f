"""The result of `deploy`, and its HTML report."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from trtkit import __version__
from trtkit.findings import Report, markup, terminal
from trtkit.findings.result import Result
from trtkit.graph.outputs.evidence import Verdict


@dataclass(frozen=True)
class Stage:
    """`summary` is the stage's result in a line, or the reason why it was skipped or failed."""

    name: str
    status: Literal["ok", "failed", "skipped"]
    summary: str
    seconds: float = 0.0
    results: list[Result] = field(default_factory=list)
    picture: str = ""

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "summary": self.summary,
            "seconds": round(self.seconds, 2),
            "results": [result.to_dict() for result in self.results],
        }


@dataclass(frozen=True, repr=False)
class Deployment(Result):
    """The result of `deploy`.

    Attributes:
        name: the model's file name.
        stages: each stage in order, with its `name`, `status` ("ok", "failed" or "skipped"), `summary` and `results`.
        onnx: the ONNX file, or None if no stage got that far.
        engine: the engine file, or None if none was built.
        html: the HTML report's file.
        report: the findings of all stages.
        verdict: "right" or "wrong" for the engine's outputs, or "not established".
        basis: what the verdict rests on.
        verified: whether the verdict is "right": the engine ran here, and its outputs matched the ONNX model's.
    """

    name: str
    stages: list[Stage]
    onnx: Path | None
    engine: Path | None
    html: Path
    report: Report
    verdict: Verdict = "not established"
    basis: str = ""

    def stage(self, name: str) -> Stage:
        """The stage called `name`: environment, export, lint, check, fix, build, verify, benchmark or evaluate."""
        return {stage.name: stage for stage in self.stages}[name]

    @property
    def verified(self) -> bool:
        """Whether the engine ran on this machine and its outputs matched the ONNX model's."""
        return self.verdict == "right"

    def headline(self) -> str:
        """The outcome in one sentence."""
        if failed := next((stage for stage in self.stages if stage.status == "failed"), None):
            return f"The {failed.name} stage failed."
        if self.verified:
            return "The engine was built, and its outputs match the ONNX model's."
        if self.stage("verify").status == "ok":
            return "The engine was built and runs, but the samples do not establish that it is right."
        if self.engine:
            return "The engine was built, but has not been verified on this machine."
        if self.stage("check").status != "ok":
            return "The model could be neither run nor built on this machine."
        return "The model runs, but no engine could be built on this machine."

    def _conclusion(self) -> str:
        return f"Verdict: {self.verdict}. Basis: {self.basis}."

    def _rows(self) -> list[tuple[str, str, str]]:
        return [(stage.name, stage.status, stage.summary) for stage in self.stages]

    def to_text(self) -> str:
        paths = [(label, path) for label, path in (("engine", self.engine), ("report", self.html)) if path]
        return "\n\n".join(
            [f"{self.headline()}\n{self._conclusion()}", terminal.table((), self._rows()), terminal.table((), paths)]
        )

    def _overview(self) -> str:
        return (
            markup.paragraph(self.headline())
            + markup.paragraph(self._conclusion())
            + markup.table(("stage", "status", "result"), self._rows())
        )

    def _details(self) -> str:
        return "".join(
            markup.heading(stage.name.capitalize())
            + "".join(result.to_html() for result in stage.results)
            + stage.picture
            for stage in self.stages
            if stage.results or stage.picture
        )

    def to_html(self) -> str:
        return self._overview() + self._details()

    def page(self) -> str:
        """The complete HTML report, as written to `html`."""
        findings = markup.heading("Findings") + self.report.to_html()
        footer = markup.paragraph(f"Written by trtkit {__version__}.")
        return markup.page(f"Deploying {self.name}", self._overview() + findings + self._details() + footer)

    def to_dict(self) -> dict[str, Any]:
        paths = {"onnx": self.onnx, "engine": self.engine, "html": self.html}
        return {
            **self.report.to_dict(),
            "verified": self.verified,
            "verdict": self.verdict,
            "basis": self.basis,
            "stages": [stage.to_dict() for stage in self.stages],
            **{key: None if path is None else str(path) for key, path in paths.items()},
        }
