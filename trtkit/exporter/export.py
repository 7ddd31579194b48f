"""`export`: a torch module or Ultralytics weights to ONNX, verified against torch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from trtkit import files
from trtkit.exporter import torch_module, yolo
from trtkit.exporter.verification import Traced, check
from trtkit.files import guard
from trtkit.findings import Report, TrtkitError, failure, markup, note, terminal, warning
from trtkit.findings.result import Result
from trtkit.graph import source as sources
from trtkit.graph.edits.opsets import lower
from trtkit.graph.edits.verification import Verification
from trtkit.graph.outputs.differences import Difference
from trtkit.graph.outputs.evidence import Verdict
from trtkit.graph.traversal import opset as opset_of
from trtkit.isolation import calls
from trtkit.isolation.progress import Progress, Reporter, reporting
from trtkit.releases.targets import resolve

EXPORTERS = ("auto", "dynamo", "torchscript")

_MAX_DEFAULT_OPSET = 18  # later opsets only fuse operators that TensorRT fuses anyway, and that older parsers lack


@dataclass(frozen=True, repr=False)
class Export(Result):
    """An exported model and how it compared with torch. It can be passed as a model.

    Attributes:
        model: the `onnx.ModelProto`.
        path: where it was written; None if no `output` was given.
        exporter: what exported it, such as "torch 2.9.0 (dynamo)".
        differences: for each output, its `max_error`, `mean_error` and the `allowed` error against torch.
        cases: a description of each input that it was compared on.
        report: warnings and notes from the export.
        basis: how much was compared.
        verified: False if ONNX Runtime could not load it, or if torch's outputs are constant and so show nothing.
        verdict: "right" if `verified`, and otherwise "not established". An export that is wrong raises.
    """

    model: onnx.ModelProto
    path: Path | None
    exporter: str
    differences: list[Difference]
    cases: list[str]
    report: Report
    basis: str = ""

    @property
    def verified(self) -> bool:
        return bool(self.differences) and "weak-evidence" not in self.report.codes

    @property
    def verdict(self) -> Verdict:
        return "right" if self.verified else "not established"

    def __onnx__(self) -> onnx.ModelProto:
        return self.model

    def summary(self) -> str:
        """One line with the largest difference from torch, and the inputs that were compared."""
        if not self.verified:
            return "matches torch only in outputs that show nothing" if self.differences else "not compared with torch"
        return f"agrees with torch to {max(part.max_error for part in self.differences):.2g} on {', '.join(self.cases)}"

    def _rows(self) -> list[tuple[str, str]]:
        source, name = sources.Source(self.model), self.path.name if self.path else "in memory"
        return [
            ("model", f"{name}, opset {opset_of(self.model)}, by {self.exporter}"),
            *(("input", str(spec)) for spec in source.inputs.values()),
            *(("output", str(spec)) for spec in source.outputs.values()),
            ("check", self.summary()),
        ]

    def to_text(self) -> str:
        return terminal.table((), self._rows())

    def to_html(self) -> str:
        return markup.table((), self._rows())

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.report.to_dict(),
            "output": None if self.path is None else str(self.path),
            "exporter": self.exporter,
            "opset": opset_of(self.model),
            "verified": self.verified,
            "verdict": self.verdict,
            "basis": self.basis,
            "differences": [part.to_dict() for part in self.differences],
        }


def export(
    model: Any,
    output: files.PathLike | None = None,
    *,
    example: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic: bool | Mapping[str, Mapping[int, str]] = False,
    target: str | None = None,
    opset: int | None = None,
    exporter: str = "auto",
    size: int | Sequence[int] | None = None,
    nms_free: bool = False,
    timeout: float | None = 600,
    progress: Callable[[Progress], None] | None = None,
) -> Export:
    """Export a model to ONNX, and compare it with torch on other values and, for dynamic axes, at another shape.

    A model whose outputs do not match is not written. Loading a `.pt` file runs the code in it.

    Args:
        model: a `torch.nn.Module`, or the path of Ultralytics weights.
        output: the ONNX file to write. Without it the model stays in memory.
        example: for a module, its input: a tensor or array, or a tuple of them.
        input_names: for a module, a name for each input. By default "input", or "input0", "input1" and so on.
        output_names: the same for its outputs.
        dynamic: True makes the batch axis dynamic, and for Ultralytics weights the image size too. For a module it may
            also name axes, as in `{"input": {0: "batch", 2: "height", 3: "width"}}`.
        target: the TensorRT version to choose the opset for; by default the installed one.
        opset: the opset to export at, instead of the one chosen for `target`.
        exporter: for a module, "dynamo", "torchscript", or "auto", which tries them in that order.
        size: for Ultralytics weights, the input's side or (height, width).
        nms_free: for Ultralytics weights, export YOLO26's NMS-free head.
        timeout: seconds that each child process may take, or None for no limit.
        progress: called at each stage. By default a notebook or a terminal shows the steps.

    Returns:
        An `Export`, which `lint`, `build`, `load` and the edits accept as a model.

    Raises:
        TrtkitError: `export-failed` if the exporter fails, `output-mismatch` if the export differs from torch on the
            example, `export-traced-branch` if it differs on other values, `export-baked-shape` if it differs at
            another shape, `export-training-mode` if the module is not deterministic, `package-missing` without
            Ultralytics, `output-unwritable` if `output` is a file that trtkit did not write, or `invalid-argument`.

    Example:
        >>> import torch, trtkit
        >>> module, example = torch.nn.Linear(4, 2), torch.rand(1, 4)
        >>> result = trtkit.export(module, "linear.onnx", example=example, dynamic=True, exporter="torchscript")
        >>> result.verified, result.path.name
        (True, 'linear.onnx')
    """
    if exporter not in EXPORTERS:
        raise failure("invalid-argument", f"exporter must be one of {', '.join(EXPORTERS)}, not {exporter!r}")
    version = opset or min(resolve(target).max_opset, _MAX_DEFAULT_OPSET)
    weights = files.readable(model, "export-failed") if isinstance(model, files.PATHS) else None
    # A module's export is repeatable, so `save` can recognise an earlier one that has no checksum by its content.
    replaceable = guard.is_ours if weights else _may_be_torch_export
    path = None if output is None else files.check_output(output, [weights] if weights else [], replaceable=replaceable)
    with reporting("export", progress) as reporter, files.scratch_folder() as folder:
        reporter.step("export")
        if weights:
            if example is not None or input_names or output_names or isinstance(dynamic, Mapping):
                raise failure(
                    "invalid-argument",
                    "Ultralytics weights take `size` and `dynamic=True`, not an example, names or axes",
                )
            traced = yolo.trace(weights, folder, version, size, bool(dynamic), nms_free, timeout)
            result = _verify(traced, version, timeout, reporter)
        else:
            module = torch_module.ModuleExporter(model, example, input_names, output_names, dynamic)
            exporters = EXPORTERS[1:] if exporter == "auto" else [exporter]
            result = _first_that_works(module, folder, exporters, version, timeout, reporter)
    return replace(result, path=sources.save(result.model, path)) if path else result


def _may_be_torch_export(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\x12\x07pytorch" in file.read(16) or guard.is_ours(path)  # its `producer_name`


def _first_that_works(
    module: torch_module.ModuleExporter,
    folder: Path,
    exporters: Sequence[str],
    version: int,
    timeout: float | None,
    reporter: Reporter,
) -> Export:
    problems: list[TrtkitError] = []
    for exporter in exporters:
        try:
            reporter.step("export", f"the {exporter} exporter")
            result = _verify(module.trace(exporter, folder, version), version, timeout, reporter)
        except TrtkitError as problem:
            problems.append(problem)
            continue
        notes = [
            note("export-failed", f"{exporters[0]} failed, so {exporter} was used", evidence=problem.report[0].message)
            for problem in problems
        ]
        return replace(result, report=Report([*result.report, *notes]))
    # A mismatch says what is wrong with the model; an exporter's own exception seldom does.
    problems.sort(key=lambda problem: problem.code == "export-failed")
    raise TrtkitError(finding for problem in problems for finding in problem.report)


def _verify(traced: Traced, version: int, timeout: float | None, reporter: Reporter) -> Export:
    reporter.step("verify", "ONNX Runtime against torch")
    source, findings = sources.read(traced.path), list(traced.findings)
    if opset_of(source.proto) > version:
        lowered = calls.call("the edit", functools.partial(lower, source, version), timeout=timeout)
        source = sources.Source(lowered.model)
    try:
        checked = calls.call("ONNX Runtime", functools.partial(check, source, traced.cases), timeout=timeout)
    except TrtkitError as problem:
        if problem.code != "reference-unavailable":
            raise
        message = "the export could not be compared with torch"
        checked = Verification(findings=[warning(problem.code, message, evidence=problem.report[0].evidence)])
    titles, report = [case.title for case in traced.cases], Report([*findings, *checked.findings])
    return Export(source.copy(), None, traced.exporter, checked.differences, titles, report, checked.basis)
