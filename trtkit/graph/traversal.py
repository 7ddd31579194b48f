"""Visiting everything in a model, the bodies of If, Loop and Scan and local functions included."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """These nodes and all those inside them."""
    for node in nodes:
        yield node
        for body in subgraphs(node):
            yield from nested(body.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from nested(model.graph.node)
    for function in model.functions:
        yield from nested(function.node)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every stored tensor: initializers and those in attributes."""
    yield from model.graph.initializer
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
        for body in subgraphs(node):
            yield from body.initializer


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors a node needs: its inputs, and those that its bodies take from outside."""
    names = [name for name in node.input if name]
    for body in subgraphs(node):
        own = {value.name for value in body.input} | {tensor.name for tensor in body.initializer}
        own.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in reads(inner)] + [value.name for value in body.output]
        names += [name for name in used if name not in own]
    return names


def is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def opset(model: onnx.ModelProto) -> int:
    """The version of the standard operator set; 0 if the model names none."""
    return max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)


def label(node: onnx.NodeProto) -> str:
    """How findings refer to a node. One with no name goes by its first output."""
    if node.name or not node.output:
        return f"node `{node.name}` ({node.op_type})"
    return f"the {node.op_type} node that makes `{node.output[0]}`"


class Names:
    """Hands out tensor and node names that nothing in the model has yet."""

    def __init__(self, model: onnx.ModelProto, *, nodes: bool = True) -> None:
        self._taken = {value.name for value in model.graph.input} | {tensor.name for tensor in all_tensors(model)}
        self._counts: dict[str, int] = {}
        for node in all_nodes(model):
            self._taken.update((*node.input, *node.output, node.name if nodes else ""))

    def fresh(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._counts[wish] = self._counts.get(wish, 1) + 1
            name = f"{wish}_{self._counts[wish]}"
        self._taken.add(name)
        return name
