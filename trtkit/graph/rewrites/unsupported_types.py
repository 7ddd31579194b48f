"""Compute nodes in FP32, between casts, when TensorRT does not support their data type."""

from __future__ import annotations

from onnx import TensorProto

from trtkit.graph.rewrites.registry import Site, rewrite
from trtkit.graph.traversal import subgraphs

_FLOATS = (TensorProto.DOUBLE, TensorProto.BFLOAT16)
_RESTRICTED = (*_FLOATS, TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
# In these, no result depends on the width of an integer type.
_EXACT = {
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Clip", "Where", "Relu", "MaxPool"),
    *("ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "Concat", "Split", "Slice", "Gather", "Pad", "Tile"),
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "DepthToSpace", "SpaceToDepth"),
}


@rewrite(how="in FP32, between casts", decomposes=False, spreads=True)
def compute_in_fp32(site: Site) -> bool:
    """`site.memo` holds the FP32 form of each result, so that a chain of such nodes is cast only at its ends."""
    node, write, in_fp32 = site.node, site.write, site.memo
    if node.op_type == "Cast" and site.x in in_fp32:
        node.input[0] = in_fp32[site.x]  # it can skip the narrow type, and needs no more than that
        return False
    types = {name: site.types[name].tensor_type.elem_type for name in (*node.input, *node.output) if name in site.types}
    narrow = next((types[name] for name in node.input if types.get(name) in _RESTRICTED), None)
    if narrow is None or node.op_type.startswith("Cast") or not (narrow in _FLOATS or node.op_type in _EXACT):
        return False
    if any(subgraphs(node)):  # the subgraph declares the original type
        return False
    for position, name in enumerate(node.input):
        if types.get(name) == narrow:
            node.input[position] = in_fp32.get(name) or write("Cast", name, to=TensorProto.FLOAT)
    results = {name: write.names.fresh(f"{name}_fp32") for name in node.output if types.get(name) == narrow}
    node.output[:] = [results.get(name, name) for name in node.output]
    site.keep()
    for name, wide in results.items():
        write.finish(write("Cast", wide, to=narrow), name)
    in_fp32.update(results)
    return True
