"""Iterate over a model's nodes and tensors, including subgraphs of If, Loop and Scan and local functions."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """These nodes and all those in their subgraphs."""
    for node in nodes:
        yield node
        for subgraph in subgraphs(node):
            yield from nested(subgraph.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from nested(model.graph.node)
    for function in model.functions:
        yield from nested(function.node)


def standard_operators(model: onnx.ModelProto) -> set[str]:
    """The operators of the default ONNX domain that the model uses."""
    return {node.op_type for node in all_nodes(model) if is_standard(node)}


def operator_changes(before: onnx.ModelProto, after: onnx.ModelProto) -> list[tuple[str, int, int]]:
    """Each operator whose node count differs between two models, with both counts."""
    old, new = (collections.Counter(node.op_type for node in all_nodes(model)) for model in (before, after))
    return [(op, old[op], new[op]) for op in sorted(old | new) if old[op] != new[op]]


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every initializer, and every tensor in a node attribute."""
    yield from model.graph.initializer
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
        for subgraph in subgraphs(node):
            yield from subgraph.initializer


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors a node consumes: its inputs, and those that its subgraphs capture from outer scopes."""
    names = [name for name in node.input if name]
    for subgraph in subgraphs(node):
        local = {value.name for value in subgraph.input} | {tensor.name for tensor in subgraph.initializer}
        local.update(name for inner in subgraph.node for name in inner.output)
        used = [name for inner in subgraph.node for name in reads(inner)] + [value.name for value in subgraph.output]
        names += [name for name in used if name not in local]
    return names


def is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def opset(model: onnx.ModelProto) -> int:
    """The version of the standard operator set; 0 if the model imports none."""
    return max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)


def label(node: onnx.NodeProto) -> str:
    """How findings refer to a node. An unnamed node is identified by its first output."""
    if node.name or not node.output:
        return f"node `{node.name}` ({node.op_type})"
    return f"the {node.op_type} node that produces `{node.output[0]}`"


class Names:
    """Generates tensor and node names that are unique in the model."""

    def __init__(self, model: onnx.ModelProto, *, nodes: bool = True) -> None:
        self._taken = {value.name for value in model.graph.input} | {tensor.name for tensor in all_tensors(model)}
        self._counts: dict[str, int] = {}
        for node in all_nodes(model):
            self._taken.update((*node.input, *node.output, node.name if nodes else ""))

    def fresh(self, base: str) -> str:
        name = base
        while name in self._taken:
            self._counts[base] = self._counts.get(base, 1) + 1
            name = f"{base}_{self._counts[base]}"
        self._taken.add(name)
        return name
