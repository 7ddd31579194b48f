"""Limits of a target that are not tied to one operator: which operators and types exist, ranks, sizes and INT64."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from trtkit.findings import Finding, error, warning
from trtkit.graph import initializers
from trtkit.graph.traversal import is_standard
from trtkit.linter.facts import Fact, Origin, Step
from trtkit.releases import targets
from trtkit.releases.targets import Target

MAX_RANK = 8
INT32 = np.iinfo(np.int32)

# These pass values on unchanged, so whether clamping matters is decided where the values end up.
MOVERS = frozenset({"Cast", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
_SATURATING = {"Slice": (1, 2), "Loop": (0,), "NonMaxSuppression": (2,), "Clip": (1, 2)}
_SIZED_BY_VALUES = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
_SHAPE_OPERANDS = {
    "ConstantOfShape": (0,), "Expand": (1,), "Loop": (0,), "Pad": (1,), "Range": (0, 1, 2), "Reshape": (1,),
    "Resize": (2, 3), "Slice": (1, 2, 4), "Split": (1,), "Tile": (1,), "TopK": (1,),
}  # fmt: skip
_TAKE_UINT8 = ("Cast", "CastLike", "Identity", "Shape", "Size")
_QUANTISED = ("FLOAT4E2M1", "FLOAT8E4M3FN", "INT4")


def missing_operator(step: Step, target: Target, *, is_function: bool) -> Finding:
    message = f"{target.title} has no importer or plugin for {step.op}"
    options = []
    if is_function:
        message = f"{target.title} does not read local functions, and {step.op} is one"
        options.append("write the functions out with `onnx.inliner.inline_local_functions`")
    if release := targets.first_release_with(step.op):
        options.append(f"use TensorRT {release} or later" + ("" if target.release else " in place of TensorRT-RTX"))
    options.append("replace it, or load a plugin that provides it")
    return error("unsupported-op", message, where=step.where, help="; or ".join(options))


def boundary(value: onnx.ValueInfoProto, where: str, target: Target) -> list[Finding]:
    """An input or output of the model."""
    kind = value.type.WhichOneof("value")
    if kind == "tensor_type" and value.type.tensor_type.elem_type:
        return list(tensor(Fact.declared(value), where, target))
    return [
        error(
            "unsupported-dtype",
            "TensorRT takes and gives only tensors of a stated type",
            where=where,
            evidence="no type is stated" if kind in (None, "tensor_type") else f"its type is {kind.split('_type')[0]}",
            help="export the model with plain tensors as its inputs and outputs",
        )
    ]


def tensor(fact: Fact, where: str, target: Target) -> Iterator[Finding]:
    if fact.dtype and not target.has_type(fact.type_name):
        advice = "use FLOAT, FLOAT16, INT32 or BOOL in its place"
        yield error("unsupported-dtype", f"{target.title} has no {fact.type_name} type", where=where, help=advice)
    if (fact.rank or 0) > MAX_RANK:
        message = f"TensorRT's tensors have at most {MAX_RANK} axes"
        advice = "merge axes that stay next to each other"
        yield error("unsupported-attribute", message, where=where, evidence=f"{fact.rank} axes", help=advice)
    limit = 2**40 if target.has_feature("large-tensors") else INT32.max
    if (fact.size or 0) > limit:
        message = f"a tensor has more than {limit:,} items, which is too many for {target.title}"
        yield error("model-too-large", message, where=where, evidence=str(fact), help="use a smaller batch or size")


def node(step: Step, results: Sequence[Fact], target: Target, outputs: frozenset[str]) -> Iterator[Finding]:
    """`outputs` names those of the model."""
    # A fault that a node inherits from its inputs has been reported where it arose.
    if not any(fact and any(tensor(fact, "", target)) for fact in step.inputs) or step.op in ("Cast", "CastLike"):
        for fact in results:
            yield from tensor(fact, step.where, target)
    if is_standard(step.node):
        yield from _narrow_types(step, results, target, outputs)
        yield from _sizes_from_values(step, target)
    if not target.has_feature("int64") and (step.op not in MOVERS or _casts_to_float(step, results)):
        for index, given in enumerate(step.inputs):
            if given and index not in _SATURATING.get(step.op, ()):
                yield from clamped(given, step.where, target)


def clamped(fact: Fact, where: str, target: Target) -> Iterator[Finding]:
    if fact.beyond_int32 and not target.has_feature("int64"):
        yield warning(
            "int64-overflow",
            f"an INT64 value does not fit in INT32, which {target.title} uses in its place",
            where=where,
            evidence=fact.beyond_int32,
            help="keep the values within ±2,147,483,647, or use TensorRT 10 or later",
        )


def beyond_int32(name: str, content: onnx.TensorProto | np.ndarray | None) -> str:
    """Words for the worst value of an INT64 tensor, if it does not fit."""
    if isinstance(content, onnx.TensorProto):
        content = initializers.values(content, math.inf) if content.data_type == content.INT64 else None
    if content is None or content.dtype != np.int64 or not content.size:
        return ""
    worst = [int(value) for value in (content.max(), content.min()) if not INT32.min <= value <= INT32.max]
    return f"`{name}` holds {worst[0]:,}" if worst else ""


def _casts_to_float(step: Step, results: Sequence[Fact]) -> bool:
    return step.op == "Cast" and results[0].type_name in ("FLOAT", "DOUBLE")


def _narrow_types(step: Step, results: Sequence[Fact], target: Target, outputs: frozenset[str]) -> Iterator[Finding]:
    def refused(message: str, advice: str) -> Finding:
        return error("unsupported-dtype", message, where=step.where, evidence=step.describe_inputs(), help=advice)

    # The parser widens stored UINT8 to INT32, so only what comes from an input counts.
    data = step.inputs[:1] if step.op in ("QuantizeLinear", "CastLike") else step.inputs
    takes = any(fact and fact.type_name == "UINT8" and fact.origin > Origin.CONSTANTS for fact in data)
    casts, made = step.op in ("Cast", "CastLike"), results[0].type_name if results else ""
    inner = casts and made == "UINT8" and step.node.output[0] not in outputs and not target.within("8.5-8.6")
    if (takes and step.op not in _TAKE_UINT8) or inner:
        yield refused(
            "TensorRT allows UINT8 only at the model's inputs and outputs, next to a Cast",
            "cast to FLOAT straight after the input; quantise to INT8, not UINT8",
        )
    elif casts and (takes or made == "UINT8") and target.within("8.5-8.6"):
        if (made if takes else step[0].type_name) not in ("", "FLOAT", "FLOAT16", "DOUBLE"):
            yield refused(f"{target.title} casts UINT8 only to and from FLOAT and FLOAT16", "cast to FLOAT first")
    elif casts and any(name in _QUANTISED and target.has_type(name) for name in (made, step[0].type_name)):
        yield refused("TensorRT cannot cast to or from a quantised type", "use QuantizeLinear and DequantizeLinear")


def _sizes_from_values(step: Step, target: Target) -> Iterator[Finding]:
    operands = [index for index in _SHAPE_OPERANDS.get(step.op, ()) if step[index].origin == Origin.VALUES]
    if floats := [step[index].float_input for index in operands if step[index].float_input]:
        yield error(
            "unsupported-dtype",
            "a floating-point input of the model decides a size, and TensorRT takes only integers for that",
            where=step.where,
            evidence=f"input `{floats[0]}`",
            help="make that input an integer or a constant",
        )
    elif operands and step.op != "Loop":
        yield warning(
            "data-dependent-shape",
            f"the size of {step.op}'s result depends on the values of the model's input",
            where=step.where,
            evidence=step.describe(operands[0]),
            help="make it a constant; if it is an input, give its range with `--shape-values` when you build",
        )
    elif step.op in _SIZED_BY_VALUES and step[0].origin == Origin.VALUES and target.has_operator(step.op):
        advice = "use a fixed-size mask or TopK if the result allows it"
        if target.within("8.5"):
            advice += "; 8.5 needs an optimisation profile even if all inputs are fixed, and `trtkit build` adds one"
        message = f"the size of {step.op}'s result depends on the values it is given"
        yield warning("data-dependent-shape", message, where=step.where, help=advice)
