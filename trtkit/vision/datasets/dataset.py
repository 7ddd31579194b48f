"""A set of labelled images, and a record of what is wrong with its files."""

from __future__ import annotations

import abc
import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtkit.findings import Finding, Severity, TrtkitError, failure
from trtkit.findings.terminal import plural
from trtkit.vision.images import Frame

_MAX_NAMED = 20


@dataclass(frozen=True)
class Problem:
    """One kind of problem. `message` has `{}` for the count of `noun`."""

    code: str
    severity: Severity
    message: str
    noun: str = "image"
    help: str = ""


MALFORMED = Problem("labels-malformed", "warning", "left out {} with malformed labels", help="correct those labels")
UNLABELLED = Problem("labels-missing", "warning", "left out {} without a label")
ORPHANED = Problem("labels-missing", "warning", "found no image for {}", "label file")
RELOCATED = Problem("labels-interpreted", "note", "found {} in another place than stated", "path")


class Problems:
    """Gives one finding for each kind of problem, which counts its cases and names the first of them."""

    def __init__(self) -> None:
        self._counts: collections.Counter[Problem] = collections.Counter()
        self._named: dict[Problem, list[tuple[str, str]]] = {}
        self._findings: list[Finding] = []

    def add(self, problem: Problem, where: object, detail: str = "") -> None:
        self._counts[problem] += 1
        if self._counts[problem] <= _MAX_NAMED:
            self._named.setdefault(problem, []).append((str(where), detail))

    def report(self, finding: Finding) -> None:
        self._findings.append(finding)

    def __iter__(self) -> Iterator[Finding]:
        yield from self._findings
        for problem, cases in self._named.items():
            count = self._counts[problem]
            lines = [": ".join(filter(None, case)) for case in cases]
            lines += [f"and {count - len(cases):,} more"] if count > len(cases) else []
            where, evidence = cases[0] if count == 1 else (cases[0][0], "\n".join(lines))
            message = problem.message.format(plural(count, problem.noun))
            yield Finding(problem.code, problem.severity, message, where, evidence, problem.help)


class BadLabel(Exception):
    """One image's label cannot be used."""

    def __init__(self, where: object, reason: str) -> None:
        super().__init__(where, reason)
        self.where, self.reason = str(where), reason


class Dataset(abc.ABC):
    """The paths of labelled images. A label is read when its image is scored, so a large set takes little memory."""

    format: str  # such as "YOLO labels"
    location: Path  # the file or folder that was chosen
    images: list[Path]
    names: Sequence[str] = ()  # of the classes; empty if the labels only number them
    rejected = 0  # images that are not in `images`, because their labels were already found to be malformed

    def __init__(self) -> None:
        self.problems = Problems()

    @abc.abstractmethod
    def truth(self, index: int, frame: Frame) -> Any:
        """The label of `images[index]`, as the task's `Scorer` takes it. Raises `BadLabel`."""

    def numbering(self, classes: int | None) -> Sequence[int] | None:
        """The number of each of `names` in a model of this many classes, where names cannot tell; None if unknown."""
        return range(len(self.names)) if classes in (None, len(self.names)) else None

    def refuse(self, code: str, message: str, **details: str) -> TrtkitError:
        """An error, followed by the problems found so far, which may explain it."""
        return TrtkitError([*failure(code, message, **details).report, *self.problems])


def listed(names: Sequence[object], most: int = 10) -> str:
    """Such as "`a`, `b` and 3 more"."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + rest
