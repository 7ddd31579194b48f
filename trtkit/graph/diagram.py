"""A part of a graph as an SVG picture, with some nodes marked."""

from __future__ import annotations

import collections
from collections.abc import Collection

import onnx

from trtkit.findings.markup import escape
from trtkit.graph.traversal import reads

_WIDTH, _HEIGHT, _STEP_X, _STEP_Y = 150, 34, 166, 54
_MOST = 24


def draw(model: onnx.ModelProto, marked: Collection[int] = (), caption: str = "", most: int = _MOST) -> str:
    """The nodes around the first marked one, or the first nodes. `marked` holds positions in the node list."""
    nodes = list(model.graph.node)
    makers = {
        name: index for index, node in enumerate(nodes) for name in node.output if name and node.op_type != "Constant"
    }
    parents = [list(dict.fromkeys(makers[name] for name in reads(node) if name in makers)) for node in nodes]
    shown = _neighbourhood(parents, sorted(marked) or sorted(set(makers.values()))[:1], most)
    rows: dict[int, int] = {}
    for index in shown:
        rows[index] = 1 + max((rows[parent] for parent in parents[index] if parent in rows), default=-1)
    filled: collections.Counter[int] = collections.Counter()
    places = {}
    for index, row in rows.items():
        places[index] = (24 + filled[row] * _STEP_X, 4 + row * _STEP_Y)
        filled[row] += 1
    edges = "".join(
        _edge(places[parent], places[index]) for index in shown for parent in parents[index] if parent in places
    )
    boxes = "".join(_box(nodes[index], *places[index], index in marked) for index in shown)
    width, height = 24 + max(filled.values(), default=1) * _STEP_X, len(filled) * _STEP_Y
    note = f" ({len(shown)} of {len(nodes)} nodes)" if len(shown) < len(nodes) else ""
    return (
        f'<figure style="margin:0"><figcaption>{escape(caption + note)}</figcaption>'
        f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-size="12">'
        f'<g fill="none" stroke="#888">{edges}</g>{boxes}</svg></figure>'
    )


def side_by_side(before: onnx.ModelProto, after: onnx.ModelProto) -> str:
    """Both graphs, with the nodes that only one of them has marked."""
    sides = [[(node.op_type, *node.input, *node.output) for node in model.graph.node] for model in (before, after)]
    shared = set(sides[0]) & set(sides[1])
    figures = [
        draw(model, {index for index, key in enumerate(keys) if key not in shared and key[0] != "Constant"}, caption)
        for model, keys, caption in zip((before, after), sides, ("before", "after"), strict=True)
    ]
    return f'<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start">{"".join(figures)}</div>'


def _neighbourhood(parents: list[list[int]], seeds: list[int], most: int) -> list[int]:
    neighbours = [list(own) for own in parents]
    for index, own in enumerate(parents):
        for parent in own:
            neighbours[parent].append(index)
    found = dict.fromkeys(seeds[:3])
    queue = collections.deque(found)
    while queue and len(found) < most:
        for other in neighbours[queue.popleft()]:
            if other not in found and len(found) < most:
                found[other] = None
                queue.append(other)
    return sorted(found)


def _edge(start: tuple[int, int], end: tuple[int, int]) -> str:
    """An edge that skips rows goes round by a side, so that it does not run behind the nodes between."""
    if end[1] - start[1] > _STEP_Y and start[0] != end[0]:
        x, side, y = start[0] + _WIDTH // 2, end[0] + _WIDTH * (start[0] > end[0]), end[1] + _HEIGHT // 2
        gap = side + (8 if start[0] > end[0] else -8)  # between two columns
        return f'<path d="M{x} {start[1] + _HEIGHT}v10H{gap}V{y}H{side}"/>'
    if end[1] - start[1] > _STEP_Y:
        (x1, y1), (x2, y2) = ((x, y + _HEIGHT // 2) for x, y in (start, end))
        return f'<path d="M{x1} {y1}C{x1 - 26} {y1} {x2 - 26} {y2} {x2} {y2}"/>'
    return f'<path d="M{start[0] + _WIDTH // 2} {start[1] + _HEIGHT}L{end[0] + _WIDTH // 2} {end[1]}"/>'


def _box(node: onnx.NodeProto, x: int, y: int, marked: bool) -> str:
    name = node.name or next(iter(node.output), "")
    look = 'fill="#d8900044" stroke="#d89000" stroke-width="3"' if marked else 'fill="#8882" stroke="#888"'
    middle, short = x + _WIDTH // 2, name if len(name) < 27 else "…" + name[-25:]
    return (
        f'<g text-anchor="middle" fill="currentColor"><title>{escape(name)}</title>'
        f'<rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="5" {look}/>'
        f'<text x="{middle}" y="{y + 14}" font-weight="bold">{escape(node.op_type[:22])}</text>'
        f'<text x="{middle}" y="{y + 28}" font-size="10">{escape(short)}</text></g>'
    )
