"""Lower a model's opset. ONNX's version converter fails on most of what current torch exports.

The opset affects results: TensorRT 8.5 ignores the axes input of an opset 18 ReduceMean, and builds a wrong engine.
"""

from __future__ import annotations

import onnx
from onnx import helper, numpy_helper

from trtkit.findings import TrtkitError, failure
from trtkit.graph.edits import operators
from trtkit.graph.edits.draft import Draft
from trtkit.graph.shape_inference import constants, extents, value_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import Writer, attributes, graphs, keep_only, prune, set_nodes
from trtkit.graph.traversal import is_standard, label, opset, standard_operators

MIN_OPSET = 13  # below this, operators differ in semantics and not only in signature

_NEWER_MODES = (
    ("reduction", "max", 18),
    ("reduction", "min", 18),
    ("mode", "wrap", 19),
    ("coordinate_transformation_mode", "half_pixel_symmetric", 19),
)
_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}


def lower(source: Source, version: int) -> Draft:
    old = opset(source.proto)
    if old <= version:
        return Draft(source.copy(), [])
    if version < MIN_OPSET:
        raise failure("invalid-argument", f"the lowest supported target opset is {MIN_OPSET}, not {version}")
    missing = {op for op in standard_operators(source.proto) if not onnx.defs.has(op, version)}
    # GroupNormalization changed its semantics at opset 21, and is deprecated below that.
    draft = operators.decompose(source, missing | {"GroupNormalization"})
    model, types = draft.model, value_types(draft.model)
    write = Writer(model)
    write.opset = version
    values = {name: tensor for graph in graphs(model) for name, tensor in constants(graph).items()}
    for graph in graphs(model):
        for node in graph.node:
            if is_standard(node):
                write.prefix = node.name or node.output[0]
                _lower(node, old, write, values, types)
            write.nodes.append(node)
        set_nodes(graph, write.take())
    for entry in model.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = version
    prune(model.graph)
    return Draft(model, [*draft.changes, f"lowered the opset from {old} to {version}"])


def _impossible(node: onnx.NodeProto, version: int, reason: str) -> TrtkitError:
    message = f"{node.op_type} cannot be written at opset {version}: {reason}"
    return failure("edit-impossible", message, where=label(node), help="use a newer TensorRT, or avoid this operator")


def _lower(
    node: onnx.NodeProto, old: int, write: Writer, values: dict[str, onnx.TensorProto], types: dict[str, onnx.TypeProto]
) -> None:
    if not onnx.defs.has(node.op_type, write.opset):
        raise _impossible(node, write.opset, "the operator does not exist in that opset")
    old_schema, new_schema = (onnx.defs.get_schema(node.op_type, number) for number in (old, write.opset))
    if old_schema.since_version == new_schema.since_version:
        return
    settings = attributes(node)
    if node.op_type.startswith("Reduce") and "axes" in new_schema.attributes and "axes" not in old_schema.attributes:
        _axes_to_attribute(node, write.opset, values)
    elif node.op_type == "Split" and "num_outputs" in settings and "num_outputs" not in new_schema.attributes:
        keep_only(node.attribute, lambda attribute: attribute.name != "num_outputs")
        shape, parts = extents(types.get(node.input[0])), len(node.output)
        if shape and (length := shape[settings.get("axis", 0)]) > 0 and length % parts:
            size = -(-length // parts)
            node.input[1:] = [write.constant([size] * (parts - 1) + [length - size * (parts - 1)])]
    elif node.op_type == "GridSample" and write.opset < 20:
        if len(extents(types.get(node.input[0])) or range(4)) != 4:
            raise _impossible(node, write.opset, "that opset supports only 4-D input")
        for attribute in node.attribute:
            if attribute.name == "mode":
                attribute.s = _GRID_MODES.get(settings["mode"], settings["mode"]).encode()
    elif node.op_type == "Shape" and "start" not in new_schema.attributes and settings:
        whole = write("Shape", node.input[0])
        node.op_type = "Slice"
        node.input[:] = [whole, write.constant([settings.get("start", 0)]), write.constant([settings.get("end", 64)])]
        del node.attribute[:]
        return
    if any(settings.get(name) == value and write.opset < since for name, value, since in _NEWER_MODES):
        raise _impossible(node, write.opset, "its mode needs a newer opset")
    _drop_newer_fields(node, old_schema, new_schema, write.opset, values)


def _axes_to_attribute(node: onnx.NodeProto, version: int, values: dict[str, onnx.TensorProto]) -> None:
    name = node.input[1] if len(node.input) > 1 else ""
    if name and name not in values:
        raise _impossible(node, version, "its axes are not constant; fold constants first")
    axes = numpy_helper.to_array(values[name]).ravel().tolist() if name else []
    if axes:
        keep_only(node.attribute, lambda attribute: attribute.name != "noop_with_empty_axes")
        node.attribute.append(helper.make_attribute("axes", axes))
    del node.input[1:]


def _drop_newer_fields(
    node: onnx.NodeProto,
    old_schema: onnx.defs.OpSchema,
    new_schema: onnx.defs.OpSchema,
    version: int,
    values: dict[str, onnx.TensorProto],
) -> None:
    """Remove attributes and inputs that the older opset lacks. That is safe only if they have their defaults."""
    for name, value in attributes(node).items():
        if name in new_schema.attributes or name not in old_schema.attributes:
            continue
        default = old_schema.attributes[name].default_value
        default_setting = attributes(onnx.NodeProto(attribute=[default])).get(name) if default.name else None
        # A zero in a Reshape's target means "copy" without `allowzero`, so only a constant that holds one matters.
        harmless = name == "allowzero" and (
            node.input[1] not in values or numpy_helper.to_array(values[node.input[1]]).all()
        )
        if value != default_setting and not harmless and not (name == "dilations" and set(value) == {1}):
            raise _impossible(node, version, f"`{name}` needs a newer opset")
    keep_only(node.attribute, lambda attribute: attribute.name in new_schema.attributes)
    if any(node.input[new_schema.max_input :]):
        raise _impossible(node, version, "one of its inputs needs a newer opset")
    del node.input[new_schema.max_input :]
