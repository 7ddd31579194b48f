"""Choose the tensors at which a tail is cut off, as a minimum cut between the GPU and the CPU.

Costs are in elements copied from the GPU. Constants and arithmetic on shapes belong to neither side: each side gets
its own copy of what it needs, so that a head in FP16 cannot round the tail's anchors or scales.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Hashable
from dataclasses import dataclass

import onnx
from onnx import TensorProto

from trtkit.graph import locations
from trtkit.graph.edits.tail_work import Workload
from trtkit.graph.rewrites import efficient_nms
from trtkit.graph.traversal import is_standard

FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
DISCRETE = (TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64)

_MAX_RANK = 8
_PER_TENSOR = 1024  # each copy has a fixed cost too
_WORK_PER_COPY = 8  # elements that the CPU reads or writes for the cost of copying one
# Rounding flips a mask or an index, and then the head cannot be verified in FP16 or INT8. Scores only move a little.
_DISCRETE_FACTOR = 256
_ON_GPU_IF_POSSIBLE, _IMPOSSIBLE = 1 << 60, 1 << 90
_VIEWS = ("Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_HEAD, _TAIL = ("side", "head"), ("side", "tail")


@dataclass(frozen=True)
class Boundary:
    """`tensors` pass from the head to the tail. The nodes of each side leave out those that both may compute."""

    tensors: list[str]
    head: set[int]
    tail: set[int]


def runs_on_cpu(node: onnx.NodeProto, model: onnx.ModelProto) -> bool:
    """Whether ONNX Runtime is expected to know this operator, and all those inside it."""
    functions = set(map(locations.function_key, model.functions))
    return all(
        locations.function_key(inner) in functions
        or inner.op_type == efficient_nms.OPERATOR
        or (onnx.defs.has(inner.op_type) if is_standard(inner) else inner.domain in ("ai.onnx.ml", "com.microsoft"))
        for inner, _ in locations.within(node, model)
    )


def choose(work: Workload, blocked: Collection[int]) -> Boundary:
    """The cheapest cut that has the `blocked` nodes, and all that depends on them, in the tail."""
    cut = _Cut(work, blocked)
    cheapest = cut.boundary(keep_all=False)
    return cheapest if cheapest.head else cut.boundary(keep_all=True)


class _Cut:
    def __init__(self, work: Workload, blocked: Collection[int]) -> None:
        self._work, topology = work, work.topology
        nodes = topology.nodes
        made = [name for index in blocked for name in nodes[index].output]
        after = topology.computed_from(made, through_shapes=True)
        random = [name for node in nodes if node.op_type.startswith(_RANDOM) for name in node.output]
        self._values = topology.computed_from([*work.source.inputs, *random], through_shapes=False)
        self._forced = {index for index, node in enumerate(nodes) if after.intersection(node.output)}
        self._needs: dict[
            int, set[str]
        ] = {}  # for each node that has a side, the tensors that it needs from such nodes
        origins: dict[str, set[str]] = {}
        for index, node in enumerate(nodes):
            needs = {origin for name in topology.reads[index] for origin in origins.get(name, ())}
            if placed := index in self._forced or not self._values.isdisjoint([*topology.reads[index], *node.output]):
                self._needs[index] = needs
            origins.update({name: {name} if placed else needs for name in node.output})
        self._results = {origin for name in work.source.outputs for origin in origins.get(name, ())}

    def boundary(self, *, keep_all: bool) -> Boundary:
        """With `keep_all`, the head gets every node that it can have, whatever that costs in copies."""
        producers = self._work.topology.producers
        edges: dict[tuple[Hashable, Hashable], int] = {(name, _TAIL): _IMPOSSIBLE for name in sorted(self._results)}
        for index, needs in self._needs.items():
            if index in self._forced:
                edges[index, _TAIL] = _IMPOSSIBLE
            else:
                edges[_HEAD, index] = self._cost_on_cpu(index, keep_all)
            for name in sorted(needs):
                edges[name, index] = edges[index, producers[name]] = _IMPOSSIBLE
            for name in filter(None, self._work.topology.nodes[index].output):
                edges[index, name] = self._cost_of_copy(name)
        tail = {index for index in _smallest_sink_side(edges, _HEAD, _TAIL) if isinstance(index, int)}
        needed = self._results.union(*(self._needs[index] for index in tail))
        tensors = [name for name in producers if name in needed and producers[name] not in tail]
        if not self._values.intersection(tensors):  # an engine that only reports shapes is of no use
            return Boundary([], set(), set(self._needs))
        return Boundary(tensors, self._needs.keys() - tail, tail)

    def _cost_on_cpu(self, index: int, keep_all: bool) -> int:
        work, node = self._work, self._work.topology.nodes[index]
        if node.op_type in _VIEWS:
            return 0
        if keep_all or index in work.products or not runs_on_cpu(node, work.source.proto):
            return _ON_GPU_IF_POSSIBLE
        return (max(map(work.size, node.output)) + max(map(work.size, node.input), default=0)) // _WORK_PER_COPY

    def _cost_of_copy(self, name: str) -> int:
        work = self._work
        kind, shape = work.element_type(name), work.shape(name)
        if kind not in (*FLOATS, *DISCRETE) or shape is None or len(shape) > _MAX_RANK or 0 in shape:
            return _IMPOSSIBLE
        fragile = kind in DISCRETE and name in self._values and name not in work.source.outputs
        return (work.size(name) + _PER_TENSOR) * (_DISCRETE_FACTOR if fragile else 1)


def _smallest_sink_side(edges: dict[tuple[Hashable, Hashable], int], source: Hashable, sink: Hashable) -> set[Hashable]:
    """Edmonds-Karp, searching back from the sink: paths are then short, since the cut is near it."""
    spare: dict[Hashable, dict[Hashable, int]] = collections.defaultdict(dict)  # spare[b][a] is what a can send to b
    for (start, end), capacity in edges.items():
        spare[end][start] = capacity
        spare[start].setdefault(end, 0)
    while True:
        onward, queue = {sink: sink}, collections.deque([sink])
        while queue and source not in onward:
            end = queue.popleft()
            for start, capacity in spare[end].items():
                if capacity and start not in onward:
                    onward[start] = end
                    queue.append(start)
        if source not in onward:
            return set(onward)
        path = [source]
        while path[-1] != sink:
            path.append(onward[path[-1]])
        flow = min(spare[end][start] for start, end in itertools.pairwise(path))
        for start, end in itertools.pairwise(path):
            spare[end][start] -= flow
            spare[start][end] += flow
