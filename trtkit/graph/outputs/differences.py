"""The numeric difference between two arrays, and whether it is within tolerance."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from trtkit.graph.outputs import groups
from trtkit.graph.outputs.tolerance import Tolerance
from trtkit.graph.tensors import is_float

_NOISE = 1e-6  # FP32 arithmetic on values near 1 leaves this much where the exact result is zero


@dataclass(frozen=True)
class Difference:
    """`problem` is empty when the arrays agree, and otherwise a finding code.

    `doubt` says why the arrays show nothing, if they are neither equal nor known to differ.
    """

    name: str
    items: int
    max_error: float
    mean_error: float
    allowed: float
    problem: str = ""
    detail: str = ""
    doubt: str = ""

    @property
    def passed(self) -> bool:
        return not self.problem

    def merged(self, other: Difference) -> Difference:
        """Combine two runs: the verdict and limit of the worse one, with the totals of both."""
        worse = max(self, other, key=lambda part: (not part.passed, part.max_error))
        items = self.items + other.items
        mean = (self.mean_error * self.items + other.mean_error * other.items) / max(items, 1)
        largest, doubt = max(self.max_error, other.max_error), self.doubt or other.doubt
        return replace(worse, items=items, max_error=largest, mean_error=mean, doubt=doubt)

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "passed": self.passed}


def is_text(array: np.ndarray) -> bool:
    return array.dtype.kind in "OSU"


def incomparable(name: str, reference: np.ndarray, candidate: np.ndarray) -> Difference | None:
    """A failure that no tolerance can excuse: a different shape, NaN, or an infinity on only one side."""
    if reference.shape != candidate.shape:
        return Difference(
            name, 0, 0, 0, 0, "shape-mismatch", f"shape {candidate.shape}; the reference has {reference.shape}"
        )
    if is_text(reference) != is_text(candidate):
        return Difference(name, 0, 0, 0, 0, "output-mismatch", "one side has text, and the other has numbers")
    if is_float(reference.dtype) or is_float(candidate.dtype):
        expected, actual = reference.astype(np.float64), candidate.astype(np.float64)
        if wrong := int(np.count_nonzero((expected != actual) & ~(np.isfinite(expected) & np.isfinite(actual)))):
            side = "the reference" if np.isnan(expected).any() or np.isfinite(actual).all() else "the candidate"
            detail = f"{wrong:,} of {actual.size:,} values are NaN or infinite in {side}"
            return Difference(name, 0, 0, 0, 0, "output-not-finite", detail)
    return None


def difference(
    name: str, reference: np.ndarray, candidate: np.ndarray, tolerance: Tolerance, scale: float | None = None
) -> Difference:
    """`scale` is the values' natural range, such as 1 for probabilities. Without it, each group has its own."""
    if failed := incomparable(name, reference, candidate):
        return failed
    if is_text(reference):
        wrong = np.count_nonzero(reference != candidate)
        detail = f"{wrong:,} of {reference.size:,} strings differ" if wrong else ""
        return Difference(name, int(reference.size), 0, 0, 0, "output-mismatch" if wrong else "", detail)
    finite = np.isfinite(reference.astype(np.float64))
    expected, actual = (np.where(finite, side.astype(np.float64), 0) for side in (reference, candidate))
    errors, doubt = np.abs(expected - actual), ""
    largest = float(errors.max(initial=0))
    if tolerance.elementwise:
        allowed, detail = _beyond_atol(expected, errors, tolerance)
    elif not is_float(reference.dtype):
        allowed, detail = 0.0, _flipped(reference, candidate, tolerance)
    elif scale is not None:
        allowed = tolerance.share * scale + _NOISE
        detail = f"the largest error is {largest:.3g}; {allowed:.3g} is allowed" if largest > allowed else ""
    elif tolerance.task and groups.is_softmax(expected):
        allowed, detail = groups.judge_softmax(expected, actual, tolerance)
    else:
        allowed, detail = groups.judge(expected, errors, tolerance)
        if detail and largest <= _NOISE:
            gross = groups.judge(expected, errors, replace(tolerance, share=max(tolerance.share, 0.01)))[1]
            detail, doubt = "", gross and f"its values differ, but by under {_NOISE:g}, which rounding alone can do"
    mean = float(errors.sum() / max(errors.size, 1))
    problem = "output-mismatch" if detail else ""
    return Difference(name, int(np.count_nonzero(finite)), largest, mean, allowed, problem, detail, doubt)


def _beyond_atol(expected: np.ndarray, errors: np.ndarray, tolerance: Tolerance) -> tuple[float, str]:
    allowed, excess = tolerance.atol or 0.0, errors - (tolerance.rtol or 0.0) * np.abs(expected)
    if not (wrong := np.count_nonzero(excess > allowed)):
        return allowed, ""
    return (
        allowed,
        f"{wrong:,} of {errors.size:,} values are out of tolerance; atol={excess.max() * 1.01:.3g} would pass",
    )


def _flipped(reference: np.ndarray, candidate: np.ndarray, tolerance: Tolerance) -> str:
    """Integers, such as an argmax. The commonest value is background, and must not hide a change to all the rest."""
    if not (wrong := np.count_nonzero(reference != candidate)):
        return ""
    foreground = reference.size - np.unique(reference, return_counts=True)[1].max()
    allowed = min(tolerance.flips * reference.size, 10 * tolerance.flips * foreground + 2)
    return f"{wrong:,} of {reference.size:,} values differ" if wrong > allowed else ""
