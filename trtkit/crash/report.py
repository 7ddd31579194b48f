"""The findings of a triage, with the likeliest cause first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trtkit.crash.result import Triage
from trtkit.crash.session import EarlyStop
from trtkit.crash.trial import Trial
from trtkit.findings import Finding, Report, as_warning, error, note, warning
from trtkit.findings.terminal import plural

_MAX_OTHER_FINDINGS = 5
_BUFFER_HELP = (
    "check each buffer's size and lifetime, and each result for null; `compute-sanitizer` checks the GPU's side"
)
_HELP_BY_STAGE = {
    "import": "build plugins for this exact TensorRT version, and see whether `trtkit doctor` finds two versions mixed",
    "load": "`trtkit inspect ENGINE` says whether the engine suits this machine; if in doubt, build it again",
    "run": _BUFFER_HELP,
    "command": _BUFFER_HELP,
}


def report(result: Triage, model_findings: Sequence[Finding], advice: Sequence[Finding], stop: EarlyStop) -> Report:
    findings = list(_environment_findings(result))
    if result.failure:
        findings += _failure_findings(result, result.failure, model_findings)
    elif result.success:
        findings += [*result.success.findings, *map(as_warning, model_findings)]
    else:
        findings += model_findings
    if stop.reason:
        make_finding = error if result.verdict == "unknown" else warning
        message = f"{stop.reason} ended the triage early, so the result is partial"
        findings.append(make_finding("triage-incomplete", message, evidence=stop.activity))
    if result.repaired:
        how = "it is `repaired.onnx` in the bundle, and `repaired` in the result"
        evidence = "\n".join([*result.repaired.changes[:6], result.repaired.summary()])
        findings.append(note("model-repaired", "a repaired model works", evidence=evidence, help=how))
        findings += result.repaired.report
    return Report([*findings, *advice])


def _environment_findings(result: Triage) -> Iterator[Finding]:
    """`doctor`'s findings come first if even a known-good model fails. Otherwise its errors become warnings."""
    suspect = result.failure is not None and (result.failure.stage == "import" or result.model_at_fault is False)
    own = {finding.code for finding in result.failure.findings} if result.failure else set()
    for finding in result.environment or ():
        if finding.code in own:
            continue
        if suspect and finding.severity != "note":
            yield finding
        elif finding.severity == "error":
            yield as_warning(finding)


def _failure_findings(result: Triage, failure: Trial, model_findings: Sequence[Finding]) -> Iterator[Finding]:
    from trtkit.linter import hazards

    cause, *rest = failure.findings
    if result.specimen and result.specimen.trial.ending == "wrong-output":
        alone = result.specimen.trial.findings[0].evidence
        cause = replace(cause, evidence=f"{cause.evidence}\nthe failing nodes alone: {alone}")
    if result.complete and result.nodes and ", in " not in cause.where:  # a location inside a subgraph is more precise
        cause = replace(cause, where=result.guilty())
    if not cause.help:
        cause = replace(cause, help=_help(result, failure, model_findings))
    # A fault that is known to give wrong results comes before the wrong results.
    known = model_findings if failure.ending == "wrong-output" else ()
    causes = hazards.as_causes(known, overflowed=cause.code == "output-not-finite")
    yield from causes
    yield cause
    if result.verdict == "intermittent":
        evidence = f"it failed in {result.failures} of {plural(result.attempts, 'attempt')}"
        if result.failures == result.attempts:
            evidence += ", but not every time on the minimal model"
        advice = "look for other users of the GPU or of memory, and for races or uninitialised memory in plugins"
        yield error("intermittent-failure", "the failure is intermittent", evidence=evidence, help=advice)
    if result.model_at_fault is False:
        message = "a known-good model of one node fails in the same way, so there is nothing to reduce"
        yield warning("model-not-at-fault", message, help="look at the settings, the plugins and `trtkit doctor`")
    yield from rest[:_MAX_OTHER_FINDINGS]
    reported = {(finding.code, finding.where) for finding in (*causes, cause, *rest)}
    firsts = {
        finding.code: finding for finding in reversed(model_findings)
    }  # several checks often report the same problem
    for finding in model_findings:
        if finding is firsts[finding.code] and (finding.code, finding.where) not in reported:
            yield finding


def _help(result: Triage, failure: Trial, model_findings: Sequence[Finding]) -> str:
    if result.repaired:
        return "use the repaired model"
    if not result.specimen:
        return _HELP_BY_STAGE.get(failure.stage, "") if failure.ending == "crash" else ""
    if any(finding.severity == "error" for finding in model_findings):
        return "fix the errors in the model that are listed below"
    return "replace the failing nodes, try another TensorRT, or file a bug report with the bundle"
