"""How findings say where a node is, inside bodies and functions too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx

from trtkit.graph.topology import Topology
from trtkit.graph.traversal import label


def bodies(node: onnx.NodeProto, inside: str) -> Iterator[tuple[onnx.GraphProto, str]]:
    """Each body of a node, with the words that follow the label of a node in it. `inside` is the node's own."""
    for attribute in node.attribute:
        for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield body, f", in `{attribute.name}` of {label(node)}{inside}"


def in_function(function: onnx.FunctionProto) -> str:
    return f", in function `{function.name}`"


def function_key(item: onnx.FunctionProto | onnx.NodeProto) -> tuple[str, str, str]:
    """The same for a function and for the nodes that call it."""
    return item.domain, item.op_type if isinstance(item, onnx.NodeProto) else item.name, item.overload


def placed(model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, str]]:
    """Every node, with its place."""
    yield from _placed(model.graph.node, "")
    for function in model.functions:
        yield from _placed(function.node, in_function(function))


def within(node: onnx.NodeProto, model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, str]]:
    """A node of the main graph, then those in its bodies and in the functions that it leads to."""
    unvisited = {function_key(function): function for function in model.functions}
    parts = [_placed([node], "")]
    while parts:
        for inner, place in parts.pop():
            yield inner, place
            if function := unvisited.pop(function_key(inner), None):
                parts.append(_placed(function.node, in_function(function)))


def _placed(nodes: Iterable[onnx.NodeProto], inside: str) -> Iterator[tuple[onnx.NodeProto, str]]:
    for node in nodes:
        yield node, label(node) + inside
        for body, deeper in bodies(node, inside):
            yield from _placed(body.node, deeper)


def tensor_users(model: onnx.ModelProto) -> dict[str, str]:
    """For each tensor, the place of the node that makes it, or else of the first that reads it."""
    pairs = list(placed(model))
    topology = Topology(node for node, _ in pairs)
    # A node with bodies consumes what they read too, but the inner node is the one to name.
    readers = {
        name: next((index for index in indices if name in topology.nodes[index].input), indices[0])
        for name, indices in topology.consumers.items()
    }
    return {name: pairs[index][1] for name, index in (readers | topology.producers).items()}
