"""Structural checks, independent of the TensorRT version. They run no native code and load no external data."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import onnx

from trtkit.findings import Finding, TrtkitError, error
from trtkit.graph import initializers, locations, topology
from trtkit.graph.source import Source
from trtkit.graph.traversal import is_standard, label, nested, subgraphs

MAX_ELEMENTS = 2**33
MAX_TRIPS = 2**31 - 2  # exporters write the largest INT32 or INT64 to mean "no limit"
MAX_DEPTH = 30
MAX_NODES = 2_000_000

Scope = collections.ChainMap[str, onnx.TensorProto | None]  # each known name, with its value if it is a constant

EXPORT_AGAIN = "export the model again, or undo the edit that caused this"


def invalid(message: str, where: str, evidence: str = "") -> Finding:
    return error("onnx-invalid", message, where=where, evidence=evidence, help=EXPORT_AGAIN)


def check(source: Source) -> list[Finding]:
    """An error for each cycle, undefined tensor, endless loop, oversized or corrupt tensor and bad weight file."""
    model = source.proto
    if findings := extent(model):
        return findings
    findings += _weight_files(source)
    findings += _graph(model.graph, collections.ChainMap(), "")
    for function in model.functions:
        scope: Scope = collections.ChainMap(dict.fromkeys(function.input))
        findings += _nodes(function.node, function.output, scope, locations.in_function(function))
    return findings


def extent(model: onnx.ModelProto) -> list[Finding]:
    """An error if the model is too deeply nested, or too large with its functions inlined, to be traversed."""
    owners = [*model.functions, model.graph]
    numbers = {locations.function_key(function): number for number, function in enumerate(model.functions)}
    depths = [_depth(owner.node) for owner in owners]
    sizes = [0] * len(owners)
    if max(depths) <= MAX_DEPTH:
        calls = [[numbers.get(locations.function_key(node)) for node in nested(owner.node)] for owner in owners]
        callees = [{number for number in called if number is not None} for called in calls]
        order, cycle = topology.topological_order(callees)
        if cycle:
            names = [f"`{owners[number].name}`" for number in cycle]
            return [invalid("a function calls itself, which ONNX forbids", f"function {names[0]}", _cycle_text(names))]
        for number in order:
            sizes[number] = min(sum(1 if other is None else 1 + sizes[other] for other in calls[number]), MAX_NODES + 1)
            depths[number] += max((1 + depths[other] for other in callees[number]), default=0)
    if max(depths) > MAX_DEPTH:
        return [error("model-too-large", f"subgraphs and functions nest more than {MAX_DEPTH} deep", help=EXPORT_AGAIN)]
    if max(sizes) > MAX_NODES:
        message = f"the model has more than {MAX_NODES:,} nodes once its functions are inlined"
        return [error("model-too-large", message, help="split the model, or export repeated steps as a Loop")]
    return []


def _depth(nodes: Iterable[onnx.NodeProto]) -> int:
    depth, level = 0, list(nodes)
    while level := [inner for node in level for subgraph in subgraphs(node) for inner in subgraph.node]:
        depth += 1
    return depth


def _cycle_text(names: list[str]) -> str:
    shown = names if len(names) <= 6 else [*names[:5], f"{len(names) - 5:,} more"]
    return " needs ".join([*shown, names[0]])


def _weight_files(source: Source) -> Iterator[Finding]:
    try:
        files = source.files[1:]
    except TrtkitError as problem:
        yield from problem.report
        return
    if not source.path:
        return
    # A download cache links the model and its weights into one other folder, so that folder counts too.
    folders = (source.path.parent.resolve(), source.path.resolve().parent)
    for file in files:
        if not any(file.resolve().is_relative_to(folder) for folder in folders):
            yield error(
                "external-data-unsafe",
                f"the weight file `{file.name}` is a symbolic link that points outside the model's folder",
                where=str(file),
                evidence=f"it points to {file.resolve()}",
                help="if you trust the model, replace the link with the file",
            )


def _graph(graph: onnx.GraphProto, outer: Scope, suffix: str) -> Iterator[Finding]:
    scope = outer.new_child(dict.fromkeys(value.name for value in graph.input))
    for value in graph.input:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim if axis.dim_value > 0]
        yield from _oversized(shape, f"input `{value.name}`{suffix}")
    scope.update(dict.fromkeys(tensor.values.name for tensor in graph.sparse_initializer))
    consumers: dict[str, onnx.NodeProto] = {}
    for tensor in graph.initializer:
        scope[tensor.name] = tensor
        if any(_tensor(tensor, "")):
            consumers = consumers or {name: node for node in reversed(graph.node) for name in node.input}
            consumer = f", consumed by {label(consumers[tensor.name])}" if tensor.name in consumers else ""
            yield from _tensor(tensor, f"initializer `{tensor.name}`{consumer}{suffix}")
    yield from _nodes(graph.node, [value.name for value in graph.output], scope, suffix)


def _nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str], scope: Scope, suffix: str) -> Iterator[Finding]:
    local = scope.maps[0]
    for node in nodes:
        for name in filter(None, node.output):
            if name in local:
                yield invalid("a tensor is defined twice", label(node) + suffix, f"`{name}`")
            local[name] = None
        if node.op_type == "Constant" and node.output:
            local[node.output[0]] = initializers.of_constant(node)
        elif node.op_type == "Identity" and node.input and node.output:
            local[node.output[0]] = scope.get(node.input[0])
    for node in nodes:
        yield from _node(node, scope, suffix)
    for name in outputs:
        if name not in scope:
            yield invalid("no node produces this output", f"output `{name}`{suffix}")
    _, cycle = topology.topological_order(topology.Topology(nodes).dependencies())
    if cycle:
        labels = [label(nodes[index]) for index in cycle]
        yield invalid(
            "the graph has a cycle: a node depends on its own output", labels[0] + suffix, _cycle_text(labels)
        )


def _node(node: onnx.NodeProto, scope: Scope, suffix: str) -> Iterator[Finding]:
    where = label(node) + suffix
    for name in node.input:
        if name and name not in scope:
            yield invalid("a node consumes a tensor that nothing produces", where, f"`{name}`")
    for attribute in node.attribute:
        if attribute.HasField("t"):
            yield from _tensor(attribute.t, where)
    for subgraph, inner_suffix in locations.located_subgraphs(node, suffix):
        yield from _graph(subgraph, scope, inner_suffix)
    if not is_standard(node):
        return
    yield from _oversized(_requested_shape(node, scope), where)
    if node.op_type == "Loop" and _never_ends(node, scope):
        yield error(
            "endless-loop",
            "this Loop never ends",
            where=where,
            evidence=f"its condition is always true, and it has no trip count of {MAX_TRIPS:,} or less",
            help="give the loop a trip count, or a condition that its body changes",
        )


def _tensor(tensor: onnx.TensorProto, where: str) -> Iterator[Finding]:
    if min(tensor.dims, default=0) < 0:
        yield invalid("a constant tensor has an axis of negative size", where, str(tuple(tensor.dims)))
    elif oversized := _oversized(tensor.dims, where):
        yield from oversized
    elif evidence := initializers.size_mismatch(tensor):
        advice = "export the model again; changing a tensor's `data_type` does not convert its bytes"
        message = "a constant tensor's data does not match its shape and type"
        yield error("onnx-invalid", message, where=where, evidence=evidence, help=advice)


def _oversized(shape: Sequence[int], where: str) -> list[Finding]:
    if math.prod(map(float, shape)) <= MAX_ELEMENTS:
        return []
    message = f"a tensor has more than {MAX_ELEMENTS:,} elements"
    advice = "check the size that the model was exported at; an axis of unknown size takes a name, not a large number"
    return [error("model-too-large", message, where=where, evidence=f"shape {tuple(shape[:16])}", help=advice)]


def _constant(node: onnx.NodeProto, index: int, scope: Mapping[str, onnx.TensorProto | None]) -> list[float]:
    """The values of an input, if it is a small, finite constant."""
    array = initializers.values(scope.get(node.input[index])) if index < len(node.input) else None
    return [] if array is None or not np.isfinite(array).all() else array.ravel().tolist()


def _requested_shape(node: onnx.NodeProto, scope: Scope) -> list[int]:
    """A lower bound on the output shape that a node's constant inputs request."""
    position = {"ConstantOfShape": 0, "Expand": 1, "Tile": 1, "Reshape": 1, "Resize": 3}.get(node.op_type)
    if position is not None:
        return [int(size) for size in _constant(node, position, scope) if size > 0]
    if node.op_type == "Range":
        start, limit, step = ((_constant(node, index, scope) or [math.nan])[0] for index in range(3))
        count = (limit - start) / step if step else math.nan
        return [int(min(count, 2**63))] if count > 0 else []
    if node.op_type in ("RandomNormal", "RandomUniform"):
        return [size for attribute in node.attribute if attribute.name == "shape" for size in attribute.ints]
    return []


def _never_ends(node: onnx.NodeProto, scope: Scope) -> bool:
    body = next(subgraphs(node), None)
    if body is None or len(body.input) < 2 or not body.output:
        return False
    counted, conditional = (index < len(node.input) and bool(node.input[index]) for index in (0, 1))
    if counted and max(_constant(node, 0, scope), default=0) <= MAX_TRIPS:
        return False
    if not conditional:
        return True
    if _constant(node, 1, scope) != [True]:
        return False
    name = body.output[0].name
    for inner in reversed(body.node):
        if name in inner.output and inner.op_type in ("Identity", "Cast") and inner.input:
            name = inner.input[0]
        elif name in inner.output:
            return inner.op_type == "Constant" and _is_true(initializers.of_constant(inner))
    local = {tensor.name: tensor for tensor in body.initializer}
    return name == body.input[1].name or _is_true(local[name] if name in local else scope.get(name))


def _is_true(tensor: onnx.TensorProto | None) -> bool:
    array = initializers.values(tensor)
    return array is not None and array.size == 1 and bool(array.all())
