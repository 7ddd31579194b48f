"""Dice and IoU, as means over the images."""

from __future__ import annotations

import array
import collections
from typing import ClassVar

import numpy as np

from trtkit.graph.outputs import masks
from trtkit.vision.scorer import Scorer, weighted_mean
from trtkit.vision.segment.result import Segmentation

VOID = -1  # in a true mask, a pixel that is not scored


class MaskScorer(Scorer):
    titles: ClassVar[dict[str, str]] = {"dice": "Dice", "iou": "IoU"}
    unit, image_metric = ("mask", "masks"), "Dice"

    def __init__(self, to_label: np.ndarray | None = None) -> None:
        super().__init__(None if to_label is None else to_label.clip(0, masks.MAX_CLASSES - 1).astype(np.uint8))
        self._ious = array.array("d")
        self._labelled: collections.Counter[int] = collections.Counter()
        self._images: dict[int, array.array[int]] = {}  # by class, those that have it in either mask
        self._dice: dict[int, array.array[float]] = {}  # and its Dice in each of them

    def add(self, result: Segmentation, truth: np.ndarray) -> None:
        found = result.mask if self.to_label is None else self.to_label[result.mask]
        scored = truth != VOID
        both, true, predicted = counts = masks.overlaps(truth[scored], found[scored])
        for number in (np.flatnonzero(true[1:] + predicted[1:]) + 1).tolist():
            self._labelled[number] += bool(true[number])
            self._images.setdefault(number, array.array("i")).append(len(self.image_scores))
            dice = 2 * both[number] / (true[number] + predicted[number])
            self._dice.setdefault(number, array.array("d")).append(dice)
        dice, iou = masks.dice_and_iou(counts)
        self.image_scores.append(dice)
        self._ious.append(iou)

    def labelled(self) -> dict[int, int]:
        return {number: count for number, count in sorted(self._labelled.items()) if count}

    def images_with(self, number: int) -> np.ndarray:
        return np.array(self._images[number])

    def metrics(self) -> dict[str, float]:
        return {"dice": float(np.mean(self.image_scores)), "iou": float(np.mean(self._ious))}

    def weighted(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = [weighted_mean(weights[:, self.images_with(n)], np.array(self._dice[n])) for n in self.labelled()]
        return weighted_mean(weights, np.array(self.image_scores)), np.reshape(classes, (-1, len(weights))).T

    def summary(self) -> str:
        return "against the true masks, mean Dice {dice:.4f} and IoU {iou:.4f}".format(**self.metrics())
