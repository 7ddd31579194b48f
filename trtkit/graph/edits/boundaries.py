"""Edits to a model's inputs and outputs: rename tensors, expose one as an output, or extract a subgraph."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import onnx

from trtkit.findings import failure
from trtkit.findings.terminal import plural
from trtkit.graph.edits.draft import Draft, NewInputsOracle, Pair
from trtkit.graph.reference import Evaluator, Feeds
from trtkit.graph.shape_inference import value_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import keep_only, prune, rename_everywhere
from trtkit.graph.traversal import Names, reads


def _require_tensors(source: Source, names: Iterable[str]) -> None:
    graph = source.proto.graph
    known = {*source.inputs, *(tensor.name for tensor in graph.initializer)}
    known.update(name for node in graph.node for name in node.output if name)
    for name in names:
        if name not in known:
            node_outputs = [output for node in graph.node if node.name == name for output in node.output]
            likely = " or ".join(f"`{other}`" for other in node_outputs or difflib.get_close_matches(name, known, n=3))
            advice = f"did you mean {likely}?" if likely else ""
            if node_outputs:
                advice = f"that is a node; {advice}"
            raise failure("invalid-argument", f"{source.name} has no tensor named `{name}`", help=advice)


def _value_infos(source: Source, names: Iterable[str]) -> list[onnx.ValueInfoProto]:
    types = value_types(source.proto)
    for name in names:
        if name not in types or not types[name].tensor_type.elem_type:
            raise failure(
                "edit-impossible",
                f"the type of `{name}` cannot be inferred",
                help="choose a tensor before the custom operator",
            )
    return [onnx.ValueInfoProto(name=name, type=types[name]) for name in names]


@dataclass(kw_only=True)
class _RenameOracle(NewInputsOracle):
    names: Mapping[str, str]

    def pairs(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Pair]:
        yield self._renamed(expected), after(self._renamed(feeds))

    def _renamed(self, arrays: Feeds) -> Feeds:
        return {self.names.get(name, name): array for name, array in arrays.items()}


def rename(source: Source, names: Mapping[str, str]) -> Draft:
    _require_tensors(source, names)
    model, taken = source.copy(), Names(source.proto, nodes=False)
    for new in names.values():
        if not new or list(names.values()).count(new) > 1 or (new not in names and taken.fresh(new) != new):
            raise failure("invalid-argument", f"the name `{new}` is empty or already taken")
    rename_everywhere(model, names)
    changes = [f"renamed `{old}` to `{new}`" for old, new in names.items() if old != new]
    return Draft(model, changes, _RenameOracle(names=names))


def expose(source: Source, tensors: Sequence[str]) -> Draft:
    _require_tensors(source, tensors)
    model, new = source.copy(), [name for name in dict.fromkeys(tensors) if name not in source.outputs]
    model.graph.output.extend(_value_infos(source, new))
    keep_only(model.graph.value_info, lambda value: value.name not in new)
    return Draft(model, [f"made `{name}` an output" for name in new])


@dataclass(kw_only=True)
class _ExtractOracle(NewInputsOracle):
    """Given the tensors that it receives in the whole model, the subgraph must produce what it produces there."""

    boundary: Sequence[str]

    def original(self, before: Source) -> Source:
        return Source(expose(before, self.boundary).model)

    def pairs(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Pair]:
        yield {name: expected[name] for name in after.source.outputs}, after(feeds | expected)


def extract(source: Source, inputs: Sequence[str], outputs: Sequence[str]) -> Draft:
    inputs, outputs = list(dict.fromkeys(inputs)), list(dict.fromkeys(outputs or source.outputs))
    _require_tensors(source, [*inputs, *outputs])
    model, value_infos = source.copy(), _value_infos(source, [*inputs, *outputs])
    graph, unique = model.graph, Names(model)
    for node in graph.node:  # a node with other outputs may have to stay, but no longer produces this one
        node.output[:] = [unique.fresh(f"{name}_unused") if name in inputs else name for name in node.output]
    keep_only(graph.initializer, lambda tensor: tensor.name not in inputs)
    keep_only(graph.input, lambda value: value.name not in inputs)
    keep_only(graph.value_info, lambda value: value.name not in (*inputs, *outputs))
    graph.input.extend(value_infos[: len(inputs)])
    del graph.output[:]
    graph.output.extend(value_infos[len(inputs) :])
    dropped = prune(graph)
    used = {name for node in graph.node for name in reads(node)} | set(outputs)
    if unused := [name for name in inputs if name not in used]:
        raise failure("edit-impossible", f"the outputs do not depend on `{unused[0]}`", help="leave it out of `inputs`")
    keep_only(graph.input, lambda value: value.name in used)
    del model.metadata_props[:]  # class names and task describe the whole model
    start, end = (", ".join(f"`{name}`" for name in side) for side in (Source(model).inputs, outputs))
    change = f"kept {plural(len(graph.node), 'node')} from {start or 'constants'} to {end}, and dropped {dropped}"
    return Draft(model, [change], _ExtractOracle(boundary=[*inputs, *outputs]))
