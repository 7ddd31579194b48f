"""Rewrite a graph to compute in FP16, keeping its FP32 inputs and outputs.

FP16 starts at the float inputs and at each convolution or matrix product, and flows on from there. Arithmetic on
shapes and indices therefore stays FP32, as do control-flow bodies and operators that have no FP16 form.
Shape inference can crash on a malformed model, so call this in a child process.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from trtkit.graph.shape_inference import constants, element_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import attributes, keep_only, set_nodes
from trtkit.graph.traversal import Names, is_standard, opset, reads, subgraphs

LARGEST = float(np.finfo(np.float16).max)
SMALLEST = float(np.finfo(np.float16).tiny)

_STARTERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN", "Attention"}
_NEVER = {"QuantizeLinear", "DequantizeLinear", "Range", "NonMaxSuppression"}


def convert(source: Source, keep: Collection[str] = ()) -> tuple[onnx.ModelProto, int]:
    """The FP16 model and the number of nodes converted. Nodes that make a tensor in `keep` stay FP32."""
    converter = _Converter(source.copy(), element_types(source.proto), set(keep))
    return converter.run()


class _Converter:
    def __init__(self, model: onnx.ModelProto, types: dict[str, int], keep: set[str]) -> None:
        self.model, self.types, self.keep = model, types, keep
        self.names, self.opset = Names(model), opset(model)
        self.constants = constants(model.graph)
        self.flowing = {value.name for value in model.graph.input if value.name not in self.constants}
        self.dequantized = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
        self.halves: dict[str, str] = {}
        self.only_half: set[str] = set()
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def run(self) -> tuple[onnx.ModelProto, int]:
        graph, converted = self.model.graph, 0
        for original in graph.node:
            node = onnx.NodeProto()
            node.CopyFrom(original)
            inputs, outputs = self._positions(node)
            for position in inputs:
                node.input[position] = self._half(node.input[position])
            for name in reads(node):
                self._restore(name)
            for position in outputs:
                name = node.output[position]
                node.output[position] = self.halves[name] = self.names.fresh(f"{name}_fp16")
                self.only_half.add(name)
                self.flowing.add(name)
            converted += bool(outputs)
            self.nodes.append(node)
        for value in graph.output:
            self._restore(value.name)
        self._replace_content()
        return self.model, converted

    def _positions(self, node: onnx.NodeProto) -> tuple[list[int], list[int]]:
        """Which of the node's inputs and outputs become FP16: none if it stays as it is."""
        floats = [name for name in node.input if self.types.get(name) == TensorProto.FLOAT]
        if (
            not is_standard(node)
            or node.op_type in _NEVER
            or not onnx.defs.has(node.op_type, self.opset)
            or any(subgraphs(node))
            or (node.op_type.startswith("Scatter") and attributes(node).get("reduction", "none") != "none")
            or not (node.op_type in _STARTERS or self.flowing.intersection(floats))
            or self.keep.intersection(node.output)
            or self.dequantized.intersection(floats)  # a cast here would stop TensorRT from fusing an INT8 layer
            or not all(self.types.get(name) for name in (*node.input, *node.output) if name)
        ):
            return [], []
        schema = onnx.defs.get_schema(node.op_type, self.opset)
        allowed = {
            rule.type_param_str for rule in schema.type_constraints if "tensor(float16)" in rule.allowed_type_strs
        }
        if node.op_type == "Resize":
            allowed.discard("T2")  # the region of interest
        inputs = self._typed(node.input, schema.inputs, allowed)
        outputs = self._typed(node.output, schema.outputs, set(inputs.values()))
        if node.op_type == "CastLike" or not all(self._fits(node.input[position]) for position in inputs):
            return [], []
        return list(inputs), list(outputs)

    def _typed(
        self, names: Sequence[str], formals: Sequence[onnx.defs.OpSchema.FormalParameter], allowed: set[str]
    ) -> dict[int, str]:
        """The FP32 tensors among `names` whose type parameter is in `allowed`, by position."""
        found = {}
        for position, name in enumerate(names if formals else ()):
            parameter = formals[min(position, len(formals) - 1)].type_str
            if self.types.get(name) == TensorProto.FLOAT and parameter in allowed:
                found[position] = parameter
        return found

    def _fits(self, name: str) -> bool:
        if name not in self.constants:
            return True
        values = np.abs(numpy_helper.to_array(self.constants[name]))
        largest = float(values[np.isfinite(values)].max(initial=0))
        return largest <= LARGEST and not (values.size == 1 and 0 < largest < SMALLEST / 16)

    def _half(self, name: str) -> str:
        if name not in self.halves:
            half = self.halves[name] = self.names.fresh(f"{name}_fp16")
            if name in self.constants:
                values = numpy_helper.to_array(self.constants[name]).astype(np.float16)
                self.weights.append(numpy_helper.from_array(values, half))
            else:
                self._cast(name, half, TensorProto.FLOAT16)
        return self.halves[name]

    def _restore(self, name: str) -> None:
        if name in self.only_half:
            self.only_half.remove(name)
            self._cast(self.halves[name], name, TensorProto.FLOAT)

    def _cast(self, source: str, target: str, to: int) -> None:
        self.nodes.append(helper.make_node("Cast", [source], [target], self.names.fresh(f"{target}_cast"), to=to))

    def _replace_content(self) -> None:
        graph = self.model.graph
        used = {name for node in self.nodes for name in reads(node)} | {value.name for value in graph.output}
        unused = {name for name in self.constants if name in self.halves and name not in used}
        set_nodes(graph, (node for node in self.nodes if not unused.intersection(node.output)))
        for items in (graph.initializer, graph.input, graph.value_info):
            keep_only(items, lambda item: item.name not in unused and item.name not in self.only_half)
        graph.initializer.extend(self.weights)
        self.model.ir_version = max(self.model.ir_version, 4)  # before 4, each initializer had to be an input too


def float_tensors(model: onnx.ModelProto) -> dict[str, bool]:
    """For each FP32 or FP16 tensor, whether it is FP16."""
    kinds = (TensorProto.FLOAT, TensorProto.FLOAT16)
    return {name: kind == TensorProto.FLOAT16 for name, kind in element_types(model).items() if kind in kinds}
