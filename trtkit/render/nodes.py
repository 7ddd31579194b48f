"""Node graphs: a column of boxes in execution order, joined by arrows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from trtkit.render import figures
from trtkit.render.figures import MARGIN, shorten
from trtkit.render.style import GREY

_ROW = 34  # pixels from one node to the next


class Node(NamedTuple):
    heading: str
    name: str
    colour: str = GREY
    outline: Mapping[str, Any] = {}
    """Properties of a matplotlib patch, such as `linewidth`."""


def draw(nodes: Mapping[int, Node], edges: Iterable[tuple[int, int]], width: float, box_width: float) -> Any:
    """New axes that hold the graph. Call this within `style.applied()`.

    Row n is at y = n. x is in pixels, from the left of the boxes.

    Args:
        nodes: the nodes to show, in order, by their position in the whole graph.
        edges: the positions of each producer and consumer. An edge to a node that is not shown is dotted.
    """
    from matplotlib.patches import Rectangle

    axes = figures.new((len(nodes) + 0.2) * _ROW, width).subplots()
    axes.set(xlim=(-64, width - 2 * MARGIN - 64), ylim=(len(nodes) - 0.4, -0.6), xticks=[], yticks=[])
    indent = min(max((figures.text_width(node.heading, "bold") for node in nodes.values()), default=0), 150) + 20
    for row, node in enumerate(nodes.values()):
        look = {"facecolor": node.colour + "30", "edgecolor": node.colour, **node.outline}
        axes.add_artist(Rectangle((0, row - 0.35), box_width, 0.7, **look))
        axes.text(8, row, shorten(node.heading, 150, "bold"), va="center_baseline", weight="bold")
        axes.text(indent, row, shorten(node.name, box_width - indent - 6), va="center_baseline")
    rows = {position: row for row, position in enumerate(nodes)}
    _draw_edges(
        axes, {(rows.get(a, -1), rows.get(b, len(rows))) for a, b in edges if a in rows or b in rows}, len(rows)
    )
    return axes


def _draw_edges(axes: Any, edges: set[tuple[int, int]], count: int) -> None:
    """Neighbours are joined straight down. Longer edges run down the left, the shortest on the innermost free track."""
    tracks: list[tuple[int, int, int]] = []
    for start, end in sorted(edges, key=lambda edge: (abs(edge[1] - edge[0]), edge)):
        both_shown = start >= 0 and end < count
        if both_shown and end == start + 1:
            axes.plot([40, 40], [start + 0.35, end - 0.44], "-v", color=GREY, markevery=[1], markersize=5)
            continue
        busy = {track for a, b, track in tracks if a < end and start < b}
        track = min(set(range(len(busy) + 1)) - busy)
        tracks.append((start, end, track))
        x, leave, enter = max(-16 - 8 * track, -62), start + 0.15, end - 0.12
        look = {"linestyle": "-" if both_shown else (0, (2, 2)), "marker": ">", "markevery": [3], "markersize": 5}
        axes.plot([0, x, x, -3], [leave, leave, enter, enter], color=GREY, **look)
