"""Replacing nodes by the user's own function, through onnx-graphsurgeon. This one runs in the caller's process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trtkit.findings import failure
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
        made = replacement(graph, node)
        made = [made] if isinstance(made, gs.Tensor) else list(made or ())
        if not made:
            changes.append(f"changed {title} in place")
            continue
        if len(made) != len(node.outputs):
            raise failure(
                "invalid-argument", f"{title} has {len(node.outputs)} outputs, but its replacement gave {len(made)}"
            )
        new_nodes, outputs = graph.nodes[count:], list(node.outputs)
        node.outputs.clear()
        for tensor, output in zip(made, outputs, strict=True):
            maker = next((new for new in new_nodes if any(tensor is other for other in new.outputs)), None)
            if maker is None or tensor.outputs:
                graph.nodes.append(gs.Node("Identity", inputs=[tensor], outputs=[output]))
            else:
                maker.outputs[maker.outputs.index(tensor)] = output
        changes.append(f"replaced {title} by {', '.join(new.op for new in new_nodes) or 'an existing tensor'}")
    model = gs.export_onnx(graph.cleanup().toposort())
    model.ir_version = max(source.proto.ir_version, 4)
    del model.metadata_props[:]
    model.metadata_props.extend(source.proto.metadata_props)
    return Draft(model, changes)
