"""Matching each model's classes to those of the labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from trtkit.findings import Finding, failure, note, warning
from trtkit.findings.terminal import plural
from trtkit.vision.datasets.dataset import Dataset, listed

_ADVICE = "pass the model's class names, in its own order and spelt as in the labels, with `--names`"


def same_name(name: str) -> str:
    """What `Traffic_light` and `traffic light` have in common."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def by_name(wanted: Sequence[str], offered: Sequence[str]) -> dict[int, int]:
    """The place in `offered` of each of `wanted` that it has. Repeated names pair up in order."""
    found: dict[int, int] = {}
    # Exact names first, since `a` and `A` can be two classes. ImageNet's lists have synonyms after a comma.
    for key in (str, same_name, lambda name: same_name(name.partition(",")[0])):
        free: dict[str, list[int]] = {}
        for place in sorted(set(range(len(offered))) - set(found.values())):
            free.setdefault(key(offered[place]), []).append(place)
        for number, name in enumerate(wanted):
            if number not in found and free.get(key(name)):
                found[number] = free[key(name)].pop(0)
    return found


def class_number(label: Any, names: Sequence[str], count: int | None) -> int:
    """The class that a label in memory means: a number, its digits, or one of `names`. Raises `ValueError`."""
    label = label.item() if isinstance(label, np.ndarray | np.generic) else label
    label = label.decode() if isinstance(label, bytes) else label
    if isinstance(label, str):
        if label in names:
            return names.index(label)
        if found := by_name([label], names):
            return found[0]
        if not label.strip().isdecimal():
            known = f"its classes are {listed(names)}" if names else "it has no class names, so give numbers"
            raise ValueError(f"the model has no class `{label}`; {known}")
        label = int(label)
    if not isinstance(label, int | float) or not 0 <= label < 1 << 24 or label % 1:
        raise ValueError(f"{label!r} is not a class number or name")
    if count and label >= count:
        raise ValueError(f"the model has no class {label:g}; its classes are 0 to {count - 1}")
    return int(label)


class Classes:
    """The classes that all models are scored in: those of the labels, and then any that only a model has.

    Labels that only number their classes take the names of the first model.
    """

    def __init__(self, dataset: Dataset, first_names: Sequence[str], first_count: int | None) -> None:
        self._dataset, self._count = dataset, len(dataset.names) or first_count
        self._labelled = list(dataset.names or first_names)
        self.names = list(self._labelled)
        self.findings: list[Finding] = []
        self._tables: dict[tuple[object, ...], np.ndarray | None] = {}
        if len(first_names) > 2 and not dataset.names:  # fewer cannot be confused without the score showing it
            message = "the labels do not name their classes, so their numbers were taken to be the model's"
            self.findings.append(note("labels-interpreted", message, evidence=f"from 0: {listed(first_names)}"))

    def name(self, number: int) -> str:
        return self.names[number] if number < len(self.names) else str(number)

    def table(self, model: str, names: Sequence[str], count: int | None) -> np.ndarray | None:
        """The labels' class for each class of a model; None if they are numbered alike."""
        if (key := (count, *names)) not in self._tables:  # models with the same classes share their findings
            self._tables[key] = self._match(model, names, count)
        return self._tables[key]

    def _match(self, model: str, names: Sequence[str], count: int | None) -> np.ndarray | None:
        if not self._labelled:
            if None not in (count, self._count) and count != self._count:
                message = f"{model} has {_classes(count)}, and the first model {self._count}"
                raise failure("classes-differ", message, help="use labels that name their classes")
            return None
        found = by_name(self._labelled, names)
        if len(found) < len(self._labelled):
            found = self._by_number(model, names, count, found)
        elif any(ours != theirs for ours, theirs in found.items()) or len(names) != len(found):
            differ = f"{_classes(len(names))} and the data set {len(found):,}"
            differ = "the data set's classes in another order" if len(names) == len(found) else differ
            message = f"{model} has {differ}, so they were matched by name"
            self.findings.append(note("classes-differ", message, evidence=self._both(names)))
        if count is None:
            return None
        table = np.full(count, -1)
        table[list(found.values())] = list(found)
        for place in np.flatnonzero(table < 0).tolist():
            table[place] = len(self.names)
            self.names.append(names[place] if names else str(place))
        return table

    def _by_number(self, model: str, names: Sequence[str], count: int | None, found: dict[int, int]) -> dict[int, int]:
        """Match the classes that names cannot, if the names that do match bear out the numbering."""
        ours = self._labelled
        numbers = self._dataset.numbering(count) if self._dataset.names else None
        if not self._dataset.names and count in (None, len(ours)):
            numbers = range(len(ours))
        rest = [number for number in range(len(ours)) if number not in found]
        if numbers is not None and all(numbers[number] == place for number, place in found.items()):
            pairs = [f"{ours[number]} = {(names or range(max(numbers) + 1))[numbers[number]]}" for number in rest]
            evidence = f"in the data set = in the model: {listed(pairs)}"
            if all(ours[number].isdecimal() and int(ours[number]) == numbers[number] for number in rest):
                pass  # the labels name the classes by their numbers
            elif names:
                message = f"{model} has other names for {_classes(len(rest))}, so the order was used to match"
                self.findings.append(warning("classes-differ", message, evidence=evidence, help=_ADVICE))
            else:
                message = f"{model} has no class names, so its classes were taken to be in the data set's order"
                self.findings.append(note("labels-interpreted", message, evidence=evidence))
            return dict(enumerate(numbers))
        if not found:
            reason = "no name in common" if names else "no names to match them by"
            message = f"{model} has {_classes(count)} and the data set {len(ours)}, with {reason}"
            if count == len(ours):  # such as folders 1 to 10, which sort as text in another order than as numbers
                message = f"the order of the data set's classes in {model} is ambiguous, with {reason}"
            raise self._dataset.refuse("classes-differ", message, evidence=self._both(names), help=_ADVICE)
        message = f"{model} lacks {_classes(len(rest))} of the data set; any such label counts as missed"
        evidence = f"it lacks {listed([ours[number] for number in rest])}\n{self._both(names)}"
        self.findings.append(warning("classes-differ", message, evidence=evidence, help=_ADVICE))
        return found

    def _both(self, names: Sequence[str]) -> str:
        return f"data set: {listed(self._labelled)}" + (f"\nmodel: {listed(names)}" if names else "")


def _classes(count: int | None) -> str:
    return "an unknown number of classes" if count is None else plural(count, "class", "classes")
