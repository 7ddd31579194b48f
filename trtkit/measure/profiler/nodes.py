"""From an engine's layers back to the ONNX nodes that they compute.

TensorRT 8.6 and later list the nodes in a detailed record. Otherwise they are read from the layer's name, which
joins them: `a + b` and `PWN(a, b)` are fused in sequence, `a || b` side by side, and `{ForeignNode[a...z]}` stands for
a whole region of which only the ends are named.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx

from trtkit.graph.topology import Topology
from trtkit.graph.traversal import all_nodes
from trtkit.measure.profiler.layers import PROFILE_MARK, Layer

_BOUNDARY = re.compile(r"(?= \+ | \|\| |, |\.\.\.|[)\]}])|(?<= \+ )|(?<= \|\| )|(?<=, )|(?<=\.\.\.)|(?<=[(\[])|^|$")
_SPLITTER = re.compile(r"\(Unnamed Layer\* \d+\) \[\w+\]\S*|\{ForeignNode\[|\]\}|PWN\(| \+ | \|\| |, |\.\.\.|\)")
_UNIQUE_SUFFIX = re.compile(r"(_myl\d+)?_\d+$")
_CONSTANT = re.compile(r"_output_\d+|:\d+$|\.(weight|bias)$|^onnx::|^ONNXTRT_|^__my")


def node_name(node: onnx.NodeProto) -> str:
    """A node without a name gets the one that TensorRT's parser gives it."""
    return node.name or f"node_of_{next(iter(node.output), '')}"


def from_names(layers: Sequence[Layer]) -> list[Layer]:
    """Without the model, the parts of a name that look like nodes."""

    def parts(layer: Layer) -> tuple[str, ...]:
        pieces = (piece.strip() for piece in _SPLITTER.split(PROFILE_MARK.sub("", layer.name)))
        return tuple(dict.fromkeys(piece for piece in pieces if piece and not _CONSTANT.search(piece)))

    return [replace(layer, nodes=() if layer.reformat else layer.nodes or parts(layer)) for layer in layers]


def from_model(layers: Sequence[Layer], model: onnx.ModelProto) -> list[Layer]:
    graph = _Graph(model)
    found = [graph.computed_by(layer) for layer in layers]
    taken = {index for indices in found for index in indices}
    for layer, indices in zip(layers, found, strict=True):
        if "{ForeignNode[" in layer.name and not layer.reformat and not layer.nodes:
            indices |= graph.region(indices, layer.outputs, taken)
            taken |= indices
    mapped = []
    for layer, indices in zip(layers, found, strict=True):
        fused = [graph.nodes[index] for index in sorted(indices)]
        mapped.append(replace(layer, nodes=tuple(map(node_name, fused)), ops=tuple(node.op_type for node in fused)))
    return mapped


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes = [node for node in all_nodes(model) if node.op_type != "Constant" and node.output]
        self._named = {node_name(node): index for index, node in enumerate(self.nodes)}
        self._producers = Topology(self.nodes).producers
        concats = [(index, node) for index, node in enumerate(self.nodes) if node.op_type == "Concat"]
        self._concat_of = {name: index for index, node in concats for name in node.input}
        self._longest = max(map(len, self._named), default=0) + 32

    def computed_by(self, layer: Layer) -> set[int]:
        name = PROFILE_MARK.sub("", layer.name)
        if layer.reformat:  # a concatenation that cannot be written in place becomes one copy for each input
            concat = self._concat_of.get(name.removesuffix(" copy"))
            return set() if concat is None else {concat}
        listed = {self._named[node] for node in layer.nodes if node in self._named}
        return listed or set(self._scan(name)) or self._producers_of(layer.outputs)

    def _producers_of(self, tensors: Sequence[str]) -> set[int]:
        return {self._producers[name] for name in tensors if name in self._producers}

    def _node(self, text: str) -> int | None:
        """The node of this name, perhaps with what TensorRT appends to keep names apart."""
        while text not in self._named:
            shorter = _UNIQUE_SUFFIX.sub("", text)
            if shorter == text:
                return None
            text = shorter
        return self._named[text]

    def _scan(self, name: str) -> Iterator[int]:
        """The longest known names between boundaries, since a node's own name may hold brackets and plus signs."""
        boundaries = [match.start() for match in _BOUNDARY.finditer(name)]
        done = 0
        for number, start in enumerate(boundaries):
            if start < done:
                continue
            for end in reversed(boundaries[number + 1 : bisect.bisect(boundaries, start + self._longest)]):
                if (index := self._node(name[start:end])) is not None:
                    done = end
                    yield index
                    break

    def region(self, ends: set[int], outputs: Sequence[str], taken: set[int]) -> set[int]:
        """The nodes that lead to a region's last node and outputs, back to those that other layers compute."""
        first = min(ends) if len(ends) > 1 else 0
        found = ends | (self._producers_of(outputs) - taken)
        queue = list(found)
        while queue:
            for index in self._producers_of(self.nodes[queue.pop()].input) - taken - found:
                if index >= first:
                    found.add(index)
                    queue.append(index)
        return found
