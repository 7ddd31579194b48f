"""Comparing detectors' outputs, in which boxes of hundreds of pixels would hide any change to the scores."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from trtkit.graph.outputs.differences import Difference, Tolerance, difference, incomparable, ranked_rows
from trtkit.graph.tensors import is_float


def raw_head(output: np.ndarray) -> bool:
    """Whether this looks like (batch, 4 + classes, candidates): boxes in pixels, then scores."""
    shaped = output.ndim == 3 and 4 < output.shape[1] < output.shape[2] and output.size and is_float(output.dtype)
    return bool(shaped and output[:, :4].max() > 4 and 0 <= output[:, 4:].min() <= output[:, 4:].max() <= 1)


def differences(name: str, wanted: np.ndarray, got: np.ndarray, tolerance: Tolerance) -> Iterator[Difference]:
    """As `difference`, with a second one for a detector's scores. For changes no larger than rounding."""
    if wanted.ndim == 3 and not incomparable(name, wanted, got):
        if ranked_rows(wanted):
            yield difference(f"{name} (scores)", wanted[..., 4], got[..., 4], tolerance, scale=1)
            got = np.stack([_in_order(*pair) for pair in zip(wanted, got, strict=True)])
        elif raw_head(wanted):
            yield difference(f"{name} (scores)", wanted[:, 4:], got[:, 4:], tolerance, scale=1)
        elif raw_head(wanted.transpose(0, 2, 1)):
            yield difference(f"{name} (scores)", wanted[..., 4:], got[..., 4:], tolerance, scale=1)
    yield difference(name, wanted, got, tolerance)


def _in_order(wanted: np.ndarray, got: np.ndarray) -> np.ndarray:
    """`got` in the order of `wanted`. Rows whose scores nearly tie may have swapped, or have fallen off the end."""
    scores = wanted[:, 4].astype(np.float64)
    tie = 4 * max(np.abs(scores - got[:, 4]).max(), float(np.finfo(np.float32).eps))
    result = got.copy()
    for index in np.flatnonzero((wanted != got).any(axis=1)):
        rivals = got[np.abs(scores - scores[index]) <= tie]
        if scores[index] - scores[-1] <= tie and scores[index] > 0:  # rows of zeros are only padding
            result[index] = wanted[index]
        else:
            result[index] = rivals[np.abs(rivals - wanted[index]).max(axis=1).argmin()]
    return result
