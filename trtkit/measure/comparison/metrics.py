"""Judging two sets of outputs by what they mean. A judge sees each sample, then gives the task's score."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from trtkit.findings import TrtkitError, failure
from trtkit.graph.outputs.differences import TOLERANCES, Difference, Tolerance, difference
from trtkit.graph.outputs.layouts import Layout, recognise
from trtkit.measure.comparison.result import TaskScore
from trtkit.vision.detect.decoder import Selection, decode, overlap
from trtkit.vision.letterboxing import place
from trtkit.vision.segment import masks

Outputs = Mapping[str, np.ndarray]

TASKS = ("auto", "detect", "segment", "classify", "none")


class Judge:
    """Compares each output as plain numbers."""

    def __init__(self, precision: str, tolerance: Tolerance) -> None:
        self.precision, self.tolerance = precision, tolerance

    def see(self, reference: Outputs, candidate: Outputs) -> Iterator[Difference]:
        for name, wanted in reference.items():
            yield difference(name, wanted, candidate[name], self.tolerance)

    def score(self) -> TaskScore | None:
        return None


class TopOne(Judge):
    """A changed answer counts against the candidate unless the reference itself was nearly tied."""

    agreed = total = decisive = 0

    def see(self, reference: Outputs, candidate: Outputs) -> Iterator[Difference]:
        yield from super().see(reference, candidate)
        ((name, wanted),) = reference.items()
        wanted = wanted.astype(np.float64)
        answers = candidate[name].argmax(axis=1)
        margins = wanted.max(axis=1) - wanted[np.arange(len(wanted)), answers]
        self.total += len(wanted)
        self.agreed += int(np.count_nonzero(margins == 0))
        self.decisive += int(np.count_nonzero(margins > self.tolerance.share * np.ptp(wanted, axis=1)))

    def score(self) -> TaskScore:
        summary = f"top-1 agrees on {self.agreed} of {self.total}"
        if ties := self.total - self.agreed - self.decisive:
            summary += f"; {ties} of the others were near ties"
        return TaskScore("classify", self.agreed, self.total, not self.decisive, summary, {"decisive": self.decisive})


class MaskOverlap(Judge):
    """Dice and IoU over all samples. A low Dice is excused if only pixels that were nearly tied have changed."""

    _LEAST_DICE = {"fp32": 0.999, "fp16": 0.99, "int8": 0.95}  # noqa: RUF012

    def __init__(self, precision: str, tolerance: Tolerance) -> None:
        super().__init__(precision, tolerance)
        self._counts = np.zeros((3, masks.MAX_CLASSES), np.int64)
        self._decisive = 0

    def see(self, reference: Outputs, candidate: Outputs) -> Iterator[Difference]:
        yield from super().see(reference, candidate)
        name, batch = next(iter(reference.items()))
        cut = masks.cut_for(0.5, masks.are_probabilities(batch))
        for wanted, got in zip(batch, candidate[name], strict=True):
            own, other = masks.labels(wanted, cut), masks.labels(got, cut)
            self._counts += masks.overlaps(own, other)
            changed = wanted[:, own != other].astype(np.float64)
            rival = cut if len(wanted) == 1 else changed[other[own != other], np.arange(changed.shape[1])]
            tie = self.tolerance.share * np.abs(wanted).mean(dtype=np.float64)
            self._decisive += int(np.count_nonzero(np.abs(changed.max(axis=0) - rival) > tie))

    def score(self) -> TaskScore:
        dice, iou = masks.dice_and_iou(self._counts)
        pixels, alike = int(self._counts[1].sum()), int(self._counts[0].sum())
        agreed, changed = int(self._counts[0, 1:].sum()), pixels - alike
        summary = f"masks agree at Dice {dice:.4f}, IoU {iou:.4f}; {changed:,} of {pixels:,} pixels differ"
        passed = dice >= self._LEAST_DICE[self.precision] or not self._decisive
        return TaskScore("segment", agreed, agreed + changed, passed, summary, {"dice": dice, "iou": iou})


class MatchedBoxes(Judge):
    """Each side's detections must have a partner among the other's candidates: same class, same place, like score.

    Partners are sought before NMS and below the threshold, since rounding alone can tip either of those.
    """

    _CONFIDENCE = 0.25
    # precision: the least IoU and the greatest score gap of partners, and the share of boxes that may lack one
    _LIMITS = {"fp32": (0.95, 0.02, 0.0), "fp16": (0.8, 0.1, 0.01), "int8": (0.5, 0.24, 0.15)}  # noqa: RUF012
    _STRAY = 3  # in gaps: neighbouring candidates trade score, so one alone can move further than their detection does
    _UNMOVED = place((1 << 20, 1 << 20), (1 << 20, 1 << 20))

    def __init__(self, precision: str, tolerance: Tolerance, layout: Layout) -> None:
        super().__init__(precision, tolerance)
        self._layout = layout
        self._least_iou, self._gap, self._unmatched_share = self._LIMITS[precision]
        self._ious: list[float] = []
        self._missing = self._extra = 0

    def see(self, reference: Outputs, candidate: Outputs) -> Iterator[Difference]:
        layout = self._layout
        others = {name: array for name, array in reference.items() if name not in (layout.boxes, layout.scores)}
        yield from super().see(others, candidate)
        layout = layout.resized(reference[layout.boxes].shape)
        for image in range(len(reference[layout.boxes])):
            if layout.name != "nms-free":  # its rows come in the order of their scores, which rounding shuffles
                yield from self._numbers(layout, reference, candidate, image)
            found = list(self._partners(layout, reference, candidate, image))
            self._ious += [iou for iou in found if iou]
            self._missing += found.count(0)
            self._extra += list(self._partners(layout, candidate, reference, image)).count(0)

    def _numbers(self, layout: Layout, reference: Outputs, candidate: Outputs, image: int) -> Iterator[Difference]:
        """Boxes, in hundreds of pixels, would drown scores; and the box of a candidate that scores nothing is noise."""
        sides = (reference, candidate)
        wanted, got = (layout.rows(side[layout.scores][image])[:, min(layout.first_score, 4) :] for side in sides)
        strength = wanted[:, 0] if layout.name == "objectness" else wanted.max(axis=1)
        if layout.name == "objectness":
            wanted, got = (scores[:, :1] * scores[:, 1:] for scores in (wanted, got))
        scale = self._STRAY * self._gap / self.tolerance.share
        yield difference(f"{layout.scores} (scores)", wanted, got, self.tolerance, scale=scale)
        wanted, got = (layout.rows(side[layout.boxes][image])[:, :4] for side in sides)
        extent, strong = float(np.abs(wanted).max()), strength > self._CONFIDENCE
        yield difference(f"{layout.boxes} (boxes)", wanted[strong], got[strong], self.tolerance, scale=extent)

    def _partners(self, layout: Layout, own: Outputs, other: Outputs, image: int) -> Iterator[float]:
        """For each of `own` detections, the IoU with its partner, or 0."""
        loose = Selection(self._CONFIDENCE - self._gap, max_detections=30_000, multi_label=True)
        pool = decode(other, image, layout, self._UNMOVED, loose, suppress=False)
        for row in decode(own, image, layout, self._UNMOVED, Selection(self._CONFIDENCE)):
            alike = pool[(pool[:, 5] == row[5]) & (np.abs(pool[:, 4] - row[4]) <= self._gap)]
            best = float(np.nan_to_num(overlap(row, alike), nan=1).max(initial=0))
            yield best if best >= self._least_iou else 0

    def score(self) -> TaskScore:
        agreed = len(self._ious)
        total = agreed + self._missing + self._extra
        figures = {"missing": self._missing, "extra": self._extra, "mean_iou": float(np.mean(self._ious or [0]))}
        summary = (
            f"{agreed} {'box matches' if agreed == 1 else 'boxes match'}, {self._missing} missing, {self._extra} extra"
        )
        if agreed:
            summary += f"; mean IoU {figures['mean_iou']:.3f}"
        return TaskScore("detect", agreed, total, total - agreed <= self._unmatched_share * total, summary, figures)


def choose(
    task: str,
    reference: Outputs,
    size: tuple[int, int],
    metadata: Mapping[str, Any],
    precision: str,
    tolerance: Tolerance | None = None,
) -> Judge:
    """The judge for `task`; for "auto", the one that the reference's outputs call for."""
    tolerance = tolerance or TOLERANCES[precision]
    shapes = [array.shape for array in reference.values()]
    per_pixel = bool(shapes) and len(shapes[0]) == 4 and 0 < shapes[0][1] <= masks.MAX_CLASSES and 0 not in shapes[0]
    if task == "segment" and not per_pixel:
        message = "Dice needs a first output of shape (batch, classes, height, width)"
        raise failure("invalid-argument", message, evidence=str(shapes))
    if task == "segment" or (task == "auto" and per_pixel and shapes[0][2:] == size and _floats(reference)):
        return MaskOverlap(precision, tolerance)
    if task in ("auto", "detect"):
        try:
            layout = recognise(reference, size, metadata)
            if task == "detect" or metadata.get("task") == "detect" or np.max(reference[layout.boxes]) > 4:
                return MatchedBoxes(precision, tolerance, layout)
        except TrtkitError:
            if task == "detect":
                raise
    if task in ("auto", "classify") and len(shapes) == 1 and len(shapes[0]) == 2 and shapes[0][1] > 1:
        return TopOne(precision, tolerance)
    if task == "classify":
        raise failure("invalid-argument", "top-1 needs one output of shape (batch, classes)", evidence=str(shapes))
    return Judge(precision, tolerance)


def _floats(outputs: Outputs) -> bool:
    return next(iter(outputs.values())).dtype.kind == "f"
