"""Validating the arguments of pictures."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from trtkit.findings import TrtkitError, failure

T = TypeVar("T")


def invalid(wanted: str, given: object) -> TrtkitError:
    return failure("invalid-argument", f"this picture needs {wanted}", evidence=f"given {reprlib.repr(given)}")


def instance(given: object, kind: type[T], wanted: str) -> T:
    if not isinstance(given, kind):
        raise invalid(wanted, given)
    return given


def entries(given: object, wanted: str, convert: Callable[[Any], T], key: Callable[[Any], Any] = str) -> dict[Any, T]:
    """A mapping that is not empty, with its keys and values converted."""
    if not isinstance(given, Mapping) or not given:
        raise invalid(wanted, given)
    return {key(label): convert(value) for label, value in given.items()}


def finite(given: Any, least: float = -math.inf) -> float:
    try:
        value = float(given)
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not abs(value) < 1e100 or value < least:
        raise invalid(f"finite numbers of at least {least:g}" if least > -math.inf else "finite numbers", given)
    return value if abs(value) > 1e-100 else 0.0


def samples(given: Any) -> list[float]:
    """The run times of a `Timing` or a profile, a sequence of milliseconds, or one number."""
    times = getattr(given, "samples_ms", given)
    values = [finite(value, 0) for value in np.ravel(np.asarray(times, object))]
    if not values:
        raise invalid("the time of at least one run; from trtexec, that is the file of --exportTimes", times)
    return values


def median(given: Any) -> float:
    return float(np.median(samples(given)))


def positive_median(given: Any) -> float:
    """For a time that something is divided by."""
    if not (value := median(given)):
        raise invalid("times above zero", given)
    return value
