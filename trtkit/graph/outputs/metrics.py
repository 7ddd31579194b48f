"""Task metrics for comparing two models: top-1 agreement and mask overlap. Boxes are in `box_metric.py`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from trtkit.graph.outputs import masks
from trtkit.graph.outputs.differences import Difference, difference
from trtkit.graph.outputs.tolerance import Tolerance
from trtkit.graph.tensors import is_float

Outputs = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class TaskScore:
    """Task-level agreement: `agreed` of `total` boxes, foreground pixels or top-1 answers."""

    task: str
    agreed: int
    total: int
    passed: bool
    summary: str
    figures: dict[str, float]


@dataclass(frozen=True)
class MetricContext:
    """What selects a metric, besides the outputs. `requested` means that the user named the task."""

    tolerance: Tolerance
    size: tuple[int, int]  # the input's height and width
    metadata: Mapping[str, Any]
    requested: bool = False


class Metric:
    """Call `add` with each sample's outputs, then `score`. This base class compares element by element."""

    needs: ClassVar[str] = ""  # the error message when it is requested for outputs that it does not support
    no_evidence: ClassVar[tuple[str, str]] = ("", "")  # message and advice if the score counted nothing

    def __init__(self, tolerance: Tolerance) -> None:
        self.tolerance = tolerance

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        """The metric for the reference's outputs; None if they are not of its kind."""
        return cls(context.tolerance)

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        for name, array in expected.items():
            yield difference(name, array, actual[name], self.tolerance)

    def score(self) -> TaskScore | None:
        return None


class TopOne(Metric):
    """A changed answer counts against the candidate unless the reference itself was nearly tied."""

    needs = "top-1 needs one output of shape (batch, classes)"
    _agreed = _total = _decisive = 0

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        shapes = [array.shape for array in outputs.values()]
        fits = len(shapes) == 1 and len(shapes[0]) == 2 and shapes[0][1] > 1
        return cls(context.tolerance) if fits and context.tolerance.task else None

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        yield from super().add(expected, actual)
        ((name, scores),) = expected.items()
        scores = scores.astype(np.float64)
        answers = actual[name].argmax(axis=1)
        margins = scores.max(axis=1) - scores[np.arange(len(scores)), answers]
        self._total += len(scores)
        self._agreed += int(np.count_nonzero(margins == 0))
        self._decisive += int(np.count_nonzero(margins > self.tolerance.share * np.ptp(scores, axis=1)))

    def score(self) -> TaskScore:
        summary = f"top-1 agrees on {self._agreed} of {self._total}"
        if ties := self._total - self._agreed - self._decisive:
            summary += f"; {ties} of the others {'was a near tie' if ties == 1 else 'were near ties'}"
        figures: dict[str, float] = {"decisive": self._decisive}
        return TaskScore("classify", self._agreed, self._total, not self._decisive, summary, figures)


class MaskOverlap(Metric):
    """Dice and IoU over all samples. A low Dice still passes if only pixels that were nearly tied have changed."""

    needs = "Dice needs a first output of shape (batch, classes, height, width)"
    no_evidence = ("both masks are empty, so Dice says nothing", "give images that show what the model segments")

    def __init__(self, tolerance: Tolerance) -> None:
        super().__init__(tolerance)
        self._counts = np.zeros((3, masks.MAX_CLASSES), np.int64)
        self._decisive = 0

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        first = next(iter(outputs.values()), np.empty(0))
        per_pixel = first.ndim == 4 and first.size > 0 and first.shape[1] <= masks.MAX_CLASSES
        likely = context.requested or (first.shape[2:] == context.size and is_float(first.dtype))
        return cls(context.tolerance) if per_pixel and likely and context.tolerance.task else None

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        yield from super().add(expected, actual)
        name, batch = next(iter(expected.items()))
        cut = masks.cut_for(0.5, masks.are_probabilities(batch))
        for scores, other_scores in zip(batch, actual[name], strict=True):
            mask, other = masks.labels(scores, cut), masks.labels(other_scores, cut)
            self._counts += masks.overlaps(mask, other)
            changed = scores[:, mask != other].astype(np.float64)
            other_score = cut if len(scores) == 1 else changed[other[mask != other], np.arange(changed.shape[1])]
            tie = self.tolerance.share * np.abs(scores).mean(dtype=np.float64)
            self._decisive += int(np.count_nonzero(np.abs(changed.max(axis=0) - other_score) > tie))

    def score(self) -> TaskScore:
        assert self.tolerance.task
        dice, iou = masks.dice_and_iou(self._counts)
        pixels, equal = int(self._counts[1].sum()), int(self._counts[0].sum())
        agreed, changed = int(self._counts[0, 1:].sum()), pixels - equal
        summary = f"masks agree at Dice {dice:.4f}, IoU {iou:.4f}; {changed:,} of {pixels:,} pixels differ"
        passed = dice >= self.tolerance.task.dice or not self._decisive
        return TaskScore("segment", agreed, agreed + changed, passed, summary, {"dice": dice, "iou": iou})
