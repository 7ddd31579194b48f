"""Types and shapes of a graph's tensors. ONNX's inference can crash on a malformed model: use a child process."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx

from trtkit.graph.initializers import of_constant
from trtkit.graph.tensors import Shape
from trtkit.graph.traversal import is_standard, opset, subgraphs

_MAX_SHAPE_ELEMENTS = 64  # only constants this small can be shapes, axes or scales


def value_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """The type and shape of each top-level tensor for which they are declared or can be inferred."""
    try:
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        graph = model.graph
    types = {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}
    return types | {tensor.name: type_of(tensor) for tensor in graph.initializer}


def element_types(model: onnx.ModelProto) -> dict[str, int]:
    return {name: kind.tensor_type.elem_type for name, kind in value_types(model).items()}


def type_of(tensor: onnx.TensorProto) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)


def extents(kind: onnx.TypeProto | None) -> Shape | None:
    """The shape, with -1 for each dynamic axis; None if the rank is unknown."""
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    return tuple(max(axis.dim_value, -1) if axis.HasField("dim_value") else -1 for axis in kind.tensor_type.shape.dim)


def symbolic_shape(value: onnx.ValueInfoProto) -> list[int | str | None]:
    """The declared shape with the names of its dynamic axes, as `onnx.helper` takes it."""
    return [axis.dim_value or axis.dim_param or None for axis in value.type.tensor_type.shape.dim]


def static_shape(kind: onnx.TypeProto | None) -> Shape | None:
    shape = extents(kind)
    return None if shape is None or -1 in shape else shape


def constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Initializers, and the values of Constant nodes."""
    found = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and is_standard(node) and (tensor := of_constant(node)) is not None:
            found[node.output[0]] = tensor
    return found


class Stepper:
    """Incremental shape inference: one node at a time, so that a pass can act on each result before the next."""

    def __init__(self, model: onnx.ModelProto, types: Mapping[str, onnx.TypeProto]) -> None:
        self._imports, self._opset = list(model.opset_import), opset(model)
        self.values = constants(model.graph)
        self.types = {**types, **{name: type_of(tensor) for name, tensor in self.values.items()}}

    def define(self, tensor: onnx.TensorProto) -> None:
        self.values[tensor.name], self.types[tensor.name] = tensor, type_of(tensor)

    def shape(self, name: str) -> Shape | None:
        return static_shape(self.types.get(name))

    def step(self, node: onnx.NodeProto) -> str:
        """Infer the node's outputs where that is possible. Returns ONNX's error message if its inputs are invalid."""
        names = [name for name in node.input if name]
        known = is_standard(node) and onnx.defs.has(node.op_type, self._opset) and not any(subgraphs(node))
        if not known or not all(name in self.types for name in names):
            return ""
        data = {
            name: self.values[name]
            for name in names
            if name in self.values and np.prod(self.values[name].dims) <= _MAX_SHAPE_ELEMENTS
        }
        schema, types = onnx.defs.get_schema(node.op_type, self._opset), {name: self.types[name] for name in names}
        try:
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, node, types | {"": onnx.TypeProto()}, data, opset_imports=self._imports
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as problem:
            return str(problem).strip()
        for name, kind in inferred.items():
            if static_shape(kind) is not None or extents(self.types.get(name)) is None:
                self.types[name] = kind
        return ""
