"""Worker jobs that use ONNX's native code or ONNX Runtime, both of which can crash or hang on a bad model."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from trtkit.crash.case import Feeds
from trtkit.findings import Finding, error, failure
from trtkit.graph import fp16
from trtkit.graph.edits import constants
from trtkit.graph.reference import Evaluator, open_session
from trtkit.graph.shape_inference import Stepper
from trtkit.graph.source import Source
from trtkit.graph.surgery import Writer
from trtkit.graph.tensors import Shape
from trtkit.isolation.job import stage
from trtkit.linter import hazards
from trtkit.linter.table_check import check
from trtkit.releases.targets import Target

_MAX_SMALL_ITEMS = 64  # enough for any shape, axes or scales


def checker(source: Source) -> list[Finding]:
    try:
        onnx.checker.check_model(source.path or source.proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as problem:
        return [error("onnx-invalid", "the ONNX checker rejects the model", evidence=str(problem).strip()[:600])]
    return []


def try_run(source: Source, feeds: Feeds) -> None:
    """Run the model in ONNX Runtime, and raise with its error message if that fails."""
    session, _ = open_session(source, optimise=False)
    try:
        session.run(None, feeds)
    except Exception as problem:  # ONNX Runtime's exceptions share no narrower base
        raise failure("run-failed", "ONNX Runtime cannot run the model", evidence=str(problem).strip()[:600]) from None


def lint_tables(model: onnx.ModelProto, target: Target, infer: bool) -> list[Finding]:
    """The findings of `lint`'s support tables for a model."""
    return check(model, target, infer=infer) + hazards.found_in(model, infer=infer)


def to_fp16(source: Source) -> onnx.ModelProto:
    return fp16.convert(source)[0]


def types_by_node(model: onnx.ModelProto, skipped: Collection[int]) -> dict[str, onnx.TypeProto]:
    """Shape inference node by node. The stage names the node that crashes it, so that a retry can skip it."""
    graph = model.graph
    stepper = Stepper(model, {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)})
    for index, node in enumerate(graph.node):
        if index not in skipped:
            stage("infer", str(index))
            stepper.step(node)
    return stepper.types


def constant_values(model: onnx.ModelProto, names: Collection[str]) -> Feeds:
    """The values of those tensors that constant folding can compute, without running the model."""
    write = Writer(model)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=write("Identity", name)) for name in names)
    model.graph.node.extend(write.take())
    constants.fold_in_place(model)
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer if tensor.name in names}


def evaluate(source: Source, feeds: Feeds, in_fp16: bool = False) -> Feeds:
    """The outputs in ONNX Runtime, of the model as it is or of the FP16 form that TensorRT would be given."""
    stage("run")
    if in_fp16 and source.precision == "fp32":
        source = Source(to_fp16(source))
    return Evaluator(source)({name: array.astype(source.inputs[name].dtype) for name, array in feeds.items()})


def observe(
    model: onnx.ModelProto, feeds: Feeds, keep_values: Collection[str]
) -> dict[str, tuple[np.dtype[Any], Shape, np.ndarray | None]]:
    """The type and shape of each output, and its value if it is small or in `keep_values`."""
    session, _ = open_session(Source(model), optimise=False)
    results = session.run(None, {item.name: feeds[item.name] for item in session.get_inputs()})
    return {
        item.name: (
            result.dtype,
            result.shape,
            result if item.name in keep_values or result.size <= _MAX_SMALL_ITEMS else None,
        )
        for item, result in zip(session.get_outputs(), results, strict=True)
        if isinstance(result, np.ndarray)
    }
