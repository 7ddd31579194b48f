"""Constant folding of small tensors, which follows the shape arithmetic that exporters write."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx

from trtkit.graph import initializers
from trtkit.linter.facts import Fact, NodeFacts

_NUMERIC = {"BOOL", "DOUBLE", "FLOAT", "FLOAT16", "INT8", "INT32", "INT64", "UINT8"}
_RESHAPES = {"Cast", "CastLike", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_PAIRWISE: dict[str, np.ufunc] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum, "Pow": np.power,
    "Equal": np.equal, "Less": np.less, "Greater": np.greater, "And": np.logical_and, "Or": np.logical_or,
    "LessOrEqual": np.less_equal, "GreaterOrEqual": np.greater_equal,
}  # fmt: skip
_DIRECT: dict[str, Callable[..., np.ndarray]] = {
    "Abs": np.abs, "Ceil": np.ceil, "Floor": np.floor, "Neg": np.negative, "Not": np.logical_not, "Sqrt": np.sqrt,
    "Where": np.where,
}  # fmt: skip


def fold(node: NodeFacts, result: Fact) -> np.ndarray | None:
    """The node's first output, whose type and shape are `result`; None if it is not known or not small."""
    shape = result.static
    if shape is None or math.prod(shape) > initializers.SMALL or result.type_name not in _NUMERIC:
        return None
    try:
        with np.errstate(all="ignore"):
            value = _compute(node, shape)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(result.dtype)
            return None if value is None else np.asarray(value).astype(dtype).reshape(shape)
    except (ValueError, IndexError, TypeError, OverflowError):  # the checks on the node itself say what is wrong
        return None


def _compute(node: NodeFacts, shape: tuple[int, ...]) -> object:
    op, attributes = node.op, node.attributes
    if op == "Shape":
        sizes = (node[0].shape or ())[attributes.get("start", 0) : attributes.get("end")]
        return None if None in sizes else sizes
    if op == "Size":
        return node[0].size
    if op in _RESHAPES:
        return node[0].value
    values = [fact.value for fact in node.inputs if fact and fact.value is not None]
    if not values or len(values) != sum(fact is not None for fact in node.inputs):
        return None
    if op in _PAIRWISE:
        return functools.reduce(_PAIRWISE[op], values)
    if op in _DIRECT:
        return _DIRECT[op](*values)
    match op:
        case "Div" if values[0].dtype.kind == "i":
            return (values[0] - np.fmod(*values)) // values[1]
        case "Div":
            return values[0] / values[1]
        case "Mod":
            return np.fmod(*values) if attributes.get("fmod") else np.mod(*values)
        case "Concat":
            return np.concatenate(values, attributes.get("axis", 0))
        case "Gather":
            return np.take(values[0], values[1], attributes.get("axis", 0))
        case "Expand":
            return np.broadcast_to(values[0], shape)
        case "Transpose":
            return values[0].transpose(attributes.get("perm"))
        case "Range":
            return values[0] + values[2] * np.arange(shape[0])
        case "ReduceProd" if math.prod(shape) == 1:
            return values[0].prod()
        case "ConstantOfShape":
            fill = initializers.values(attributes["value"]) if "value" in attributes else np.zeros(1)
            return None if fill is None else np.full(shape, fill.item())
        case "Slice" if node.opset >= 10:
            return _slice(node, values[0])
    return None


def _slice(node: NodeFacts, data: np.ndarray) -> np.ndarray:
    starts, ends = node[1].items, node[2].items
    axes, steps = node[3].items or range(len(starts)), node[4].items or [1] * len(starts)
    index = [slice(None)] * data.ndim
    for axis, start, end, stride in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(start, end, stride)
    return data[tuple(index)]
