"""Find a batch size that is written into a model whose batch axis is declared dynamic. For child processes."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import NamedTuple

import onnx

from trtkit.graph.shape_inference import Stepper, extents, value_types
from trtkit.graph.surgery import attributes
from trtkit.graph.tensors import Shape
from trtkit.graph.topology import Topology

_PROBE = 11  # a prime that no real axis is likely to be a multiple of
_RESHAPING = ("Reshape", "Resize")
_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Where", "Min", "Max", "Pow")


class BakedBatch(NamedTuple):
    """At any batch but `size`, `node` fails, or else is `silent` and mixes the items."""

    node: onnx.NodeProto
    size: int
    silent: bool


def batch_inputs(model: onnx.ModelProto) -> list[str]:
    """The inputs whose first axis is dynamic, and is the same axis as that of the first such input."""
    stored = {tensor.name for tensor in model.graph.initializer}
    dynamic = [
        value for value in model.graph.input if value.name not in stored and (extents(value.type) or (0,))[0] < 0
    ]
    symbols = [value.type.tensor_type.shape.dim[0].dim_param for value in dynamic]
    return [value.name for value, symbol in zip(dynamic, symbols, strict=True) if symbol == symbols[0]]


def may_be_baked(model: onnx.ModelProto) -> bool:
    """A quick test that runs no native code."""
    return bool(batch_inputs(model)) and any(
        node.op_type in (*_RESHAPING, "Concat", *_BROADCASTING) for node in model.graph.node
    )


def pinned(model: onnx.ModelProto, size: int) -> onnx.ModelProto:
    """A copy whose batch is `size`, without the shapes that were declared for other tensors."""
    names, model = batch_inputs(model), copy.deepcopy(model)
    for value in model.graph.input:
        if value.name in names:
            value.type.tensor_type.shape.dim[0].dim_value = size
    for value in model.graph.output:
        for axis in value.type.tensor_type.shape.dim:
            axis.Clear()
    del model.graph.value_info[:]
    return model


def find(model: onnx.ModelProto) -> BakedBatch | None:
    """The first node that loses the batch. One that merges it with another axis for a while does not count."""
    if not may_be_baked(model):
        return None
    types = value_types(pinned(model, _PROBE))
    shapes = {name: extents(kind) or () for name, kind in types.items()}
    topology = Topology(model.graph.node)
    live = topology.computed_from(batch_inputs(model), through_shapes=False)
    for node in model.graph.node:
        batched = [shapes[name] for name in node.input if name in live and shapes.get(name, ())[:1] == (_PROBE,)]
        if not batched:
            continue
        if node.op_type in _RESHAPING and node.input[0] in live:
            result = shapes.get(node.output[0], ())
            if not result or result[0] <= 0 or _PROBE in result or not result[0] % _PROBE:
                continue
            if (
                node.op_type == "Reshape"
                and min(*result, *batched[0]) > 0
                and math.prod(result) != math.prod(batched[0])
            ):
                return BakedBatch(node, result[0], False)
            later = topology.computed_from(node.output, through_shapes=False)
            stepper = Stepper(model, types)
            if any(stepper.step(other) for other in model.graph.node if later.intersection(other.input)):
                return BakedBatch(node, result[0], False)
            outputs = [shapes.get(value.name, ()) for value in model.graph.output if value.name in later]
            if any(shape[:1] == result[:1] and _PROBE not in shape for shape in outputs):
                return BakedBatch(node, result[0], True)
        elif size := _other_batch(
            node, len(batched[0]), {name: shapes.get(name, ()) for name in node.input if name not in live}
        ):
            return BakedBatch(node, size, False)
    return None


def _other_batch(node: onnx.NodeProto, rank: int, constants: Mapping[str, Shape]) -> int:
    """The batch size of a constant, such as a class token, that the node cannot broadcast; 0 if it has none."""
    joins = node.op_type == "Concat" and attributes(node).get("axis", 0) % rank != 0
    if not joins and node.op_type not in _BROADCASTING:
        return 0
    sizes = (shape[0] for shape in constants.values() if len(shape) == rank and shape[0] != _PROBE)
    return next((size for size in sizes if size > (0 if joins else 1)), 0)
