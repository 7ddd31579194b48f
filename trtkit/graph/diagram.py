"""A picture of part of an ONNX graph, with some nodes highlighted."""

from __future__ import annotations

import collections
from collections.abc import Collection

import onnx

from trtkit.graph.topology import Topology
from trtkit.render import figures, nodes, style


@style.applied()
def draw(model: onnx.ModelProto, marked: Collection[int] = (), caption: str = "", most: int = 24) -> str:
    """HTML for up to `most` nodes around the `marked` node indices, or for the first nodes if none is marked."""
    topology = Topology(model.graph.node)
    graph = topology.nodes
    computing = {index: None for index, node in enumerate(graph) if node.op_type != "Constant"}
    edges = [(parent, index) for index in computing for parent in topology.parents(index) if parent in computing]
    shown = {}
    for index in _neighbourhood(edges, sorted(marked) or list(computing)[:1], most):
        node = nodes.Node(graph[index].op_type, graph[index].name or next(iter(graph[index].output), ""))
        shown[index] = node._replace(colour=style.ORANGE, outline={"linewidth": 3}) if index in marked else node
    if len(shown) < len(graph):
        caption += f" ({len(shown)} of {len(graph)} nodes)"
    details = [f"{node.heading} {node.name}" for index, node in shown.items() if index in marked or not marked]
    return figures.finish(nodes.draw(shown, edges, 380, 288).figure, caption, details).to_html()


def side_by_side(before: onnx.ModelProto, after: onnx.ModelProto) -> str:
    """HTML for both graphs, highlighting the nodes that differ."""
    sides = [[(node.op_type, *node.input, *node.output) for node in model.graph.node] for model in (before, after)]
    shared = set(sides[0]) & set(sides[1])
    pictures = [
        draw(model, {index for index, key in enumerate(keys) if key not in shared and key[0] != "Constant"}, caption)
        for model, keys, caption in zip((before, after), sides, ("before", "after"), strict=True)
    ]
    return (
        f'<div style="display:grid;grid-template-columns:repeat(2,minmax(0,380px));gap:1em">{"".join(pictures)}</div>'
    )


def _neighbourhood(edges: list[tuple[int, int]], seeds: list[int], max_nodes: int) -> list[int]:
    """A breadth-first search from the first three seeds, along edges in both directions."""
    neighbours = collections.defaultdict(list)
    for producer, consumer in edges:
        neighbours[producer].append(consumer)
        neighbours[consumer].append(producer)
    found = seeds[:3]
    for index in found:  # the list is also the queue
        for other in neighbours[index]:
            if other not in found and len(found) < max_nodes:
                found.append(other)
    return sorted(found)
