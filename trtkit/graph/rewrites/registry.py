"""The registry of rewrites, and applying them to a model."""

from __future__ import annotations

import collections
import functools
import importlib
import pkgutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from trtkit.findings.terminal import plural
from trtkit.graph.shape_inference import constants, extents
from trtkit.graph.surgery import Writer, attributes, graphs, prune, set_nodes
from trtkit.graph.tensors import Shape
from trtkit.graph.traversal import all_nodes, is_standard

_MOST_PASSES = 4  # an operator's definition may use others that need rewriting too
_registered: list[Rewrite] = []


@dataclass
class Site:
    """A node to rewrite. `write` makes the nodes that take its place, and `types` has every tensor that is known.

    `used` names the tensors that something reads. `memo` lasts for one pass, for a rewrite to keep notes in.
    """

    node: onnx.NodeProto
    write: Writer
    types: dict[str, onnx.TypeProto]
    used: Collection[str]
    memo: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.x, self.attributes = self.node.input[0], attributes(self.node)
        self.shape: Shape | None = extents(self.types.get(self.x))
        self.elem_type = self.types[self.x].tensor_type.elem_type

    def number(self, value: float) -> str:
        """A constant of the first input's type."""
        return self.write.constant(value, onnx.helper.tensor_dtype_to_np_dtype(self.elem_type))

    def replace(self, tensor: str) -> bool:
        """Make `tensor` the node's output."""
        self.write.finish(tensor, self.node.output[0])
        return True

    def keep(self) -> bool:
        """Keep the node, as the rewrite has changed it."""
        self.write.nodes.append(self.node)
        return True


@dataclass(frozen=True)
class Rewrite:
    """`function` returns False, having written no node, if it does not apply to a node.

    `how` completes "rewrote 3 Gelu nodes ...". Without `operators` it is offered every node. It `decomposes` if the
    operator is gone afterwards, and `spreads` if it is also offered the nodes that read what it rewrote.
    """

    function: Callable[[Site], bool]
    how: str
    operators: tuple[str, ...] = ()
    decomposes: bool = True
    spreads: bool = False

    def accepts(self, op_type: str) -> bool:
        return not self.operators or op_type in self.operators


def rewrite(*operators: str, how: str = "as simpler operators", **flags: bool) -> Callable[[Any], Any]:
    """Register a function as a `Rewrite` of these operators."""

    def register(function: Callable[[Site], bool]) -> Callable[[Site], bool]:
        _registered.append(Rewrite(function, how, operators, **flags))
        return function

    return register


@functools.cache
def rewrites() -> tuple[Rewrite, ...]:
    """Every rewrite, with the smaller changes first: those that keep the operator, and those made for one."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return tuple(sorted(_registered, key=lambda item: (item.decomposes, not item.operators, item.function.__module__)))


def decomposed(model: onnx.ModelProto, operators: Collection[str]) -> tuple[onnx.ModelProto, list[str]]:
    """The model with these operators written as others, and the list of changes. It may be changed in place."""
    return apply(model, [item for item in rewrites() if item.decomposes], lambda node: node.op_type in operators)


def apply(
    model: onnx.ModelProto, chosen: Sequence[Rewrite], selected: Callable[[onnx.NodeProto], bool]
) -> tuple[onnx.ModelProto, list[str]]:
    """Give each selected node to the first of these rewrites that takes it. `model` may be changed in place."""
    changes = []
    if model.functions:
        changes.append(f"inlined {plural(len(model.functions), 'local function')}")
        model = onnx.inliner.inline_local_functions(model)
    done: collections.Counter[tuple[str, str]] = collections.Counter()
    for _ in range(_MOST_PASSES):
        if not any(map(selected, all_nodes(model))) or not (rewritten := _one_pass(model, chosen, selected)):
            break
        done.update(rewritten)
    if done and any(item.spreads for item in chosen):
        prune(model.graph)
    return model, changes + [f"rewrote {count} {op_type} {how}" for (op_type, how), count in done.items()]


def _one_pass(
    model: onnx.ModelProto, chosen: Sequence[Rewrite], selected: Callable[[onnx.NodeProto], bool]
) -> list[tuple[str, str]]:
    """The operator and the `how` of each node that was rewritten."""
    write, types, done = Writer(model), _all_types(model), []
    used = {name for node in all_nodes(model) for name in node.input}
    used.update(value.name for graph in graphs(model) for value in graph.output)
    for graph in graphs(model):
        memo: dict[str, str] = {}
        for node in graph.node:
            op_type, wanted, follows = node.op_type, selected(node), not memo.keys().isdisjoint(node.input)
            offers = [item for item in chosen if item.accepts(op_type) and (wanted or (item.spreads and follows))]
            first = types.get(node.input[0]) if node.input and node.output else None
            if offers and is_standard(node) and first and first.tensor_type.elem_type:
                write.prefix, site = node.name or node.output[0], Site(node, write, types, used, memo)
                if taken := next((item for item in offers if item.function(site)), None):
                    done.append((op_type, taken.how))
                    continue
            write.nodes.append(node)
        set_nodes(graph, write.take())
    return done


def _all_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    types: dict[str, onnx.TypeProto] = {}
    for graph in graphs(onnx.shape_inference.infer_shapes(model, data_prop=True)):
        types |= {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}
        types |= {name: onnx.helper.make_tensor_type_proto(t.data_type, t.dims) for name, t in constants(graph).items()}
    return types
