"""Version numbers that may be partial: "12" stands for any 12.x, so it is neither before nor after 12.4."""

from __future__ import annotations

import functools
import re


@functools.lru_cache(4096)
def parts(version: str) -> tuple[int, ...]:
    """The leading numbers: (2, 5, 1) for "2.5.1+cu124", and () if there are none."""
    match = re.match(r"[0-9]{1,9}(\.[0-9]{1,9})*", version)
    return tuple(map(int, match[0].split("."))) if match else ()


@functools.lru_cache(4096)
def cut(version: str, count: int) -> str:
    return ".".join(map(str, parts(version)[:count]))


def major(version: str) -> str:
    return cut(version, 1)


@functools.lru_cache(4096)
def before(one: str, other: str) -> bool:
    """False if either is unknown."""
    count = min(len(parts(one)), len(parts(other)))
    return parts(one)[:count] < parts(other)[:count]


@functools.lru_cache(4096)
def differ(one: str, other: str) -> bool:
    """False if either is unknown."""
    return before(one, other) or before(other, one)
