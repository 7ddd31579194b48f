"""Finding and randomising weights, so that a minimal model can be published."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from trtkit.graph.tensors import is_float
from trtkit.graph.traversal import all_nodes, is_standard, opset, subgraphs

_MAX_SETTING_ITEMS = 16  # a longer list is not sizes, axes or scales
_MAX_ITEMS = 1 << 28
_INDEX_TYPES = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL)
_NON_DIFFERENTIABLE = onnx.defs.OpSchema.DifferentiationCategory.NonDifferentiable


def found_in(model: onnx.ModelProto) -> list[str]:
    """The names of all stored tensors, except scalars and short lists of sizes, axes or scales."""
    names = [name for name, _ in _weights(model)]
    graphs = [model.graph, *(body for node in all_nodes(model) for body in subgraphs(node))]
    names += [tensor.values.name for graph in graphs for tensor in graph.sparse_initializer]
    for node in all_nodes(model):  # as in tree ensembles and plugins
        lists = (
            item for item in node.attribute if len(item.floats) > _MAX_SETTING_ITEMS or item.HasField("sparse_tensor")
        )
        names += [f"{node.name or node.op_type}.{item.name}" for item in lists]
    return names


def randomise(model: onnx.ModelProto, names: Collection[str]) -> set[str]:
    """Overwrite these weights with random values, in place. Returns the names of those that could be replaced."""
    generator, done = np.random.default_rng(0), set()
    for name, tensor in _weights(model):
        numeric = tensor.data_type in onnx.helper.get_all_tensor_dtypes() and tensor.data_type != tensor.STRING
        if name in names and numeric and min(tensor.dims) > 0 and math.prod(tensor.dims) < _MAX_ITEMS:
            dtype, shape = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
            values = generator.uniform(0.1, 1, shape) if is_float(dtype) else generator.integers(0, 2, shape)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(dtype), tensor.name))
            done.add(name)
    return done


def strip_notes(model: onnx.ModelProto) -> None:
    """Remove the metadata and doc strings, which hold class names, paths and source lines."""
    parts: list[Any] = [model, model.graph, *all_nodes(model)]
    for part in parts:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")


def _weights(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    stored = [(tensor.name, tensor) for tensor in model.graph.initializer]
    trainable: set[str] = set()
    version = opset(model)
    for node in all_nodes(model):
        stored += [(tensor.name, tensor) for body in subgraphs(node) for tensor in body.initializer]
        for item in node.attribute:
            name = node.output[0] if node.op_type == "Constant" and node.output else f"{node.name}.{item.name}"
            stored += [(name, tensor) for tensor in ([item.t] if item.HasField("t") else item.tensors)]
        known = is_standard(node) and onnx.defs.has(node.op_type, version)
        formals = onnx.defs.get_schema(node.op_type, version).inputs if known else []
        settings = [
            index for index, formal in enumerate(formals) if formal.differentiation_category == _NON_DIFFERENTIABLE
        ]
        trainable.update(name for index, name in enumerate(node.input) if index not in settings)
    for name, tensor in stored:
        count = math.prod(tensor.dims)
        if count > _MAX_SETTING_ITEMS or (count > 1 and name in trainable and tensor.data_type not in _INDEX_TYPES):
            yield name, tensor
