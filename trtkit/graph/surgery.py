"""Small in-place changes to a graph of one's own, which edits are built from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtkit.graph import topology
from trtkit.graph.traversal import Names, nested, opset, reads, subgraphs


def set_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    """`nodes` may include the graph's own."""
    replacement = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(replacement.node)


def keep_only(items: MutableSequence[Any], wanted: Callable[[Any], bool]) -> None:
    for index in reversed(range(len(items))):
        if not wanted(items[index]):
            del items[index]


def sort(graph: onnx.GraphProto) -> bool:
    """Put each node after those that it reads from. Returns whether any had to move."""
    needs = topology.Topology(graph.node).dependencies()
    if all(other < index for index, own in enumerate(needs) for other in own):
        return False
    set_nodes(graph, [graph.node[index] for index in topology.topological_order(needs)[0]])
    return True


def prune(graph: onnx.GraphProto) -> int:
    """Drop the nodes and weights that no output needs. Returns how many nodes went."""
    sort(graph)
    needed, kept = {value.name for value in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(reads(node))
            kept.append(node)
    dropped, stored = len(graph.node) - len(kept), {tensor.name for tensor in graph.initializer}
    set_nodes(graph, reversed(kept))
    keep_only(graph.initializer, lambda tensor: tensor.name in needed)
    keep_only(graph.input, lambda value: value.name in needed or value.name not in stored)
    keep_only(graph.value_info, lambda value: value.name in needed)
    return dropped


def graphs(model: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    """The main graph and every body in it, innermost first."""
    yield from reversed([body for node in nested(model.graph.node) for body in subgraphs(node)])
    yield model.graph


def rename_everywhere(model: onnx.ModelProto, names: Mapping[str, str]) -> None:
    for graph in graphs(model):
        for item in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            item.name = names.get(item.name, item.name)
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def set_property(model: onnx.ModelProto, key: str, value: str) -> None:
    keep_only(model.metadata_props, lambda entry: entry.key != key)
    model.metadata_props.add(key=key, value=value)


class Writer:
    """Writes new nodes for a model, in the forms that its opset asks for. They collect in `nodes`."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, self.names, self.opset = model, Names(model), opset(model)
        model.ir_version = max(model.ir_version, 4)  # before 4, each initializer had to be an input too
        self.nodes: list[onnx.NodeProto] = []
        self.prefix = "trtkit"

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        tensor = numpy_helper.from_array(np.asarray(value, dtype), self.names.fresh(f"{self.prefix}/constant"))
        self._model.graph.initializer.append(tensor)
        return str(tensor.name)

    def many(self, op_type: str, count: int, *inputs: str, **settings: Any) -> list[str]:
        name = self.names.fresh(f"{self.prefix}/{op_type}")
        outputs = [self.names.fresh(f"{name}_output") for _ in range(count)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, name, **settings))
        return outputs

    def __call__(self, op_type: str, *inputs: str, **settings: Any) -> str:
        return self.many(op_type, 1, *inputs, **settings)[0]

    def over(self, op_type: str, data: str, axes: Iterable[int], **settings: Any) -> str:
        """An operator whose `axes` moved from an attribute to an input at some opset."""
        if any(formal.name == "axes" for formal in onnx.defs.get_schema(op_type, self.opset).inputs):
            return self(op_type, data, self.constant(list(axes)), **settings)
        return self(op_type, data, axes=list(axes), **settings)

    def slice(self, data: str, axis: int, start: int, end: int) -> str:
        return self("Slice", data, *(self.constant([number]) for number in (start, end, axis)))

    def finish(self, made: str, name: str) -> None:
        """Give the tensor `made` the name that the rest of the graph knows it by."""
        if self.nodes and list(self.nodes[-1].output) == [made]:
            self.nodes[-1].output[0] = name
        else:
            self.nodes.append(helper.make_node("Identity", [made], [name], self.names.fresh(f"{self.prefix}/Identity")))

    def take(self) -> list[onnx.NodeProto]:
        nodes, self.nodes = self.nodes, []
        return nodes
