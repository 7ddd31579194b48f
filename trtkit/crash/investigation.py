"""The steps of a triage, in order. Each puts what it learns into the result at once, so any can be cut short."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from trtkit.crash import graph_jobs, model_checks, weights
from trtkit.crash.case import Case, sound_like
from trtkit.crash.fault import Fault
from trtkit.crash.ladder import Ladder
from trtkit.crash.repair import Repairer
from trtkit.crash.reproducer import Specimen
from trtkit.crash.result import Step, Triage
from trtkit.crash.testers import CommandTester, TensorRTTester, Tester
from trtkit.crash.trial import Trial
from trtkit.findings import Finding, note

Other = tuple[str, Callable[[], TensorRTTester]]

_MOST_ATTEMPTS = 10
_QUICK_SECONDS = 5.0
_REPEAT_SECONDS = {True: 3.0, False: 0.5}  # spent on more attempts, by whether the first passed
_MISS = 0.02  # the chance of taking a part for sound when its failure comes and goes
_LADDER_SHARE = 0.4
_MOST_WEIGHTS = 8


class Investigation:
    """`remarks` are findings about the model itself, and `advice` notes on what to do."""

    def __init__(self, tester: Tester, case: Case, result: Triage) -> None:
        self._tester, self._session, self._case, self._result = tester, tester.session, case, result
        self._fault: Fault | None = None
        self._replaced: set[str] = set()
        self.remarks: list[Finding] = []
        self.advice: list[Finding] = []

    def run(self, others: Sequence[Other], attempts: int | None, *, repair: bool, debug: bool) -> None:
        tester, result = self._tester, self._result
        self._session.announce("check", "starting")
        result.failure, result.tester = tester.start(), tester.title
        self._case, self.remarks = model_checks.check(self._session, self._case, result)
        if result.failure is None:
            self._reproduce(attempts)
        if result.failures and result.failure:
            self._fault = Fault(tester, self._case, result.failure, self._tries())
        ladder = self._climb() if self._fault and isinstance(tester, TensorRTTester) else None
        if self._fault:
            self._locate(self._fault, debug)
        self._try_others(others)
        if repair and self._fault and result.verdict == "fails":  # a failure that comes and goes fakes cures
            simplify = not (ladder and ladder.simplifying_fails)
            result.repaired = Repairer(tester, result.repairs).repair(self._case, self._fault, simplify=simplify)
            if result.repaired is None:
                self.advice.append(note("no-repair", "none of the known repairs gives a working model"))

    def conclude(self) -> None:
        """Put the smallest failing model so far into the result. It starts no process."""
        result, tester = self._result, self._tester
        if tester.gap and result.verdict == "healthy":
            message = "the engine was built, but not run"
            self.advice.append(note("check-skipped", message, evidence=tester.gap))
        if result.failures and result.failure and not self._fault and result.model_at_fault is None:
            self._fault = Fault(tester, self._case, result.failure)
        if fault := self._fault:
            own = [name for name in weights.found_in(fault.minimal.model) if name not in self._replaced]
            result.specimen = Specimen.of(fault, own, tester)

    def prepare_bundle(self) -> None:
        """What the script in the bundle needs of ONNX's native code."""
        if (specimen := self._result.specimen) is None:
            return
        case = specimen.case
        if specimen.needs_conversion:
            specimen.in_half = self._session.call(graph_jobs.in_half, case.source)
        if specimen.trial.ending == "wrong-output" and specimen.feeds:
            specimen.expected = self._session.call(graph_jobs.evaluate, case.source, specimen.feeds)

    def _reproduce(self, attempts: int | None) -> None:
        result, began = self._result, self._session.elapsed()
        trials: list[Trial] = []
        while _go_on(trials, attempts, self._session.elapsed() - began):
            self._session.announce("reproduce", f"attempt {len(trials) + 1}")
            trials.append(self._tester(self._case))
            result.count(trials[-1])

    def _tries(self) -> int:
        share = self._result.failures / max(self._result.attempts, 1)
        return 1 if share == 1 else min(max(math.ceil(math.log(_MISS, 1 - share)), 3), 2 * _MOST_ATTEMPTS)

    def _climb(self) -> Ladder:
        assert self._fault
        first = self._fault.first
        ladder = Ladder(self._tester, self._case, first, self._result.ladder)
        ladder.climb(self._session.left() * _LADDER_SHARE)
        if ladder.breaking and self._result.verdict == "fails":
            name, advice = ladder.breaking
            self.advice.append(note("breaking-step", f"it works until the step `{name}`", help=advice))
        self._fault = Fault(self._tester, ladder.lowest, first, self._tries())
        return ladder

    def _locate(self, fault: Fault, debug: bool) -> None:
        tester, result = self._tester, self._result
        self._session.announce("reduce", "a sound model, for comparison")
        if fault.first.ending != "wrong-output" and fault.shows_in(sound_like(fault.case)):
            self._fault, result.model_at_fault = None, False
            return
        result.model_at_fault = True
        fault.reduce()
        if result.verdict == "fails" and fault.first.ending != "hang" and not fault.shows_in(fault.minimal):
            result.verdict = "intermittent"
        self._replace_weights(fault)
        if debug and isinstance(tester, CommandTester):
            self._session.announce("reduce", "under gdb")
            result.failure = tester.with_stack(fault.minimal, fault.first)
        if target := tester.target():
            for infer in (True, False):  # shape inference may crash on it too
                if (
                    known := self._session.call(graph_jobs.known_faults, fault.minimal.model, target, infer)
                ) is not None:
                    self.remarks[:0] = [finding for finding in known if finding.severity != "note"]
                    break

    def _replace_weights(self, fault: Fault) -> None:
        """All at once, or else each that the failure does not need."""
        names = weights.found_in(fault.minimal.model)
        singly = [[name] for name in names] if 1 < len(names) <= _MOST_WEIGHTS else []
        for chosen in [names, *singly] if names else []:
            self._session.announce("reduce", "with random weights")
            model, done = weights.replaced(fault.minimal.source.copy(), chosen)
            if done - self._replaced and (trial := fault.shows_in(case := fault.minimal.with_model(model))):
                fault.minimal, fault.trial = case, trial
                self._replaced |= done

    def _try_others(self, others: Sequence[Other]) -> None:
        result = self._result
        if others and (own := result.failure or result.success):
            result.versions.append(Step.of(result.tester, own))
        for python, start in others:
            self._session.announce("other versions", python)
            tester = start()
            trial = tester.start() or tester(self._case)
            tester.close()
            step = Step.of(f"{tester.title} in {python}", trial)
            cause = f": {trial.findings[0].message}" if trial.stage == "import" else ""
            result.versions.append(replace(step, outcome=step.outcome + cause))
            if trial.passed and result.failure:
                self.advice.append(note("other-version-works", f"with {tester.title} it {trial}", where=python))


def _go_on(trials: list[Trial], attempts: int | None, spent: float) -> bool:
    """By default two attempts; three if they are quick, and up to ten if they are very quick or disagree."""
    if attempts or len(trials) < 2:
        return len(trials) < (attempts or 2)
    if len({trial.passed for trial in trials}) > 1:
        return len(trials) < _MOST_ATTEMPTS and spent < _MOST_ATTEMPTS * _QUICK_SECONDS
    if len(trials) == 2:
        return spent < 2 * _QUICK_SECONDS and trials[0].ending != "hang"
    return len(trials) < _MOST_ATTEMPTS and spent < _REPEAT_SECONDS[trials[0].passed]
