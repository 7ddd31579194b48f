"""The ladder: from the simplest build settings to the user's own, one change at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace

from trtkit.crash import repair_jobs
from trtkit.crash.case import Case
from trtkit.crash.result import Step
from trtkit.crash.testers import Tester
from trtkit.crash.trial import Trial
from trtkit.engine.options import Options

SIMPLIFIED = "simplified"


def rungs(case: Case) -> Iterator[tuple[str, Case | str, str]]:
    """Yield each step's name, its case or the reason why it has none, and the advice if it is the first to fail.

    The step with the user's own settings yields `case` itself.
    """
    written, asked = case.source.precision, case.options
    plain = case if asked == Options(written) else replace(case, options=Options(written))
    yield f"{written.upper()}, static shapes", plain.static(), ""
    advice = "build at fixed shapes, or narrow the profile"
    yield "dynamic shapes", plain if case.dynamic_inputs() else "the model has none", advice
    below = plain
    for name, value in asdict(asked).items():
        if value == getattr(below.options, name):
            if name == "precision" and written == "fp32":
                yield "FP16", "not asked for", ""
            continue
        options = replace(below.options, **{name: value})
        below = case if options == asked else replace(case, options=options)
        if name == "precision":
            yield value.upper(), below, "build in FP32, or keep the failing nodes in FP32"
        else:
            yield f"{name}={value}", below, f"leave `{name}` at its default"


class Ladder:
    """`lowest` is the simplest case known to fail as the user's did, and `steps` what has been tried so far."""

    def __init__(self, tester: Tester, case: Case, first: Trial, steps: list[Step]) -> None:
        self._tester, self._case, self._first, self._steps = tester, case, first, steps
        self.lowest = case
        self.breaking: tuple[str, str] | None = None
        self.simplifying_fails = False

    def climb(self, seconds: float) -> None:
        """Each step that passes costs a whole build, so the ladder has a time limit."""
        with self._tester.session.time_limit(seconds):
            return self._climb()
        self._steps.append(Step("the rest", "not tried: the ladder's share of the budget is spent"))

    def _climb(self) -> None:
        reproduced, previous_passed = False, False
        for number, (name, case, advice) in enumerate(rungs(self._case)):
            if isinstance(case, str) or reproduced:
                self._steps.append(Step(name, case if isinstance(case, str) else "not tried: a lower step fails"))
                continue
            self._tester.session.announce("ladder", name)
            trial = self._first if case is self._case else self._tester.cached(case)
            self._steps.append(Step.of(name, trial))
            reproduced = trial.repeats(self._first)
            if reproduced:
                self.lowest = case
                self.breaking = (name, advice) if previous_passed else None
            previous_passed = trial.passed
            if number == 0:
                self._simplify(case)

    def _simplify(self, case: Case) -> None:
        self._tester.session.announce("ladder", SIMPLIFIED)
        outcome = self._tester.session.outcome(repair_jobs.simplify, case.source)
        draft = outcome.value
        if draft and draft.changes:
            trial = self._tester.cached(case.with_model(draft.model))
            self._steps.append(Step.of(SIMPLIFIED, trial))
            self.simplifying_fails = trial.repeats(self._first)
        else:
            failed = f"crashes ({outcome.signal})" if outcome.signal else "fails"
            self._steps.append(Step(SIMPLIFIED, "nothing to simplify" if draft else f"the simplifier {failed}"))
            self.simplifying_fails = True
