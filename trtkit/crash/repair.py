"""Trying the remedies on a fault, until the whole model passes and is shown to give the same outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from trtkit.crash import repair_jobs
from trtkit.crash.case import Case, Feeds, fixed
from trtkit.crash.fault import Fault
from trtkit.crash.result import Step
from trtkit.crash.testers import Tester
from trtkit.crash.trial import Trial
from trtkit.findings import Report
from trtkit.graph.edits import constants, opsets, precision
from trtkit.graph.edits.draft import Draft
from trtkit.graph.edits.result import Edit
from trtkit.graph.rewrites import registry
from trtkit.graph.topology import Topology
from trtkit.graph.traversal import nested, opset

_MOST_FAULTS = 8
_USUAL_OPSET = 17  # every supported TensorRT reads it


@dataclass(frozen=True)
class _Remedy:
    """A `local` one does to the guilty nodes alone what it does to them in the model, so it is tried there first."""

    name: str
    edit: Callable[..., Draft]
    arguments: tuple[Any, ...] = ()
    local: bool = False


class Repairer:
    """`steps` gets a line for each remedy that had something to change."""

    def __init__(self, tester: Tester, steps: list[Step]) -> None:
        self._tester, self._session, self._steps = tester, tester.session, steps

    def repair(self, case: Case, fault: Fault, *, simplify: bool) -> Edit | None:
        """A remedy that cures one fault and uncovers another is kept, and the search goes on with that one."""
        edit = None
        for _ in range(_MOST_FAULTS):
            if not (cure := self._cure(case, fault, simplify)):
                break
            step, case, trial = cure
            edit = edit.then(step) if edit else step
            if trial.passed:
                return edit
            fault, simplify = Fault(self._tester, case, trial), True
            fault.reduce()
        return None

    def _cure(self, case: Case, fault: Fault, simplify: bool) -> tuple[Edit, Case, Trial] | None:
        """The first remedy after which the model passes; otherwise the first after which it fails differently."""
        partial = None
        for remedy in _remedies(case, fault, simplify):
            self._session.announce("repair", remedy.name)
            if remedy.local and not self._cures_part(remedy, fault):
                continue
            draft = self._session.call(remedy.edit, case.source, *remedy.arguments)
            if not draft or not draft.changes:
                continue
            edited = case.with_model(draft.model)
            edited = edited if edited.dynamic_inputs() else replace(edited, profiles=[])
            trial = self._tester.once(edited)
            if trial.repeats(fault.first):
                self._steps.append(Step(remedy.name, "the failure stays", False))
                continue
            outcome = self._session.outcome(repair_jobs.verify, case.source, draft, _samples(case, edited))
            verified = outcome.value
            if not verified or not verified.differences:
                changed = any(finding.code == "edit-changed-outputs" for finding in outcome.findings)
                what = "it changes the outputs" if changed else "the outputs cannot be compared with the original's"
                self._steps.append(Step(remedy.name, f"{trial}, but {what}", False))
                continue
            words = f"{trial}, with the same outputs" if trial.passed else f"that fault goes; next, {trial}"
            self._steps.append(Step(remedy.name, words, trial.passed))
            report = Report([*(item for item in draft.findings if item.code != "edit-incomplete"), *verified.findings])
            cure = Edit(draft.model, case.source, draft.changes, verified.differences, report), edited, trial
            if trial.passed:
                return cure
            partial = partial or cure
        return partial

    def _cures_part(self, remedy: _Remedy, fault: Fault) -> bool:
        draft = self._session.call(remedy.edit, fault.minimal.source, *remedy.arguments)
        if not draft or not draft.changes:
            return False
        if stays := bool(fault.shows_in(fault.minimal.with_model(draft.model))):
            self._steps.append(Step(remedy.name, "the failure stays", False))
        return not stays


def _remedies(case: Case, fault: Fault, simplify: bool) -> Iterator[_Remedy]:
    """The smallest changes first."""
    kinds = {node.op_type for node in nested(fault.nodes)}
    kinds.update(node.op_type for function in fault.minimal.model.functions for node in nested(function.node))
    needed = Topology(case.model.graph.node).ancestors(value.name for value in case.model.graph.output)
    if not needed.issuperset(fault.kept):
        yield _Remedy("remove unused nodes", repair_jobs.drop_unused_nodes)
    if (case.options.precision, case.source.precision) == ("fp16", "fp32") and (feeds := case.sample()):
        if fault.first.ending == "wrong-output":
            yield _Remedy("keep what overflows in FP32", precision.to_half, ([feeds], ()))
        if fault.case.options.precision == "fp16":
            guilty = [node.name or node.op_type for node in fault.nodes]
            yield _Remedy("keep the guilty nodes in FP32", precision.to_half, ([feeds], guilty))
    for rewrite in registry.rewrites():
        if any(map(rewrite.accepts, kinds)):
            name = "write out the operator" if rewrite.decomposes else "rewrite the node"
            yield _Remedy(name, repair_jobs.rewrite, (rewrite, kinds), local=True)
    yield _Remedy("narrow INT64 constants", constants.narrow, local=True)
    if simplify:
        yield _Remedy("simplify", repair_jobs.simplify)
    yield _Remedy("fold constants", constants.fold, local=not simplify)
    if opset(case.model) > _USUAL_OPSET:
        yield _Remedy(f"lower the opset to {_USUAL_OPSET}", opsets.lower, (_USUAL_OPSET,), local=True)
    if fault.case.dynamic_inputs():
        sizes = {name: case.feeds[name].shape if case.feeds else size for name, size in case.sizes().items()}
        yield _Remedy("fix the shapes", repair_jobs.fix_shapes, (sizes,))


def _samples(case: Case, edited: Case) -> list[Feeds] | None:
    """None where the edit's own choice will do. Dynamic inputs are tried at the usual and at the largest shape."""
    if case.feeds:
        return [case.feeds]
    if not case.profiles and not case.values:
        return None
    largest = {name: fixed(size) for name, size in case.sizes("max" if edited.profiles else "opt").items()}
    samples = case.sample(), replace(case, profiles=[largest]).sample(signed=True)
    return [feeds for feeds in samples if feeds]
