"""Putting nodes in an order in which they can run."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import onnx

from trtkit.graph.traversal import reads


def in_order(needs: Sequence[set[int]]) -> tuple[list[int], list[int]]:
    """Indices with each after those it needs, the given order kept where possible; and one cycle, if there is any.

    What is in or behind a cycle is left out of the order.
    """
    waiting = [len(earlier) for earlier in needs]
    followers: list[list[int]] = [[] for _ in needs]
    for index, earlier in enumerate(needs):
        for other in earlier:
            followers[other].append(index)
    ready, order = [index for index, count in enumerate(waiting) if not count], []
    while ready:
        order.append(index := heapq.heappop(ready))
        for follower in followers[index]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(order) == len(needs):
        return order, []
    trail: dict[int, int] = {}
    index = next(index for index, count in enumerate(waiting) if count)
    while index not in trail:
        trail[index] = len(trail)
        index = min(other for other in needs[index] if waiting[other])
    return order, list(trail)[trail[index] :]


def dependencies(nodes: Sequence[onnx.NodeProto]) -> list[set[int]]:
    """For each node, the positions of those that make what it reads."""
    makers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in node.output:
            makers.setdefault(name, index)
    return [{makers[name] for name in reads(node) if name in makers} for node in nodes]
