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
        """The nodes that these tensors depend on, searching back no further than the tensors in `stop`."""
        found: set[int] = set()
        pending = list(names)
        while pending:
            index = self.producers.get(pending.pop())
            if index is not None and index not in found:
                found.add(index)
                pending += [name for name in self.reads[index] if name not in stop]
        return found

    def computed_from(self, names: Iterable[str], *, through_shapes: bool) -> set[str]:
        """The tensors that depend on these. Paths through Shape and Size count only with `through_shapes`."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                for node in (self.nodes[index] for index in self.consumers.get(name, ())):
                    if through_shapes or node.op_type not in ("Shape", "Size"):
                        pending += node.output
        return found - {""}


def topological_order(dependencies: Sequence[set[int]]) -> tuple[list[int], list[int]]:
    """A stable topological order of the indices, and one cycle if there is any.

    Indices that are in a cycle, or depend on one, are left out of the order.
    """
    in_degree = [len(parents) for parents in dependencies]
    children: list[list[int]] = [[] for _ in dependencies]
    for index, parents in enumerate(dependencies):
        for parent in parents:
            children[parent].append(index)
    ready, order = [index for index, count in enumerate(in_degree) if not count], []
    while ready:
        order.append(index := heapq.heappop(ready))
        for child in children[index]:
            in_degree[child] -= 1
            if not in_degree[child]:
                heapq.heappush(ready, child)
    if len(order) == len(dependencies):
        return order, []
    path: dict[int, int] = {}
    index = next(index for index, count in enumerate(in_degree) if count)
    while index not in path:
        path[index] = len(path)
        index = min(parent for parent in dependencies[index] if in_degree[parent])
    return order, list(path)[path[index] :]
