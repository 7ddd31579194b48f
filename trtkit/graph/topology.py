"""Which node produces and consumes each tensor, and topological order."""

from __future__ import annotations

import heapq
from collections.abc import Container, Iterable, Sequence

import onnx

from trtkit.graph.traversal import reads


class Topology:
    """Each tensor's producer and consumers, by node index. The graph may be unsorted, cyclic or incomplete."""

    def __init__(self, nodes: Iterable[onnx.NodeProto]) -> None:
        self.nodes = list(nodes)
        self.reads = [list(dict.fromkeys(reads(node))) for node in self.nodes]
        self.producers: dict[str, int] = {}
        self.consumers: dict[str, list[int]] = {}
        for index, node in enumerate(self.nodes):
            for name in filter(None, node.output):
                self.producers.setdefault(name, index)
            for name in self.reads[index]:
                self.consumers.setdefault(name, []).append(index)

    def parents(self, index: int) -> list[int]:
        return [self.producers[name] for name in self.reads[index] if name in self.producers]

    def children(self, index: int) -> list[int]:
        return [consumer for name in self.nodes[index].output for consumer in self.consumers.get(name, ())]

    def dependencies(self) -> list[set[int]]:
        """The parents of every node."""
        return [set(self.parents(index)) for index in range(len(self.nodes))]

    def ancestors(self, names: Iterable[str], stop: Container[str] = ()) -> set[int]:
        """The nodes that these tensors are computed by, going back no further than the tensors in `stop`."""
        found: set[int] = set()
        pending = [self.producers[name] for name in names if name in self.producers]
        while pending:
            if (index := pending.pop()) not in found:
                found.add(index)
                pending += [
                    self.producers[name] for name in self.reads[index] if name in self.producers and name not in stop
                ]
        return found

    def computed_from(self, names: Iterable[str], *, through_shapes: bool) -> set[str]:
        """The tensors that depend on these. Without `through_shapes`, on their values and not only on their sizes."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                for node in (self.nodes[index] for index in self.consumers.get(name, ())):
                    pending += node.output if through_shapes or node.op_type not in ("Shape", "Size") else ()
        return found - {""}


def topological_order(needs: Sequence[set[int]]) -> tuple[list[int], list[int]]:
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
