"""Writing operators that a TensorRT lacks as simpler ones that it has."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from trtkit.findings import note
from trtkit.graph.edits.draft import Draft
from trtkit.graph.shape_inference import constants, extents
from trtkit.graph.source import Source
from trtkit.graph.surgery import Writer, attributes, graphs, set_nodes
from trtkit.graph.tensors import Shape
from trtkit.graph.traversal import is_standard, label, subgraphs

_DEEPEST = 4  # an operator's definition may use others that need rewriting too


@dataclass
class _Site:
    """A node to rewrite, with the type and shape of its first input."""

    node: onnx.NodeProto
    write: Writer
    types: dict[str, onnx.TypeProto]

    def __post_init__(self) -> None:
        self.x, self.settings = self.node.input[0], attributes(self.node)
        self.shape: Shape | None = extents(self.types.get(self.x))
        self.kind = self.types[self.x].tensor_type.elem_type

    def number(self, value: float) -> str:
        return self.write.constant(value, onnx.helper.tensor_dtype_to_np_dtype(self.kind))

    def optional(self, position: int) -> str:
        return self.node.input[position] if position < len(self.node.input) else ""

    def normalised(self, x: str, axes: range, *, centre: bool = True) -> str:
        """In FP32 whatever the type, as ONNX defines it: the squares would overflow FP16."""
        write, narrow = self.write, self.kind in (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
        x = write("Cast", x, to=onnx.TensorProto.FLOAT) if narrow else x
        x = write("Sub", x, write.over("ReduceMean", x, axes)) if centre else x
        epsilon = write.constant(
            self.settings.get("epsilon", 1e-5), np.float64 if self.kind == onnx.TensorProto.DOUBLE else np.float32
        )
        x = write("Div", x, write("Sqrt", write("Add", write.over("ReduceMean", write("Mul", x, x), axes), epsilon)))
        return write("Cast", x, to=self.kind) if narrow else x

    def scaled(self, x: str, shape: list[int] | None = None) -> str:
        for op_type, name in (("Mul", self.optional(1)), ("Add", self.optional(2))):
            if name:
                x = self.write(op_type, x, self.write("Reshape", name, self.write.constant(shape)) if shape else name)
        return x


def _layer_norm(site: _Site) -> str | None:
    axis = site.settings.get("axis", -1)
    if any(site.node.output[1:]) or (axis >= 0 and site.shape is None):
        return None
    axes = range(axis if axis < 0 else axis - len(site.shape or ()), 0)
    return site.scaled(site.normalised(site.x, axes, centre=site.node.op_type == "LayerNormalization"))


def _group_norm(site: _Site) -> str | None:
    if site.shape is None:
        return None
    write, groups = site.write, site.settings["num_groups"]
    y = site.normalised(write("Reshape", site.x, write.constant([0, groups, -1])), range(2, 3))
    if write.opset < 21:  # until then, scale and bias were for each group
        return write("Reshape", site.scaled(y, [-1, 1]), write("Shape", site.x))
    return site.scaled(write("Reshape", y, write("Shape", site.x)), [-1] + [1] * (len(site.shape) - 2))


def _instance_norm(site: _Site) -> str | None:
    if site.shape is None:
        return None
    return site.scaled(site.normalised(site.x, range(2, len(site.shape))), [-1] + [1] * (len(site.shape) - 2))


def _gelu(site: _Site) -> str:
    write, x = site.write, site.x
    if site.settings.get("approximate") == "tanh":
        cubic = write("Mul", x, write("Add", site.number(1), write("Mul", site.number(0.044715), write("Mul", x, x))))
        curve = write("Tanh", write("Mul", cubic, site.number(math.sqrt(2 / math.pi))))
    else:
        curve = write("Erf", write("Div", x, site.number(math.sqrt(2))))
    return write("Mul", write("Mul", x, site.number(0.5)), write("Add", curve, site.number(1)))


def _cast_like(site: _Site) -> str | None:
    other = site.types.get(site.node.input[1])
    return site.write("Cast", site.x, to=other.tensor_type.elem_type) if other and other.tensor_type.elem_type else None


def _is_inf(site: _Site) -> str | None:
    if site.kind not in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
        return None
    largest = float(np.finfo(onnx.helper.tensor_dtype_to_np_dtype(site.kind)).max)
    sides = (("detect_positive", "Greater", largest), ("detect_negative", "Less", -largest))
    tests = [site.write(op, site.x, site.number(limit)) for name, op, limit in sides if site.settings.get(name, 1)]
    return site.write("Or", *tests) if len(tests) == 2 else next(iter(tests), None)


_REWRITES: dict[str, Callable[[_Site], str | None]] = {
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _layer_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "Gelu": _gelu,
    "CastLike": _cast_like,
    "IsInf": _is_inf,
    "Mish": lambda site: site.write("Mul", site.x, site.write("Tanh", site.write("Softplus", site.x))),
    "HardSwish": lambda site: site.write("Mul", site.x, site.write("HardSigmoid", site.x, alpha=1 / 6, beta=0.5)),
}


def rewrite(source: Source, operators: Collection[str]) -> Draft:
    model, changes = source.copy(), []
    if model.functions:
        changes.append(f"inlined {len(model.functions)} local functions")
        model = onnx.inliner.inline_local_functions(model)
    write = Writer(model)
    done: collections.Counter[str] = collections.Counter()
    for _ in range(_DEEPEST):
        before, types = done.total(), _all_types(model)
        for graph in graphs(model):
            if any(node.op_type in operators for node in graph.node):
                set_nodes(graph, [new for node in graph.node for new in _expand(node, operators, write, types, done)])
        if done.total() == before:
            break
    changes += [f"rewrote {count} {kind} as simpler operators" for kind, count in done.items()]
    left = {node.op_type: node for graph in graphs(model) for node in graph.node if node.op_type in operators}
    findings = [
        note("edit-incomplete", f"there is no rewrite for {kind}", where=label(node)) for kind, node in left.items()
    ]
    return Draft(model, changes, findings=findings)


def _all_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    types: dict[str, onnx.TypeProto] = {}
    for graph in graphs(onnx.shape_inference.infer_shapes(model, data_prop=True)):
        types |= {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}
        types |= {name: onnx.helper.make_tensor_type_proto(t.data_type, t.dims) for name, t in constants(graph).items()}
    return types


def _expand(
    node: onnx.NodeProto,
    operators: Collection[str],
    write: Writer,
    types: dict[str, onnx.TypeProto],
    done: collections.Counter[str],
) -> list[onnx.NodeProto]:
    first = types.get(node.input[0]) if node.input else None
    if node.op_type not in operators or not is_standard(node) or not (first and first.tensor_type.elem_type):
        return [node]
    write.prefix = node.name or node.output[0]
    if made := _REWRITES.get(node.op_type, lambda site: None)(_Site(node, write, types)):
        write.finish(made, node.output[0])
    else:
        _write_definition(node, write, types)
    nodes = write.take()
    done[node.op_type] += bool(nodes)
    done += collections.Counter()  # drops the kinds that stand at zero
    return nodes or [node]


def _write_definition(node: onnx.NodeProto, write: Writer, types: dict[str, onnx.TypeProto]) -> None:
    """Many operators are defined by ONNX as a function of others: write that out."""
    if not onnx.defs.has(node.op_type, write.opset):
        return
    schema: Any = onnx.defs.get_schema(node.op_type, write.opset)
    if versions := [number for number in schema.context_dependent_function_opset_versions if number <= write.opset]:
        kinds = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
        content = schema.get_context_dependent_function_with_opset_version(
            max(versions), node.SerializeToString(), kinds
        )
    elif versions := [number for number in schema.function_opset_versions if number <= write.opset]:
        content = schema.get_function_with_opset_version(max(versions))
    else:
        return
    body = onnx.FunctionProto.FromString(content)
    if any(any(subgraphs(inner)) for inner in body.node):
        return
    given = {name: formal.default_value for name, formal in schema.attributes.items() if formal.default_value.name}
    given |= {attribute.name: attribute for attribute in node.attribute}
    names = dict.fromkeys(["", *body.input], "") | dict(zip(body.input, node.input, strict=False))
    names |= {formal: name for formal, name in zip(body.output, node.output, strict=False) if name}
    for inner in body.node:
        outputs = [names.setdefault(name, write.names.fresh(f"{write.prefix}/{name}")) for name in inner.output]
        new = onnx.helper.make_node(
            inner.op_type,
            [names[name] for name in inner.input],
            outputs,
            write.names.fresh(f"{write.prefix}/{inner.op_type}"),
        )
        for attribute in inner.attribute:
            if value := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
                new.attribute.append(value)
                new.attribute[-1].name = attribute.name
        write.nodes.append(new)
