"""Checks that hold for every TensorRT. They run no native code, load no external weights and take linear time."""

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

MAX_ITEMS = 2**33
MAX_TRIPS = 2**31 - 2  # exporters write the largest INT32 or INT64 to mean "no limit"
MAX_DEPTH = 30
MAX_NODES = 2_000_000

Scope = collections.ChainMap[str, onnx.TensorProto | None]  # each known name, with its content if that is stored

_AGAIN = "export the model again, or undo the edit that caused this"


def check(source: Source) -> list[Finding]:
    """An error for each cycle, dangling name, endless loop, absurd shape, damaged tensor and unusable weight file."""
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
    """An error if the model nests too deeply, or grows too large with its functions written out, to be walked."""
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
            message = "a function calls itself, which ONNX forbids"
            return [error("onnx-invalid", message, where=f"function {names[0]}", evidence=_ring(names), help=_AGAIN)]
        for number in order:
            sizes[number] = min(sum(1 if other is None else 1 + sizes[other] for other in calls[number]), MAX_NODES + 1)
            depths[number] += max((1 + depths[other] for other in callees[number]), default=0)
    if max(depths) > MAX_DEPTH:
        return [error("model-too-large", f"bodies and functions nest more than {MAX_DEPTH} deep", help=_AGAIN)]
    if max(sizes) > MAX_NODES:
        message = f"the model has more than {MAX_NODES:,} nodes once its functions are written out"
        return [error("model-too-large", message, help="split the model, or export repeated steps as a Loop")]
    return []


def _depth(nodes: Iterable[onnx.NodeProto]) -> int:
    depth, level = 0, list(nodes)
    while level := [inner for node in level for body in subgraphs(node) for inner in body.node]:
        depth += 1
    return depth


def _ring(names: list[str]) -> str:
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
    homes = (source.path.parent.resolve(), source.path.resolve().parent)
    for file in files:
        if not any(file.resolve().is_relative_to(home) for home in homes):
            yield error(
                "external-data-unsafe",
                f"the weight file `{file.name}` is a link that leads out of the model's folder",
                where=str(file),
                evidence=f"it leads to {file.resolve()}",
                help="if you trust the model, replace the link with the file",
            )


def _graph(graph: onnx.GraphProto, outer: Scope, inside: str) -> Iterator[Finding]:
    scope = outer.new_child(dict.fromkeys(value.name for value in graph.input))
    for value in graph.input:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim if axis.dim_value > 0]
        yield from _absurd(shape, f"input `{value.name}`{inside}")
    scope.update(dict.fromkeys(tensor.values.name for tensor in graph.sparse_initializer))
    readers: dict[str, onnx.NodeProto] = {}
    for tensor in graph.initializer:
        scope[tensor.name] = tensor
        if any(_tensor(tensor, "")):
            readers = readers or {name: node for node in reversed(graph.node) for name in node.input}
            reader = f", read by {label(readers[tensor.name])}" if tensor.name in readers else ""
            yield from _tensor(tensor, f"initializer `{tensor.name}`{reader}{inside}")
    yield from _nodes(graph.node, [value.name for value in graph.output], scope, inside)


def _nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str], scope: Scope, inside: str) -> Iterator[Finding]:
    own = scope.maps[0]
    for node in nodes:
        for name in filter(None, node.output):
            if name in own:
                message = "a tensor is defined twice"
                yield error("onnx-invalid", message, where=label(node) + inside, evidence=f"`{name}`", help=_AGAIN)
            own[name] = None
        if node.op_type == "Constant" and node.output:
            own[node.output[0]] = initializers.of_constant(node)
        elif node.op_type == "Identity" and node.input and node.output:
            own[node.output[0]] = scope.get(node.input[0])
    for node in nodes:
        yield from _node(node, scope, inside)
    for name in outputs:
        if name not in scope:
            yield error("onnx-invalid", "no node makes this output", where=f"output `{name}`{inside}", help=_AGAIN)
    if cycle := topology.topological_order(topology.Topology(nodes).dependencies())[1]:
        yield error(
            "onnx-invalid",
            "the graph has a cycle: a node needs its own result",
            where=label(nodes[cycle[0]]) + inside,
            evidence=_ring([label(nodes[index]) for index in cycle]),
            help=_AGAIN,
        )


def _node(node: onnx.NodeProto, scope: Scope, inside: str) -> Iterator[Finding]:
    where = label(node) + inside
    for name in node.input:
        if name and name not in scope:
            message = "a node reads a tensor that nothing makes"
            yield error("onnx-invalid", message, where=where, evidence=f"`{name}`", help=_AGAIN)
    for attribute in node.attribute:
        if attribute.HasField("t"):
            yield from _tensor(attribute.t, where)
    for body, deeper in locations.bodies(node, inside):
        yield from _graph(body, scope, deeper)
    if not is_standard(node):
        return
    yield from _absurd(_requested_shape(node, scope), where)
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
        message = "a stored tensor has an axis of negative size"
        yield error("onnx-invalid", message, where=where, evidence=str(tuple(tensor.dims)), help=_AGAIN)
    elif absurd := _absurd(tensor.dims, where):
        yield from absurd
    elif evidence := initializers.misfit(tensor):
        advice = "export the model again; changing a tensor's `data_type` does not convert its bytes"
        message = "a stored tensor's data does not fit its shape and type"
        yield error("onnx-invalid", message, where=where, evidence=evidence, help=advice)


def _absurd(shape: Sequence[int], where: str) -> list[Finding]:
    if math.prod(map(float, shape)) <= MAX_ITEMS:
        return []
    message = f"a tensor has more than {MAX_ITEMS:,} items"
    advice = "check the size that the model was exported at; an axis of unknown size takes a name, not a large number"
    return [error("model-too-large", message, where=where, evidence=f"shape {tuple(shape[:16])}", help=advice)]


def _constant(node: onnx.NodeProto, index: int, scope: Mapping[str, onnx.TensorProto | None]) -> list[float]:
    """The values of an input, if they are stored, few and finite."""
    tensor = scope.get(node.input[index]) if index < len(node.input) else None
    array = None if tensor is None else initializers.values(tensor)
    return [] if array is None or not np.isfinite(array).all() else array.ravel().tolist()


def _requested_shape(node: onnx.NodeProto, scope: Scope) -> list[int]:
    """The least shape that a node's constants ask for."""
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
    own = {tensor.name: tensor for tensor in body.initializer}
    return name == body.input[1].name or _is_true(own[name] if name in own else scope.get(name))


def _is_true(tensor: onnx.TensorProto | None) -> bool:
    array = None if tensor is None else initializers.values(tensor)
    return array is not None and array.size == 1 and bool(array.all())
