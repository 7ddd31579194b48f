"""Every tolerance that trtkit compares outputs with."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class TaskLimits:
    """How far results may move when precision is lowered.

    Neighbouring candidates of a detector trade score, so one alone can move much further than their detection does.
    In INT8 a correct YOLO can move a whole score to a neighbour, so only the mean is meaningful.
    """

    box_iou: float  # two boxes match at this IoU or more,
    score_gap: float  # if their scores are at most this far apart
    unmatched_boxes: float  # the fraction of boxes that may lack a match
    candidate_gap: float  # the maximum change in one candidate's score
    mean_candidate_gap: float  # the maximum mean change over the confident candidates
    dice: float  # the minimum Dice of two masks
    drift: float  # the maximum change of a detection's score, and of its box as a fraction of its size,
    steady: float  # for this fraction of the detections
    ties: float  # the fraction of answers or boxes that rounding is expected to tip

    def max_ties(self, total: int) -> int:
        """How many of `total` results may be excused as ties: the expected count, and two standard deviations."""
        expected = self.ties * total
        return int(expected + 2 * math.sqrt(expected)) + 1


@dataclass(frozen=True)
class Tolerance:
    """`share` bounds the largest error as a fraction of the largest value, and the RMS error as one of the RMS value.

    `flips` is the fraction of integer elements, such as an argmax, that may differ. Setting `atol` or `rtol` replaces
    both by NumPy's elementwise rule. Without `task` limits the two sides compute the same thing, so every score and
    every box must be within `share`.
    """

    share: float
    flips: float = 0.0
    task: TaskLimits | None = None
    atol: float | None = None
    rtol: float | None = None

    @property
    def elementwise(self) -> bool:
        return self.atol is not None or self.rtol is not None

    @property
    def group_share(self) -> float:
        """The share for a group of small values, by its own size. It is wider, since larger values leak noise into it.

        It stays below 1, so that a group that is lost altogether never passes.
        """
        return min(8 * self.share, 0.9)


# An engine, or a conversion to a lower precision, against the FP32 model.
TOLERANCES = {
    # FP32 is this wide because TensorRT multiplies in TF32, with FP16's ten bits, on Ampere and later.
    "fp32": Tolerance(0.005, 0.001, TaskLimits(0.95, 0.02, 0.0, 0.06, 0.02, 0.999, 0.005, 0.75, 0.005)),
    "fp16": Tolerance(0.03, 0.01, TaskLimits(0.8, 0.1, 0.01, 0.3, 0.1, 0.99, 0.01, 0.75, 0.01)),
    "int8": Tolerance(0.25, 0.05, TaskLimits(0.5, 0.24, 0.15, 1.0, 0.4, 0.95, 0.08, 0.5, 0.2)),
}
# An edit that only reorders arithmetic, in FP32 and in FP16.
EDIT, EDIT_FP16 = Tolerance(1e-4), Tolerance(1e-2, 1e-2)
# An export against torch, whose kernels are not ONNX Runtime's.
EXPORT, EXPORT_FP16 = Tolerance(1e-3, 1e-3), Tolerance(3e-2, 1e-3)
# A C++ project's self-test, on another engine of the same model than the one that was recorded.
SELF_TEST = {"fp32": 0.01, "fp16": 0.03, "int8": 0.15}
