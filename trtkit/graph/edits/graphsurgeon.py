"""Replace nodes with a user's function, through onnx-graphsurgeon. Unlike other edits, it runs in this process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trtkit.findings import failure
from trtkit.findings.terminal import plural
from trtkit.graph.edits.draft import Draft
from trtkit.graph.source import Source


def replace(source: Source, which: str | Callable[[Any], bool], replacement: Callable[[Any, Any], Any]) -> Draft:
    try:
        import onnx_graphsurgeon as gs
    except ImportError:
        raise failure(
            "package-missing", "replacing nodes needs onnx-graphsurgeon", help="pip install onnx-graphsurgeon"
        ) from None
    graph = gs.import_onnx(source.copy())
    chosen = [node for node in graph.nodes if (which(node) if callable(which) else which in (node.op, node.name))]
    if not chosen:
        kinds = ", ".join(sorted({node.op for node in graph.nodes}))
        raise failure("invalid-argument", f"no node of {source.name} matches {which!r}", evidence=f"it has {kinds}")
    changes = []
    for node in chosen:
        count, title = len(graph.nodes), f"node `{node.name or node.outputs[0].name}` ({node.op})"
        tensors = replacement(graph, node)
        tensors = [tensors] if isinstance(tensors, gs.Tensor) else list(tensors or ())
        if not tensors:
            changes.append(f"changed {title} in place")
            continue
        if len(tensors) != len(node.outputs):
            message = f"{title} has {plural(len(node.outputs), 'output')}, but its replacement returned {len(tensors)}"
            raise failure("invalid-argument", message)
        new_nodes, outputs = graph.nodes[count:], list(node.outputs)
        node.outputs.clear()
        for tensor, output in zip(tensors, outputs, strict=True):
            producer = next((new for new in new_nodes if any(tensor is other for other in new.outputs)), None)
            if producer is None or tensor.outputs:
                graph.nodes.append(gs.Node("Identity", inputs=[tensor], outputs=[output]))
            else:
                producer.outputs[producer.outputs.index(tensor)] = output
        changes.append(f"replaced {title} by {', '.join(new.op for new in new_nodes) or 'an existing tensor'}")
    model = gs.export_onnx(graph.cleanup().toposort())
    model.ir_version = max(source.proto.ir_version, 4)
    del model.metadata_props[:]
    model.metadata_props.extend(source.proto.metadata_props)
    return Draft(model, changes)
