"""The steps of a triage, in order. Each updates the result immediately, so that any of them can be interrupted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from trtkit.crash import graph_jobs, model_checks, weights
from trtkit.crash.case import Case, known_good
from trtkit.crash.ladder import Ladder
from trtkit.crash.reduction import Reduction
from trtkit.crash.repair import RepairSearch
from trtkit.crash.reproducer import Specimen
from trtkit.crash.result import Step, Triage
from trtkit.crash.testers import CommandTester, TensorRTTester, Tester
from trtkit.crash.trial import Trial
from trtkit.findings import Finding, note
from trtkit.linter import hazards

_MAX_ATTEMPTS = 10
_QUICK_SECONDS = 5.0
_REPEAT_SECONDS = {True: 3.0, False: 0.5}  # time for extra attempts, by whether the first one passed
_MISS_PROBABILITY = 0.02  # of missing an intermittent failure in a subgraph
_LADDER_SHARE = 0.4
_MAX_WEIGHTS = 8


class Investigation:
    """`model_findings` come from the checks of the model itself, and `advice` has notes on what to do."""

    def __init__(self, tester: Tester, case: Case, result: Triage) -> None:
        self._tester, self._session, self._case, self._result = tester, tester.session, case, result
        self._reduction: Reduction | None = None
        self._replaced: set[str] = set()
        self.model_findings: list[Finding] = []
        self.advice: list[Finding] = []

    def run(self, interpreters: Sequence[str], attempts: int | None, *, repair: bool, gdb: bool) -> None:
        tester, result = self._tester, self._result
        self._session.announce("check", "starting")
        result.failure, result.tester = tester.start(), tester.title
        self._case, self.model_findings = model_checks.check(self._session, self._case, result)
        if result.failure is None:
            self._reproduce(attempts)
        if result.verdict == "healthy" and isinstance(tester, TensorRTTester):
            self._check_beyond_the_sample(repair)
        ladder = None
        if result.failures and result.failure and not result.model_at_fault:
            ladder = self._climb(result.failure) if isinstance(tester, TensorRTTester) else None
            self._reduction = Reduction(tester, ladder.lowest if ladder else self._case, result.failure, self._tries())
            self._locate(self._reduction, gdb)
        if interpreters and isinstance(tester, TensorRTTester):
            self._try_interpreters(tester, interpreters)
        if repair and self._reduction and result.verdict == "fails":  # intermittent passes would look like fixes
            simplify = not (ladder and ladder.simplifying_fails)
            result.repaired = RepairSearch(tester, result.repairs).repair(
                self._case, self._reduction, simplify=simplify
            )
            if result.repaired is None:
                self.advice.append(note("no-repair", "none of the known repairs gives a working model"))

    def conclude(self) -> None:
        """Put the smallest failing model so far into the result. It starts no process."""
        result, tester = self._result, self._tester
        if isinstance(tester, TensorRTTester) and (last := result.failure or result.success) and last.outputs:
            result.checks["outputs"] = last.outputs
        if tester.cannot_run and result.verdict == "healthy":
            message = "the engine was built, but not run"
            self.advice.append(note("check-skipped", message, evidence=tester.cannot_run))
        if result.failures and result.failure and not self._reduction and result.model_at_fault is None:
            self._reduction = Reduction(tester, self._case, result.failure)
        if reduction := self._reduction:
            own = [name for name in weights.found_in(reduction.minimal.model) if name not in self._replaced]
            result.specimen = Specimen.of(reduction, own, tester)

    def prepare_bundle(self) -> None:
        """Compute the files of the bundle that need ONNX's native code."""
        if (specimen := self._result.specimen) is None:
            return
        case = specimen.case
        if specimen.needs_conversion:
            specimen.in_half = self._session.call(graph_jobs.to_fp16, case.source)
        if specimen.trial.ending == "wrong-output" and specimen.feeds:
            specimen.expected = self._session.call(graph_jobs.evaluate, case.source, specimen.feeds)

    def _reproduce(self, attempts: int | None) -> None:
        result, began = self._result, self._session.elapsed()
        trials: list[Trial] = []
        while _should_retry(trials, attempts, self._session.elapsed() - began):
            self._session.announce("reproduce", f"attempt {len(trials) + 1}")
            trials.append(self._tester(self._case))
            result.count(trials[-1])

    def _check_beyond_the_sample(self, repair: bool) -> None:
        """A model that passes at one shape may fail at the ends of its profiles, or have a fault that is known."""
        case, result, target = self._case, self._result, self._tester.target()
        self._session.announce("check", "known faults")
        known = (target and self._session.call(graph_jobs.lint_tables, case.model, target, True)) or []
        known = hazards.relevant(known, case.options.precision)
        varies = any(limits.min[0] != limits.max[0] for profile in case.profiles for limits in profile.values())
        stops = [finding for finding in self.model_findings if finding.code == "shape-mismatch"]
        baked = [finding for finding in known if finding.code == "export-baked-shape" and (varies or stops)]
        self.model_findings = [item for item in (*known, *self.model_findings) if item not in (*baked, *stops)]
        if baked or stops:  # ONNX Runtime shows these, so there is nothing for TensorRT to reduce
            findings = tuple(replace(finding, severity="error") for finding in (*baked, *stops))
            self._fail(Trial("refusal" if stops else "wrong-output", "run", 0, findings))
            result.model_at_fault = True
            if baked and repair:
                result.repaired = RepairSearch(self._tester, result.repairs).free_batch(case)
            return
        for title, at_end in case.at_ends() if not self._tester.cannot_run or case.options.precision == "fp16" else ():
            self._session.announce("reproduce", title)
            if not (trial := self._tester(at_end)).passed:
                self._case = at_end
                self.advice.append(note("breaking-step", f"it works at the opt shapes, but not at {title}"))
                return self._fail(trial)

    def _fail(self, trial: Trial) -> None:
        """Start the count again, since the attempts that passed were on other input."""
        result = self._result
        result.attempts, result.success = 0, None
        result.count(trial)

    def _tries(self) -> int:
        """How often to try each subgraph, so that an intermittent failure is unlikely to be missed."""
        rate = self._result.failures / max(self._result.attempts, 1)
        if rate == 1:
            return 1
        return min(max(math.ceil(math.log(_MISS_PROBABILITY, 1 - rate)), 3), 2 * _MAX_ATTEMPTS)

    def _climb(self, first: Trial) -> Ladder:
        ladder = Ladder(self._tester, self._case, first, self._result.ladder)
        ladder.climb(self._session.left() * _LADDER_SHARE)
        if ladder.breaking and self._result.verdict == "fails":
            name, advice = ladder.breaking
            self.advice.append(note("breaking-step", f"it works until the step `{name}`", help=advice))
        return ladder

    def _locate(self, reduction: Reduction, gdb: bool) -> None:
        tester, result = self._tester, self._result
        self._session.announce("reduce", "a known-good model, for comparison")
        if reduction.first.ending != "wrong-output" and reduction.reproduces_in(known_good(reduction.case)):
            self._reduction, result.model_at_fault = None, False
            return
        result.model_at_fault = True
        reduction.reduce()
        if (
            result.verdict == "fails"
            and reduction.first.ending != "hang"
            and not reduction.reproduces_in(reduction.minimal)
        ):
            result.verdict = "intermittent"
        self._replace_weights(reduction)
        if gdb and isinstance(tester, CommandTester):
            self._session.announce("reduce", "under gdb")
            result.failure = tester.with_stack(reduction.minimal, reduction.first)
        if target := tester.target():
            if reduction.first.ending == "wrong-output":  # the cause may lie before the nodes in which it shows
                whole = self._session.call(graph_jobs.lint_tables, self._case.model, target, True) or []
                self.model_findings[:0] = hazards.relevant(whole, self._case.options.precision)
            for infer in (True, False):  # shape inference may crash on it too
                known = self._session.call(graph_jobs.lint_tables, reduction.minimal.model, target, infer)
                if known is not None:
                    self.model_findings[:0] = [finding for finding in known if finding.severity != "note"]
                    break

    def _replace_weights(self, reduction: Reduction) -> None:
        """Randomise all weights at once, or else each one that the failure does not depend on."""
        names = weights.found_in(reduction.minimal.model)
        groups = [names] if names else []
        if 1 < len(names) <= _MAX_WEIGHTS:
            groups += [[name] for name in names]
        for group in groups:
            self._session.announce("reduce", "with random weights")
            case = reduction.minimal.with_model(reduction.minimal.source.copy())
            done = weights.randomise(case.model, group)
            if done - self._replaced and (trial := reduction.reproduces_in(case)):
                reduction.minimal, reduction.trial = case, trial
                self._replaced |= done

    def _try_interpreters(self, original: TensorRTTester, interpreters: Sequence[str]) -> None:
        result = self._result
        if own := result.failure or result.success:
            result.versions.append(Step.of(result.tester, own))
        for python in interpreters:
            self._session.announce("other versions", python)
            worker = self._session.tensorrt_worker(python, None, original.plugins)
            tester = TensorRTTester(self._session, original.names, worker, None, original.plugins)
            trial = tester.start() or tester(self._case)
            tester.close()
            step = Step.of(f"{tester.title} in {python}", trial)
            cause = f": {trial.findings[0].message}" if trial.stage == "import" else ""
            result.versions.append(replace(step, outcome=step.outcome + cause))
            if trial.passed and result.failure:
                self.advice.append(note("other-version-works", f"with {tester.title} it {trial}", where=python))


def _should_retry(trials: list[Trial], attempts: int | None, spent: float) -> bool:
    """By default two attempts; three if they are quick, and up to ten if they are very quick or disagree."""
    if attempts or len(trials) < 2:
        return len(trials) < (attempts or 2)
    if len({trial.passed for trial in trials}) > 1:
        return len(trials) < _MAX_ATTEMPTS and spent < _MAX_ATTEMPTS * _QUICK_SECONDS
    if len(trials) == 2:
        return spent < 2 * _QUICK_SECONDS and trials[0].ending != "hang"
    return len(trials) < _MAX_ATTEMPTS and spent < _REPEAT_SECONDS[trials[0].passed]
