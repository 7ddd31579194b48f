"""The numeric difference between two arrays, and whether it is within tolerance."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from trtkit.graph.outputs.tolerance import Tolerance
from trtkit.graph.tensors import is_float

_NOISE = 1e-6


@dataclass(frozen=True)
class Difference:
    """`problem` is empty when the arrays agree, and otherwise a finding code."""

    name: str
    items: int
    max_error: float
    mean_error: float
    allowed: float
    problem: str = ""
    detail: str = ""

    @property
    def passed(self) -> bool:
        return not self.problem

    def merged(self, other: Difference) -> Difference:
        """Combine two runs: the verdict and limit of the worse one, with the totals of both."""
        worse = max(self, other, key=lambda part: (not part.passed, part.max_error))
        items = self.items + other.items
        mean = (self.mean_error * self.items + other.mean_error * other.items) / max(items, 1)
        return replace(worse, items=items, max_error=max(self.max_error, other.max_error), mean_error=mean)

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "passed": self.passed}


def incomparable(name: str, reference: np.ndarray, candidate: np.ndarray) -> Difference | None:
    """A failure that no tolerance can excuse: a different shape, NaN, or an infinity on only one side."""
    if reference.shape != candidate.shape:
        return Difference(
            name, 0, 0, 0, 0, "shape-mismatch", f"shape {candidate.shape}; the reference has {reference.shape}"
        )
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
    """`scale` is the values' natural range, such as 1 for probabilities; by default the reference's own."""
    if failed := incomparable(name, reference, candidate):
        return failed
    expected, actual = reference.astype(np.float64).ravel(), candidate.astype(np.float64).ravel()
    finite = np.isfinite(expected)
    expected, errors = expected[finite], np.abs(expected[finite] - actual[finite])
    largest, detail = float(errors.max(initial=0)), ""
    if tolerance.elementwise:
        allowed = tolerance.atol or 0.0
        excess = errors - (tolerance.rtol or 0.0) * np.abs(expected)
        if wrong := np.count_nonzero(excess > allowed):
            detail = (
                f"{wrong:,} of {errors.size:,} values are out of tolerance; atol={excess.max() * 1.01:.3g} would pass"
            )
    elif not is_float(reference.dtype):
        allowed = 0.0
        if (wrong := np.count_nonzero(reference != candidate)) > tolerance.flips * errors.size:
            detail = f"{wrong:,} of {errors.size:,} values differ"
    else:
        allowed = tolerance.share * (scale or float(np.abs(expected).max(initial=0))) + _NOISE
        rms, size = (float(np.sqrt(np.square(values).sum() / max(values.size, 1))) for values in (errors, expected))
        if largest > allowed:
            detail = f"the largest error is {largest:.3g}; {allowed:.3g} is allowed"
        elif scale is None and rms > tolerance.share * size + _NOISE:
            detail = f"the RMS error is {rms:.3g}; {tolerance.share * size:.3g} is allowed"
    mean = float(errors.sum() / max(errors.size, 1))
    return Difference(name, int(reference.size), largest, mean, allowed, "output-mismatch" if detail else "", detail)
