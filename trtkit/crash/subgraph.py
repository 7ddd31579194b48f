"""Extracting any set of a graph's nodes as a model of its own."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import replace

import onnx
from onnx import helper, numpy_helper

from trtkit.crash.case import Case, fixed_range, inputs
from trtkit.crash.session import Session
from trtkit.crash.tensors import TensorInfo, empty_like
from trtkit.engine.profiles import Profile, ShapeRange
from trtkit.graph import locations
from trtkit.graph.shape_inference import constants, extents
from trtkit.graph.source import Source
from trtkit.graph.topology import Topology
from trtkit.graph.traversal import nested

UNCONNECTED = -1
"""A pseudo node index for what belongs to no node: unused inputs and weights, and outputs without a producer."""


class SubgraphExtractor:
    """A tensor that the chosen nodes read but do not produce becomes an input, or an initializer if it is constant.

    If its type or shape is unknown, its producer is kept too. With `real_values`, inputs get the values that they
    had in the whole model, which a failure at run time needs.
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
        self._from_values = topology.computed_from(self._inputs, through_shapes=False)
        self._from_dynamic = topology.computed_from(case.dynamic_inputs(), through_shapes=True)
        self._unread = [name for name in (*self._inputs, *self._stored) if name not in topology.consumers]
        self._unproduced = [name for name in self._outputs if name not in topology.producers]
        self.everything = list(range(len(graph.node)))
        if self._unread or self._unproduced:
            self.everything.insert(0, UNCONNECTED)

    @functools.cached_property
    def _at_opt(self) -> TensorInfo:
        feeds = self._case.feeds
        sizes = {name: feeds[name].shape for name in self._case.dynamic_inputs()} if feeds else self._case.sizes()
        tensors = TensorInfo(self._session, self._case, self.topology, sizes)
        tensors.fold(
            [name for name in self.topology.producers if self._is_constant(name) and name not in self._constants]
        )
        return tensors

    @functools.cached_property
    def _at_limits(self) -> list[list[TensorInfo]]:
        """For each profile, the tensors at its min, opt and max."""
        case = self._case
        return [
            [TensorInfo(self._session, case, self.topology, case.sizes(end, number)) for end in ShapeRange._fields]
            for number in range(len(case.profiles))
        ]

    @functools.cached_property
    def _doubled(self) -> TensorInfo:
        """The tensors with each dynamic axis twice as long, which shows the axes that follow them."""
        shapes = {
            name: zip(size, extents(self._inputs[name].type) or (), strict=False)
            for name, size in self._case.sizes().items()
        }
        sizes = {name: tuple(size * (2 if own < 0 else 1) for size, own in pairs) for name, pairs in shapes.items()}
        return TensorInfo(self._session, self._case, self.topology, sizes)

    def closure(self, chosen: Collection[int]) -> frozenset[int]:
        """These nodes, plus the producers of any tensors at which the graph cannot be cut."""
        kept = set(chosen)
        while True:
            boundary = [
                name for name in self._boundary(kept) if name in self.topology.producers and name not in self._constants
            ]
            valued = [name for name in boundary if self._real_values or self._is_constant(name)]
            if boundary:
                self._at_opt.resolve(boundary, valued)
            if resized := [name for name in boundary if name in self._from_dynamic]:
                for tensors in (self._doubled, *(end for ends in self._at_limits for end in ends)):
                    tensors.resolve(resized, ())
            needed = {self.topology.producers[name] for name in boundary if not self._can_cut(name)}
            if not needed:
                return frozenset(kept)
            kept |= needed

    def extract(self, kept: Collection[int]) -> Case:
        """The case for these nodes, which must be a result of `closure`."""
        case, model = self._case, empty_like(self._case.model)
        graph, order = model.graph, sorted(index for index in kept if index != UNCONNECTED)
        graph.node.extend(self.topology.nodes[index] for index in order)
        for node in nested(graph.node):
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
        profiles: list[Profile] = [{} for _ in case.profiles]
        for name in self._boundary(kept):
            self._add_source(name, graph, profiles)
        graph.output.extend(self._output(name) for name in self._results(order))
        if UNCONNECTED in kept:
            graph.output.extend(self._outputs[name] for name in self._unproduced)
        called = {
            locations.function_key(inner) for node in graph.node for inner, _ in locations.within(node, case.model)
        }
        model.functions.extend(item for item in case.model.functions if locations.function_key(item) in called)
        names = [value.name for value in graph.input]
        known = {**(case.sample() or {}), **self._at_opt.values} if self._real_values else {}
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

    def _boundary(self, kept: Collection[int]) -> list[str]:
        """The tensors that these nodes need from outside."""
        order = sorted(index for index in kept if index != UNCONNECTED)
        names = [name for index in order for name in self.topology.reads[index]]
        if UNCONNECTED in kept:
            names += [*self._unread, *self._unproduced]
        made = {name for index in order for name in self.topology.nodes[index].output}
        return [name for name in dict.fromkeys(names) if name not in made]

    def _is_constant(self, name: str) -> bool:
        return name not in self._from_values and name not in self._from_dynamic

    def _can_cut(self, name: str) -> bool:
        if self._real_values and name not in self._at_opt.values:
            return False
        if name in self._from_dynamic:
            ends = [end.shape(name) for ends in self._at_limits for end in ends]
            ranks = {None if shape is None else len(shape) for shape in (self._at_opt.shape(name), *ends)}
            return (
                len(ranks) == 1 and None not in ranks and (name in self._from_values or self._is_size_independent(name))
            )
        return self._at_opt.shape(name) is not None

    def _is_size_independent(self, name: str) -> bool:
        """Whether a value that is computed from shapes alone is the same at every size."""
        found = [tensors.values.get(name) for tensors in (self._at_opt, self._doubled)]
        return found[0] is not None and found[1] is not None and found[0].tobytes() == found[1].tobytes()

    def _add_source(self, name: str, graph: onnx.GraphProto, profiles: list[Profile]) -> None:
        if name in self._stored:
            graph.initializer.append(self._stored[name])
        elif name in self._constants:
            graph.initializer.append(self._constants[name])
            graph.initializer[-1].name = name
        elif name in self._inputs:
            graph.input.append(self._inputs[name])
            for profile, given in zip(profiles, self._case.profiles, strict=True):
                if name in given:
                    profile[name] = given[name]
        elif name not in self.topology.producers:
            pass  # it had no producer in the whole model either
        elif name not in self._from_values and name in self._at_opt.values:
            graph.initializer.append(numpy_helper.from_array(self._at_opt.values[name], name))
        else:
            graph.input.append(self._new_input(name, profiles))

    def _new_input(self, name: str, profiles: list[Profile]) -> onnx.ValueInfoProto:
        opt = self._at_opt.shape(name) or ()
        ranges = [fixed_range(opt)] * len(profiles)
        seen = [opt]
        if name in self._from_dynamic:
            ranges = [ShapeRange(*(end.shape(name) or () for end in ends)) for ends in self._at_limits]
            seen += [shape for limits in ranges for shape in limits] + [self._doubled.shape(name) or opt]
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*seen, strict=False)]
        if None in shape:
            for profile, limits in zip(profiles, ranges, strict=True):
                profile[name] = limits
        return helper.make_tensor_value_info(name, self._at_opt.types[name].tensor_type.elem_type, shape)

    def _results(self, order: list[int]) -> list[str]:
        """The subgraph's outputs: model outputs, and results that no kept node reads. A dead node's result counts."""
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
        kind = self._at_opt.types.get(name)
        if kind is not None and kind.tensor_type.elem_type:
            shape = extents(kind)
            sizes = shape and [None if size < 0 or name in self._from_dynamic else size for size in shape]
            return helper.make_tensor_value_info(name, kind.tensor_type.elem_type, sizes)
        # TensorRT needs some type, and most operators keep that of their first input.
        first = self._at_opt.types.get(next(iter(self.topology.reads[self.topology.producers[name]]), ""))
        return helper.make_tensor_value_info(
            name, (first and first.tensor_type.elem_type) or onnx.TensorProto.FLOAT, None
        )
