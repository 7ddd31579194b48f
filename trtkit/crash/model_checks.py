"""Checking a model without TensorRT: its structure, the ONNX checker and ONNX Runtime."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from trtkit.crash import graph_jobs
from trtkit.crash.case import Case
from trtkit.crash.result import Triage
from trtkit.crash.session import Session
from trtkit.engine import profiles
from trtkit.findings import Finding, note, warning
from trtkit.graph import validation
from trtkit.graph.samples import guess_shapes
from trtkit.isolation.outcome import Outcome


def check(session: Session, case: Case, result: Triage) -> tuple[Case, list[Finding]]:
    """Fill in `result.checks`. The case comes back with shapes for any dynamic input that was given none."""
    session.announce("check", "the ONNX checker")
    findings = validation.check(case.source)
    outcome = session.outcome(graph_jobs.checker, case.source)
    checker_errors = outcome.value
    result.checks["ONNX checker"] = _describe(outcome, "refuses it" if checker_errors else "accepts it")
    findings = findings or checker_errors or []

    session.announce("check", "ONNX Runtime")
    guesses = _with_guessed_shapes(case)
    if any(finding.code == "endless-loop" for finding in findings):
        result.checks["ONNX Runtime"] = "not tried: a loop never ends"
        chosen = guesses[0]
    else:
        chosen, result.checks["ONNX Runtime"], runtime_errors = _run(session, guesses)
        findings = findings or runtime_errors or _run_at_min_and_max(session, chosen)
    if chosen is not case and not case.feeds:
        sizes = ", ".join(f"`{name}` {size}" for name, size in chosen.sizes().items())
        message = "the sizes of dynamic inputs were guessed"
        findings.append(note("weak-evidence", message, evidence=sizes, help="give the `shapes` that you build with"))
    return chosen, findings


def _with_guessed_shapes(case: Case) -> list[Case]:
    missing = [name for name in case.dynamic_inputs() if name not in case.sizes()]
    if not missing:
        return [case]
    feeds = case.feeds
    guesses: list[Any] = [{name: feeds[name].shape for name in missing}] if feeds else guess_shapes(case.source)
    ranges = [profiles.parse([guess])[0] for guess in guesses]
    return [replace(case, profiles=[{**guess, **given} for given in case.profiles or [{}]]) for guess in ranges]


def _run(session: Session, guesses: list[Case]) -> tuple[Case, str, list[Finding]]:
    """The first of the cases that runs; otherwise the likeliest one, and why it fails."""
    outcomes = []
    for case in guesses:
        if (feeds := case.sample()) is None:
            return case, "not tried: no input can be generated for it", []
        outcomes.append(session.outcome(graph_jobs.try_run, case.source, feeds))
        if outcomes[-1].status == "ok":
            return case, "runs it", []
        if not any(finding.code == "run-failed" for finding in outcomes[-1].findings):
            break
    cause = outcomes[0].diagnose("ONNX Runtime")[0]
    summary = _describe(outcomes[0], "cannot run it" if cause.code == "run-failed" else "cannot load it")
    if cause.code != "onnx-invalid":
        cause = warning("reference-unavailable", cause.message, evidence=cause.evidence[:600])
    return guesses[0], summary, [cause]


def _run_at_min_and_max(session: Session, case: Case) -> list[Finding]:
    """TensorRT builds a model that works only at the `opt` shapes, and it then fails on the others."""
    for title, at_end in case.at_ends():
        causes = session.outcome(graph_jobs.try_run, case.source, at_end.feeds).findings
        if causes and causes[0].code == "run-failed":
            message = f"ONNX Runtime cannot run the model at {title}"
            advice = "narrow the profile, or export the model with those axes dynamic"
            return [warning("shape-mismatch", message, evidence=causes[0].evidence, help=advice)]
    return []


def _describe(outcome: Outcome, otherwise: str) -> str:
    return {"crashed": f"crashes ({outcome.signal})", "timeout": "hangs"}.get(outcome.status, otherwise)
