"""`export`: a PyTorch model to ONNX, verified against torch; or a Darknet model."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from trtkit import files
from trtkit.exporter import factories, kinds, request, tokens, yolo
from trtkit.exporter.darknet import convert as darknet
from trtkit.exporter.request import Interface, Origin
from trtkit.exporter.verification import Traced, check
from trtkit.files import guard
from trtkit.findings import Report, TrtkitError, failure, markup, note, terminal, warning
from trtkit.findings.result import Result
from trtkit.graph import source as sources
from trtkit.graph.edits.opsets import lower
from trtkit.graph.edits.verification import Verification
from trtkit.graph.outputs.differences import Difference
from trtkit.graph.outputs.evidence import Verdict
from trtkit.graph.samples import read_arrays
from trtkit.graph.surgery import set_property
from trtkit.graph.traversal import opset as opset_of
from trtkit.isolation import calls
from trtkit.isolation.job import stage
from trtkit.isolation.progress import Progress, reporting
from trtkit.releases.targets import resolve

if TYPE_CHECKING:
    from trtkit.exporter.torch_module import ModuleExporter

Step = Callable[[str, str], None]

EXPORTERS = ("auto", "dynamo", "torchscript")

_DARKNET = "trtkit's Darknet reader"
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
        example: the input that it was exported with, by name.
        verified: False if ONNX Runtime could not load it, if torch's outputs are constant and so show nothing, or for
            a Darknet model, since Darknet is not run.
        verdict: "right" if `verified`, and otherwise "not established". An export that is wrong raises.
    """

    model: onnx.ModelProto
    path: Path | None
    exporter: str
    differences: list[Difference]
    cases: list[str]
    report: Report
    basis: str = ""
    example: dict[str, np.ndarray] = field(default_factory=dict)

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
        if self.exporter == _DARKNET:
            return "uses every weight in the file; Darknet was not run to compare"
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
        verdict = markup.verdict(markup.VERDICTS[self.verdict], f"Exported: {self.summary()}.")
        return verdict + markup.table((), self._rows()[:-1])

    def _written(self) -> list[Path]:
        return [self.path] if self.path else []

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
    model: Any = None,
    output: files.PathLike | None = None,
    *,
    module: str | Callable[[], Any] | None = None,
    weights: files.PathLike | Mapping[str, Any] | None = None,
    example: Any = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    named_outputs: bool | None = None,
    dynamic: request.Dynamic = False,
    target: str | None = None,
    opset: int | None = None,
    exporter: str = "auto",
    size: int | Sequence[int] | None = None,
    nms_free: bool = False,
    names: files.PathLike | Sequence[str] | None = None,
    timeout: float | None = 600,
    progress: Callable[[Progress], None] | None = None,
) -> Export:
    """Export a model to ONNX, and compare it with torch on other values and, for dynamic axes, at another shape.

    A model whose outputs do not match is not written. Loading a saved model or a checkpoint runs the code in it.
    A Darknet model is converted without torch, and is compared with nothing.

    Args:
        model: a `torch.nn.Module` or an `ExportedProgram`; or the path of TorchScript, a `.pt2`, a pickled module,
            Ultralytics weights, a Hugging Face folder or a Darknet `.cfg`.
        output: the ONNX file to write. Without it the model stays in memory.
        module: instead of `model`, the class or function that makes it, or its name: "pkg.mod:Net",
            "path/to/file.py:build" or "pkg.mod:Net(classes=3)".
        weights: a checkpoint or state_dict to load first. "FILE:KEY" chooses among several sets of weights in a file.
            For a cfg, its `.weights` file.
        example: the model's input: a tensor or array, a tuple of arguments, a dict of keyword arguments, or the path of
            a `.npy` or `.npz`. Without one it is guessed, and a note says so.
        shapes: instead of `example`, the shape of each input by name.
        input_names: a name for each input. By default a dict's keys, or else "input", or "input0", "input1" and so on.
        output_names: the same for its outputs.
        named_outputs: whether outputs in a dict, a named tuple or a dataclass are named by their keys. By default they
            are, except for a module in memory whose `example` is a tensor or a tuple: its outputs are numbered.
        dynamic: True makes the batch axis dynamic, and also the length of token sequences and the image size of
            Ultralytics weights. It may also name axes, as in `{"input": {0: "batch", 2: "height", 3: "width"}}`.
            "auto" is True for a model of token sequences, and False for any other.
        target: the TensorRT version to choose the opset for; by default the installed one.
        opset: the opset to export at, instead of the one chosen for `target`.
        exporter: for a module, "dynamo", "torchscript", or "auto", which tries them in that order.
        size: instead of `example`, the input's side or (height, width), or the length of a token sequence.
        nms_free: for Ultralytics weights, export YOLO26's NMS-free head.
        names: for a Darknet model, the class names, or a file with one on each line. By default a `.names` file beside
            the cfg, if only one fits.
        timeout: seconds that each child process may take, or None for no limit.
        progress: called at each stage. By default a notebook or a terminal shows the steps.

    Returns:
        An `Export`, which `lint`, `build`, `load` and the edits accept as a model.

    Raises:
        TrtkitError: `export-failed` if the exporter fails, `output-mismatch` if the export differs from torch on the
            example, `export-traced-branch` if it differs on other values, `export-baked-shape` if it differs at
            another shape, `export-training-mode` if the module is not deterministic, `module-needed` for a bare
            state_dict, `module-not-found` if the model's code cannot be imported, `weights-mismatch` if the weights do
            not fit it, `darknet-cfg-invalid`, `darknet-unsupported`, `package-missing`, `output-unwritable` if
            `output` is a file that trtkit did not write, or `invalid-argument`.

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
    origin = request.origin_of(model, module, weights)
    inputs = [*origin.paths, *([example] if isinstance(example, files.PATHS) else [])]
    # A module's export is repeatable, so `save` can recognise an earlier one that has no checksum by its content.
    replaceable = guard.is_ours if inputs or module else _may_be_torch_export
    path = None if output is None else files.check_output(output, inputs, replaceable=replaceable)
    if not (is_darknet := darknet.is_darknet(origin.model, origin.weights)):
        request.check_files(origin)
    if names is not None and not is_darknet:
        raise failure("invalid-argument", "`names` is only for a Darknet model")
    if sum(item is not None for item in (example, size, shapes or None)) > 1:
        raise failure("invalid-argument", "give only one of an example, `size` and `shapes`")
    example = read_arrays(example) if isinstance(example, files.PATHS) else example
    example = dict(example) if isinstance(example, Mapping) else example
    if named_outputs is None:
        in_memory = model is not None and not inputs and module is None
        named_outputs = not in_memory or example is None or isinstance(example, dict)
    interface = Interface(example, size, shapes, input_names, output_names, dynamic, named_outputs)
    with reporting("export", progress) as reporter, files.scratch_folder() as folder:
        reporter.step("export")
        job = _Job(origin, interface, exporter, folder, version, timeout)
        if isinstance(origin.model, Path) and kinds.kind_of(origin.model) == "ultralytics":
            result = _verify(_trace_ultralytics(job, nms_free), job, reporter.step)
        elif nms_free:
            raise failure("invalid-argument", "`nms_free` is only for Ultralytics weights")
        elif is_darknet:
            converted, findings = darknet.convert(origin, interface, version, names)
            result = Export(converted, None, _DARKNET, [], [], Report(findings), "Darknet was not run")
        elif origin.needs_this_process:
            result = _export_module(job, reporter.step)
        else:
            result = _export_in_child(job, reporter)
    return replace(result, path=sources.save(result.model, path)) if path else result


@dataclass(frozen=True)
class _Job:
    origin: Origin
    interface: Interface
    exporter: str
    folder: Path
    opset: int
    timeout: float | None


def _may_be_torch_export(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\x12\x07pytorch" in file.read(16) or guard.is_ours(path)  # its `producer_name`


def _trace_ultralytics(job: _Job, nms_free: bool) -> Traced:
    given = job.interface
    names = given.shapes or given.input_names or given.output_names or isinstance(given.dynamic, Mapping)
    if names or given.example is not None or job.origin.weights is not None:
        message = "Ultralytics weights take `size` and `dynamic=True`, not an example, names, axes or other weights"
        raise failure("invalid-argument", message)
    dynamic = bool(given.dynamic) and given.dynamic != "auto"
    return yolo.trace(job.origin.model, job.folder, job.opset, given.size, dynamic, nms_free, job.timeout)


def _export_in_child(job: _Job, progress: Callable[[Progress], None]) -> Export:
    if importlib.util.find_spec("torch") is None:
        raise failure("package-missing", "exporting a PyTorch model needs torch", help="pip install 'trtkit[torch]'")
    result = calls.call("the export", functools.partial(_child, job), timeout=job.timeout, progress=progress)
    assert result.path
    return replace(result, model=sources.read(result.path).copy(), path=None)


def _child(job: _Job) -> Export:
    """The model goes back as a file, since it may be too large to pickle."""
    result, path = _export_module(job, stage), job.folder / "verified.onnx"
    onnx.save(result.model, path, save_as_external_data=True, location="verified.data")
    return replace(result, model=onnx.ModelProto(), path=path)


def _export_module(job: _Job, step: Step) -> Export:
    from trtkit.exporter import loading, torch_module  # they import torch

    with factories.importable(*(path.parent for path in job.origin.paths)):
        step("export", "loading the model")
        loaded = loading.load(job.origin)
        try:
            return _first_that_works(torch_module.ModuleExporter(loaded, job.interface), job, step)
        except TrtkitError as problem:
            if (
                job.interface.dynamic not in (True, "auto")
                or problem.code != "export-baked-shape"
                or not tokens.embeds(loaded.module)
            ):
                raise
            cause = problem.report[0]
        result = _first_that_works(torch_module.ModuleExporter(loaded, job.interface, free_sequences=False), job, step)
    message = "the length of the sequence cannot vary, so only the batch is dynamic"
    fixed = warning(cause.code, message, evidence=f"{cause.message}: {cause.evidence}")
    return replace(result, report=Report([*result.report, fixed]))


def _first_that_works(module: ModuleExporter, job: _Job, step: Step) -> Export:
    problems: list[TrtkitError] = []
    exporters = module.exporters if job.exporter == "auto" else [job.exporter]
    for exporter in exporters:
        try:
            step("export", f"the {exporter} exporter")
            result = _verify(module.trace(exporter, job.folder, job.opset), job, step)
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


def _verify(traced: Traced, job: _Job, step: Step) -> Export:
    step("verify", "ONNX Runtime against torch")
    version, timeout = job.opset, job.timeout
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
    model, example = source.copy(), traced.cases[0].feeds if traced.cases else {}
    for key, value in traced.properties.items():
        set_property(model, key, value)
    return Export(model, None, traced.exporter, checked.differences, titles, report, checked.basis, example)
