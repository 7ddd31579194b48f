"""Widen INT32 operands that meet INT64 ones. TensorRT 8 made them all INT32; from 10 on, the types must agree."""

from __future__ import annotations

from onnx import TensorProto

from trtkit.graph.rewrites.registry import Site, rewrite

_ONE_TYPE = ("Concat", "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Greater", "Less", "Range", "Where")


@rewrite(*_ONE_TYPE, how="with all integer inputs in INT64", decomposes=False)
def widen_int32(site: Site) -> bool:
    node = site.node
    kinds = [site.types[name].tensor_type.elem_type if name in site.types else 0 for name in node.input]
    if not {TensorProto.INT32, TensorProto.INT64} <= set(kinds):
        return False
    for position, kind in enumerate(kinds):
        if kind == TensorProto.INT32:
            node.input[position] = site.write("Cast", node.input[position], to=TensorProto.INT64)
    return site.keep()
