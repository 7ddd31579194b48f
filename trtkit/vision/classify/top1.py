"""Top-1 accuracy, an image at a time."""

from __future__ import annotations

import array
from typing import ClassVar

import numpy as np

from trtkit.vision.classify.result import Classification
from trtkit.vision.scorer import Scorer, weighted_mean


class TopOneScorer(Scorer):
    titles: ClassVar[dict[str, str]] = {"top1": "top-1"}
    unit, image_metric = ("image", "images"), "top-1"

    def __init__(self, to_label: np.ndarray | None = None) -> None:
        super().__init__(to_label)
        self._truths, self._probabilities = array.array("i"), array.array("f")
        self._classes = 1

    def add(self, result: Classification, truth: int) -> None:
        valid = bool(np.isfinite(result.probabilities).all())  # the argmax of NaN is class 0, which may be the label
        self._classes = len(result.probabilities)
        right = self.renumber(np.arange(self._classes)) == truth
        self.invalid += not valid
        self.count(truth, valid and right[result.class_id], result.probabilities[right].sum() if valid else 0)

    def count(self, truth: int, correct: bool, probability: float = 0) -> None:
        self._truths.append(truth)
        self._probabilities.append(probability)
        self.image_scores.append(float(correct))

    def labelled(self) -> dict[int, int]:
        numbers, counts = np.unique(self._truths, return_counts=True)
        return dict(zip(numbers.tolist(), counts.tolist(), strict=True))

    def images_with(self, number: int) -> np.ndarray:
        return np.flatnonzero(np.array(self._truths) == number)

    def metrics(self) -> dict[str, float]:
        return {"top1": float(np.mean(self.image_scores))}

    def weighted(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        correct = np.array(self.image_scores)
        members = map(self.images_with, self.labelled())
        classes = [weighted_mean(weights[:, images], correct[images]) for images in members]
        return weighted_mean(weights, correct), np.stack(classes, axis=1)

    def summary(self) -> str:
        total = len(self.image_scores)
        return f"{int(sum(self.image_scores))} of {total} {'sample' if total == 1 else 'samples'} classified correctly"

    def describe(self, image_score: float) -> str:
        return "right" if image_score else "wrong"

    def chance(self) -> float:
        return 1 / self._classes

    def change(self, other: Scorer) -> np.ndarray:
        """Only a changed answer counts, and the more so the more the true class's probability moved."""
        assert isinstance(other, TopOneScorer)
        return super().change(other) * (1 + np.abs(np.array(self._probabilities) - np.array(other._probabilities)))
