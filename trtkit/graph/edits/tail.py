"""Split a model into a head for TensorRT and a tail for ONNX Runtime, which is stored in the head."""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import onnx

from trtkit.findings import Finding, TrtkitError, failure, note, warning
from trtkit.findings.terminal import plural
from trtkit.graph import locations, tail_names
from trtkit.graph import tail as tails
from trtkit.graph.edits.boundaries import extract
from trtkit.graph.edits.draft import Draft, NewInputsOracle, Pair
from trtkit.graph.edits.tail_boundary import DISCRETE, FLOATS, Boundary, runs_on_cpu
from trtkit.graph.edits.tail_work import Workload
from trtkit.graph.external_data import INLINE_LIMIT
from trtkit.graph.reference import Evaluator, Feeds, open_session
from trtkit.graph.source import Source
from trtkit.graph.surgery import keep_only, rename_everywhere
from trtkit.graph.traversal import label

_HEAVY_SHARE = 0.2  # of the multiply-adds or the weights
_LEAST_HEAD_SHARE = 0.02
_PLUGIN_ADVICE = "replace that operator, or write a plugin for it: `trtkit ship plugin MODEL -o DIR`"


@dataclass
class _TailOracle(NewInputsOracle):
    """The head, and then the tail as it is stored there, must give the original's outputs."""

    def pairs(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Pair]:
        tail = tails.of_model(after.source)
        assert tail
        yield expected, Evaluator(tail.source, steady=True)(feeds | after(feeds))


def cpu_shares(work: Workload, boundary: Boundary) -> tuple[float, float]:
    """The tail's share of the multiply-adds, and of the weights."""
    first, second = (
        count(boundary.tail) / max(count(boundary.tail) + count(boundary.head), 1)
        for count in (work.multiply_adds, work.weights)
    )
    return first, second


def is_worthwhile(work: Workload, boundary: Boundary) -> bool:
    return bool(boundary.head) and cpu_shares(work, boundary)[0] <= 1 - _LEAST_HEAD_SHARE


def split(original: Source, work: Workload, boundary: Boundary, blocked: Collection[int]) -> Draft:
    """`work` is of a model that computes the same as `original`. The `blocked` nodes are the reason for the cut."""
    nodes = work.topology.nodes
    first = label(nodes[min(blocked)])
    if unknown := [index for index in sorted(boundary.tail) if not runs_on_cpu(nodes[index], work.source.proto)]:
        message = f"the tail would have {nodes[unknown[0]].op_type} in it, which ONNX Runtime cannot run"
        raise failure("edit-impossible", message, where=label(nodes[unknown[0]]), help=_PLUGIN_ADVICE)
    if not is_worthwhile(work, boundary):
        raise failure(
            "edit-impossible",
            "nothing worth building would be left: almost all of the model depends on a node that must be cut off",
            where=first,
            evidence=_workload(work, boundary)
            if boundary.head
            else "no tensor that TensorRT can output comes before it",
            help=f"run the whole model in ONNX Runtime; or {_PLUGIN_ADVICE}",
        )
    head, tail = _halves(original, work, boundary.tensors)
    try:
        open_session(Source(tail))
    except TrtkitError as problem:
        cause = problem.report[0]
        message, evidence = "ONNX Runtime cannot load the tail", cause.evidence or cause.message
        raise failure("edit-impossible", message, where=first, evidence=evidence, help=_PLUGIN_ADVICE) from None
    if (size := head.ByteSize() + tail.ByteSize() * 4 // 3) > INLINE_LIMIT:
        message = f"the head with its tail would be {size / 1e9:.1f} GB, and the limit is {INLINE_LIMIT / 1e9} GB"
        raise failure("model-too-large", message, help="split the model with `trtkit.graph.extract` instead")
    tails.attach(head, tail, original.inputs.values())
    counts = collections.Counter(nodes[index].op_type for index in sorted(blocked))
    causes = ", ".join(f"{count} {op}" for op, count in counts.most_common())
    change = (
        f"cut off a tail of {plural(len(tail.graph.node), 'node')}, for {causes}, to run in ONNX Runtime on the CPU; "
        f"the head has {plural(len(head.graph.node), 'node')} and {plural(len(boundary.tensors), 'output')}"
    )
    return Draft(head, [change], _TailOracle(), [_statement(work, boundary, first)])


def _halves(original: Source, work: Workload, tensors: Sequence[str]) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    whole, declared = work.source.copy(), {name: work.declaration(name) for name in tensors}
    keep_only(whole.graph.value_info, lambda value: value.name not in declared)
    whole.graph.value_info.extend(value for name, value in declared.items() if name not in original.outputs)
    head, tail = extract(Source(whole), (), tensors).model, extract(Source(whole), tensors, ()).model
    for value in (*head.graph.output, *tail.graph.input):
        value.CopyFrom(declared.get(value.name, value))
    cut = hashlib.sha256("\0".join([original.digest, *tensors]).encode()).hexdigest()
    names = {name: tail_names.boundary_name(cut, name) for name in tensors}
    for half in (head, tail):
        rename_everywhere(half, names)
        _drop_unused_functions(half)
    del tail.graph.output[:]
    tail.graph.output.extend(original.proto.graph.output)
    passed_on = [name for name in tensors if name in original.outputs]
    tail.graph.node.extend(onnx.helper.make_node("Identity", [names[name]], [name]) for name in passed_on)
    # An input that only the tail reads stays too if TensorRT can take it, so that shapes and samples fit both models.
    read = {value.name for value in head.graph.input}
    del head.graph.input[:]
    head.graph.input.extend(
        value
        for value in whole.graph.input
        if value.name in read or (value.name in original.inputs and work.element_type(value.name) in FLOATS + DISCRETE)
    )
    head.metadata_props.extend(whole.metadata_props)
    return head, tail


def _drop_unused_functions(model: onnx.ModelProto) -> None:
    called = {locations.function_key(inner) for node in model.graph.node for inner, _ in locations.within(node, model)}
    keep_only(model.functions, lambda function: locations.function_key(function) in called)


def _workload(work: Workload, boundary: Boundary) -> str:
    operations, weights = cpu_shares(work, boundary)
    itemsize = {
        name: onnx.helper.tensor_dtype_to_np_dtype(work.element_type(name)).itemsize for name in boundary.tensors
    }
    copied = sum(work.size(name) * size for name, size in itemsize.items())
    amount = f"{copied / 1e6:.1f} MB" if copied >= 1e5 else plural(copied, "byte")
    return (
        f"the tail has {operations:.0%} of the multiply-adds and {weights:.0%} of the weights, "
        f"and each run copies {amount} to it"
    )


def _statement(work: Workload, boundary: Boundary, where: str) -> Finding:
    evidence = _workload(work, boundary)
    if max(cpu_shares(work, boundary)) < _HEAVY_SHARE:
        message = "the model's tail now runs in ONNX Runtime on the CPU"
        advice = "run the model or its engine with `trtkit.load`, which runs both parts"
        return note("tail-on-cpu", message, where=where, evidence=evidence, help=advice)
    message = "much of the model is in its tail, which runs in ONNX Runtime on the CPU"
    advice = "measure it with `trtkit benchmark`; for more speed, export the later stage as a model of its own"
    return warning("tail-heavy", message, where=where, evidence=evidence, help=advice)
