"""A node against ONNX's definition of its operator: inputs, attributes, types, and the shapes that follow."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import numpy_helper

from trtkit.findings import Finding, error, warning
from trtkit.isolation.job import stage
from trtkit.linter import facts
from trtkit.linter.facts import Fact, Step
from trtkit.releases.targets import Target

_AGAIN = "export the model again, or undo the edit that caused this"
_STAND_INS = {
    "GreaterOrEqual": "Greater",
    "LessOrEqual": "Less",
}  # defined as functions, with no inference of their own
_SHAPE_KEEPERS = ("GroupNormalization", "MeanVarianceNormalization")
_FAR_OPSET = 1000  # ONNX takes a C int
_Option = onnx.defs.OpSchema.FormalParameterOption


@dataclass(frozen=True)
class Operand:
    name: str
    required: bool
    group: str  # inputs of one group have one type
    types: frozenset[str]


@dataclass(frozen=True)
class Definition:
    schema: onnx.defs.OpSchema
    operands: tuple[Operand, ...]
    attributes: dict[str, int]
    required: tuple[str, ...]

    @property
    def is_function(self) -> bool:
        """Whether ONNX can write the operator as simpler ones."""
        return any(getattr(self.schema, name) for name in ("has_function", "has_context_dependent_function"))

    def operand(self, index: int) -> Operand:
        return self.operands[min(index, len(self.operands) - 1)]


@functools.cache
def definition(op: str, opset: int) -> Definition | None:
    try:
        schema = onnx.defs.get_schema(op, min(opset, _FAR_OPSET))
    except (onnx.defs.SchemaError, TypeError):
        return None
    operands = tuple(
        Operand(
            formal.name,
            formal.option != _Option.Optional,
            formal.type_str if formal.is_homogeneous and "(" not in formal.type_str else "",
            frozenset(kind.removeprefix("tensor(").removesuffix(")").upper() for kind in formal.types),
        )
        for formal in schema.inputs
    )
    attributes: Any = schema.attributes  # the stubs do not say that their enum converts to int
    kinds = {name: int(attribute.type) for name, attribute in attributes.items()}
    return Definition(schema, operands, kinds, tuple(name for name in kinds if attributes[name].required))


def check_form(step: Step, known: Definition, target: Target) -> Iterator[Finding]:
    """The counts of inputs and outputs, and the names and kinds of attributes."""
    schema, node = known.schema, step.node

    def invalid(message: str, evidence: str = "") -> Finding:
        return error("onnx-invalid", message, where=step.where, evidence=evidence, help=_AGAIN)

    for what, count, least, most in (
        ("inputs", len(node.input), schema.min_input, schema.max_input),
        ("outputs", len(node.output), schema.min_output, schema.max_output),
    ):
        if not least <= count <= most:
            bound = f"at least {least}" if count < least else f"at most {most}"
            yield invalid(f"{step.op} has the wrong number of {what}", f"{count}; opset {step.opset} allows {bound}")
            return
    for index, fact in enumerate(step.inputs):
        if fact is None and known.operand(index).required:
            message = f"{step.op} has an empty name for its required input `{known.operand(index).name}`"
            crashes = target.within("8.5-8.6")
            message += f", which crashes {target.title}" if crashes else ""
            yield error("native-crash" if crashes else "onnx-invalid", message, where=step.where, help=_AGAIN)
    for name in known.required:
        if name not in step.attributes:
            yield invalid(f"{step.op} lacks its required attribute `{name}`")
    for attribute in node.attribute:
        if attribute.name not in known.attributes:
            if step.opset <= onnx.defs.onnx_opset_version():
                message = f"{step.op} has no attribute `{attribute.name}` in opset {step.opset}"
                advice = "convert a model between opsets with `onnx.version_converter`, not by changing the number"
                yield warning("onnx-invalid", message, where=step.where, help=advice)
        elif attribute.type != known.attributes[attribute.name]:
            yield invalid(f"the attribute `{attribute.name}` of {step.op} holds the wrong kind of value")


def check_types(step: Step, known: Definition, target: Target) -> Iterator[Finding]:
    """Types that ONNX forbids. TensorRT converts some of them by itself, so those are warnings."""
    first: dict[str, int] = {}
    for index, fact in enumerate(step.inputs):
        if fact is None or not fact.dtype:
            continue
        operand = known.operand(index)
        other = first.setdefault(operand.group, index) if operand.group else index
        if step[other].dtype != fact.dtype:
            pair = {fact.type_name, step[other].type_name}
            weak = not target.has_feature("strong-types") and (
                pair <= {"FLOAT", "FLOAT16"} or pair == {"INT32", "INT64"}
            )
            yield (warning if weak or pair == {"FLOAT", "DOUBLE"} else error)(
                "onnx-invalid",
                f"the inputs of {step.op} must have one type, but have two",
                where=step.where,
                evidence=f"{step.describe(other)}; {step.describe(index)}",
                help="put a Cast before one of them; a half-finished conversion to FP16 or INT32 is the usual cause",
            )
            return
        if fact.type_name not in operand.types and step.opset <= onnx.defs.onnx_opset_version():
            message = f"ONNX does not allow {fact.type_name} for the input `{operand.name}` of {step.op}"
            advice = "put a Cast before it; ONNX Runtime refuses the model as it is"
            yield warning("onnx-invalid", message, where=step.where, evidence=step.describe(index), help=advice)
            return


class Inference:
    """ONNX's shape inference, a node at a time. It is native code, and can crash."""

    def __init__(self) -> None:
        self._answers: dict[object, list[Fact] | str] = {}

    def outputs(self, step: Step, known: Definition) -> list[Fact] | str:
        """The type and shape of each output, or what is wrong with the inputs."""
        given = [fact for fact in step.inputs if fact]
        if step.op in _SHAPE_KEEPERS:
            return [Fact(step[0].dtype, step[0].shape)]
        if not all(fact.dtype for fact in given):
            return [Fact()] * len(step.node.output)
        attributes = [attribute for attribute in step.node.attribute if attribute.name in known.attributes]
        key = (
            step.op,
            step.opset,
            tuple(map(bool, step.node.output)),
            tuple(attribute.SerializeToString() for attribute in attributes),
            tuple(
                fact and (fact.dtype, fact.shape, fact.value is None or fact.value.tobytes()) for fact in step.inputs
            ),
        )
        if key not in self._answers:
            stage("shape inference", step.where)
            self._answers[key] = _infer(step, known, attributes)
        return self._answers[key]


def _infer(step: Step, known: Definition, attributes: list[onnx.AttributeProto]) -> list[Fact] | str:
    if step.op in _STAND_INS:
        known = definition(_STAND_INS[step.op], step.opset) or known
    inputs = [f"i{index}" if fact else "" for index, fact in enumerate(step.inputs)]
    outputs = [f"o{index}" if name else "" for index, name in enumerate(step.node.output)]
    node = onnx.NodeProto(op_type=known.schema.name, input=inputs, output=outputs, attribute=attributes)
    given = {name: fact for name, fact in zip(inputs, step.inputs, strict=True) if fact}
    types = {name: onnx.helper.make_tensor_type_proto(fact.dtype, fact.shape) for name, fact in given.items()}
    types[""] = onnx.TypeProto()
    data = {name: numpy_helper.from_array(fact.value, name) for name, fact in given.items() if fact.value is not None}
    opsets = [onnx.helper.make_opsetid("", min(step.opset, _FAR_OPSET))]
    try:
        found = onnx.shape_inference.infer_node_outputs(known.schema, node, types, data, opset_imports=opsets)
    except onnx.shape_inference.InferenceError as problem:
        about_types = "TypeInferenceError" in str(problem) or "ParseData" in str(problem)
        if all(fact.shape is not None for fact in given.values()) and not about_types:
            return re.sub(r"\[\w+Error\] *", "", str(problem)).strip()
        found = {}
    except (onnx.checker.ValidationError, ValueError, IndexError, RuntimeError):
        found = {}
    if any(axis.dim_value < 0 for kind in found.values() for axis in kind.tensor_type.shape.dim):
        return "an axis of the result would have a negative size"
    return [Fact(*facts.of_type(found[name])) if name in found else Fact() for name in outputs]
