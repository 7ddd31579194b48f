"""Findings about input that was skipped, cut short or flattened, from code that has no report to put them in.

A reader calls `notice`. The nearest enclosing `collecting` block gets the finding; without one it is a Python warning.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import warnings
from collections.abc import Iterator

from trtkit.findings.report import Finding

_MAX_PER_CODE = 10


class InputWarning(UserWarning):
    """Warns that input was skipped, cut short or flattened, in a call whose result has no report.

    Attributes:
        finding: the `Finding`, whose code is "input-skipped", "input-truncated" or "input-flattened"; for a live
            source "source-interrupted" or "frames-dropped"; or "library-not-found" for a GPU decoder.

    Example:
        >>> import warnings, trtkit
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", trtkit.InputWarning)  # raise it instead
    """

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


class Notices:
    """The findings collected so far, each once. Iterating gives the first few of each code, and a count of the rest."""

    def __init__(self) -> None:
        self.all: dict[Finding, None] = {}

    def __iter__(self) -> Iterator[Finding]:
        by_code = collections.defaultdict(list)
        for finding in self.all:
            by_code[finding.code, finding.severity].append(finding)
        for (code, severity), findings in by_code.items():
            shown = len(findings) if len(findings) <= _MAX_PER_CODE else _MAX_PER_CODE - 1
            yield from findings[:shown]
            if rest := findings[shown:]:
                yield Finding(code, severity, f"{len(rest):,} more findings of this kind", evidence=rest[-1].message)


_current: contextvars.ContextVar[Notices | None] = contextvars.ContextVar("notices", default=None)


@contextlib.contextmanager
def collecting() -> Iterator[Notices]:
    """Collect what is noticed in this thread during the block, and in the children that `isolation.calls` starts.

    Consume generators such as `frames` inside the block, and do not yield from within it.
    """
    token = _current.set(found := Notices())
    try:
        yield found
    finally:
        _current.reset(token)


def notice(*findings: Finding) -> None:
    for finding in findings:
        if (collector := _current.get()) is None:
            warnings.warn(InputWarning(finding), stacklevel=2)
        else:
            collector.all[finding] = None
