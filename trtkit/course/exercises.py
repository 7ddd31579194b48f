"""Exercise checks, and failures that a lesson causes on purpose."""

from __future__ import annotations

import contextlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from IPython.display import display

from trtkit.course.notes import note
from trtkit.findings import TrtkitError

_MAX_MESSAGE_LENGTH = 700


class Exercise:
    """Wraps a function that asserts what a right answer does, with a hint as each assertion's message."""

    def __init__(self, test: Callable[..., object]) -> None:
        self._test = test

    def __call__(self, *answers: Any) -> None:
        """Check the reader's answer. A blank or wrong one gets a note, so that Run All goes on."""
        __tracebackhide__ = True  # IPython leaves this frame out of a traceback
        sources = set().union(*map(_source_files, answers)) - _source_files(self._test)
        try:
            if any(answer is ... for answer in answers):
                raise NotImplementedError
            self._test(*answers)
        except NotImplementedError:
            note("Your turn.", "Fill in the cell above, and run it again.")
        except (AssertionError, TrtkitError) as problem:
            hint = str(problem) or "The answer does not pass the check."
            note("Not yet.", hint, *_location(problem, sources), tone="bad")
        except Exception as problem:
            if not sources or _location(problem, sources):
                raise
            note("Not yet.", f"The check could not use your answer. {_summary(problem)}", tone="bad")
        else:
            note("Correct.", tone="good")

    def solution(self, *answers: Any) -> None:
        """Check the course's own answer, which has to pass. It shows nothing: the reader's result is just above."""
        self._test(*answers)


def _source_files(answer: Any) -> set[str]:
    """Where a function, or the methods of a class or of an object, were written. Each cell is a file of its own."""
    members = vars(answer if isinstance(answer, type) else type(answer)).values()
    return {item.__code__.co_filename for item in (answer, *members) if inspect.isfunction(item)}


def _location(problem: Exception, sources: set[str]) -> list[str]:
    """The last line of the reader's code that was running, if any was."""
    frames = [frame for frame in traceback.extract_tb(problem.__traceback__) if frame.filename in sources]
    return [f"In `{frame.name}`, line {frame.lineno}: `{frame.line}`" for frame in frames[-1:]]


def _summary(problem: Exception) -> str:
    return f"{type(problem).__name__}: {str(problem).strip()[:_MAX_MESSAGE_LENGTH]}"


def exercise(test: Callable[..., object]) -> Exercise:
    """Turn a function that asserts on an answer into an exercise check.

    Args:
        test: takes the answer and asserts that it is right, with a hint as each assertion's message.

    Returns:
        A check. Calling it with an answer shows a note, and does not raise for a wrong answer or a blank one: `...`,
        or a function that raises `NotImplementedError`. An exception in the answer's own code is raised as usual,
        but a failed assertion or a `TrtkitError` there becomes a note that names the line. The check's
        `solution(answer)` shows nothing, and raises if the answer is wrong.

    Example:
        >>> from trtkit import course
        >>> @course.exercise
        ... def check(size):
        ...     assert size % 32 == 0, "The size must be a multiple of the stride."
        >>> check(640)
        {...Correct...}
    """
    return Exercise(test)


@contextlib.contextmanager
def fails(expected: str | type[Exception] = Exception, saying: str = "") -> Iterator[None]:
    """A `with` block that must raise. The error is shown, and the notebook continues.

    Args:
        expected: a finding code that the `TrtkitError` must have, or an exception type.
        saying: text that the error's message must contain. An error that does not match is raised as usual.

    Returns:
        A context manager.

    Raises:
        AssertionError: if the block raises nothing.

    Example:
        >>> import trtkit
        >>> with trtkit.course.fails("file-not-found"):
        ...     trtkit.load("missing.onnx")
        {...Failed, as intended...
    """
    try:
        yield
    except Exception as problem:
        if isinstance(expected, str):
            matches = isinstance(problem, TrtkitError) and expected in problem.report.codes
        else:
            matches = isinstance(problem, expected)
        if not matches or saying not in str(problem):
            raise
        if isinstance(problem, TrtkitError):
            note("Failed, as intended:")
            display(problem.report)
        else:
            note("Failed, as intended:", _summary(problem), tone="bad")
    else:
        raise AssertionError("this was meant to fail, and did not")
