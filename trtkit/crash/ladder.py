"""The ladder: from the plainest build to the user's own, one change at a time."""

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
    """Each with its case, or the reason that there is none, and the advice if it is the one that breaks the build.

    A rung with the user's own settings has `case` itself.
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
            yield value.upper(), below, "build in FP32, or keep the guilty nodes in it"
        else:
            yield f"{name}={value}", below, f"leave `{name}` at its default"


class Ladder:
    """`lowest` is the plainest case known to fail as the user's did, and `steps` what has been tried so far."""

    def __init__(self, tester: Tester, case: Case, first: Trial, steps: list[Step]) -> None:
        self._tester, self._case, self._first, self._steps = tester, case, first, steps
        self.lowest = case
        self.breaking: tuple[str, str] | None = None
        self.simplifying_fails = False

    def climb(self, seconds: float) -> None:
        """A rung that works means a whole build, so the ladder is given only so long."""
        with self._tester.session.allowing(seconds):
            return self._climb()
        self._steps.append(Step("the rest", "not tried: the ladder's share of the budget is spent"))

    def _climb(self) -> None:
        reached, passed = False, False
        for number, (name, case, advice) in enumerate(rungs(self._case)):
            if isinstance(case, str) or reached:
                self._steps.append(Step(name, case if isinstance(case, str) else "not tried: a lower step fails"))
                continue
            self._tester.session.announce("ladder", name)
            trial = self._first if case is self._case else self._tester.once(case)
            self._steps.append(Step.of(name, trial))
            if reached := trial.repeats(self._first):
                self.lowest, self.breaking = case, (name, advice) if passed else None
            passed = trial.passed
            if number == 0:
                self._simplify(case)

    def _simplify(self, case: Case) -> None:
        self._tester.session.announce("ladder", SIMPLIFIED)
        outcome = self._tester.session.outcome(repair_jobs.simplify, case.source)
        draft = outcome.value
        if draft and draft.changes:
            trial = self._tester.once(case.with_model(draft.model))
            self._steps.append(Step.of(SIMPLIFIED, trial))
            self.simplifying_fails = trial.repeats(self._first)
        else:
            failed = f"crashes ({outcome.signal})" if outcome.signal else "fails"
            self._steps.append(Step(SIMPLIFIED, "nothing to simplify" if draft else f"the simplifier {failed}"))
            self.simplifying_fails = True
