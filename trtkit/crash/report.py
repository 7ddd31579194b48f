"""The findings of a triage, with the likeliest cause first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trtkit.crash.result import Triage
from trtkit.findings import Finding, Report, as_warning, error, note, warning

_MOST_OTHERS = 5
_BUFFERS = "check each buffer's size and lifetime, and each result for null; `compute-sanitizer` checks the GPU's side"
_BY_STAGE = {
    "import": "build plugins for this very TensorRT, and see whether `trtkit doctor` finds two versions mixed",
    "load": "`trtkit inspect ENGINE` says whether the engine suits this machine; if in doubt, build it again",
    "run": _BUFFERS,
    "command": _BUFFERS,
}


def report(result: Triage, remarks: Sequence[Finding], advice: Sequence[Finding], stopped: str, doing: str) -> Report:
    """`stopped` is what ended the work early, if anything did, and `doing` what was going on then."""
    findings = list(_about_the_machine(result))
    if result.failure:
        findings += _about_the_failure(result, remarks)
    else:
        findings += result.success.findings if result.success else ()
        findings += map(as_warning, remarks) if result.success else remarks
    if stopped:
        say = error if result.verdict == "unknown" else warning
        message = f"{stopped} ended the triage early; this is what was known by then"
        findings.append(say("triage-incomplete", message, evidence=doing))
    if result.repaired:
        how = "it is `repaired.onnx` in the bundle, and `repaired` in the result"
        evidence = "\n".join([*result.repaired.changes[:6], result.repaired.summary()])
        findings += [
            note("model-repaired", "a repaired model works", evidence=evidence, help=how),
            *result.repaired.report,
        ]
    return Report([*findings, *advice])


def _about_the_machine(result: Triage) -> Iterator[Finding]:
    """The machine's faults come first if any model fails, and are only mentioned otherwise."""
    suspect = result.failure is not None and (result.failure.stage == "import" or result.model_at_fault is False)
    own = {finding.code for finding in result.failure.findings} if result.failure else set()
    for finding in result.environment or ():
        if finding.code in own:
            continue
        if suspect and finding.severity != "note":
            yield finding
        elif finding.severity == "error":
            yield as_warning(finding)


def _about_the_failure(result: Triage, remarks: Sequence[Finding]) -> Iterator[Finding]:
    assert result.failure
    cause, *rest = result.failure.findings
    if result.specimen and result.specimen.trial.ending == "wrong-output":
        cause = replace(
            cause, evidence=f"{cause.evidence}\nthe guilty nodes alone: {result.specimen.trial.findings[0].evidence}"
        )
    if result.complete and result.nodes and ", in " not in cause.where:  # a place inside a body says more
        cause = replace(cause, where=result.guilty())
    if not cause.help:
        cause = replace(cause, help=_help(result, remarks))
    yield cause
    if result.verdict == "intermittent":
        evidence = f"it failed in {result.failures} of {result.attempts} attempts"
        evidence += ", but not every time on the minimal model" * (result.failures == result.attempts)
        advice = "look for other users of the GPU or of memory, and for races or uninitialised memory in plugins"
        yield error("intermittent-failure", "the failure comes and goes", evidence=evidence, help=advice)
    if result.model_at_fault is False:
        message = "a sound model of one node fails in the same way, so there is nothing to reduce"
        yield warning("model-not-at-fault", message, help="look at the settings, the plugins and `trtkit doctor`")
    yield from rest[:_MOST_OTHERS]
    said = {(finding.code, finding.where) for finding in (cause, *rest)}
    firsts = {finding.code: finding for finding in reversed(remarks)}  # the checks often say the same
    for finding in remarks:
        if finding is firsts[finding.code] and (finding.code, finding.where) not in said:
            yield finding


def _help(result: Triage, remarks: Sequence[Finding]) -> str:
    assert result.failure
    if result.repaired:
        return "use the repaired model"
    if not result.specimen:
        return _BY_STAGE.get(result.failure.stage, "") if result.failure.ending == "crash" else ""
    if any(finding.severity == "error" for finding in remarks):
        return "correct what is wrong with the model, as told below"
    return "replace the guilty nodes, try another TensorRT, or file a bug report with the bundle"
