"""How far each of `lint`'s checks got, in words."""

from __future__ import annotations

from collections.abc import Iterable

from trtkit.findings import Finding, Report
from trtkit.findings.terminal import plural
from trtkit.linter.merge import Verdict
from trtkit.linter.result import Check, Status

INVALID = "the graph is not valid"


def _status(findings: Iterable[Finding]) -> Status:
    report = Report(findings)
    return "failed" if report.errors else "warned" if report.warnings else "passed"


def refused(detail: str) -> list[Check]:
    """For a model that no later check can take."""
    return [Check("graph", "failed", detail), Check("tables", "skipped", INVALID), *without_tensorrt(INVALID)]


def of_graph(findings: list[Finding], nodes: int, opset: int | None) -> Check:
    size = plural(nodes, "node") + (f" at opset {opset}" if opset else "")
    return Check("graph", _status(findings), f"the connections, weights and sizes of {size}")


def of_tables(findings: list[Finding], title: str, *, overruled: bool = False) -> Check:
    """`overruled` says that TensorRT itself found no error, so the tables' errors are at most warnings."""
    status = _status(findings)
    shapes = "" if any(finding.code == "check-skipped" for finding in findings) else ", shapes"
    detail = f"operators, attributes, types{shapes} and known faults, against trtkit's tables for {title}"
    if overruled and status == "failed":
        return Check("tables", "warned", f"{detail}; they predict an error that TensorRT did not give")
    return Check("tables", status, detail)


def without_tensorrt(reason: str) -> list[Check]:
    return [Check("parser", "skipped", reason), Check("builder", "skipped", "it needs the parser's network")]


def of_tensorrt(verdict: Verdict, stage: str, title: str, *, guessed: bool) -> list[Check]:
    """`stage` is the last that the child reached, and `guessed` says that trtkit chose sizes for dynamic axes."""
    failed = not Report(verdict.findings).ok
    if failed and stage not in ("configure", "build"):
        return [Check("parser", "failed", f"{title} could not parse it"), without_tensorrt("")[1]]
    parser = Check("parser", "passed", f"{title} parsed it")
    if verdict.built:
        sizes = ", at sizes that trtkit guessed for the dynamic axes" if guessed else ""
        return [parser, Check("builder", "passed", f"{title} built an engine{sizes}")]
    if failed:
        return [parser, Check("builder", "failed", f"{title} could not build an engine")]
    reason = verdict.findings[0].message if verdict.findings else "only the parser was asked for"
    return [parser, Check("builder", "skipped", reason)]
