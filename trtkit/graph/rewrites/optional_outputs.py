"""Remove optional outputs that have no consumer, such as the indices of a MaxPool."""

from __future__ import annotations

import onnx

from trtkit.graph.rewrites.registry import Site, rewrite


@rewrite(how="without its unused optional outputs", decomposes=False)
def drop_unused_outputs(site: Site) -> bool:
    node, count = site.node, len(site.node.output)
    if not onnx.defs.has(node.op_type, site.write.opset):
        return False
    formals = onnx.defs.get_schema(node.op_type, site.write.opset).outputs
    optional = [formal.option == onnx.defs.OpSchema.FormalParameterOption.Optional for formal in formals]
    while 1 < len(node.output) <= len(optional) and optional[len(node.output) - 1] and node.output[-1] not in site.used:
        del node.output[-1]
    if len(node.output) == count:
        return False
    return site.keep()
