"""Checking what a picture is asked to draw."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from trtkit.findings import TrtkitError, failure

T = TypeVar("T")


def refusal(wanted: str, given: object) -> TrtkitError:
    return failure("invalid-argument", f"this picture needs {wanted}", evidence=f"given {reprlib.repr(given)}")


def instance(given: object, kind: type[T], wanted: str) -> T:
    if not isinstance(given, kind):
        raise refusal(wanted, given)
    return given


def entries(given: object, wanted: str) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping) or not given:
        raise refusal(wanted, given)
    return given


def finite(given: Any, least: float = -math.inf) -> float:
    try:
        value = float(given)
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not abs(value) < 1e100 or value < least:
        raise refusal("finite numbers" + f" of at least {least:g}" * (least > -math.inf), given)
    return value if abs(value) > 1e-100 else 0.0


def samples(given: Any) -> list[float]:
    """The run times of a `Timing` or a profile, a sequence of milliseconds, or one number."""
    times = getattr(given, "samples_ms", given)
    values = [finite(value, 0) for value in np.ravel(np.asarray(times, object))]
    if not values:
        raise refusal("the time of at least one run; from trtexec, that is the file of --exportTimes", times)
    return values


def middle(given: Any) -> float:
    return float(np.median(samples(given)))


def median_ms(given: Any) -> float:
    """For a time that something is divided by."""
    if not (median := middle(given)):
        raise refusal("times above zero", given)
    return median
