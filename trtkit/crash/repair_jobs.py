"""The edits that are known to cure failures. They use ONNX's native code, so they run in a worker."""

from __future__ import annotations

import collections
import contextlib
import importlib.util
import sys
from collections.abc import Collection, Sequence
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from trtkit.crash import graph_jobs
from trtkit.crash.case import Feeds, pinned
from trtkit.findings import failure, note
from trtkit.graph.edits import constants, verification
from trtkit.graph.edits.draft import Draft, Oracle
from trtkit.graph.rewrites import forms
from trtkit.graph.shape_inference import value_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import Writer, prune, set_nodes
from trtkit.graph.tensors import Shape
from trtkit.graph.traversal import is_standard, opset, reads


def simplify(source: Source) -> Draft:
    if not importlib.util.find_spec("onnxsim"):
        return constants.fold(source)
    # onnxsim imports these if it can, for its other tools, and that takes far longer than simplifying does.
    hidden: dict[str, Any] = {name: None for name in ("torch", "sympy") if name not in sys.modules}
    sys.modules.update(hidden)
    with contextlib.suppress(ImportError):
        importlib.import_module("onnxsim")
    for name in hidden:
        del sys.modules[name]
    return constants.simplify(source)


def rewrite_forms(source: Source, kinds: Collection[str]) -> Draft:
    model = source.copy()
    types, write = value_types(model), Writer(model)
    done: collections.Counter[tuple[str, str]] = collections.Counter()
    remade: set[str] = set()
    for node in model.graph.node:
        outputs, how = list(node.output), ""
        if is_standard(node) and outputs:
            write.prefix = node.name or outputs[0]
            if node.op_type in kinds:
                how = forms.rewrite(node, write, types)
            elif remade.intersection(node.input):  # an awkward type is avoided for as long as it flows on
                how = forms.retyped(node, write, types)
        if how:
            done[node.op_type, how] += 1
            remade.update(outputs)
        else:
            write.nodes.append(node)
    set_nodes(model.graph, write.take())
    _skip_round_trips(model.graph, {name for node in source.proto.graph.node for name in (*node.input, *node.output)})
    return Draft(model, [f"wrote {count} {kind} {how}" for (kind, how), count in done.items()])


def _skip_round_trips(graph: onnx.GraphProto, old_names: Collection[str]) -> None:
    """A result that was cast back to its awkward type, only to be cast again, need not pass through that type."""
    casts = [node for node in graph.node if node.op_type == "Cast"]
    wide = {node.output[0]: node.input[0] for node in casts if node.input[0] not in old_names}
    skipping = [node for node in casts if node.input[0] in wide and node.input[0] in old_names]
    for node in skipping:
        node.input[0] = wide[node.input[0]]
    if skipping:
        prune(graph)


def drop_unused_outputs(source: Source, kinds: Collection[str]) -> Draft:
    """Such as the indices of a MaxPool."""
    model, version = source.copy(), opset(source.proto)
    used = {name for node in model.graph.node for name in reads(node)} | {value.name for value in model.graph.output}
    done: collections.Counter[str] = collections.Counter()
    for node in model.graph.node:
        if node.op_type in kinds and is_standard(node) and onnx.defs.has(node.op_type, version):
            optional = onnx.defs.OpSchema.FormalParameterOption.Optional
            spare = [formal.option == optional for formal in onnx.defs.get_schema(node.op_type, version).outputs]
            while 1 < len(node.output) <= len(spare) and spare[len(node.output) - 1] and node.output[-1] not in used:
                del node.output[-1]
                done[node.op_type] += 1
    return Draft(model, [f"dropped the unused optional outputs of {kind}: {count}" for kind, count in done.items()])


class _LivePart(Oracle):
    """ONNX Runtime may refuse a model over a node that no output needs."""

    def original(self, before: Source) -> Source:
        model = before.copy()
        prune(model.graph)
        return Source(model)


def drop_unused_nodes(source: Source) -> Draft:
    model = source.copy()
    count = prune(model.graph)
    return Draft(model, [f"removed the nodes that no output depends on: {count}"] * bool(count), _LivePart())


def fix_shapes(source: Source, sizes: dict[str, Shape]) -> Draft:
    changes = [f"fixed input `{name}` at {size}, so it takes no other shape" for name, size in sizes.items()]
    return Draft(pinned(source.copy(), sizes), changes)


def prove(source: Source, draft: Draft, samples: Sequence[Feeds] | None) -> verification.Proof:
    """In ONNX Runtime or, for a valid model that it lacks an operator of, in ONNX's much slower own evaluator."""
    original = draft.oracle.original(source)  # the user's own may crash the checker
    proof = verification.judge(original, draft, samples)
    if proof.differences or graph_jobs.checker(original):
        return proof
    before, after = ReferenceEvaluator(original.copy()), ReferenceEvaluator(draft.model)
    comparator = verification.comparator_for(original, draft.oracle)
    for feeds in samples or draft.oracle.feeds(original, Source(draft.model)):
        expected, actual = (
            dict(zip(side.output_names, side.run(None, feeds), strict=True)) for side in (before, after)
        )
        comparator.add(expected, actual, feeds)
    if errors := comparator.errors:
        raise failure("edit-changed-outputs", errors[0].message, evidence=errors[0].evidence)
    how = note("reference-unavailable", "the repair was checked in ONNX's own evaluator, not in ONNX Runtime")
    return verification.Proof([part for part in comparator.differences if part.items], findings=[how])
