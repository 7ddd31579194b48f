"""Making a model out of any set of a graph's nodes."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import replace

import onnx
from onnx import helper, numpy_helper

from trtkit.crash.case import Case, fixed, inputs
from trtkit.crash.session import Session
from trtkit.crash.tensors import Tensors, shell
from trtkit.engine.profiles import Profile, ShapeRange
from trtkit.graph import locations
from trtkit.graph.shape_inference import constants, extents
from trtkit.graph.source import Source
from trtkit.graph.topology import Topology
from trtkit.graph.traversal import nested

LOOSE_ENDS = -1
"""Stands among the nodes for what belongs to none: unread inputs and weights, and outputs that nothing makes."""


class Cutter:
    """A tensor that the chosen nodes read and do not make becomes an input, or a constant if the model fixes its value.

    Where its type or shape cannot be found out, the node that makes it stays in. With `real_values`, inputs are given
    what they held in the whole model, as a failure at run time needs.
    """

    def __init__(self, session: Session, case: Case, *, real_values: bool) -> None:
        self._session, self._real_values = session, real_values
        self._case = case = case.with_model(case.source.copy()) if case.source.files[1:] else case
        graph = case.model.graph
        self.topology = topology = Topology(case.model.graph.node)
        self._inputs = {value.name: value for value in inputs(case.model)}
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._constants = constants(onnx.GraphProto(node=[node for node in graph.node if node.output]))
        self._outputs = {value.name: value for value in graph.output}
        self._varying = topology.computed_from(self._inputs, through_shapes=False)
        self._resized = topology.computed_from(case.dynamic_inputs(), through_shapes=True)
        self._unread = [name for name in (*self._inputs, *self._stored) if name not in topology.consumers]
        self._unmade = [name for name in self._outputs if name not in topology.producers]
        self.everything = [LOOSE_ENDS] * bool(self._unread or self._unmade) + list(range(len(graph.node)))

    @functools.cached_property
    def _usual(self) -> Tensors:
        feeds = self._case.feeds
        sizes = {name: feeds[name].shape for name in self._case.dynamic_inputs()} if feeds else self._case.sizes()
        tensors = Tensors(self._session, self._case, self.topology, sizes)
        tensors.fold([name for name in self.topology.producers if self._is_fixed(name) and name not in self._constants])
        return tensors

    @functools.cached_property
    def _ends(self) -> list[list[Tensors]]:
        """For each profile, the tensors at its min, opt and max."""
        case = self._case
        return [
            [Tensors(self._session, case, self.topology, case.sizes(end, number)) for end in ShapeRange._fields]
            for number in range(len(case.profiles))
        ]

    @functools.cached_property
    def _doubled(self) -> Tensors:
        """The tensors with each dynamic axis twice as long, which shows the axes that follow them."""
        shapes = {
            name: zip(size, extents(self._inputs[name].type) or (), strict=False)
            for name, size in self._case.sizes().items()
        }
        sizes = {name: tuple(size * (2 if own < 0 else 1) for size, own in pairs) for name, pairs in shapes.items()}
        return Tensors(self._session, self._case, self.topology, sizes)

    def closure(self, chosen: Collection[int]) -> frozenset[int]:
        """These nodes, and those that they cannot be parted from."""
        kept = set(chosen)
        while True:
            border = [
                name for name in self._border(kept) if name in self.topology.producers and name not in self._constants
            ]
            valued = [name for name in border if self._real_values or self._is_fixed(name)]
            if border:
                self._usual.learn(border, valued)
            if moving := [name for name in border if name in self._resized]:
                for tensors in (self._doubled, *(end for ends in self._ends for end in ends)):
                    tensors.learn(moving, ())
            stuck = {self.topology.producers[name] for name in border if not self._can_cut(name)}
            if not stuck:
                return frozenset(kept)
            kept |= stuck

    def cut(self, kept: Collection[int]) -> Case:
        """`kept` is a closure."""
        case, model = self._case, shell(self._case.model)
        graph, order = model.graph, sorted(index for index in kept if index != LOOSE_ENDS)
        graph.node.extend(self.topology.nodes[index] for index in order)
        for node in nested(graph.node):
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
        profiles: list[Profile] = [{} for _ in case.profiles]
        for name in self._border(kept):
            self._supply(name, graph, profiles)
        graph.output.extend(self._output(name) for name in self._results(order))
        if LOOSE_ENDS in kept:
            graph.output.extend(self._outputs[name] for name in self._unmade)
        called = {
            locations.function_key(inner) for node in graph.node for inner, _ in locations.within(node, case.model)
        }
        model.functions.extend(item for item in case.model.functions if locations.function_key(item) in called)
        names = [value.name for value in graph.input]
        known = {**(case.sample() or {}), **self._usual.values} if self._real_values else {}
        feeds = {name: known[name] for name in names} if self._real_values and known.keys() >= set(names) else None
        values = [{name: limits for name, limits in profile.items() if name in names} for profile in case.values]
        return replace(
            case,
            source=Source(model),
            profiles=profiles if any(profiles) else [],
            values=values if any(values) else [],
            feeds=feeds,
            own_feeds=case.own_feeds and feeds is not None,
        )

    def _border(self, kept: Collection[int]) -> list[str]:
        """The tensors that these nodes need from outside."""
        order = sorted(index for index in kept if index != LOOSE_ENDS)
        names = [name for index in order for name in self.topology.reads[index]]
        names += [*self._unread, *self._unmade] if LOOSE_ENDS in kept else []
        made = {name for index in order for name in self.topology.nodes[index].output}
        return [name for name in dict.fromkeys(names) if name not in made]

    def _is_fixed(self, name: str) -> bool:
        return name not in self._varying and name not in self._resized

    def _can_cut(self, name: str) -> bool:
        if self._real_values and name not in self._usual.values:
            return False
        if name in self._resized:
            ends = [end.shape(name) for ends in self._ends for end in ends]
            ranks = {None if shape is None else len(shape) for shape in (self._usual.shape(name), *ends)}
            return len(ranks) == 1 and None not in ranks and (name in self._varying or self._is_steady(name))
        return self._usual.shape(name) is not None

    def _is_steady(self, name: str) -> bool:
        """Whether a value that is computed from shapes alone is the same at every size."""
        found = [tensors.values.get(name) for tensors in (self._usual, self._doubled)]
        return found[0] is not None and found[1] is not None and found[0].tobytes() == found[1].tobytes()

    def _supply(self, name: str, graph: onnx.GraphProto, profiles: list[Profile]) -> None:
        if name in self._stored:
            graph.initializer.append(self._stored[name])
        elif name in self._constants:
            graph.initializer.append(self._constants[name])
            graph.initializer[-1].name = name
        elif name in self._inputs:
            graph.input.append(self._inputs[name])
            for profile, given in zip(profiles, self._case.profiles, strict=True):
                profile.update({name: given[name]} if name in given else {})
        elif name not in self.topology.producers:
            pass  # nothing made it in the whole model either
        elif name not in self._varying and name in self._usual.values:
            graph.initializer.append(numpy_helper.from_array(self._usual.values[name], name))
        else:
            graph.input.append(self._new_input(name, profiles))

    def _new_input(self, name: str, profiles: list[Profile]) -> onnx.ValueInfoProto:
        usual = self._usual.shape(name) or ()
        ranges = [fixed(usual)] * len(profiles)
        seen = [usual]
        if name in self._resized:
            ranges = [ShapeRange(*(end.shape(name) or () for end in ends)) for ends in self._ends]
            seen += [shape for limits in ranges for shape in limits] + [self._doubled.shape(name) or usual]
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*seen, strict=False)]
        for profile, limits in zip(profiles, ranges, strict=True):
            profile.update({name: limits} if None in shape else {})
        return helper.make_tensor_value_info(name, self._usual.types[name].tensor_type.elem_type, shape)

    def _results(self, order: list[int]) -> list[str]:
        """What the whole model used of these nodes, and they do not use up themselves. A dead node's result counts."""
        inside = {name for index in order for name in self.topology.reads[index]}
        names: list[str] = []
        for index in order:
            made = [name for name in self.topology.nodes[index].output if name]
            used = [name for name in made if name in self._outputs or name in self.topology.consumers] or made[:1]
            names += [name for name in used if name in self._outputs or name not in inside]
        last = [name for index in order for name in self.topology.nodes[index].output if name][-1:]  # as in a cycle
        return list(dict.fromkeys(names or last))

    def _output(self, name: str) -> onnx.ValueInfoProto:
        if name in self._outputs:
            return self._outputs[name]
        kind = self._usual.types.get(name)
        if kind is not None and kind.tensor_type.elem_type:
            shape = extents(kind)
            sizes = shape and [None if size < 0 or name in self._resized else size for size in shape]
            return helper.make_tensor_value_info(name, kind.tensor_type.elem_type, sizes)
        # TensorRT needs some type, and most operators keep that of their first input.
        first = self._usual.types.get(next(iter(self.topology.reads[self.topology.producers[name]]), ""))
        return helper.make_tensor_value_info(
            name, (first and first.tensor_type.elem_type) or onnx.TensorProto.FLOAT, None
        )
