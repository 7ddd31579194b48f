"""Whether matching outputs show anything: a comparison that could not have failed is no evidence."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from trtkit.graph.outputs.differences import is_text

Verdict = Literal["right", "wrong", "not established"]

_Arrays = Mapping[str, np.ndarray]


class Evidence:
    """Follows how both sides' outputs change from one input to the next, and between the items of a batch."""

    def __init__(self) -> None:
        self._previous: tuple[_Arrays, _Arrays, _Arrays] | None = None
        self._extremes: dict[str, set[Any]] = {}
        self._values = self._steps = 0
        self._changes: dict[str, np.ndarray] = {}  # sums of squares: of the reference's change, and of the disagreement
        self._reshaped = False

    def add(self, expected: _Arrays, actual: _Arrays, feeds: _Arrays) -> None:
        for name, array in expected.items():
            if len(seen := self._extremes.setdefault(name, set())) > 1:  # it is known not to be constant
                continue
            values = array.ravel() if is_text(array) else array[np.isfinite(array.astype(np.float64))]
            self._values = max(self._values, values.size)
            if values.size:
                seen.update(values.tolist() if is_text(array) else (values.min().item(), values.max().item()))
        sides = (expected, actual, feeds)
        if self._previous:
            self._step(self._previous, sides)
        batches = {array.shape[:1] for side in sides for array in side.values()}
        if len(batches) == 1 and min(batches) > (1,):
            head, tail = (
                [{name: array[part] for name, array in side.items()} for side in sides] for part in np.s_[:-1, 1:]
            )
            self._step(head, tail)
        first, second, third = ({name: array.copy() for name, array in side.items()} for side in sides)
        self._previous = first, second, third

    def _step(self, before: Any, after: Any) -> None:
        if before[0].keys() != after[0].keys() or all(map(np.array_equal, before[2].values(), after[2].values())):
            return
        self._steps += 1
        for name, array in after[0].items():
            if array.shape != before[0][name].shape or is_text(array):
                self._reshaped |= not np.array_equal(array, before[0][name])
                continue
            with np.errstate(all="ignore"):
                change, other = (
                    new[name].astype(np.float64) - old[name] for old, new in zip(before[:2], after[:2], strict=True)
                )
                sums = [np.square(part[np.isfinite(part)]).sum() for part in (change, other - change)]
            self._changes[name] = self._changes.get(name, np.zeros(2)) + sums

    @property
    def constant(self) -> bool:
        """Whether each output is one value throughout. One number alone is a result."""
        return all(len(seen) < 2 for seen in self._extremes.values()) and self._values > 1

    @property
    def varied_input(self) -> bool:
        return self._steps > 0

    @property
    def ignores_input(self) -> bool:
        return self.varied_input and not self._reshaped and not any(change for change, _ in self._changes.values())

    @property
    def drowned(self) -> bool:
        """Whether a candidate that ignores its input would have come as close to every output."""
        changing = [(change, disagreement) for change, disagreement in self._changes.values() if change]
        return bool(changing) and all(disagreement > 0.8 * change for change, disagreement in changing)
