"""Other ways to write valid nodes that some TensorRT refuses, or crashes on, in one of their forms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np
import onnx
from onnx import TensorProto

from trtkit.graph.shape_inference import extents, static_shape
from trtkit.graph.surgery import Writer, attributes, keep_only

Types = Mapping[str, onnx.TypeProto]

_REALS = (TensorProto.DOUBLE, TensorProto.BFLOAT16)
_AWKWARD = (*_REALS, TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
# In these, no result depends on the width of an integer type.
_EXACT = {
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Clip", "Where", "Relu", "MaxPool"),
    *("ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "Concat", "Split", "Slice", "Gather", "Pad", "Tile"),
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "DepthToSpace", "SpaceToDepth"),
}


def _grid_sample(node: onnx.NodeProto, write: Writer, types: Types) -> str:
    """Each corner's values are gathered from the flattened input, and added up by their weights."""
    settings, (data, grid) = attributes(node), node.input
    shape, grid_shape = extents(types.get(data)), extents(types.get(grid))
    mode, padding = settings.get("mode", "linear"), settings.get("padding_mode", "zeros")
    kinds = {types[name].tensor_type.elem_type for name in node.input if name in types}
    if not shape or not grid_shape or -1 in shape[1:] or "cubic" in mode or padding == "reflection":
        return ""
    if kinds != {TensorProto.FLOAT}:
        return ""

    def number(value: float) -> str:
        return write.constant(value, np.float32)

    sizes, points = shape[2:], write("Reshape", grid, write.constant([0, 1, -1, len(shape) - 2]))
    choices = []  # for each axis, the offset and the weight of each neighbour
    for axis, size in enumerate(sizes):
        unit = write("Gather", points, write.constant(len(sizes) - 1 - axis), axis=3)
        reach = (size - 1 if settings.get("align_corners") else size) / 2
        place = write("Add", write("Mul", unit, number(reach)), number((size - 1) / 2))
        place = write("Clip", place, number(0), number(size - 1)) if padding == "border" else place
        if mode == "nearest":
            neighbours = [(write("Round", place), number(1))]
        else:
            share = write("Sub", place, low := write("Floor", place))
            neighbours = [(low, write("Sub", number(1), share)), (write("Add", low, number(1)), share)]
        stride, pairs = write.constant(math.prod(sizes[axis + 1 :]), np.int32), []
        for index, weight in neighbours:
            inside = write("Clip", index, number(0), number(size - 1))
            counts = write("Cast", write("Equal", inside, index), to=TensorProto.FLOAT)
            pairs.append(
                (write("Mul", write("Cast", inside, to=TensorProto.INT32), stride), write("Mul", counts, weight))
            )
        choices.append(pairs)
    flat, total = write("Reshape", data, write.constant([0, 0, -1])), ""
    for (offset, weight), *others in itertools.product(*choices):
        for further, factor in others:
            offset, weight = write("Add", offset, further), write("Mul", weight, factor)
        values = write("GatherElements", flat, write("Expand", offset, write.constant([1, shape[1], 1])), axis=2)
        values = write("Mul", values, weight)
        total = write("Add", total, values) if total else values
    if -1 in grid_shape[1:-1]:
        spread = write.slice(write("Shape", grid), 0, 1, len(shape) - 1)
        whole = write("Concat", write.constant([0, shape[1]]), spread, axis=0)
    else:
        whole = write.constant([0, shape[1], *grid_shape[1:-1]])
    write.finish(write("Reshape", total, whole), node.output[0])
    return "as gathers and arithmetic"


def _resize(node: onnx.NodeProto, write: Writer, types: Types) -> str:
    before, after = (static_shape(types.get(name)) for name in (node.input[0], node.output[0]))
    if not attributes(node).get("antialias") or not before or not after or any(map(int.__gt__, before, after)):
        return ""
    keep_only(node.attribute, lambda attribute: attribute.name != "antialias")
    write.nodes.append(node)
    return "without `antialias`, which only matters when shrinking"


def retyped(node: onnx.NodeProto, write: Writer, types: Types) -> str:
    """Compute in FP32 between casts."""
    kinds = {name: types[name].tensor_type.elem_type for name in (*node.input, *node.output) if name in types}
    narrow = next((kinds[name] for name in node.input if kinds.get(name) in _AWKWARD), None)
    if narrow is None or node.op_type.startswith("Cast") or not (narrow in _REALS or node.op_type in _EXACT):
        return ""
    node.input[:] = [
        write("Cast", name, to=TensorProto.FLOAT) if kinds.get(name) == narrow else name for name in node.input
    ]
    results = {name: write.names.fresh(f"{name}_fp32") for name in node.output if kinds.get(name) == narrow}
    node.output[:] = [results.get(name, name) for name in node.output]
    write.nodes.append(node)
    for name, wide in results.items():
        write.finish(write("Cast", wide, to=narrow), name)
    return f"in FP32 instead of {TensorProto.DataType.Name(narrow)}"


_BY_OPERATOR: dict[str, Callable[[onnx.NodeProto, Writer, Types], str]] = {
    "GridSample": _grid_sample,
    "Resize": _resize,
}


def rewrite(node: onnx.NodeProto, write: Writer, types: Types) -> str:
    """Write what takes the node's place, and say how it differs. If that is empty, nothing was written."""
    special = _BY_OPERATOR.get(node.op_type)
    return (special(node, write, types) if special else "") or retyped(node, write, types)
