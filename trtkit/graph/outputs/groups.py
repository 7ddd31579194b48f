"""Judge errors group by group, so that large values cannot hide what happened to small ones.

One scale for a whole tensor fails whenever it mixes units: a class masked at -10,000 beside logits, pixels beside
scores, an outlier channel beside ordinary features. So a tensor is split by magnitude and by channel, and each group
is held to its own size. Networks work at a scale of about 1, so no limit assumes that anything is exact below that.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from trtkit.graph.outputs.tolerance import Tolerance

_GAP = 4  # empty octaves that part two bands of magnitude
_LEAST_PROBABILITY = 1e-4  # FP16 may flush what is smaller
_MIN_VALUES = 8  # fewer can all be small by chance


def judge(expected: np.ndarray, errors: np.ndarray, tolerance: Tolerance) -> tuple[float, str]:
    """The largest error allowed, and "". If a group is out of tolerance, its limit and what is wrong with it."""
    allowed = tolerance.share * float(np.abs(expected).max(initial=0))
    if not errors.any():
        return allowed, ""
    checks = (check(expected, errors, tolerance) for check in (_by_magnitude, by_channel))
    return next(itertools.chain(*checks), (allowed, ""))


def is_softmax(values: np.ndarray) -> bool:
    """Whether each row along the last axis is a distribution."""
    rows = values.ndim > 0 and values.size > 0 and values.shape[-1] > 1
    return bool(rows and values.min() >= 0 and np.abs(values.sum(axis=-1) - 1).max() < 2e-3)


def logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY))


def judge_softmax(expected: np.ndarray, actual: np.ndarray, tolerance: Tolerance) -> tuple[float, str]:
    """Like `judge`. A slight error in a logit is a large share of its probability, so each is held to its own range."""
    errors, in_logits = (float(np.abs(change(expected) - change(actual)).max()) for change in (np.asarray, logits))
    checks = (
        _exceeds("the largest error", errors, tolerance.share),
        _exceeds("the largest error in a logarithm", in_logits, -tolerance.share * np.log(_LEAST_PROBABILITY)),
    )
    return tolerance.share, next(itertools.chain(*checks), (0, ""))[1]


def ordinary(values: np.ndarray) -> np.ndarray:
    """Which values are in the lowest band: all but those that stand far above the rest, as masked ones do."""
    return next(_bands(np.abs(values)))


def _bands(sizes: np.ndarray) -> Iterator[np.ndarray]:
    """A mask for each band of magnitudes, lowest first."""
    octaves = np.frexp(np.maximum(sizes, 1))[1]
    used = np.flatnonzero(np.bincount(octaves.ravel()))
    tops = [0, *used[:-1][np.diff(used) > _GAP], used[-1]]
    return ((octaves > low) & (octaves <= high) for low, high in itertools.pairwise(tops))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))


def _by_magnitude(expected: np.ndarray, errors: np.ndarray, tolerance: Tolerance) -> Iterator[tuple[float, str]]:
    bands = list(_bands(np.abs(expected)))
    whole = float(np.abs(expected).max()), _rms(expected)
    for band in bands:
        values, wrong = expected[band], errors[band]
        peak, size, share, where = float(np.abs(values).max()), _rms(values), tolerance.share, ""
        if len(bands) > 1:
            where = f"among the values up to {peak:.3g} in size, "
            peak, size = max(peak, 1), max(size, 1)
            if values.size < _MIN_VALUES:
                share = min(tolerance.group_share, share * whole[0] / peak)
        if values.size >= _MIN_VALUES and np.ptp(values):  # an offset that all the values share hides their signal
            size = min(size, max(8 * float(values.std()), size / 8))
        yield from _exceeds(f"{where}the largest error", float(wrong.max()), share * peak)
        yield from _exceeds(f"{where}the RMS error", _rms(wrong), share * size)
        yield from _without_outliers(values, wrong, tolerance)


def _without_outliers(values: np.ndarray, errors: np.ndarray, tolerance: Tolerance) -> Iterator[tuple[float, str]]:
    """The smaller values alone. Not if they have one sign: rounding blurs the tail of probabilities and ReLUs."""
    sizes = np.abs(values)
    bulk = sizes <= np.quantile(sizes, 0.8)
    values, errors = values[bulk], errors[bulk]
    two_sided = min(np.count_nonzero(values > 0), np.count_nonzero(values < 0)) >= max(values.size / 5, _MIN_VALUES / 2)
    if two_sided and not _is_noise(size := _rms(values), float(sizes.max())):
        yield from _exceeds("without the largest values, the RMS error", _rms(errors), tolerance.group_share * size)


def _is_noise(size: np.ndarray | float, peak: float) -> np.ndarray | bool:
    """Whether values this small may be what FP32 arithmetic left of an exact zero."""
    return size < min(1e-6 * peak, 1e-3)


def by_channel(
    expected: np.ndarray, errors: np.ndarray, tolerance: Tolerance, first_axis: int = 0
) -> Iterator[tuple[float, str]]:
    """Any axis may be the one of channels, or of a batch's items, so the slices along each are tried."""
    sizes = np.abs(expected)
    unit = min(float(sizes.max()), 1)
    for axis, count in enumerate(expected.shape):
        if axis < first_axis or count < 2 or expected.size < _MIN_VALUES * count:
            continue
        others = tuple(other for other in range(expected.ndim) if other != axis)
        peaks, filled = sizes.max(others), np.count_nonzero(expected, others)
        two_sided = (expected.max(others) > peaks / 8) & (expected.min(others) < -peaks / 8)
        floors = np.where(two_sided, unit / 1000, unit / 128)
        # A channel that is nearly all zeros, as after a ReLU, is as noisy as the others. Unless it could be a score.
        idle = (2 * filled <= np.median(filled)) | (filled < _MIN_VALUES) | _is_noise(peaks, float(sizes.max()))
        worst = errors.max(others)
        floors = np.where(idle, np.where(np.maximum(peaks, worst) <= 1, unit, np.inf), floors)
        spread, spread_errors = (np.sqrt(np.square(part).mean(others)) for part in (expected, errors))
        for what, found, scale in (("largest", worst, peaks), ("RMS", spread_errors, spread)):
            limits = tolerance.group_share * np.maximum(scale, floors)
            if what == "largest" and tolerance.group_share > 0.5:  # at this precision one value can be lost
                continue
            index = int((found - limits).argmax())
            yield from _exceeds(f"at index {index} of axis {axis}, the {what} error", found[index], limits[index])


def _exceeds(what: str, found: float, limit: float) -> Iterator[tuple[float, str]]:
    if found > limit:
        yield float(limit), f"{what} is {found:.3g}; {limit:.3g} is allowed"
