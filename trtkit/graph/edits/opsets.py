"""Lowering a model's opset. ONNX's own converter gives up on most of what torch now exports.

It matters beyond the number: TensorRT 8.5 reads a newer ReduceMean without its axes, and builds the wrong thing.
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
from trtkit.graph.traversal import all_nodes, is_standard, label, opset

LOWEST = 13  # further down, operators differ in meaning and not only in form

_LATER_MODES = (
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
    if version < LOWEST:
        raise failure("invalid-argument", f"the lowest opset that a model can be taken to is {LOWEST}, not {version}")
    used = {node.op_type for node in all_nodes(source.proto) if is_standard(node)}
    # GroupNormalization changed its meaning at 21, and was withdrawn below that.
    draft = operators.decompose(
        source, {kind for kind in used if not onnx.defs.has(kind, version)} | {"GroupNormalization"}
    )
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
        raise _impossible(node, write.opset, "it does not exist there")
    was, now = (onnx.defs.get_schema(node.op_type, number) for number in (old, write.opset))
    if was.since_version == now.since_version:
        return
    settings = attributes(node)
    if node.op_type.startswith("Reduce") and "axes" in now.attributes and "axes" not in was.attributes:
        _axes_to_attribute(node, write.opset, values)
    elif node.op_type == "Split" and "num_outputs" in settings and "num_outputs" not in now.attributes:
        keep_only(node.attribute, lambda attribute: attribute.name != "num_outputs")
        shape, parts = extents(types.get(node.input[0])), len(node.output)
        if shape and (length := shape[settings.get("axis", 0)]) > 0 and length % parts:
            size = -(-length // parts)
            node.input[1:] = [write.constant([size] * (parts - 1) + [length - size * (parts - 1)])]
    elif node.op_type == "GridSample" and write.opset < 20:
        if len(extents(types.get(node.input[0])) or range(4)) != 4:
            raise _impossible(node, write.opset, "it takes only images there, not volumes")
        for attribute in node.attribute:
            if attribute.name == "mode":
                attribute.s = _GRID_MODES.get(settings["mode"], settings["mode"]).encode()
    elif node.op_type == "Shape" and "start" not in now.attributes and settings:
        whole = write("Shape", node.input[0])
        node.op_type = "Slice"
        node.input[:] = [whole, write.constant([settings.get("start", 0)]), write.constant([settings.get("end", 64)])]
        del node.attribute[:]
        return
    if any(settings.get(name) == value and write.opset < since for name, value, since in _LATER_MODES):
        raise _impossible(node, write.opset, "its mode came later")
    _drop_later_parts(node, was, now, write.opset, values)


def _axes_to_attribute(node: onnx.NodeProto, version: int, values: dict[str, onnx.TensorProto]) -> None:
    name = node.input[1] if len(node.input) > 1 else ""
    if name and name not in values:
        raise _impossible(node, version, "its axes are not constant; fold constants first")
    axes = numpy_helper.to_array(values[name]).ravel().tolist() if name else []
    if axes:
        keep_only(node.attribute, lambda attribute: attribute.name != "noop_with_empty_axes")
        node.attribute.append(helper.make_attribute("axes", axes))
    del node.input[1:]


def _drop_later_parts(
    node: onnx.NodeProto,
    was: onnx.defs.OpSchema,
    now: onnx.defs.OpSchema,
    version: int,
    values: dict[str, onnx.TensorProto],
) -> None:
    """An attribute or input that came later can go only if it was left at its default."""
    for name, value in attributes(node).items():
        if name in now.attributes or name not in was.attributes:
            continue
        default = was.attributes[name].default_value
        usual = attributes(onnx.NodeProto(attribute=[default])).get(name) if default.name else None
        # A zero in a Reshape's target means "copy" without `allowzero`, so only a constant that holds one matters.
        harmless = name == "allowzero" and (
            node.input[1] not in values or numpy_helper.to_array(values[node.input[1]]).all()
        )
        if value != usual and not harmless and not (name == "dilations" and set(value) == {1}):
            raise _impossible(node, version, f"`{name}` came later")
    keep_only(node.attribute, lambda attribute: attribute.name in now.attributes)
    if any(node.input[now.max_input :]):
        raise _impossible(node, version, "it has an input that came later")
    del node.input[now.max_input :]
