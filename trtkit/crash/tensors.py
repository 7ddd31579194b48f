"""The types, shapes and values of a model's intermediate tensors, computed only as far as an extraction needs them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from trtkit.crash import graph_jobs
from trtkit.crash.case import Case, Feeds, fixed_range, inputs, set_input_shapes
from trtkit.crash.session import Session
from trtkit.graph.shape_inference import static_shape, value_types
from trtkit.graph.tensors import Shape
from trtkit.graph.topology import Topology

_MAX_CRASHES = 8
_MAX_INFERENCE_BYTES = 1024  # shape inference reads no constant that is larger


class TensorInfo:
    """The tensors at one size of the inputs: by shape inference, and by ONNX Runtime where that is not enough.

    ONNX Runtime gets only the nodes that lead to the tensors in question, so a bad node further on does not stop it.
    """

    def __init__(self, session: Session, case: Case, topology: Topology, sizes: dict[str, Shape]) -> None:
        self._session, self._topology, self._model = session, topology, case.model
        fits = case.feeds is not None and all(case.feeds[name].shape == size for name, size in sizes.items())
        profiles = [{name: fixed_range(size) for name, size in sizes.items()}]
        self._case = replace(case, profiles=profiles, feeds=case.feeds if fits else None)
        self._stored = {tensor.name: tensor for tensor in case.model.graph.initializer}
        self._static = set_input_shapes(self._without_large_weights(), sizes)
        self.types = self._infer_types(self._static)
        self.values: Feeds = {}
        self._unresolvable: set[str] = set()

    def shape(self, name: str) -> Shape | None:
        kind = self.types.get(name)
        return static_shape(kind) if kind is not None and kind.tensor_type.elem_type else None

    def resolve(self, shapes: Collection[str], values: Collection[str]) -> None:
        """Compute the missing shapes and values of these tensors, where possible."""
        wanted = {name for name in shapes if self.shape(name) is None} | (set(values) - self.values.keys())
        wanted -= self._unresolvable
        if wanted and not self._observe(wanted, values):
            # One ancestor that cannot run fails the whole run, so the first few tensors are retried one by one.
            alone = sorted(wanted, key=lambda name: self._topology.producers[name])[:3] if len(wanted) > 1 else []
            self._unresolvable |= wanted - {name for name in alone if self._observe({name}, values)}

    def fold(self, names: Collection[str]) -> None:
        """Compute the values of constant tensors, which needs no ONNX Runtime."""
        if names and (values := self._session.call(graph_jobs.constant_values, self._static, set(names))):
            self.values |= values
            self.types |= {name: _type(value.dtype, value.shape) for name, value in values.items()}

    def _observe(self, names: set[str], keep_values: Collection[str]) -> bool:
        chosen = sorted(self._topology.ancestors(names))
        made = {
            name for index in chosen for name in self._topology.nodes[index].output if name in self._topology.consumers
        }
        names = names | {name for name in made if self.shape(name) is None or len(self.shape(name) or ()) < 2}
        used = {name for index in chosen for name in self._topology.reads[index]}
        part = empty_like(self._model)
        part.functions.extend(self._model.functions)
        part.graph.node.extend(self._topology.nodes[index] for index in chosen)
        part.graph.initializer.extend(tensor for name, tensor in self._stored.items() if name in used)
        part.graph.input.extend(value for value in inputs(self._model) if value.name in used)
        part.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names))
        feeds = self._case.with_model(part).sample()
        found = None if feeds is None else self._session.call(graph_jobs.observe, part, feeds, set(keep_values))
        for name, (dtype, shape, value) in (found or {}).items():
            self.types[name] = _type(dtype, shape)
            if value is not None:
                self.values[name] = np.asarray(value)
        return found is not None

    def _without_large_weights(self) -> onnx.ModelProto:
        """The model with inputs in place of its large weights, which is all that inference needs."""
        model, graph = empty_like(self._model), self._model.graph
        model.functions.extend(self._model.functions)
        model.graph.node.extend(graph.node)
        model.graph.input.extend(inputs(self._model))
        model.graph.output.extend(graph.output)
        model.graph.value_info.extend(graph.value_info)
        for tensor in graph.initializer:
            if tensor.ByteSize() > _MAX_INFERENCE_BYTES:
                model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            else:
                model.graph.initializer.append(tensor)
        return model

    def _infer_types(self, model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
        types = self._session.call(value_types, model)
        skipped: list[int] = []
        while types is None and len(skipped) < _MAX_CRASHES:
            outcome = self._session.outcome(graph_jobs.types_by_node, model, skipped)
            types = outcome.value
            if not outcome.detail.isdecimal():
                break
            skipped.append(int(outcome.detail))
        graph = model.graph
        return types or {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}


def _type(dtype: np.dtype[Any], shape: Shape) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(dtype), shape)


def empty_like(model: onnx.ModelProto) -> onnx.ModelProto:
    """An empty model of the same versions, without the metadata, which can hold paths and class names."""
    graph = onnx.GraphProto(name="minimal")
    return onnx.ModelProto(ir_version=max(model.ir_version, 4), opset_import=model.opset_import, graph=graph)
