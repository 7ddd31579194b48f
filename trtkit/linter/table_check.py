"""Check a model against the support tables. For child processes: ONNX's shape inference can crash."""

from __future__ import annotations

import onnx

from trtkit.findings import Finding, note
from trtkit.graph import traversal
from trtkit.linter.trace import Trace
from trtkit.releases.targets import Target

_MIN_OPSET = 7


def check(model: onnx.ModelProto, target: Target, *, infer: bool = True) -> list[Finding]:
    trace = Trace(model, target, infer=infer)
    findings = trace.findings
    if trace.changes_shapes and infer:
        failing = {finding.where for finding in findings if finding.severity == "error"}
        more = Trace(model, target, infer=True, as_read=True).findings
        findings += [finding for finding in more if finding.where not in failing]
    opset = traversal.opset(model)
    if opset and not _MIN_OPSET <= opset <= target.max_opset:
        message = f"the model has opset {opset}; {target.title} supports {_MIN_OPSET} to {target.max_opset}"
        advice = f"export at opset {target.max_opset}, or compare the engine's results with the model's"
        findings.append(note("opset-unsupported", message, help=advice))
    return findings
