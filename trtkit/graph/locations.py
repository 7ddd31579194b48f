"""Node locations as findings show them, including nodes in subgraphs and functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx

from trtkit.graph.topology import Topology
from trtkit.graph.traversal import label


def located_subgraphs(node: onnx.NodeProto, suffix: str) -> Iterator[tuple[onnx.GraphProto, str]]:
    """Each subgraph of a node, with the location suffix of the nodes in it. `suffix` is the node's own."""
    for attribute in node.attribute:
        for subgraph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield subgraph, f", in `{attribute.name}` of {label(node)}{suffix}"


def in_function(function: onnx.FunctionProto) -> str:
    return f", in function `{function.name}`"


def function_key(item: onnx.FunctionProto | onnx.NodeProto) -> tuple[str, str, str]:
    """The same for a function and for the nodes that call it."""
    return item.domain, item.op_type if isinstance(item, onnx.NodeProto) else item.name, item.overload


def located_nodes(model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, str]]:
    """Every node, with its location."""
    yield from _located(model.graph.node, "")
    for function in model.functions:
        yield from _located(function.node, in_function(function))


def within(node: onnx.NodeProto, model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, str]]:
    """A node of the main graph, then those in its subgraphs and in the functions that it calls."""
    unvisited = {function_key(function): function for function in model.functions}
    parts = [_located([node], "")]
    while parts:
        for inner, location in parts.pop():
            yield inner, location
            if function := unvisited.pop(function_key(inner), None):
                parts.append(_located(function.node, in_function(function)))


def _located(nodes: Iterable[onnx.NodeProto], suffix: str) -> Iterator[tuple[onnx.NodeProto, str]]:
    for node in nodes:
        yield node, label(node) + suffix
        for subgraph, inner_suffix in located_subgraphs(node, suffix):
            yield from _located(subgraph.node, inner_suffix)


def tensor_locations(model: onnx.ModelProto) -> dict[str, str]:
    """For each tensor, the location of its producer, or else of its first consumer."""
    pairs = list(located_nodes(model))
    topology = Topology(node for node, _ in pairs)
    # A node with subgraphs also consumes their inputs, but the inner node is the more useful location.
    consumers = {
        name: next((index for index in indices if name in topology.nodes[index].input), indices[0])
        for name, indices in topology.consumers.items()
    }
    return {name: pairs[index][1] for name, index in (consumers | topology.producers).items()}
