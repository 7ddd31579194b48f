"""Trying the known repairs, until the whole model passes and its outputs match the original's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from trtkit.crash import repair_jobs
from trtkit.crash.case import Case, Feeds, fixed_range
from trtkit.crash.reduction import Reduction
from trtkit.crash.result import Step
from trtkit.crash.testers import Tester
from trtkit.crash.trial import Trial
from trtkit.findings import Report
from trtkit.graph.edits import axes, constants, opsets, precision
from trtkit.graph.edits.draft import Draft
from trtkit.graph.edits.result import Edit
from trtkit.graph.rewrites import registry
from trtkit.graph.topology import Topology
from trtkit.graph.traversal import nested, opset

_MAX_FAILURES = 8
_SAFE_OPSET = 17  # every supported TensorRT reads it


@dataclass(frozen=True)
class _Repair:
    """A `local` repair edits the failing nodes the same way in isolation, so it is tried on the minimal model first."""

    name: str
    edit: Callable[..., Draft]
    arguments: tuple[Any, ...] = ()
    local: bool = False


class RepairSearch:
    """`steps` gets a line for each repair that had something to change."""

    def __init__(self, tester: Tester, steps: list[Step]) -> None:
        self._tester, self._session, self._steps = tester, tester.session, steps

    def repair(self, case: Case, reduction: Reduction, *, simplify: bool) -> Edit | None:
        """A repair that fixes one failure and uncovers another is kept, and the search continues with that one."""
        edit = None
        for _ in range(_MAX_FAILURES):
            if not (fix := self._find_fix(case, reduction, simplify)):
                break
            step, case, trial = fix
            edit = edit.then(step) if edit else step
            if trial.passed:
                return edit
            reduction, simplify = Reduction(self._tester, case, trial), True
            reduction.reduce()
        return None

    def free_batch(self, case: Case) -> Edit | None:
        """The repair for a batch size that is written into the graph."""
        name = "free the batch size"
        self._session.announce("repair", name)
        draft = self._session.call(axes.unbake, case.source)
        verified = draft and self._session.call(repair_jobs.verify, case.source, draft, None)
        trial = self._tester.cached(case.with_model(draft.model)) if draft and verified else None
        works = bool(trial and trial.passed)
        self._steps.append(Step(name, f"{trial}; outputs match" if works else "still fails", works))
        if not (draft and verified and works):
            return None
        return Edit(draft.model, case.source, draft.changes, verified.differences, Report(verified.findings))

    def _find_fix(self, case: Case, reduction: Reduction, simplify: bool) -> tuple[Edit, Case, Trial] | None:
        """The first repair after which the model passes; otherwise the first after which it fails differently."""
        partial = None
        for repair in _candidates(case, reduction, simplify):
            self._session.announce("repair", repair.name)
            if repair.local and not self._fixes_minimal(repair, reduction):
                continue
            draft = self._session.call(repair.edit, case.source, *repair.arguments)
            if not draft or not draft.changes:
                continue
            edited = case.with_model(draft.model)
            if not edited.dynamic_inputs():
                edited = replace(edited, profiles=[])
            trial = self._tester.cached(edited)
            if trial.repeats(reduction.first):
                self._steps.append(Step(repair.name, "still fails", False))
                continue
            outcome = self._session.outcome(repair_jobs.verify, case.source, draft, _samples(case, edited))
            verified = outcome.value
            if not verified or not verified.differences:
                changed = any(finding.code == "edit-changed-outputs" for finding in outcome.findings)
                what = "it changes the outputs" if changed else "the outputs cannot be compared with the original's"
                self._steps.append(Step(repair.name, f"{trial}, but {what}", False))
                continue
            text = f"{trial}; outputs match" if trial.passed else f"fixed this failure, but now: {trial}"
            self._steps.append(Step(repair.name, text, trial.passed))
            report = Report([*(item for item in draft.findings if item.code != "edit-incomplete"), *verified.findings])
            fix = Edit(draft.model, case.source, draft.changes, verified.differences, report), edited, trial
            if trial.passed:
                return fix
            partial = partial or fix
        return partial

    def _fixes_minimal(self, repair: _Repair, reduction: Reduction) -> bool:
        draft = self._session.call(repair.edit, reduction.minimal.source, *repair.arguments)
        if not draft or not draft.changes:
            return False
        if reduction.reproduces_in(reduction.minimal.with_model(draft.model)):
            self._steps.append(Step(repair.name, "still fails", False))
            return False
        return True


def _candidates(case: Case, reduction: Reduction, simplify: bool) -> Iterator[_Repair]:
    """The smallest changes first."""
    kinds = {node.op_type for node in nested(reduction.nodes)}
    kinds.update(node.op_type for function in reduction.minimal.model.functions for node in nested(function.node))
    needed = Topology(case.model.graph.node).ancestors(value.name for value in case.model.graph.output)
    if not needed.issuperset(reduction.kept):
        yield _Repair("remove unused nodes", repair_jobs.drop_unused_nodes)
    if (case.options.precision, case.source.precision) == ("fp16", "fp32") and (feeds := case.sample()):
        if reduction.first.ending == "wrong-output":
            yield _Repair("keep what overflows in FP32", precision.to_half, ([feeds], ()))
        if reduction.case.options.precision == "fp16":
            failing = [node.name or node.op_type for node in reduction.nodes]
            yield _Repair("keep the guilty nodes in FP32", precision.to_half, ([feeds], failing))
    for rewrite in registry.rewrites():
        if any(map(rewrite.accepts, kinds)):
            name = "write out the operator" if rewrite.decomposes else "rewrite the node"
            yield _Repair(name, repair_jobs.rewrite, (rewrite, kinds), local=True)
    yield _Repair("narrow INT64 constants", constants.narrow, local=True)
    if simplify:
        yield _Repair("simplify", repair_jobs.simplify)
    yield _Repair("fold constants", constants.fold, local=not simplify)
    if opset(case.model) > _SAFE_OPSET:
        yield _Repair(f"lower the opset to {_SAFE_OPSET}", opsets.lower, (_SAFE_OPSET,), local=True)
    if reduction.case.dynamic_inputs():
        sizes = {name: case.feeds[name].shape if case.feeds else size for name, size in case.sizes().items()}
        yield _Repair("fix the shapes", repair_jobs.fix_shapes, (sizes,))


def _samples(case: Case, edited: Case) -> list[Feeds] | None:
    """The input to verify a repair on: at the `opt` and `max` shapes. None leaves the choice to the edit."""
    if case.feeds:
        return [case.feeds]
    if not case.profiles and not case.values:
        return None
    largest = {name: fixed_range(size) for name, size in case.sizes("max" if edited.profiles else "opt").items()}
    samples = case.sample(), replace(case, profiles=[largest]).sample(signed=True)
    return [feeds for feeds in samples if feeds]
