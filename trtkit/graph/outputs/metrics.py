"""Task metrics for comparing two models: top-1 agreement and mask overlap. Boxes are in `box_metric.py`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from trtkit.graph.outputs import groups, masks
from trtkit.graph.outputs.differences import Difference, difference, is_text
from trtkit.graph.outputs.tolerance import Tolerance
from trtkit.graph.tensors import is_float

Outputs = Mapping[str, np.ndarray]

_MAX_POOLED_VALUES = 4096  # of one output, on one input
_MAX_POOLED_INPUTS = 256
_SATURATED = 1e-3  # two steps of FP16 below 1
_ROUNDING = 0.004  # what FP16 or TF32 arithmetic typically leaves, at most, of a value's size
_TIED_LOSS = 0.01  # the Dice that a class may lose, even in FP32, if only near ties changed
_STRAY_PIXELS = 8  # so many can change on the outline of the smallest object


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
    unit: ClassVar[tuple[str, str]] = ("result", "results")  # what the score counts

    def __init__(self, tolerance: Tolerance) -> None:
        self.tolerance = tolerance
        self._small: dict[tuple[str, tuple[int, ...]], list[tuple[np.ndarray, np.ndarray]]] = {}

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        """The metric for the reference's outputs; None if they are not of its kind."""
        return cls(context.tolerance)

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        for name, array in expected.items():
            yield difference(name, array, actual[name], self.tolerance)
            if is_float(array.dtype) and 0 < array.size <= _MAX_POOLED_VALUES and np.isfinite(array).all():
                kept = self._small.setdefault((name, array.shape), [])
                if len(kept) < _MAX_POOLED_INPUTS:
                    kept.append((array.astype(np.float64), actual[name].astype(np.float64)))

    def pooled(self) -> Iterator[Difference]:
        """Failures that show only over all samples: one short vector has too few values to tell its channels apart."""
        for (name, _), pairs in self._small.items():
            if len(pairs) > 1 and not self.tolerance.elementwise:
                expected, actual = (
                    np.concatenate([np.atleast_2d(part) for part in side]) for side in zip(*pairs, strict=True)
                )
                for allowed, detail in groups.by_channel(
                    expected, np.abs(expected - actual), self.tolerance, first_axis=1
                ):
                    yield Difference(name, 0, 0, 0, allowed, "output-mismatch", f"over all inputs, {detail}")

    def in_fixed_order(self, outputs: Outputs) -> Outputs:
        """The outputs in a form whose elements mean the same on both sides."""
        return outputs

    def score(self) -> TaskScore | None:
        return None

    def doubt(self) -> tuple[str, str] | None:
        """A message and advice, if the score passes without showing that the results agree."""
        score = self.score()
        return self.no_evidence if score and not score.agreed and self.no_evidence[0] else None


class TopOne(Metric):
    """A changed answer counts against the candidate unless the reference was nearly tied. So do too many such ties."""

    needs = "top-1 needs one output of shape (batch, classes)"
    no_evidence = ("every answer changed, though each was a near tie", "give more samples")
    unit = ("top-1 answer", "top-1 answers")
    _agreed = _total = _decisive = 0

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        first = next(iter(outputs.values()), np.empty(0))
        fits = len(outputs) == 1 and first.ndim == 2 and first.shape[1] > 1 and not is_text(first)
        return cls(context.tolerance) if fits and context.tolerance.task else None

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        yield from super().add(expected, actual)
        ((name, batch),) = expected.items()
        self._total += len(batch)
        changed = actual[name].argmax(axis=1) != batch.argmax(axis=1)
        # Sigmoids of several classes can all round to 1, and then each of them is the top answer.
        chosen = [
            np.take_along_axis(side, other.argmax(axis=1)[:, None], 1)[:, 0]
            for side, other in itertools.permutations((batch, actual[name]))
        ]
        changed &= ~((np.abs(np.array(chosen, np.float64) - 1) < _SATURATED).all(axis=0) & (batch.max(axis=1) <= 1))
        self._agreed += int(np.count_nonzero(~changed))
        for scores, other in zip(batch[changed], actual[name][changed], strict=True):
            self._decisive += not self._nearly_tied(scores.astype(np.float64), int(other.argmax()))

    def _nearly_tied(self, scores: np.ndarray, answer: int) -> bool:
        """Whether the answer is behind the best by no more than the tolerance of the scores' range."""
        scores = groups.logits(scores) if groups.is_softmax(scores) else scores
        gaps = scores.max() - scores
        finite = gaps[np.isfinite(gaps)]
        spread = max(finite[groups.ordinary(finite)].max(), min(finite.max(), 1)) if finite.size else 0
        return bool(gaps[answer] <= self.tolerance.share * spread)

    def score(self) -> TaskScore:
        assert self.tolerance.task
        summary = f"top-1 agrees on {self._agreed} of {self._total}"
        ties, most = self._total - self._agreed - self._decisive, self.tolerance.task.max_ties(self._total)
        if ties:
            summary += f"; {ties} of the others {'was a near tie' if ties == 1 else 'were near ties'}"
        if ties > most:
            summary += f", and rounding explains at most {most}"
        figures: dict[str, float] = {"decisive": self._decisive, "ties": ties}
        return TaskScore("classify", self._agreed, self._total, not self._decisive and ties <= most, summary, figures)


class MaskOverlap(Metric):
    """Dice and IoU over all samples. Dice may be somewhat lower if only pixels that were nearly tied have changed."""

    needs = "Dice needs a first output of shape (batch, classes, height, width)"
    no_evidence = ("both masks are empty, so Dice says nothing", "give images that show what the model segments")
    unit = ("foreground pixel", "foreground pixels")

    def __init__(self, tolerance: Tolerance, *, guessed: bool = False) -> None:
        """A `guessed` mask may really be an image, whose grey pixels are all ties. The closest then do not count."""
        super().__init__(tolerance)
        self._counts = np.zeros((3, masks.MAX_CLASSES), np.int64)
        self._flips = np.zeros(masks.MAX_CLASSES, np.int64)  # pixels that each class gained or lost
        self._too_close = max(tolerance.share / 4, _ROUNDING) if guessed else -1
        self._decisive = 0

    @classmethod
    def for_outputs(cls, outputs: Outputs, context: MetricContext) -> Metric | None:
        first = next(iter(outputs.values()), np.empty(0))
        per_pixel = first.ndim == 4 and first.size > 0 and first.shape[1] <= masks.MAX_CLASSES
        likely = context.requested or (first.shape[2:] == context.size and is_float(first.dtype))
        guessed = not context.requested and context.metadata.get("task") != "semantic"
        return cls(context.tolerance, guessed=guessed) if per_pixel and likely and context.tolerance.task else None

    def add(self, expected: Outputs, actual: Outputs) -> Iterator[Difference]:
        yield from super().add(expected, actual)
        name, batch = next(iter(expected.items()))
        cut = masks.cut_for(0.5, masks.are_probabilities(batch))
        for scores, other_scores in zip(batch, actual[name], strict=True):
            mask, other = masks.labels(scores, cut), masks.labels(other_scores, cut)
            self._counts += masks.overlaps(mask, other)
            changed = scores[:, mask != other].astype(np.float64)
            other_score = cut if len(scores) == 1 else changed[other[mask != other], np.arange(changed.shape[1])]
            sizes = np.nan_to_num(np.abs(scores.astype(np.float64)), posinf=0)
            size, margins = sizes[groups.ordinary(sizes)].mean(), np.abs(changed.max(axis=0) - other_score)
            self._decisive += int(np.count_nonzero(margins > self.tolerance.share * size))
            for side in (mask, other):
                self._flips += np.bincount(
                    side[mask != other][margins > self._too_close * size], minlength=masks.MAX_CLASSES
                )

    def score(self) -> TaskScore:
        assert self.tolerance.task
        dice, iou = masks.dice_and_iou(self._counts)
        pixels, equal = int(self._counts[1].sum()), int(self._counts[0].sum())
        agreed, changed = int(self._counts[0, 1:].sum()), pixels - equal
        summary = f"masks agree at Dice {dice:.4f}, IoU {iou:.4f}; {changed:,} of {pixels:,} pixels differ"
        # Whatever changed, each class has a limit of its own, so that a rare one cannot vanish behind the mean.
        least, sizes = self.tolerance.task.dice, self._counts[1] + self._counts[2]
        excess = self._flips - _STRAY_PIXELS - max(2 * (1 - least), _TIED_LOSS) * sizes
        worst = int(excess.argmax())
        if excess[worst] > 0 and np.count_nonzero(sizes) > 2:
            summary += f"; class {worst} only at Dice {2 * self._counts[0, worst] / sizes[worst]:.4f}"
        passed = bool(excess[worst] <= 0) and (dice >= least or not self._decisive)
        return TaskScore("segment", agreed, agreed + changed, passed, summary, {"dice": dice, "iou": iou})
