"""Judging a model from the tables. For child processes: ONNX's shape inference can crash."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from trtkit.findings import Finding, note
from trtkit.graph import initializers, traversal
from trtkit.graph import source as sources
from trtkit.isolation.job import stage
from trtkit.linter.trace import Trace
from trtkit.releases.targets import Target

_OLDEST_OPSET = 7


def job(model: str, name: str, release: list[int] | None, infer: bool, external: bool) -> list[dict[str, str]]:
    """`external` allows reading from the model's weight files."""
    stage("read")
    source = sources.read(model)
    if external:
        _load_small_tensors(source)
    target = Target(name, (release[0], release[1]) if release else None)
    return [finding.to_dict() for finding in judge(source.proto, target, infer=infer)]


def judge(model: onnx.ModelProto, target: Target, *, infer: bool = True) -> list[Finding]:
    trace = Trace(model, target, infer=infer)
    findings = trace.findings
    if trace.changes_shapes and infer:
        faulty = {finding.where for finding in findings if finding.severity == "error"}
        more = Trace(model, target, infer=True, as_read=True).findings
        findings += [finding for finding in more if finding.where not in faulty]
    return [*findings, *_opset(model, target)]


def _opset(model: onnx.ModelProto, target: Target) -> Iterator[Finding]:
    opset = traversal.opset(model)
    if opset and not _OLDEST_OPSET <= opset <= target.max_opset:
        message = f"the model has opset {opset}; {target.title} is known to read {_OLDEST_OPSET} to {target.max_opset}"
        advice = f"export at opset {target.max_opset}, or compare the engine's results with the model's"
        yield note("opset-unsupported", message, help=advice)


def _load_small_tensors(source: sources.Source) -> None:
    """Shapes and axes may be stored outside the model too."""
    assert source.path
    for tensor in traversal.all_tensors(source.proto):
        if initializers.is_external(tensor) and 0 < (size := initializers.byte_size(tensor)) <= initializers.SMALL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            with (source.path.parent / entries["location"]).open("rb") as file:
                file.seek(int(entries.get("offset", 0)))
                tensor.raw_data = file.read(size)
            tensor.ClearField("data_location")
