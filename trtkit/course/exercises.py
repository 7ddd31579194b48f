"""Exercise checks, and failures that a lesson causes on purpose."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from IPython.display import display

from trtkit.course import display as showing
from trtkit.findings import TrtkitError

_LONGEST = 700  # characters of an exception's message


class Exercise:
    """Wraps a function that asserts what a right answer does, with a hint as each assertion's message."""

    def __init__(self, test: Callable[..., object]) -> None:
        self._test = test

    def __call__(self, *answers: Any) -> None:
        """Judge the reader's answer. A blank or wrong one gets a note, so that Run All goes on."""
        try:
            if any(answer is ... for answer in answers):
                raise NotImplementedError
            self._test(*answers)
        except NotImplementedError:
            showing.note("Your turn.", "Fill in the cell above, and run it again.")
        except (AssertionError, TrtkitError) as problem:
            showing.note("Not yet.", str(problem) or "The answer does not pass the check.", "wrong")
        else:
            showing.note("Correct.", "", "right")

    def solution(self, *answers: Any) -> None:
        """Judge the course's own answer, which has to pass."""
        self._test(*answers)
        showing.note("The solution passes the check.", "", "right")


def exercise(test: Callable[..., object]) -> Exercise:
    """Decorate a check. A blank answer is `...`, or a function that raises `NotImplementedError`."""
    return Exercise(test)


@contextlib.contextmanager
def fails(expected: str | type[Exception] = Exception, saying: str = "") -> Iterator[None]:
    """The block must raise: a `TrtkitError` with the code `expected`, or that exception. The error is shown.

    Any other error, or one whose text lacks `saying`, is raised as usual.
    """
    try:
        yield
    except Exception as problem:
        if isinstance(expected, str):
            right = isinstance(problem, TrtkitError) and expected in problem.report.codes
        else:
            right = isinstance(problem, expected)
        if not right or saying not in str(problem):
            raise
        if isinstance(problem, TrtkitError):
            showing.note("Failed, as intended:", "")
            display(problem.report)
        else:
            text = str(problem).strip()
            showing.note("Failed, as intended:", f"{type(problem).__name__}: {text[:_LONGEST]}", "wrong")
    else:
        raise AssertionError("this was meant to fail, and did not")
