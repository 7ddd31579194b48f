"""The edits that are known to fix failures. They use ONNX's native code, so they run in a worker."""

from __future__ import annotations

import importlib.util
from collections.abc import Collection, Sequence

from onnx.reference import ReferenceEvaluator

from trtkit.crash import graph_jobs
from trtkit.crash.case import Feeds, set_input_shapes
from trtkit.findings import failure, note
from trtkit.findings.terminal import plural
from trtkit.graph.edits import constants, verification
from trtkit.graph.edits.draft import Draft, Oracle
from trtkit.graph.rewrites import registry
from trtkit.graph.source import Source
from trtkit.graph.surgery import prune
from trtkit.graph.tensors import Shape


def simplify(source: Source) -> Draft:
    return constants.simplify(source) if importlib.util.find_spec("onnxsim") else constants.fold(source)


def rewrite(source: Source, chosen: registry.Rewrite, operators: Collection[str]) -> Draft:
    return Draft(*registry.apply(source.copy(), [chosen], lambda node: node.op_type in operators))


class _PrunedOracle(Oracle):
    """ONNX Runtime may reject a model because of a node that no output needs."""

    def original(self, before: Source) -> Source:
        model = before.copy()
        prune(model.graph)
        return Source(model)


def drop_unused_nodes(source: Source) -> Draft:
    model = source.copy()
    count = prune(model.graph)
    changes = [f"removed {plural(count, 'node')} that no output depends on"] if count else []
    return Draft(model, changes, _PrunedOracle())


def fix_shapes(source: Source, sizes: dict[str, Shape]) -> Draft:
    changes = [f"fixed input `{name}` at {size}, so it takes no other shape" for name, size in sizes.items()]
    return Draft(set_input_shapes(source.copy(), sizes), changes)


def verify(source: Source, draft: Draft, samples: Sequence[Feeds] | None) -> verification.Verification:
    """Compare outputs in ONNX Runtime or, if it lacks an operator of a valid model, in ONNX's reference evaluator."""
    original = draft.oracle.original(source)  # the unpruned model may crash the checker
    verified = verification.check(original, draft, samples)
    if verified.differences or graph_jobs.checker(original):
        return verified
    before, after = ReferenceEvaluator(original.copy()), ReferenceEvaluator(draft.model)
    comparator = verification.comparator_for(original, draft.oracle)
    for feeds in samples or draft.oracle.feeds(original, Source(draft.model)):
        expected = dict(zip(before.output_names, before.run(None, feeds), strict=True))
        actual = dict(zip(after.output_names, after.run(None, feeds), strict=True))
        comparator.add(expected, actual, feeds)
    if errors := comparator.errors:
        raise failure("edit-changed-outputs", errors[0].message, evidence=errors[0].evidence)
    how = note("reference-unavailable", "the repair was checked in ONNX's reference evaluator, not in ONNX Runtime")
    return verification.Verification([part for part in comparator.differences if part.items], findings=[how])
