"""Keeping the user's weights out of a model that is to be published."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np
import onnx
from onnx import numpy_helper

from trtkit.graph.tensors import is_float
from trtkit.graph.traversal import all_nodes, is_standard, opset, subgraphs

_FEW = 16  # items
_MOST = 1 << 28
_INDICES = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL)
_CHOICE = onnx.defs.OpSchema.DifferentiationCategory.NonDifferentiable


def found_in(model: onnx.ModelProto) -> list[str]:
    """The names of all stored numbers but single ones, and short lists of sizes, axes or scales."""
    names = [name for name, _ in _weights(model)]
    graphs = [model.graph, *(body for node in all_nodes(model) for body in subgraphs(node))]
    names += [tensor.values.name for graph in graphs for tensor in graph.sparse_initializer]
    for node in all_nodes(model):  # as in tree ensembles and plugins
        lists = (item for item in node.attribute if len(item.floats) > _FEW or item.HasField("sparse_tensor"))
        names += [f"{node.name or node.op_type}.{item.name}" for item in lists]
    return names


def replaced(model: onnx.ModelProto, names: Collection[str]) -> tuple[onnx.ModelProto, set[str]]:
    """A copy with unrelated random values in these weights, and those of them that it could be done for."""
    copy, generator, done = onnx.ModelProto(), np.random.default_rng(0), set()
    copy.CopyFrom(model)
    for name, tensor in _weights(copy):
        numeric = tensor.data_type in onnx.helper.get_all_tensor_dtypes() and tensor.data_type != tensor.STRING
        if name in names and numeric and min(tensor.dims) > 0 and math.prod(tensor.dims) < _MOST:
            dtype, shape = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
            values = generator.uniform(0.1, 1, shape) if is_float(dtype) else generator.integers(0, 2, shape)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(dtype), tensor.name))
            done.add(name)
    return copy, done


def _weights(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    stored = [(tensor.name, tensor) for tensor in model.graph.initializer]
    learnt: set[str] = set()
    version = opset(model)
    for node in all_nodes(model):
        stored += [(tensor.name, tensor) for body in subgraphs(node) for tensor in body.initializer]
        for item in node.attribute:
            name = node.output[0] if node.op_type == "Constant" and node.output else f"{node.name}.{item.name}"
            stored += [(name, tensor) for tensor in ([item.t] if item.HasField("t") else item.tensors)]
        known = is_standard(node) and onnx.defs.has(node.op_type, version)
        formals = onnx.defs.get_schema(node.op_type, version).inputs if known else []
        choices = [place for place, formal in enumerate(formals) if formal.differentiation_category == _CHOICE]
        learnt.update(name for place, name in enumerate(node.input) if place not in choices)
    for name, tensor in stored:
        count = math.prod(tensor.dims)
        if count > _FEW or (count > 1 and name in learnt and tensor.data_type not in _INDICES):
            yield name, tensor
