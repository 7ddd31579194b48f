"""`cut_tail`: leave what a TensorRT cannot build to ONNX Runtime."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Sequence
from typing import Any

import onnx

from trtkit.findings import failure
from trtkit.graph import locations, tail_names
from trtkit.graph.edits import tail, tail_boundary
from trtkit.graph.edits.constants import fold
from trtkit.graph.edits.draft import Draft
from trtkit.graph.edits.result import Edit, apply, editable
from trtkit.graph.edits.tail_work import Workload
from trtkit.graph.reference import Feeds
from trtkit.graph.samples import checked_feeds, varied_feeds
from trtkit.graph.source import Model, Source
from trtkit.graph.topology import Topology
from trtkit.graph.traversal import label, subgraphs
from trtkit.linter.table_check import check
from trtkit.releases.targets import Target, resolve

_SELECTING = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
_TENSOR_LOCATION = re.compile(r"(?:input|output|initializer) `(.*?)`(?:, (?:produced|consumed) by .*)?", re.DOTALL)


def cut_tail(source: Model, target: str | Target | None, *, feeds: Any = None, nodes: Iterable[str] = ()) -> Edit:
    """Cut off what `target` cannot build, and all that depends on it, as a tail that runs in ONNX Runtime on the CPU.

    The tail starts at the nodes that lint's tables reject, and at `nodes`. It also takes the nodes with data-dependent
    shapes (NonZero, NMS) and those that the target misreads, unless the model would then lose much more to the CPU.

    The result's `model` is the head, with the tail inside its metadata. Save it, `build` it and `load` it like any
    model: the runner has the original inputs and outputs. The head's own outputs have new names, `to_tail_…`.

    Cut after rewrites, which save nodes from the CPU, and after any change of names, batch or size. Convert to FP16 or
    INT8 afterwards, which leaves the tail in FP32. To cut more, cut the uncut model again with more `nodes`.

    Args:
        source: an ONNX model. It is not modified.
        target: a TensorRT version, such as "8.6", "10" or "rtx"; None for the installed one.
        feeds: input to verify the cut on: an array, a dict of arrays, or a list of either. By default seeded random
            input, on which a trained detector may find nothing, so that the edit is not `verified`.
        nodes: more nodes for the tail, each by its name or as the `where` of a finding about `source` gives it.

    Returns:
        An `Edit`, whose `changes` is empty if there is nothing to cut. Otherwise its report says how much work stays
        on the CPU, in a `tail-on-cpu` note or a `tail-heavy` warning. Operators that ONNX Runtime lacks too are left
        in the head, for a plugin.

    Raises:
        TrtkitError: `edit-impossible` if nothing worth building would be left, if ONNX Runtime cannot run the tail,
            or if the model is a head that needs another cut; `invalid-argument` for an unknown node or target;
            `edit-changed-outputs` if head and tail do not give the original's outputs; `onnx-invalid`.

    Example:
        >>> import trtkit
        >>> from trtkit.repair.tail import cut_tail
        >>> edit = cut_tail(trtkit.examples.mnist_model(), "10", nodes=["/1/Relu"])
        >>> with trtkit.load(edit) as runner:
        ...     list(runner.outputs), "tail in ONNX Runtime" in runner.backend
        (['logits'], True)
    """
    model, tensorrt = editable(source), resolve(target)
    named = [nodes] if isinstance(nodes, str) else list(nodes)
    places = _Places(model.proto)
    for place in named:
        if not places.nodes(place):
            advice = "give a node's name, or the `where` of a finding about this model"
            raise failure("invalid-argument", f"{model.name} has no node {place!r}", help=advice)
    samples = checked_feeds(model, feeds)
    return apply(model, draft, tensorrt, named, samples and samples[:1], samples=samples)


def draft(original: Source, target: Target, named: Sequence[str], samples: Sequence[Feeds] | None) -> Draft:
    """The unverified cut. This runs native code, so it is for child processes."""
    folded = fold(original)
    source = Source(folded.model)
    required, optional = _obstacles(source, target, named)
    if tail_names.is_head(source.outputs):
        if required:
            message = f"{original.name} has had its tail cut off already, and {target.title} needs another cut"
            raise failure("edit-impossible", message, help="cut the original model instead")
        optional = set()
    if not required and not optional:
        return Draft(original.proto, [])
    work = Workload(source, samples or varied_feeds(source, source.inputs))
    blocked, boundary = required, tail_boundary.choose(work, required)
    for more in (optional, _after_the_products(work, optional, boundary)):
        wider = tail_boundary.choose(work, required | more)
        lost = tail.cpu_shares(work, wider)[0] - tail.cpu_shares(work, boundary)[0]
        if more and tail.is_worthwhile(work, wider) and (not required or lost < 0.5):
            blocked, boundary = required | more, wider
            break
    if not blocked:
        return Draft(original.proto, [])
    result = tail.split(original, work, boundary, blocked)
    result.changes[:0] = folded.changes
    return result


def _after_the_products(work: Workload, nodes: set[int], boundary: tail_boundary.Boundary) -> set[int]:
    """Those of the nodes that no convolution or matrix product of the head depends on."""
    made = [name for index in work.products & boundary.head for name in work.topology.nodes[index].output]
    return nodes - work.topology.ancestors(made)


def _obstacles(source: Source, target: Target, named: Sequence[str]) -> tuple[set[int], set[int]]:
    """The nodes that must go into the tail, and those that had better."""
    places, nodes = _Places(source.proto), source.proto.graph.node
    rejected: set[int] = set()
    optional: set[int] = set()
    for finding in check(source.proto, target):
        found = places.nodes(finding.where)
        if finding.severity == "error":
            rejected |= found
        elif finding.code == "attribute-ignored":
            optional |= found
        elif finding.code == "data-dependent-shape":
            optional |= {index for index in found if _follows_data(source, places, index)}
    runnable = {index for index in rejected | optional if tail_boundary.runs_on_cpu(nodes[index], source.proto)}
    required = {index for place in named for index in places.nodes(place)} | (rejected & runnable)
    # With nothing else to cut, the operator that neither can run is the answer, and `split` says so.
    return (required or (set() if optional & runnable else rejected)), optional & runnable


def _follows_data(source: Source, places: _Places, index: int) -> bool:
    """False if the sizes that the node is given come only from shape tensors, for which `build` takes a range."""
    topology = places.topology
    node = topology.nodes[index]
    if node.op_type in _SELECTING or any(subgraphs(node)):
        return True
    data = [name for name, spec in source.inputs.items() if spec.dtype.kind != "i" or len(spec.shape or ()) > 1]
    sizes = node.input if node.op_type in ("ConstantOfShape", "Range") else node.input[1:]
    return not topology.computed_from(data, through_shapes=False).isdisjoint(sizes)


class _Places:
    """Finds the nodes of the main graph that a name or a finding's location refers to, or lies inside."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.topology = Topology(model.graph.node)
        self._nodes: dict[str, set[int]] = collections.defaultdict(set)
        for index, node in enumerate(self.topology.nodes):
            for inner, location in locations.within(node, model):
                for place in filter(None, (location, label(inner), inner.name)):
                    self._nodes[place].add(index)

    def nodes(self, place: str) -> set[int]:
        if place in self._nodes:
            return self._nodes[place]
        if not (match := _TENSOR_LOCATION.fullmatch(place)):
            return set()
        if match[1] in self.topology.producers:
            return {self.topology.producers[match[1]]}
        return set(self.topology.consumers.get(match[1], ())) or self.nodes(place.partition(" by ")[2])
