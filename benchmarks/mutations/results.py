"""The ground truth: whether a fault changes what a user of the model gets. It shares no code with `compare`."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torchvision import ops

from benchmarks.mutations.subjects import Feeds, Subject

Group = tuple[str, str, int, list[int]]  # a title, the output, its channel axis and the channels


def _classes(subject: Subject) -> int:
    return len(ast.literal_eval(next(item.value for item in subject.model.metadata_props if item.key == "names")))


def channel_groups(subject: Subject, outputs: Feeds) -> list[Group]:
    """The parts of the outputs that mean one thing each."""
    (name, head), *others = outputs.items()
    if subject.task not in ("detect", "segment", "pose"):
        axes = {name: 1 if array.ndim == 4 else array.ndim - 1 for name, array in outputs.items()}
        return [(name, name, axis, list(range(outputs[name].shape[axis]))) for name, axis in axes.items()][:1]
    axis = 2 if head.shape[2] == 6 else 1
    end, rest = 5 if axis == 2 else 4 + _classes(subject), np.arange(head.shape[axis])
    parts = {"boxes": rest[:4], "box x and y": rest[:2], "scores": rest[4:end], "first score": rest[4:5]}
    if subject.task == "pose":
        parts |= {"keypoint x": rest[end::3], "keypoint y": rest[end + 1 :: 3], "visibility": rest[end + 2 :: 3]}
    elif len(rest) > end:
        parts["class" if axis == 2 else "mask coefficients"] = rest[end:]
    groups = [(title, name, axis, channels.tolist()) for title, channels in parts.items()]
    return groups + [("prototypes", key, 1, list(range(array.shape[1]))) for key, array in others]


def changed(subject: Subject, expected: Sequence[Feeds], actual: Sequence[Feeds]) -> bool:
    """Whether the result differs by more than a user would put down to rounding."""
    if not all(np.isfinite(array).all() for outputs in actual for array in outputs.values()):
        return True
    if subject.task in ("detect", "segment", "pose"):
        pairs = [[_Objects.of(subject, side) for side in pair] for pair in zip(expected, actual, strict=True)]
        lost = sum(max(len(one.boxes), len(other.boxes)) - one.matches(other) for one, other in pairs)
        return lost >= 2 and lost > 0.1 * sum(len(one.boxes) for one, _ in pairs)
    first, second = (np.concatenate([next(iter(item.values())) for item in side]) for side in (expected, actual))
    if subject.task == "embed":
        lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
        return bool(((first * second).sum(axis=1) <= 0.999 * lengths).any())
    first, second = (side.argmax(axis=1) if side.shape[1] > 1 else side[:, 0] > 0 for side in (first, second))
    if subject.task == "classify":
        return bool((first != second).sum() > max(1, 0.01 * len(first)))
    masks = [(first == label, second == label) for label in range(1, int(first.max()) + 1)]
    return any(2 * (one & other).sum() < 0.99 * (one.sum() + other.sum()) for one, other in masks)


@dataclass
class _Objects:
    """One image's detections above 0.25, after NMS. `extras` holds each one's mask or keypoints."""

    task: str
    boxes: torch.Tensor
    classes: torch.Tensor
    extras: torch.Tensor

    @classmethod
    def of(cls, subject: Subject, outputs: Feeds) -> _Objects:
        head, *prototypes = (torch.from_numpy(array[0]) for array in outputs.values())
        if head.shape[1] == 6:
            rows = head[head[:, 4] > 0.25]
            return cls(subject.task, rows[:, :4], rows[:, 5], rows[:, 6:])
        end = 4 + _classes(subject)
        rows = head.T[head[4:end].amax(0) > 0.25]
        boxes, (scores, classes) = ops.box_convert(rows[:, :4], "cxcywh", "xyxy"), rows[:, 4:end].max(1)
        kept = ops.batched_nms(boxes, scores, classes, 0.7)[:300]
        boxes, extras = boxes[kept], rows[kept, end:]
        if prototypes:
            ys, xs = (4 * torch.arange(side) + 2 for side in prototypes[0].shape[1:])
            left, top, right, bottom = boxes.T[..., None, None]
            inside = (xs >= left) & (xs < right) & (ys[:, None] >= top) & (ys[:, None] < bottom)
            extras = (torch.einsum("nc,chw->nhw", extras, prototypes[0]) > 0) & inside
        return cls(subject.task, boxes, classes[kept], extras)

    def matches(self, other: _Objects) -> int:
        """How many have a partner of their own: the same class, an IoU of 0.9, and the same mask or keypoints."""
        ious = ops.box_iou(self.boxes, other.boxes).nan_to_num() * (self.classes[:, None] == other.classes)
        count = 0
        for index, row in enumerate(ious if ious.numel() else ()):
            if row[best := int(row.argmax())] >= 0.9:
                ious[:, best] = 0
                count += self._same_extras(index, other.extras[best])
        return count

    def _same_extras(self, index: int, other: torch.Tensor) -> bool:
        own = self.extras[index]
        if self.task == "segment":
            return bool((own & other).sum() >= 0.9 * (own | other).sum())
        if self.task == "pose":
            own, other, size = own.view(-1, 3), other.view(-1, 3), ops.box_area(self.boxes[index, None]).sqrt()
            seen = own[:, 2] > 0.5
            moved = (own[seen, :2] - other[seen, :2]).norm(dim=1) > 0.05 * size
            return bool(not moved.any() and (seen != (other[:, 2] > 0.5)).sum() <= 1)
        return True
