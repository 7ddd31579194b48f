"""Inline any operator that ONNX defines as a function of other operators."""

from __future__ import annotations

from typing import Any

import onnx

from trtkit.graph.rewrites.registry import Site, rewrite
from trtkit.graph.surgery import bind_attributes
from trtkit.graph.traversal import subgraphs


@rewrite()
def definition(site: Site) -> bool:
    node, write, types = site.node, site.write, site.types
    if not onnx.defs.has(node.op_type, write.opset):
        return False
    schema: Any = onnx.defs.get_schema(node.op_type, write.opset)
    if versions := [number for number in schema.context_dependent_function_opset_versions if number <= write.opset]:
        kinds = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
        content = schema.get_context_dependent_function_with_opset_version(
            max(versions), node.SerializeToString(), kinds
        )
    elif versions := [number for number in schema.function_opset_versions if number <= write.opset]:
        content = schema.get_function_with_opset_version(max(versions))
    else:
        return False
    function = onnx.FunctionProto.FromString(content)
    if not function.node or any(any(subgraphs(inner)) for inner in function.node):
        return False
    arguments = {name: formal.default_value for name, formal in schema.attributes.items() if formal.default_value.name}
    arguments |= {attribute.name: attribute for attribute in node.attribute}
    names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, node.input, strict=False))
    names |= {formal: name for formal, name in zip(function.output, node.output, strict=False) if name}
    for inner in function.node:
        new = bind_attributes(inner, arguments)
        new.output[:] = [names.setdefault(name, write.names.fresh(f"{write.prefix}/{name}")) for name in inner.output]
        new.input[:] = [names[name] for name in inner.input]
        new.name = write.names.fresh(f"{write.prefix}/{inner.op_type}")
        write.nodes.append(new)
    return True
