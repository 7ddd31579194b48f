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
from trtkit.graph.shape_inference import constants, extents, type_of
from trtkit.graph.surgery import Writer, attributes, graphs, prune, set_nodes
from trtkit.graph.tensors import Shape
from trtkit.graph.traversal import all_nodes, is_standard

_MAX_PASSES = 4  # an operator's definition may use others that need rewriting too
_registered: list[Rewrite] = []


@dataclass
class Site:
    """A node to rewrite. `write` builds its replacement nodes, and `types` has every known tensor type.

    `used` names the tensors that have a consumer. `memo` is scratch state for a rewrite, and lasts for one pass.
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
    """A registered rewrite. `function` returns False, without writing any node, if it does not apply.

    `how` completes "rewrote 3 Gelu nodes ...". Without `operators` it is tried on every node. `decomposes` says that it
    removes the operator, and `spreads` that it is also tried on the consumers of the nodes that it rewrote.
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
    """Every rewrite, least invasive first: those that keep the operator, then operator-specific, then generic."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return tuple(sorted(_registered, key=lambda item: (item.decomposes, not item.operators, item.function.__module__)))


def decomposed(model: onnx.ModelProto, operators: Collection[str]) -> tuple[onnx.ModelProto, list[str]]:
    """The model with these operators decomposed, and the list of changes. `model` may be changed in place."""
    return apply(model, [item for item in rewrites() if item.decomposes], lambda node: node.op_type in operators)


def apply(
    model: onnx.ModelProto, chosen: Sequence[Rewrite], selected: Callable[[onnx.NodeProto], bool]
) -> tuple[onnx.ModelProto, list[str]]:
    """Rewrite each selected node with the first of these rewrites that applies. `model` may be changed in place."""
    changes = []
    if model.functions:
        changes.append(f"inlined {plural(len(model.functions), 'local function')}")
        model = onnx.inliner.inline_local_functions(model)
    done: collections.Counter[tuple[str, str]] = collections.Counter()
    for _ in range(_MAX_PASSES):
        if not any(map(selected, all_nodes(model))) or not (rewritten := _one_pass(model, chosen, selected)):
            break
        done.update(rewritten)
    if done and any(item.spreads for item in chosen):
        prune(model.graph)
    return model, changes + [f"rewrote {plural(count, f'{op} node')} {how}" for (op, how), count in done.items()]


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
            op_type = node.op_type
            candidates = [item for item in chosen if item.accepts(op_type)]
            if not selected(node):
                candidates = [item for item in candidates if item.spreads and memo.keys() & node.input]
            first = types.get(node.input[0]) if node.input and node.output else None
            if candidates and is_standard(node) and first and first.tensor_type.elem_type:
                write.prefix, site = node.name or node.output[0], Site(node, write, types, used, memo)
                if applied := next((item for item in candidates if item.function(site)), None):
                    done.append((op_type, applied.how))
                    continue
            write.nodes.append(node)
        set_nodes(graph, write.take())
    return done


def _all_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    types: dict[str, onnx.TypeProto] = {}
    for graph in graphs(onnx.shape_inference.infer_shapes(model, data_prop=True)):
        types |= {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}
        types |= {name: type_of(tensor) for name, tensor in constants(graph).items()}
    return types
