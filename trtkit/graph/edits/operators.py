"""Writing operators as simpler ones, with the registered rewrites."""

from __future__ import annotations

from collections.abc import Collection

from trtkit.findings import note
from trtkit.graph.edits.draft import Draft
from trtkit.graph.rewrites import registry
from trtkit.graph.source import Source
from trtkit.graph.traversal import all_nodes, label


def decompose(source: Source, operators: Collection[str]) -> Draft:
    """Write these operators as others, and note any that stay."""
    model, changes = registry.decomposed(source.copy(), operators)
    left = {node.op_type: node for node in all_nodes(model) if node.op_type in operators}
    notes = [note("edit-incomplete", f"there is no rewrite for {op}", where=label(node)) for op, node in left.items()]
    return Draft(model, changes, findings=notes)
